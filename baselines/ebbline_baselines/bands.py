"""A band of acceptable values, and how a value is judged against it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats, Ints
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.terms import DetectorSpec, Reason


class SeriesDetections(NamedTuple):
    """The series detector's answers, with an entry for each value."""

    expected: Floats
    lower: Floats  # the values that pass: the band, stretched to the effect size
    upper: Floats
    reference: Floats  # the acceptable level nearest to the value, from which the effect is measured
    score: Floats
    base: Floats  # the total before, where it is judged by its increase; else NaN
    history: Ints  # periods learned from
    cadence: Ints  # the code of a schedule that is due; else 0
    lasted: Ints  # periods since the start of a fault that only a repair or a verdict ends; else 0
    reason: Ints

    @classmethod
    def blank(cls, *shape: int) -> "SeriesDetections":
        kinds = [np.float64] * 6 + [np.int32, np.int64, np.int32, np.int8]
        return cls(*(np.zeros(shape, kind) for kind in kinds))

    def columns(self, which: slice | Flags) -> "SeriesDetections":
        return SeriesDetections._make(field[:, which] for field in self)


class Band(NamedTuple):
    """A prediction interval. Its centre is on the log scale, and the rest in the series' own units."""

    centre: Floats
    low_level: Floats  # any level between these two is as good as expected
    high_level: Floats
    lower: Floats  # noise reaches this far beyond them
    upper: Floats

    def holds(self, value: Floats) -> Flags:
        return (value >= self.lower) & (value <= self.upper)

    def without_zero(self, where: Flags, is_count: Flags) -> "Band":
        least = np.where(is_count, 1, self.low_level / p.LEVEL_OVER_NEARLY_ZERO)
        return self._replace(lower=np.where(where, np.maximum(self.lower, least), self.lower))


class BandEdges(NamedTuple):
    """A band stretched to the effect size, and the values that lie beyond it."""

    lower: Floats
    upper: Floats
    under: Flags
    over: Flags


class Sensitivity(NamedTuple):
    """The smallest effect that each series' check asks to hear of, and in which directions."""

    relative: Floats
    absolute: Floats
    down: Flags
    up: Flags

    @classmethod
    def of(cls, specs: Sequence[DetectorSpec]) -> "Sensitivity":
        return cls(
            relative=np.array([spec.effect.relative for spec in specs], float),
            absolute=np.array([spec.effect.absolute for spec in specs], float),
            down=np.array([spec.direction != "up" for spec in specs]),
            up=np.array([spec.direction != "down" for spec in specs]),
        )

    def effect(self, level: Floats) -> Floats:
        return np.maximum(self.relative * np.abs(level), self.absolute)

    def edges(self, band: Band, value: Floats, never_negative: Flags) -> BandEdges:
        lower = np.minimum(band.lower, band.low_level - self.effect(band.low_level))
        lower = np.where(never_negative, np.maximum(lower, 0), lower)
        upper = np.maximum(band.upper, band.high_level + self.effect(band.high_level))
        # A value on an edge passes, whatever the rounding of the edge.
        under = value < lower - TINY * np.abs(lower)
        over = value > upper + TINY * np.abs(upper)
        return BandEdges(lower, upper, under, over)


def reasons_for(
    sample: ScaledRow,
    band: Band,
    edges: BandEdges,
    sensitivity: Sensitivity,
    is_leaking: Flags,
    level_changed: Flags,
    in_doubt: Flags,
) -> Ints:
    """Return each value's `Reason`. Each later line outranks the earlier ones."""
    reason = np.full(len(sample.value), Reason.WITHIN_BAND.value, np.int8)
    reason[~band.holds(sample.value)] = Reason.BELOW_EFFECT
    reason[sample.period.is_at_least(DayKind.CLOSED)] = Reason.OWN_DATE
    reason[level_changed] = Reason.LEVEL_CHANGED
    if (is_outlier := edges.under | edges.over).any():
        under = edges.under & sensitivity.down
        over = edges.over & sensitivity.up
        reason[over] = Reason.ABOVE_BAND
        reason[under] = Reason.BELOW_BAND
        reason[under & (sample.value == 0)] = Reason.UNEXPECTED_ZERO
        reason[under & is_leaking] = Reason.SLOW_LEAK
        from_zero = (under & (band.low_level == 0)) | (over & (band.high_level == 0))
        reason[from_zero & (sensitivity.absolute == 0)] = Reason.ZERO_BASELINE
        reason[(under | over) & in_doubt] = Reason.UNUSUAL_DAY
        reason[is_outlier & sample.label.new_normal] = Reason.LEVEL_CHANGED
    reason[~sample.is_ready] = Reason.LEARNING
    reason[~sample.is_measured] = Reason.NOT_MEASURED
    return reason
