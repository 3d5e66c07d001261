"""What is held, published and set aside reads the same on the pages, in the messages and in the commands."""

import shlex
from datetime import timedelta

import pytest

from tests.support.world import cli, day, noon

ROWS = {"rows": {"type": "volume", "min": 3, "severity": "critical"}}
FALLBACK = "Close on the previous day's figures."
GATE = f"ebbline gate orders --consumer finance --period {day(0)} --snapshot NEW_ID"


def load(world, rows):
    for name in ("raw", "orders"):
        world.write(f"{name}.parquet", at=[noon()] * rows)


def held_downstream(world, team=None, **orders):
    """`raw` is short of rows, and finance's gate holds `orders`, which is folded under it."""

    datasets = {
        name: {"file": f"{name}.parquet", "time": "at", "checks": {"rows": dict(ROWS["rows"])}}
        for name in ("raw", "orders")
    }
    datasets["orders"] |= {"upstream": "raw", "consumers": {"finance": {"fallback": FALLBACK}}, **orders}
    world.configure(datasets, team, owners={"other": {"critical": ["boss"]}})
    load(world, 1)
    world.run("raw")
    assert not world.gate("s1", "finance").published


@pytest.mark.both_stores
def test_an_alert_has_the_holds_of_what_is_folded_under_it_and_stays_open_for_them(world, page):
    held_downstream(world)
    alert = page("/incidents/1")
    assert alert.text(".standing").endswith("Held from finance.")
    for part in ("s1 is held from finance", GATE, FALLBACK):
        assert part in alert.text("#to-do")
        assert part in cli("explain", 1, "--json").json["facts"]["Held"]

    world.later("10m")
    load(world, 5)
    world.run()
    alert = page("/incidents/1")
    assert "passes again, but still held from finance" in alert.text(".standing")
    assert ("recovered" in alert.text("#summary"), GATE in alert.text(".next")) == (False, True)
    assert world.told() == ["opened"]

    assert cli(*shlex.split(GATE)[1:], "--as-of", world.now.isoformat()).code == 0
    assert world.told() == ["opened", "resolved"]
    assert page("/incidents/1").text(".standing").endswith(": recovered.")


@pytest.mark.parametrize(
    ("settings", "path"),
    [({"owner": "other"}, "/boss"), ({"team": {"escalate": {"after": "1h", "to": ["chat"]}}}, "/pager")],
    ids=["another owner", "it may have to escalate"],
)
def test_a_hold_that_its_causes_alert_cannot_wait_for_is_named_there_and_sent_itself(world, settings, path):
    held_downstream(world, **settings)
    world.later("10m")
    load(world, 5)
    world.run()
    (resolved,) = world.said("resolved")
    assert resolved["summary"] == "raw: rows closed (passes again, but still held from finance)"
    assert GATE in resolved["facts"]["Held"]
    assert ("alert.opened", "orders") in world.receiver.events(path)


def test_a_child_that_still_fails_ends_the_alert_that_waited_for_its_gate(world):
    held_downstream(world)
    world.later("10m")
    world.write("raw.parquet", at=[noon()] * 5)
    world.run()
    assert sorted(world.receiver.events()[1:]) == [("alert.opened", "orders"), ("alert.resolved", "raw")]


def test_a_good_next_day_does_not_leave_only_the_gate_while_the_held_day_is_bad(world, page):
    held_downstream(world)
    world.later("1d")
    world.write("raw.parquet", at=[noon()] * 5 + [noon(1)] * 5)
    world.write("orders.parquet", at=[noon()] + [noon(1)] * 5)
    world.run()
    world.later("3m")
    world.settle()
    assert ("alert.opened", "orders") in world.receiver.events()
    assert page("/incidents/1").text(".next").startswith("Next: orders still fails. Repair it, then run the gate")
    child = page("/incidents/2")
    assert (
        child.text("#summary .lead").startswith(f"{day(1)} passes. Still bad: {day(0)}."),
        child.text(".next").startswith("Next: Repair"),
    ) == (
        True,
        True,
    )


def test_a_warned_consumer_that_was_taken_on_waits_in_the_same_alert(world, page):
    checks = {"rows": ROWS["rows"] | {"severity": {"finance": "critical", "dash": "warn"}}}
    held_downstream(world, consumers=["finance", "dash"], checks=checks)
    world.gate("s1", "dash")
    cli("ack", 1)
    world.later("10m")
    load(world, 5)
    world.run()
    assert len(page("/incidents/1").texts("#to-do code")) == 2
    for consumer in ("finance", "dash"):
        world.gate("s2", consumer)
    assert [data["event"] for data in world.said()] == ["opened", "acknowledged", "resolved"]


def gated(world, **finance):
    checks = {"amount": {"type": "valid", "column": "amount", "min": 0, "severity": "critical"}}
    world.write("t.parquet", at=[noon()], amount=[1])
    consumers = {"finance": finance, "fraud": {}}
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": checks, "consumers": consumers}})

    def offer(snapshot, consumer, *amounts):
        return world.gate(snapshot, consumer, file=world.write("c.parquet", at=[noon()] * len(amounts), amount=amounts))

    return offer


def test_a_hold_still_shows_after_a_good_snapshot_went_to_another_consumer(world, page, client):
    offer = gated(world)
    offer("bad", "finance", -1)
    offer("good", "fraud", 1)
    dataset = page(f"/dataset?name=orders&period={day(0)}")
    assert dataset.soup.select("a.cell")[-1]["title"].startswith(f"{day(0)}: held from finance")
    assert "bad, of this period, is held from finance" in dataset.text("#checks")
    check = dataset.follow("amount", "#checks")
    assert "bad is held from finance" in check.text(".banner")
    assert check.follow("See that result.").text("#values .lead").startswith("✕ fail")

    assert page("/datasets").texts("[aria-label=State] a") == ["✕ 1 fail", "✕ 1 held"]
    assert [page(f"/datasets?state={state}").texts("article h3 a") for state in ("fail", "held")] == [["orders"]] * 2
    assert client.get("/api/v1/datasets").json()[0]["health"] == ["fail", "held"]

    world.later("1d")
    assert world.gate("next", "finance", file=world.write("c.parquet", at=[noon(1)], amount=[1])).published
    assert (
        "was held from finance, and not offered again" in page("/dataset?name=orders").soup.select("a.cell")[0]["title"]
    )


def test_a_held_file_is_to_be_offered_as_a_file_and_a_verdict_leads_to_the_override(world, page):
    gated(world)("bad", "finance", -1)
    assert "--file REPAIRED_FILE" in page("/incidents/1").text("#to-do code")
    world.verdict(1, "expected")
    assert page("/").text(".banner.bad") == "✕ Held: orders from finance"
    assert cli(*shlex.split(page("/incidents/1").text(".next code"))[1:]).code == 0
    assert page("/").texts(".banner.bad") == []


def test_a_decision_leads_to_its_own_result_and_not_to_the_newest(world, page):
    offer = gated(world)
    offer("bad", "finance", -1)
    offer("good", "finance", 1)
    decision = page("/decisions/gate-1")
    assert ("was held" in decision.texts("main .tag")[0], "ebbline override" in decision.text()) == (True, False)
    check = decision.follow("amount")
    assert check.text("#values .lead").startswith(f"✕ fail {day(0)} 1 of 1 row")
    assert "judged again since, on good: pass" in check.text("#values .banner")


def test_each_consumer_reads_what_published_says_after_a_rollback_an_override_and_a_discard(world, page):
    offer = gated(world, on_failure="quarantine", quarantine={"max_rows": "10%"})
    assert "finance has had nothing published" in page("/dataset?name=orders").text()
    offer("s1", "finance", 1)
    offer("s2", "finance", *[1] * 20, -1)
    offer("s3", "finance", -1)
    by_hand = ("orders", "--consumer", "finance", "--reason", "Because.")
    for command, snapshot in ((("rollback", *by_hand), "s1"), (("override", "--snapshot", "s3", *by_hand), "s3")):
        assert cli(*command).code == 0
        assert cli("published", "orders", "--consumer", "finance", "--json").json["snapshot"] == snapshot
        for address in ("/dataset?name=orders", "/decisions/gate-3", "/incidents/1"):
            text = page(address).text().replace(page(address).text("#timeline"), "")
            assert {word.rstrip(",") for word in _after("reads", text)} == {snapshot}, address
    assert cli("quarantine", "discard", 1, "--reason", "Refunds.").code == 0
    assert "1 row in quarantine" not in page("/dataset?name=orders").text()
    assert "discarded by" in page("/decisions/gate-2").text()


def _after(word, text):
    words = text.split()
    return [words[place + 1] for place, each in enumerate(words) if each == word]


def test_a_publication_of_dates_is_as_old_as_the_end_of_its_day(world):
    world.write("t.parquet", day=[day(0)])
    world.configure({"orders": {"file": "t.parquet", "time": "day", "checks": {"rows": {"type": "volume", "min": 1}}}})
    world.gate("s1")
    published = cli("published", "orders", "--as-of", (world.now + timedelta(days=1)).isoformat(), "--json").json
    assert (published["age_seconds"], published["stale"]) == (30 * 3600, False)
