"""Turns a check's readings and evidence into judgements. It reads no store, no source and no clock."""

import math
from dataclasses import replace
from operator import itemgetter

from ebbline.checks.rules.base import Evidence
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.config.model import Dataset
from ebbline.evaluation.gaps import week_of
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome, contained, gap_of

# Bad rows can cause these, and the table's other checks may well pass.
OF_ITS_OWN_QUERY = ("query_failed", "timeout", "internal_error", "too_many_keys")


def judge(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Set a check's outcomes for the periods that were chosen."""
    check, error = measured.check, measured.error
    for key in measured.keys_to_judge():
        reading = gap_of(error) if error else measured.readings[key]
        accepted = measured.accepted if check.accepts(reading) else None
        evidence = measured.evidence.get(key) if check.learns else accepted
        measured.outcomes[key] = _outcome(measured, reading, evidence)
    if measured.is_relation and error and error.code in OF_ITS_OWN_QUERY:
        for outcome in measured.outcomes.values():
            outcome.judgement = replace(outcome.judgement, must_be_told=True)
    if check.learns and check.by:
        _refine_for_slices(evaluation.dataset, measured)
    if check.learns and evaluation.left_behind and not check.renamed_from:
        _mention_history_left_behind(evaluation, measured)


def _outcome(measured: MeasuredCheck, reading: Reading, evidence: Evidence) -> Outcome:
    with contained(measured):
        return Outcome(reading, measured.check.conclude(reading, evidence), evidence)
    assert measured.error
    gap = gap_of(measured.error)
    return Outcome(gap, measured.check.conclude(gap))


def _refine_for_slices(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Name the slices that are new or have vanished. Beside mature slices, one that is learning only warns."""
    firsts = {name: min(values) for name, values in measured.history.values.items() if values}
    mature_from = min(firsts.values(), default=math.inf) + week_of(dataset)
    for (period, name), outcome in measured.outcomes.items():
        judgement = outcome.judgement
        if judgement.code == "learning" and name and period >= mature_from:
            judgement = replace(judgement, at_most="warn")
            if firsts.get(name) == period and not judgement.details.get("history"):
                judgement = replace(judgement, code="new_slice", message=f"This slice is new. {judgement.message}")
        elif judgement.code == "unexpected_zero" and measured.check.metric.kind == "row_count":
            judgement = replace(judgement, code="slice_vanished")
        outcome.judgement = judgement


def _mention_history_left_behind(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Suggest `renamed_from`. Only its name says what a pushed value is, so a new check may be a renamed one."""
    name, periods = max(evaluation.left_behind.items(), key=itemgetter(1))
    others = [other for other in evaluation.left_behind if other != name]
    hint = f"The check `{name}` is gone, and left {words.count(periods, 'period')} of history behind"
    hint += f" (so did {words.listing(others, 3)})." if others else "."
    hint += f" If this is its new name, carry that over with `renamed_from: {name}`."
    for outcome in measured.outcomes.values():
        if outcome.judgement.code == "learning":
            outcome.judgement = replace(outcome.judgement, message=f"{outcome.judgement.message} {hint}")
