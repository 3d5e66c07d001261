"""Keeps the wording of alerts in golden files."""

from tests.support.golden import assert_golden


def assert_messages(world, name):
    """Compare what was delivered with `golden/NAME.txt`. Channels send side by side, so each is listed apart."""
    lines = []
    for call in sorted(world.receiver.accepted, key=lambda call: call.path):
        data = call.body["data"]
        lines += [f"{call.path} {data['event']}: {data['summary']}"]
        lines += [f"    {heading}: {text}" for heading, text in data["facts"].items() if heading != "Bad rows"]
    assert_golden(__file__, name, "\n".join(lines))
