"""Results and notices in words, failures first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ebbline.app.cli.terminal import command, say
from ebbline.common import words
from ebbline.common.readings import Cause
from ebbline.common.views import Json
from ebbline.evaluation.results import Result
from ebbline_router.message import one_line
from ebbline_router.routing_input import Queued
from ebbline_router.terms import gravity

if TYPE_CHECKING:
    from ebbline.alerting.alerts.dispatch import Dispatch
    from ebbline.config.model import Config

SHOWN_SLICES, SHOWN_PASSES, SHOWN_FAULTS = 3, 20, 60
PASSES_BESIDE_A_FAILURE = 5  # more would push it off the screen
UNTOLD = {
    "unrouted": "not sent: the owner has no channel for it",
    "folded": "folded under an upstream cause",
    "silenced": "silenced",
    "digest": "kept for a digest",
    "waiting": "waiting for upstream",
    "owed": "not routed yet",
}


def print_results(results: Sequence[Result]) -> None:
    checks: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in sorted(
        results,
        key=lambda result: gravity(result.state, result.severity if result.state != "pass" else "info"),
        reverse=True,
    ):
        checks[result.dataset, result.check].append(result)
    faults = [listed for listed in checks.values() if listed[0].state != "pass"]
    for listed in faults[:SHOWN_FAULTS]:
        _print_fault(listed)
    if len(faults) > SHOWN_FAULTS:
        say(f"And {len(faults) - SHOWN_FAULTS:,} more; --json has them all.")
    has_failed = any(listed[0].state == "fail" for listed in faults)
    passing = [listed for listed in checks.values() if listed[0].state == "pass"]
    for first, *rest in passing if len(passing) <= (PASSES_BESIDE_A_FAILURE if has_failed else SHOWN_PASSES) else ():
        slices = len({str(result.slice) for result in (first, *rest)})
        said = f"all {words.count(slices, 'slice')} pass." if first.slice else first.message
        say(f"pass    {first.dataset}.{first.check}: {said}", hanging=" " * 8)
    states = Counter(listed[0].state for listed in checks.values())
    periods = words.listing(sorted({result.period for result in results}), 3)
    counted = ", ".join(f"{states[state]:,} {state}" for state in ("fail", "unknown", "pass") if states[state])
    say(
        f"\n{words.count(len(checks), 'check')} for {periods}: {counted}." if checks else "There are no checks.",
        bold=True,
    )


def print_earlier(results: Sequence[Result]) -> None:
    """A line for each check and period, whatever its consumers and slices."""
    failed = {(r.period, r.dataset, r.check): r for r in reversed(results) if r.state == "fail"}
    if failed:
        say(f"Earlier periods, judged in this run: {words.count(len(failed), 'failure')}.", bold=True)
        for (period, dataset, check), result in sorted(failed.items())[-SHOWN_PASSES:]:
            name = "".join(f" {key}={value}" for key, value in (result.slice or {}).items())
            say(f"{period} {dataset}.{check}{name}: {result.message}", indent="  ", hanging="    ")
        say(
            f"  And {len(failed) - SHOWN_PASSES:,} before those; --json has them all.\n"
            if len(failed) > SHOWN_PASSES
            else ""
        )


def _print_fault(listed: list[Result]) -> None:
    worst, faults = listed[0], [result for result in listed if result.state != "pass"]
    tiers = {result.consumer: result.severity for result in reversed(faults)}
    whom = ", ".join(
        severity if name == "default" else f"{severity} for {name}" for name, severity in reversed(tiers.items())
    )
    tone = worst.state if worst.severity == "critical" else "warn"
    say(
        f"{worst.state.upper():<7} {worst.dataset}.{worst.check} on {worst.snapshot or worst.period} ({whom})",
        hanging=" " * 8,
        tone=tone,
        bold=True,
    )
    own = [result for result in faults if result.consumer == worst.consumer]
    for result in own[:SHOWN_SLICES]:
        name = ", ".join(f"{key}={value}" for key, value in (result.slice or {}).items())
        say(f"{name}: {result.message}" if name else result.message, indent=" " * 8)
    if len(own) > SHOWN_SLICES:
        say(f"And {len(own) - SHOWN_SLICES:,} more slices.", indent=" " * 8)


def sent_lines(rows: Sequence[Queued]) -> list[str]:
    names: dict[str, str] = {"opened": "alert", "resolved": "recovery notice", "reminder": "reminder"}
    sent = Counter((row.channel, names.get(row.event, "update")) for row in rows if row.event != "refreshed")
    return [f"Sent {words.count(count, name)} to {channel}." for (channel, name), count in sent.items()]


def notice_lines(notices: "Dispatch", config: "Config") -> list[str]:
    lines = [*sent_lines(notices.sent), *undelivered_lines(notices.stuck)]
    untold = [f"{words.count(count, 'incident')} {UNTOLD[notice]}." for notice, count in notices.untold.items()]
    if notices.left_to_service:
        return [*lines, *untold, "The running service delivers what is owed."]
    if not config.channels:
        return ["Nothing was sent: no channel is set."]
    return (lines or ["Nothing new was sent."]) + untold


def undelivered_lines(rows: Sequence[Queued]) -> list[str]:
    stuck: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    for row in rows:
        stuck[row.channel, row.status].append(row.error)
    lines = []
    for (channel, status), errors in stuck.items():
        cause = next((f" ({error})" for error in errors if error), "")
        then = f"Mend it, then run `ebbline channel retry {channel}`." if status == "dead" else "It stays queued."
        lines.append(f"Undelivered: {words.count(len(errors), 'message')} to {channel}{cause}. {then}")
    return lines


def print_causes(causes: Sequence[Cause]) -> None:
    for cause in (cause for cause in causes if cause["message"]):
        say(cause["message"], indent="  ")
        if cause["query"]:
            command(cause["query"], indent="    ")


def print_details(details: Json) -> None:
    if any(cause["message"] for cause in details.get("causes", ())):
        say("\nWhere it is:", bold=True)
        print_causes(details["causes"])
    if query := details.get("query"):
        say("\nThe bad rows:", bold=True)
        command(query)
    for row in details.get("rows", ()):
        say(one_line(", ".join(f"{name}={value}" for name, value in row.items())), indent="  ", hanging="    ")
