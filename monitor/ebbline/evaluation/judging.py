"""Turns readings into judgements, stepping the baselines of many datasets together."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from operator import itemgetter

from ebbline.checks.base import Check
from ebbline.checks.rules.base import BandDetection, Evidence, LearnedBand, LearnedShape, LearnedTable
from ebbline.common import words
from ebbline.common.readings import Key, Reading, Readings
from ebbline.config.model import Dataset
from ebbline.evaluation.absences import hold_outages, week_of
from ebbline.evaluation.bands import draw_bands
from ebbline.evaluation.model import Evaluation, Measured, Outcome, contained
from ebbline.store.history import History
from ebbline_baselines.grain_settings import PROFILES
from ebbline_baselines.terms import DetectorSpec, DistributionDetection, Effect, FeedbackLabel, Shape
from ebbline_baselines.watch.terms import TableDetection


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
        reading = measured.readings[key]
        evidence = measured.accepted if measured.check.rule.accepts(reading) else None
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
        if evaluation.left_behind:
            _mention_history_left_behind(evaluation, measured)
        if isinstance(baseline, LearnedBand):
            hold_outages(measured, evaluation.dataset)
            _hold_lasting_faults(measured, evaluation.dataset)


def _hold_lasting_faults(measured: Measured, dataset: Dataset) -> None:
    """The baseline sees a window of history. Once that began with such a fault, it would take the fault for normal."""
    history, bands = measured.history, ((key, outcome.evidence) for key, outcome in sorted(measured.outcomes.items()))
    starts = {
        (name, period - band.lasted + 1): period
        for (period, name), band in bands
        if isinstance(band, BandDetection) and band.lasted >= PROFILES[dataset.period].relevel_after
    }
    for (name, first), last in starts.items():
        history.hold({(name, period) for period in history.values[name] if first <= period <= last})


def judge_stored(evaluation: Evaluation, check: Check, history: History) -> dict[Key, Outcome]:
    """Judge every value of a history that is in memory."""
    readings = stored_readings(history)
    measured = Measured("", check, "", history, readings, {period for period, _ in readings})
    if check.learns:
        judge_by_baselines([replace(evaluation, checks=[measured])])
    else:
        judge_by_limits(measured)
    return measured.outcomes


def _moves(
    evaluation: Evaluation, measured: Measured, baseline: LearnedShape
) -> dict[Key, DistributionDetection | None]:
    from ebbline_baselines.distributions import compare_shapes

    history, found = measured.history, dict[Key, DistributionDetection | None]()
    names = {name for _, name in measured.keys_to_judge()}
    lessons = evaluation.lessons(measured, names)
    is_mix = any("mix" in reading.details for reading in measured.readings.values())
    adopts_before = evaluation.adopts_before(measured)
    for name in names:
        shapes = [
            Shape(
                period,
                shape.parts,
                shape.rows,
                lessons.get((name, period), FeedbackLabel.NONE),
            )
            for period in sorted(history.values[name])
            if (shape := history.distributions.get((name, period)))
        ]
        moves = (
            compare_shapes(shapes, evaluation.dataset.period, is_mix, baseline.effect, adopts_before) if shapes else []
        )
        found |= {(shape.period, name): move for shape, move in zip(shapes, moves, strict=True)}
    history.hold({(name, period) for (period, name), move in found.items() if move and move.needs_verdict})
    return found


def _surveys(evaluation: Evaluation, measured: Measured, baseline: LearnedTable) -> dict[Key, TableDetection]:
    history, dataset = measured.history, evaluation.dataset
    places = [place for place in sorted(history.profiles) if place[1] <= evaluation.newest]
    if measured.error or not places:
        return {}
    from ebbline_baselines.watch.detector import ProfiledPeriod, survey
    from ebbline_baselines.watch.verdicts import TableFeedback

    periods = []
    for place in places:
        period = ProfiledPeriod(place[1], history.profiles[place], is_held=place in history.held)
        if place in history.verdicts:
            judged, lesson, _ = history.verdicts[place]
            has_changed = judged != history.values[place[0]][place[1]]
            period = period._replace(verdict=TableFeedback(lesson, history.judged_shifts.get(place, ()), has_changed))
        periods.append(period)
    spec = DetectorSpec(
        dataset.period, dataset.calendar, Effect(baseline.effect), adopts_before=evaluation.adopts_before(measured)
    )
    surveys = survey(periods, spec, evaluation.guarded_from)
    # These are held for good, or they would be learned once they were among the oldest periods in reach.
    history.hold({place for place, found in zip(places, surveys, strict=True) if found.needs_verdict})
    return {(period, name): found for (name, period), found in zip(places, surveys, strict=True)}


def _mention_history_left_behind(evaluation: Evaluation, measured: Measured) -> None:
    """Only its name says what a pushed value is, so a check that starts afresh may be one that was renamed."""
    name, periods = max(evaluation.left_behind.items(), key=itemgetter(1))
    others = [each for each in evaluation.left_behind if each != name]
    hint = f"The check `{name}` is gone, and left {words.count(periods, 'period')} of history behind"
    hint += f" (so did {words.listing(others, 3)})." if others else "."
    hint += f" If this is its new name, carry that over with `renamed_from: {name}`."
    for outcome in measured.outcomes.values():
        if outcome.judgement.code == "learning" and not measured.check.renamed_from:
            outcome.judgement = replace(outcome.judgement, message=f"{outcome.judgement.message} {hint}")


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
