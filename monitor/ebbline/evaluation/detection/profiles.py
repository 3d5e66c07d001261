"""Replays a check's distributions or table profiles through their detector, from the history in memory."""

from ebbline.checks.rules.base import LearnedDistribution, LearnedProfile
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline_baselines.terms import DetectorSpec, Effect, FeedbackLabel, Shape


def detect_distribution(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Set the evidence for each period of each slice that is judged."""
    from ebbline_baselines.distributions import compare_shapes

    baseline, history = measured.check.baseline, measured.history
    assert isinstance(baseline, LearnedDistribution)
    slices = {name for _, name in measured.keys_to_judge()}
    labels = evaluation.feedback(measured, slices)
    is_mix = any("mix" in reading.details for reading in measured.readings.values())
    adopts_before = evaluation.adopts_before(measured)
    for name in slices:
        shapes = []
        for period in sorted(history.values[name]):
            if observed := history.distributions.get((name, period)):
                label = labels.get((name, period), FeedbackLabel.NONE)
                shapes.append(Shape(period, observed.parts, observed.rows, label))
        if shapes:
            detections = compare_shapes(shapes, evaluation.dataset.period, is_mix, baseline.effect, adopts_before)
            measured.evidence |= {(shape.period, name): each for shape, each in zip(shapes, detections, strict=True)}


def detect_table(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Set the evidence for each period that has a profile."""
    from ebbline_baselines.watch.detector import ProfiledPeriod, survey
    from ebbline_baselines.watch.verdicts import TableFeedback

    baseline, history, dataset = measured.check.baseline, measured.history, evaluation.dataset
    assert isinstance(baseline, LearnedProfile)
    places = [place for place in sorted(history.profiles) if place[1] <= evaluation.newest]
    if not places:
        return
    periods = []
    for place in places:
        feedback = None
        if judged := history.verdicts.get(place):
            has_changed = judged.value != history.observation(place).value
            feedback = TableFeedback(judged.label, history.judged_shifts.get(place, ()), has_changed)
        periods.append(ProfiledPeriod(place[1], history.profiles[place], feedback, is_held=place in history.held))
    adopts_before = evaluation.adopts_before(measured)
    spec = DetectorSpec(dataset.period, dataset.calendar, Effect(baseline.effect), adopts_before=adopts_before)
    detections = survey(periods, spec, evaluation.guarded_from)
    measured.evidence = {(period, name): each for (name, period), each in zip(places, detections, strict=True)}
