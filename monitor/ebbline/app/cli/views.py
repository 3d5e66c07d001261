"""Prints results, their causes and what was sent, failures first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ebbline.app.cli.terminal import print_code, say
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline_router.terms import DEFAULT_CONSUMER, gravity

if TYPE_CHECKING:
    from ebbline.alerting.alerts.dispatch import Dispatch
    from ebbline.common.readings import Cause
    from ebbline.config.model import Config
    from ebbline.evaluation.results import Result
    from ebbline_router.routing_input import QueuedMessage

SHOWN_SLICES, SHOWN_PASSES, SHOWN_FAULTS = 3, 20, 60
PASSES_BESIDE_A_FAILURE = 5  # more would push it off the screen
EVENT_NAMES = {"opened": "alert", "resolved": "recovery notice", "reminder": "reminder"}
WHY_NOT_SENT = {
    "unrouted": "not sent: the owner has no channel for it",
    "folded": "folded under an upstream cause",
    "silenced": "silenced",
    "digest": "kept for a digest",
    "waiting": "waiting for upstream",
    "owed": "not routed yet",
}


def slice_suffix(parts: Mapping[str, object] | None) -> str:
    """Return a slice as it follows its check's name, such as " shop=north"."""
    return "".join(f" {key}={value}" for key, value in (parts or {}).items())


def print_results(results: Sequence[Result]) -> None:
    """Print each check once, by its worst result."""
    worst_first = sorted(
        results, key=lambda r: gravity(r.state, "info" if r.state == "pass" else r.severity), reverse=True
    )
    checks = grouped(worst_first, lambda result: (result.dataset, result.check)).values()
    states = Counter(check[0].state for check in checks)

    faulty = [check for check in checks if check[0].state != "pass"]
    for check in faulty[:SHOWN_FAULTS]:
        _print_fault([result for result in check if result.state != "pass"])
    if len(faulty) > SHOWN_FAULTS:
        say(f"And {len(faulty) - SHOWN_FAULTS:,} more; --json has them all.")

    if states["pass"] <= (PASSES_BESIDE_A_FAILURE if states["fail"] else SHOWN_PASSES):
        for check in checks:
            if (first := check[0]).state == "pass":
                slices = len({str(result.slice) for result in check})
                of_slices = f"all {slices:,} slices pass." if slices > 1 else "no slice fails."
                message = of_slices if first.slice else first.message
                say(f"pass    {first.dataset}.{first.check}: {message}", hanging=" " * 8)

    periods = words.listing(sorted({result.period for result in results}), 3)
    counts = ", ".join(f"{states[state]:,} {state}" for state in ("fail", "unknown", "pass") if states[state])
    total = f"\n{words.count(len(checks), 'check')} for {periods}: {counts}." if checks else "There are no checks."
    say(total, bold=True)


def _print_fault(faults: list[Result]) -> None:
    """Print the results of one check that did not pass, which are given worst first."""
    worst = faults[0]
    severities = {result.consumer: result.severity for result in reversed(faults)}
    tiers = ", ".join(
        severity if consumer == DEFAULT_CONSUMER else f"{severity} for {consumer}"
        for consumer, severity in reversed(severities.items())
    )
    heading = f"{worst.state.upper():<7} {worst.dataset}.{worst.check} on {worst.snapshot or worst.period} ({tiers})"
    say(heading, hanging=" " * 8, tone=worst.state if worst.severity == "critical" else "warn", bold=True)
    slices = [result for result in faults if result.consumer == worst.consumer]
    for result in slices[:SHOWN_SLICES]:
        name = ", ".join(f"{key}={value}" for key, value in (result.slice or {}).items())
        say(f"{name}: {result.message}" if name else result.message, indent=" " * 8)
    if len(slices) > SHOWN_SLICES:
        say(f"And {len(slices) - SHOWN_SLICES:,} more slices.", indent=" " * 8)


def print_earlier(results: Sequence[Result]) -> None:
    """Print one line for each check that failed in an earlier period, whatever its consumers and slices."""
    failed = {(r.period, r.dataset, r.check): r for r in reversed(results) if r.state == "fail"}
    if not failed:
        return
    say(f"Earlier periods, judged in this run: {words.count(len(failed), 'failure')}.", bold=True)
    for (period, dataset, check), result in sorted(failed.items())[-SHOWN_PASSES:]:
        say(f"{period} {dataset}.{check}{slice_suffix(result.slice)}: {result.message}", indent="  ", hanging="    ")
    if len(failed) > SHOWN_PASSES:
        say(f"  And {len(failed) - SHOWN_PASSES:,} before those; --json has them all.")
    say()


def print_causes(causes: Sequence[Cause]) -> None:
    for cause in causes:
        if cause["message"]:
            say(cause["message"], indent="  ")
            if cause["query"]:
                print_code(cause["query"], indent="    ")


def print_dispatch(dispatch: Dispatch, config: Config) -> None:
    """Print what was sent, what could not be delivered, and why other incidents were not sent."""
    messages = [*sent_lines(dispatch.sent), *undelivered_lines(dispatch.stuck)]
    not_sent = [f"{words.count(count, 'incident')} {WHY_NOT_SENT[why]}." for why, count in dispatch.untold.items()]
    if dispatch.left_to_service:
        lines = [*messages, *not_sent, "The running service delivers what is owed."]
    elif config.channels:
        lines = (messages or ["Nothing new was sent."]) + not_sent
    else:
        lines = ["Nothing was sent: no channel is set."]
    say("\n".join(lines))


def sent_lines(rows: Sequence[QueuedMessage]) -> list[str]:
    sent = Counter((row.channel, EVENT_NAMES.get(row.event, "update")) for row in rows if row.event != "refreshed")
    return [f"Sent {words.count(count, name)} to {channel}." for (channel, name), count in sent.items()]


def undelivered_lines(rows: Sequence[QueuedMessage]) -> list[str]:
    lines = []
    for (channel, status), stuck in grouped(rows, lambda row: (row.channel, row.status)).items():
        cause = next((f" ({row.error})" for row in stuck if row.error), "")
        advice = f"Mend it, then run `ebbline channel retry {channel}`." if status == "dead" else "It stays queued."
        lines.append(f"Undelivered: {words.count(len(stuck), 'message')} to {channel}{cause}. {advice}")
    return lines
