"""Turns readings into judgements, stepping the baselines of many datasets together."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import cast

from baselines.terms import Effect, Lesson, Move, Shape, Spec
from baselines.watch.terms import Census, Survey
from monitor.checks.base import Check
from monitor.config.model import Dataset
from monitor.evaluation.absences import hold_outages, week_of
from monitor.evaluation.bands import draw_bands
from monitor.evaluation.model import Evaluation, Measured, Outcome, contained
from monitor.readings import Key, Reading, Readings
from monitor.rules.base import Evidence, LearnedBand, LearnedShape, LearnedTable
from monitor.store.history import History


def _outcome(measured: Measured, reading: Reading, evidence: Evidence) -> Outcome:
    with contained(measured):
        return Outcome(reading, measured.check.conclude(reading, evidence), evidence)
    assert measured.error
    gap = Reading(gap=(measured.error.code, str(measured.error)))
    return Outcome(gap, measured.check.conclude(gap))


def stored_readings(history: History) -> Readings:
    """For a rule that reads the value alone."""
    lines = history.values.items()
    return {(period, name): Reading(Decimal(repr(value))) for name, own in lines for period, value in own.items()}


def judge_by_limits(measured: Measured) -> None:
    for key in measured.keys_to_judge():
        reading, evidence = measured.readings[key], None
        if own := measured.check.rule.accepts(reading):
            welcomed = (measured.point(reading), Lesson.NEW_NORMAL) in measured.history.taught.values()
            evidence = own if welcomed else measured.accepted
        measured.outcomes[key] = _outcome(measured, reading, evidence)


def judge_by_baselines(evaluations: Iterable[Evaluation]) -> None:
    learned = [(evaluation, m) for evaluation in evaluations for m in evaluation.checks if m.check.learns]
    bands = draw_bands(learned)
    for evaluation, measured in learned:
        baseline = measured.check.baseline
        said: Mapping[Key, Evidence] = bands.get(id(measured), {})
        if isinstance(baseline, LearnedShape):
            said = _moves(evaluation, measured, baseline)
        elif isinstance(baseline, LearnedTable):
            with contained(measured):
                said = _surveys(evaluation, measured, baseline)
            if measured.error:
                measured.readings = dict.fromkeys(
                    measured.readings, Reading(gap=(measured.error.code, str(measured.error)))
                )
        for key in measured.keys_to_judge():
            measured.outcomes[key] = _outcome(measured, measured.readings[key], said.get(key))
        if measured.check.by:
            _word_slices(evaluation.dataset, measured)
        if isinstance(baseline, LearnedBand):
            hold_outages(measured, evaluation.dataset)


def judge_stored(evaluation: Evaluation, check: Check, history: History) -> dict[Key, Outcome]:
    """Judge every value of a history that is in memory."""
    readings = stored_readings(history)
    measured = Measured("", check, "", history, readings, {period for period, _ in readings})
    if check.learns:
        judge_by_baselines([replace(evaluation, checks=[measured])])
    else:
        judge_by_limits(measured)
    return measured.outcomes


def _moves(evaluation: Evaluation, measured: Measured, baseline: LearnedShape) -> dict[Key, Move | None]:
    from baselines.distributions import compare_shapes

    history, found = measured.history, dict[Key, Move | None]()
    names = {name for _, name in measured.keys_to_judge()}
    lessons = evaluation.lessons(measured, names)
    is_mix = any("mix" in reading.details for reading in measured.readings.values())
    for name in names:
        shapes = [
            Shape(
                period,
                cast(dict[str, float], shape["parts"]),
                cast(int, shape["rows"]),
                lessons.get((name, period), Lesson.NONE),
            )
            for period in sorted(history.values[name])
            if (shape := history.shapes.get((name, period)))
        ]
        moves = compare_shapes(shapes, evaluation.dataset.period, is_mix, baseline.effect) if shapes else []
        found |= {(shape.period, name): move for shape, move in zip(shapes, moves, strict=True)}
    return found


def _surveys(evaluation: Evaluation, measured: Measured, baseline: LearnedTable) -> dict[Key, Survey]:
    history, dataset, lessons = measured.history, evaluation.dataset, evaluation.lessons(measured, [""])
    places = [place for place in sorted(history.shapes) if place[1] <= evaluation.newest]
    if measured.error or not places:
        return {}
    from baselines.watch.detector import Period, survey

    periods = [Period(at[1], cast(Census, history.shapes[at]), lessons.get(at, Lesson.NONE)) for at in places]
    surveys = survey(periods, Spec(dataset.period, dataset.calendar, Effect(baseline.effect)))
    # A flaw is held for good, or it would be learned once it was among the oldest periods in reach.
    flawed = {place for place, found in zip(places, surveys, strict=True) if found.is_flawed} - history.held
    history.held |= flawed
    history.changed |= flawed
    return {(period, name): found for (name, period), found in zip(places, surveys, strict=True)}


def _word_slices(dataset: Dataset, measured: Measured) -> None:
    """Among slices with a history, one that appears is news, and one that is still learning holds nothing up."""
    firsts = {name: min(values) for name, values in measured.history.values.items() if values}
    mature_from = min(firsts.values(), default=math.inf) + week_of(dataset)
    for (period, name), outcome in measured.outcomes.items():
        judgement = outcome.judgement
        if judgement.code == "learning" and name and period >= mature_from:
            judgement = replace(judgement, at_most_warn=True)
            if firsts.get(name) == period and not judgement.details.get("history"):
                judgement = replace(judgement, code="new_slice", message=f"This slice is new. {judgement.message}")
        elif judgement.code == "unexpected_zero" and measured.check.metric.counts_rows:
            judgement = replace(judgement, code="slice_vanished")
        outcome.judgement = judgement
