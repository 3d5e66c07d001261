"""Compares a period's quantiles or category mix with those of matching periods, by the size of the difference."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import LACKING, STATE_VERSION, DistributionDetection, FeedbackLabel, Shape

Parts = dict[str, float]


@dataclass
class DistributionState:
    version: int = STATE_VERSION
    first_period: int | None = None
    seen: int = 0
    accepted: list[Shape] = field(default_factory=list)  # the baseline
    run: list[Shape] = field(default_factory=list)  # alarms in a row, which may become the baseline
    distances: list[float] = field(default_factory=list)  # of healthy periods, each times the root of its rows
    level_changed: bool = False  # and no detection has said so yet
    is_confirmed: bool = False  # a person has kept the current alarms out of the baseline


class DistributionForecast(NamedTuple):
    usual: Parts
    noise: float  # the distance that a healthy period of one row would reach
    is_ready: bool


@dataclass(frozen=True)
class DistributionDetector:
    """A `Detector` of shapes. A mix has each category's share, and any other shape has quantiles."""

    grain: Grain
    is_mix: bool
    effect: float  # the smallest distance that is worth an alarm
    adopts_before: float = math.inf

    def predict(self, state: DistributionState, period: int) -> DistributionForecast:
        cycle = self.grain.per_week
        matching = [shape for shape in state.accepted if (period - shape.period) % cycle == 0] or state.accepted
        matching = matching[-p.MATCHING_PERIODS :]
        names = sorted({name for shape in matching for name in shape.parts})
        usual = {name: float(median(shape.parts.get(name, 0.0) for shape in matching)) for name in names}
        if LACKING in usual:  # A shape that does not have this share says nothing of it.
            usual[LACKING] = median(shape.parts[LACKING] for shape in matching if LACKING in shape.parts)
        distances = state.distances or [0.0]
        margin = p.DISTANCE_MARGIN * (1 + p.YOUNG_PERIODS / len(distances))
        has_seen_a_week = state.first_period is not None and period - state.first_period >= cycle
        is_ready = has_seen_a_week and state.seen >= p.LEAST_PERIODS
        return DistributionForecast(usual, margin * float(np.quantile(distances, p.DISTANCE_QUANTILE)), is_ready)

    def update(
        self, state: DistributionState, forecast: DistributionForecast, shape: Shape
    ) -> DistributionDetection | None:
        """Judge a shape and learn from it. There is no detection while there is under a week of earlier ones."""
        usual = forecast.usual if state.accepted else shape.parts
        unseen = {name: share if name == LACKING else 0.0 for name, share in shape.parts.items()}
        usual = dict(sorted((unseen | usual).items()))
        distance = self._distance(shape.parts, usual)
        noise = float(forecast.noise / np.sqrt(shape.rows))
        is_outlier = forecast.is_ready and distance > max(noise, self.effect)
        is_new_normal = is_outlier and shape.label == FeedbackLabel.NEW_NORMAL
        is_resized = not self.is_mix and not _size(usual) / p.LARGE < _size(shape.parts) < _size(usual) * p.LARGE
        detection = DistributionDetection(
            distance=distance,
            noise=noise,
            usual=usual,
            history=len(state.accepted),
            level_changed=state.level_changed or is_new_normal,
            welcomed=is_new_normal,
            needs_verdict=is_outlier and is_resized and shape.period >= self.adopts_before,
        )
        self._learn(state, shape, detection, is_outlier)
        return detection if forecast.is_ready else None

    def _distance(self, parts: Parts, usual: Parts) -> float:
        """Return the total variation distance of a mix, which is the share of the rows that changed category.

        For quantiles, return the mean gap relative to the values' size. That approximates the Wasserstein distance.
        If more than that share of the rows have lost their values, return that share.
        """
        gaps = sum(abs(parts.get(name, 0.0) - value) for name, value in usual.items() if name != LACKING)
        lost = parts.get(LACKING, 0.0) - usual.get(LACKING, 0.0)
        return max(gaps / (2 if self.is_mix else _size(usual) or _size(parts) or 1), lost)

    def _learn(
        self, state: DistributionState, shape: Shape, detection: DistributionDetection, is_outlier: bool
    ) -> None:
        settings, label = p.GRAIN_SETTINGS[self.grain], shape.label
        if state.first_period is None:
            state.first_period = shape.period
        state.seen += 1
        state.level_changed = False
        # A verdict covers the later failures of its incident.
        is_skipped = label == FeedbackLabel.SKIP or (is_outlier and state.is_confirmed and label == FeedbackLabel.NONE)
        state.is_confirmed = is_outlier and is_skipped
        if is_skipped or (is_outlier and label == FeedbackLabel.GUARDED):
            return
        if detection.welcomed:
            state.accepted = [shape]
        elif is_outlier and label != FeedbackLabel.KEEP:
            state.run = [] if detection.needs_verdict else [*state.run, shape]
            if len(state.run) < settings.relevel_after:
                return
            state.accepted = state.run
            state.level_changed = True
        else:
            if state.accepted:
                state.distances = [*state.distances, detection.distance * math.sqrt(shape.rows)][-settings.memory :]
            state.accepted = [*state.accepted[-p.MATCHING_PERIODS * settings.cycle :], shape]
        state.run = []


def _size(quantiles: Parts) -> float:
    return sum(abs(value) for name, value in quantiles.items() if name != LACKING)
