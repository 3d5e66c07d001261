"""Gathers what one period's results say, for the diagnosis."""

from dataclasses import asdict
from typing import Any

from monitor.checks.base import Check
from monitor.evaluation.model import Evaluation, Outcome
from router.diagnosis import FEWER_ROWS, MORE_ROWS, TYPES_INTACT, diagnose


def diagnosis_of(evaluation: Evaluation, period: int) -> dict[str, Any] | None:
    outcomes = [
        (measured.check, outcome)
        for measured in evaluation.checks
        for (index, _), outcome in measured.outcomes.items()
        if index == period and measured.metric
    ]
    failing = [(check, outcome) for check, outcome in outcomes if outcome.judgement.state == "fail"]
    found = diagnose(((check.family, outcome.judgement.state) for check, outcome in outcomes), _clues(failing))
    return asdict(found) if found else None


def _clues(failing: list[tuple[Check, Outcome]]) -> set[str]:
    clues = set()
    more = {
        outcome.judgement.code.startswith("above")
        for check, outcome in failing
        if check.type == "volume" and not check.where
    }
    if len(more) == 1:
        clues.add(MORE_ROWS if more.pop() else FEWER_ROWS)
    invalid = [(check, outcome) for check, outcome in failing if check.family == "validity"]
    if invalid and not any(_may_be_retyped(check, outcome) for check, outcome in invalid):
        clues.add(TYPES_INTACT)
    return clues


def _may_be_retyped(check: Check, outcome: Outcome) -> bool:
    if check.type == "schema":
        return bool(outcome.judgement.details.get("altered"))
    return "wrong_type" in outcome.reading.details or bool(
        getattr(check, "sql", None) or getattr(check, "pattern", None)
    )
