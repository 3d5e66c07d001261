"""Replays a check's distributions through their detector, from the history in memory."""

from ebbline.checks.rules.base import LearnedDistribution
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline_baselines.protocol import detect
from ebbline_baselines.terms import FeedbackLabel, Shape


def detect_distribution(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Set the evidence for each period of each slice that is judged."""
    from ebbline_baselines.distributions import DistributionDetector, DistributionState

    baseline, history = measured.check.baseline, measured.history
    assert isinstance(baseline, LearnedDistribution)
    slices = {name for _, name in measured.keys_to_judge()}
    labels = evaluation.feedback(measured, slices)
    is_mix = any("mix" in reading.details for reading in measured.readings.values())
    adopts_before = evaluation.adopts_before(measured)
    detector = DistributionDetector(evaluation.dataset.period, is_mix, baseline.effect, adopts_before)
    for name in slices:
        shapes = []
        for period in sorted(history.values[name]):
            if observed := history.distributions.get((name, period)):
                label = labels.get((name, period), FeedbackLabel.NONE)
                shapes.append(Shape(period, observed.parts, observed.rows, label))
        detections = detect(detector, DistributionState(), shapes)
        measured.evidence |= {(shape.period, name): each for shape, each in zip(shapes, detections, strict=True)}
