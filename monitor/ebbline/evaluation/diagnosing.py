"""Gathers what one period's results say, for the diagnosis."""

from ebbline.checks.base import Check
from ebbline.evaluation.model import Evaluation, Outcome
from ebbline_router.diagnosis import FEWER_ROWS, MORE_ROWS, TYPES_INTACT, Diagnosis, diagnose


def diagnosis_of(evaluation: Evaluation, period: int) -> Diagnosis | None:
    own = [measured for measured in evaluation.checks if measured.digest]
    outcomes = [(m.check, outcome) for m in own for (index, _), outcome in m.outcomes.items() if index == period]
    failing = [(check, outcome) for check, outcome in outcomes if outcome.judgement.state == "fail"]
    states = [(check.family, outcome.judgement.state) for check, outcome in outcomes]
    for name, standing in evaluation.standing.items() if period == evaluation.newest else ():
        states.append((evaluation.dataset.checks[name].family, standing.state))
    return diagnose(states, _clues(failing))


def _clues(failing: list[tuple[Check, Outcome]]) -> set[str]:
    more = {
        o.judgement.code.startswith("above") for check, o in failing if check.metric.counts_rows and not check.where
    }
    clues = {MORE_ROWS if more.pop() else FEWER_ROWS} if len(more) == 1 else set()
    retyped = [check.may_be_retyped(o.reading, o.judgement) for check, o in failing if check.family == "validity"]
    return clues | ({TYPES_INTACT} if retyped and not any(retyped) else set())
