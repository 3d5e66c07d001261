"""Gathers the states and clues of a period's checks, from which the router makes its diagnosis."""

from ebbline.checks.base import Check
from ebbline.evaluation.model import Evaluation, Outcome
from ebbline_router.diagnosis import Clue, Diagnosis, diagnose


def diagnosis_of(evaluation: Evaluation, period: int) -> Diagnosis | None:
    outcomes = [
        (measured.check, outcome)
        for measured in evaluation.checks
        for (outcome_period, _), outcome in measured.outcomes.items()
        if measured.digest and outcome_period == period
        if not (measured.check.names_its_fault and outcome.judgement.state == "fail")
    ]
    states = [(check.family, outcome.judgement.state) for check, outcome in outcomes]
    if period == evaluation.newest:
        checks = evaluation.dataset.checks
        states += [(checks[name].family, cached.state) for name, cached in evaluation.reused.items()]
    failing = [(check, outcome) for check, outcome in outcomes if outcome.judgement.state == "fail"]
    return diagnose(states, _clues(failing))


def counts_all_rows(check: Check) -> bool:
    return check.metric.kind == "row_count" and not check.where


def _clues(failing: list[tuple[Check, Outcome]]) -> set[Clue]:
    codes = (outcome.judgement.code for check, outcome in failing if counts_all_rows(check))
    clues: set[Clue] = {"more_rows" if code in ("above_band", "above_limit") else "fewer_rows" for code in codes}
    retyped = [check.may_be_retyped(o.reading, o.judgement) for check, o in failing if check.family == "validity"]
    if retyped and not any(retyped):
        clues.add("types_intact")
    return clues
