"""What a consumer's gate does about a candidate's results."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Judgement
from ebbline.store.records import Quality, StoredResult
from ebbline_router.terms import Severity, State, holds

# Nothing is amiss with these. To hold on them would keep a young table from ever being published.
NOT_YET_KNOWN = ("learning", "new_slice", "no_rows", "pending")


class GateResult(NamedTuple):
    marks_rows: bool
    state: State
    severity: Severity
    holds: bool


class Ruling(NamedTuple):
    decision: Literal["publish", "hold"]
    response: str
    quality: Quality


def holding_severity(checks: Collection[Check], consumer: str) -> Severity | None:
    """A gate with no critical check holds on warnings. None where someone chose to only warn this consumer."""
    if any(check.severity_for(consumer) == "critical" for check in checks):
        return "critical"
    return None if any(isinstance(check.severity, dict) and consumer in check.severity for check in checks) else "warn"


def weigh(check: Check, consumer: str, judgement: Judgement, holds_on: Severity | None) -> GateResult:
    # Doubt about an unusual day is told below critical, and still holds as any other lack of evidence does.
    uncapped = replace(judgement, at_most_warn=False) if judgement.code == "unusual_day" else judgement
    severity = check.severity_for(consumer, uncapped)
    is_amiss = judgement.state == "fail" or (judgement.code not in NOT_YET_KNOWN and not check.on_unknown)
    # A check that is critical for others was made a warning for this consumer on purpose.
    by_warning = holds_on == severity == "warn" and is_amiss and not check.may_page
    is_held = holds(judgement.state, "critical" if by_warning else severity)
    return GateResult(check.metric.marks_rows, judgement.state, check.severity_for(consumer, judgement), is_held)


def weigh_inherited(result: StoredResult, consumer: str, holds_on: Severity | None) -> GateResult:
    """What is critical for another dataset's readers only warns a consumer that is only ever warned."""
    severity = result.severity if holds_on or result.consumer == consumer else "warn"
    return GateResult(False, result.state, severity, holds(result.state, severity))


def can_quarantine(judgements: Sequence[GateResult]) -> bool:
    """Only rows that are known to be bad can be set aside. A lack of evidence cannot."""
    blocking = [judgement for judgement in judgements if judgement.holds]
    return bool(blocking) and all(j.state == "fail" and j.marks_rows for j in blocking)


def rule(on_failure: str, judgements: Sequence[GateResult], within_quarantine: bool = True) -> Ruling:
    if not judgements:
        return Ruling("hold", "block", "unknown")
    if not any(judgement.holds for judgement in judgements):
        if any(j.state == "fail" and j.severity == "warn" for j in judgements):
            return Ruling("publish", "publish", "warning")
        return Ruling("publish", "publish", "unknown" if any(j.state == "unknown" for j in judgements) else "good")
    if on_failure == "quarantine" and can_quarantine(judgements) and within_quarantine:
        return Ruling("publish", "quarantine", "partial")
    quality: Quality = "failing" if any(j.state == "fail" and j.holds for j in judgements) else "unknown"
    if on_failure in ("warn", "provisional"):
        return Ruling("publish", on_failure, "provisional" if on_failure == "provisional" else quality)
    return Ruling("hold", "restore" if on_failure == "restore" else "block", quality)
