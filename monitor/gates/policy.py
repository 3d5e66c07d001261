"""What a consumer's gate does about a candidate's results."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from monitor.store.records import Quality
from router.terms import Severity, State, holds


class GateResult(NamedTuple):
    marks_rows: bool
    state: State
    severity: Severity


class Ruling(NamedTuple):
    decision: Literal["publish", "hold"]
    response: str
    quality: Quality


def can_quarantine(judgements: Sequence[GateResult]) -> bool:
    """Only rows that are known to be bad can be set aside. A lack of evidence cannot."""
    blocking = [judgement for judgement in judgements if holds(judgement.state, judgement.severity)]
    return bool(blocking) and all(j.state == "fail" and j.marks_rows for j in blocking)


def rule(on_failure: str, judgements: Sequence[GateResult], within_quarantine: bool = True) -> Ruling:
    if not judgements:
        return Ruling("hold", "block", "unknown")
    if not any(holds(judgement.state, judgement.severity) for judgement in judgements):
        if any(j.state == "fail" and j.severity == "warn" for j in judgements):
            return Ruling("publish", "publish", "warning")
        return Ruling("publish", "publish", "unknown" if any(j.state == "unknown" for j in judgements) else "good")
    if on_failure == "quarantine" and can_quarantine(judgements) and within_quarantine:
        return Ruling("publish", "quarantine", "partial")
    failing = any(j.state == "fail" and j.severity == "critical" for j in judgements)
    quality: Quality = "failing" if failing else "unknown"
    if on_failure in ("warn", "provisional"):
        return Ruling("publish", on_failure, "provisional" if on_failure == "provisional" else quality)
    return Ruling("hold", "restore" if on_failure == "restore" else "block", quality)
