"""Decides what a consumer's gate does about a candidate's results. It reads no store and no clock."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Judgement
from ebbline.store.records import Quality, StoredResult
from ebbline_router.terms import Severity, State, holds

# These reasons show no fault. To hold on them would keep a young table from ever being published.
NOT_YET_KNOWN = ("learning", "new_slice", "no_rows", "pending")


class GateResult(NamedTuple):
    """A result as it counts for one consumer's gate."""

    marks_rows: bool  # Its check can single out the bad rows.
    state: State
    severity: Severity
    holds: bool


class Ruling(NamedTuple):
    decision: Literal["publish", "hold"]
    response: str
    quality: Quality


def is_amiss(judgement: Judgement) -> bool:
    """Whether it fails, or lacks evidence for another reason than that the table is young or empty."""
    return judgement.state != "pass" and judgement.code not in NOT_YET_KNOWN


def holding_severity(checks: Collection[Check], consumer: str) -> Severity | None:
    """Return the lowest severity that holds the consumer's gate, which is `warn` if no check is critical for it.

    Return None if someone chose to only warn this consumer.
    """
    if any(check.severity_for(consumer) == "critical" for check in checks):
        return "critical"
    return None if any(isinstance(check.severity, dict) and consumer in check.severity for check in checks) else "warn"


def holding_checks(checks: Collection[Check], consumer: str) -> list[Check]:
    """Return the checks whose failure holds the consumer's gate."""
    holds_on = holding_severity(checks, consumer)
    return [check for check in checks if weigh(check, consumer, Judgement("fail", "bad_rows", ""), holds_on).holds]


def weigh(check: Check, consumer: str, judgement: Judgement, holds_on: Severity | None) -> GateResult:
    # Doubt about an unusual day never pages, but it holds as any other lack of evidence does.
    uncapped = replace(judgement, at_most="critical") if judgement.code == "unusual_day" else judgement
    severity = check.severity_for(consumer, uncapped)
    counts = judgement.state == "fail" or (is_amiss(judgement) and not check.on_unknown)
    # A check that is critical for others was made a warning for this consumer on purpose.
    by_warning = holds_on == severity == "warn" and counts and not check.may_page
    is_held = holds(judgement.state, "critical" if by_warning else severity)
    return GateResult(
        check.metric.kind == "bad_rows", judgement.state, check.severity_for(consumer, judgement), is_held
    )


def weigh_inherited(result: StoredResult, consumer: str, holds_on: Severity | None) -> GateResult:
    """Weigh a result of dbt or from upstream. One for other consumers cannot hold a consumer that is only warned."""
    severity = result.severity if holds_on or result.consumer == consumer else "warn"
    return GateResult(False, result.state, severity, holds(result.state, severity))


def can_quarantine(results: Sequence[GateResult]) -> bool:
    """Tell whether all that holds the candidate is rows that are known to be bad, and so can be set aside."""
    blocking = [result for result in results if result.holds]
    return bool(blocking) and all(result.state == "fail" and result.marks_rows for result in blocking)


def rule(on_failure: str, results: Sequence[GateResult], within_quarantine: bool = True) -> Ruling:
    """Decide whether to publish, and at what quality. A gate with no results holds."""
    if not results:
        return Ruling("hold", "block", "unknown")
    blocking_states = {result.state for result in results if result.holds}
    if not blocking_states:
        if any(result.state == "fail" and result.severity == "warn" for result in results):
            return Ruling("publish", "publish", "warning")
        return Ruling(
            "publish", "publish", "unknown" if any(result.state == "unknown" for result in results) else "good"
        )
    if on_failure == "quarantine" and can_quarantine(results) and within_quarantine:
        return Ruling("publish", "quarantine", "partial")
    quality: Quality = "failing" if "fail" in blocking_states else "unknown"
    if on_failure in ("warn", "provisional"):
        return Ruling("publish", on_failure, "provisional" if on_failure == "provisional" else quality)
    return Ruling("hold", "restore" if on_failure == "restore" else "block", quality)
