"""Turns readings into judgements, stepping the baselines of many datasets together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

from baselines.periods import Grain
from baselines.terms import Effect, Lesson, Move, Reason, Shape, Spec
from baselines.watch.terms import Census, Survey
from monitor.config.model import Dataset
from monitor.evaluation.absences import hold_outages, week_of
from monitor.evaluation.model import Evaluation, Measured, Outcome, contained
from monitor.readings import Key, Reading
from monitor.rules.base import Accepted, Band, Evidence, LearnedBand, LearnedShape, LearnedTable
from monitor.rules.level import NO_HISTORY


def _outcome(measured: Measured, reading: Reading, evidence: Evidence) -> Outcome:
    with contained(measured):
        return Outcome(reading, measured.check.conclude(reading, evidence), evidence)
    assert measured.error
    gap = Reading(gap=(measured.error.code, str(measured.error)))
    return Outcome(gap, measured.check.conclude(gap))


def judge_by_limits(measured: Measured, accepted: Accepted | None) -> None:
    for key in measured.keys_to_judge():
        reading, evidence = measured.readings[key], None
        if own := measured.check.rule.accepts(reading):
            welcomed = (measured.point(reading), Lesson.NEW_NORMAL) in measured.history.taught.values()
            evidence = own if welcomed else accepted
        measured.outcomes[key] = _outcome(measured, reading, evidence)


def judge_by_baselines(evaluations: Iterable[Evaluation]) -> None:
    learned = [(evaluation, m) for evaluation in evaluations for m in evaluation.checks if m.check.learns]
    bands = _bands(learned)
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


def _lessons(evaluation: Evaluation, measured: Measured, names: Iterable[str]) -> dict[tuple[str, int], Lesson]:
    guarded = range(evaluation.guarded_from, evaluation.newest + 1) if evaluation.guarded_from is not None else ()
    return {(name, period): Lesson.GUARDED for name in names for period in guarded} | measured.history.lessons()


def _bands(learned: Sequence[tuple[Evaluation, Measured]]) -> dict[int, dict[Key, Band]]:
    specs: list[Spec] = []
    lines: list[dict[int, float]] = []
    taught: dict[int, Lesson] = {}
    wanted: list[tuple[int, Dataset, Measured, Key]] = []
    rows = 0
    for evaluation, measured in learned:
        if not isinstance(baseline := measured.check.baseline, LearnedBand) or measured.error:
            continue
        dataset, names = evaluation.dataset, dict.fromkeys(name for _, name in measured.keys_to_judge())
        spec = Spec(dataset.period, dataset.calendar, *baseline)
        lessons = _lessons(evaluation, measured, names)
        for name in names:
            if not (values := measured.history.values.get(name)):
                continue
            row_of = dict(zip(values, range(rows, rows + len(values)), strict=True))
            if lessons:
                taught |= {row: lessons[name, period] for period, row in row_of.items() if (name, period) in lessons}
            wanted += [(row_of[p], dataset, measured, (p, name)) for p in measured.periods if p in row_of]
            specs.append(spec)
            lines.append(values)
            rows += len(values)
    if not wanted:
        return {}
    import numpy as np

    from baselines.series import judge_series

    lesson = np.zeros(rows, np.int8)
    lesson[list(taught)] = list(taught.values())
    judged = judge_series(
        specs,
        np.repeat(np.arange(len(lines)), [len(line) for line in lines]),
        np.fromiter(chain.from_iterable(lines), np.int64, rows),
        np.fromiter(chain.from_iterable(line.values() for line in lines), np.float64, rows),
        lesson,
    )
    found: dict[int, dict[Key, Band]] = {}
    columns = (column[[row for row, *_ in wanted]].tolist() for column in judged)
    for (_, dataset, measured, key), expected, lower, upper, reference, _, history, reason in zip(
        wanted, *columns, strict=True
    ):
        band = NO_HISTORY._replace(history=history)
        if reason not in (Reason.LEARNING, Reason.NOT_MEASURED):
            ends = [end if math.isfinite(end) else None for end in (lower, upper)]
            band = Band(Reason(reason), expected, ends[0], ends[1], reference, history, *_occasion(dataset, key[0]))
        found.setdefault(id(measured), {})[key] = band
    return found


def _occasion(dataset: Dataset, period: int) -> tuple[str, str]:
    from baselines.calendars import occasion

    layouts = {Grain.HOUR: "at %H:00 on a %A", Grain.DAY: "on a %A", Grain.WEEK: "in a week", Grain.MONTH: "in %B"}
    when = dataset.period.start(period).strftime(layouts[dataset.period])
    return when, occasion(dataset.calendar, dataset.period, period)[1]


def _moves(evaluation: Evaluation, measured: Measured, baseline: LearnedShape) -> dict[Key, Move | None]:
    from baselines.distributions import compare_shapes

    history, found = measured.history, dict[Key, Move | None]()
    names = {name for _, name in measured.keys_to_judge()}
    lessons = _lessons(evaluation, measured, names)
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
    history, dataset, lessons = measured.history, evaluation.dataset, _lessons(evaluation, measured, [""])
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
            if firsts.get(name) == period:
                judgement = replace(judgement, code="new_slice", message=f"This slice is new. {judgement.message}")
        elif judgement.code == "unexpected_zero" and measured.check.metric.counts_rows:
            judgement = replace(judgement, code="slice_vanished")
        outcome.judgement = judgement
