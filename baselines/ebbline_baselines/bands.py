"""From a band to a judgement: the effect size, the reason and the distance."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.grid import GridRow
from ebbline_baselines.scale import Scale
from ebbline_baselines.terms import FeedbackLabel, Reason

SLACK = 1e-9  # a value on a limit passes, whatever the rounding of the limit


class LogBand(NamedTuple):
    centre: Floats  # on the log scale
    low_level: Floats  # the rest in the series' own units. Any level between these two is as good as expected
    high_level: Floats
    lower: Floats
    upper: Floats

    def holds(self, value: Floats) -> Flags:
        return (value >= self.lower) & (value <= self.upper)


class Sensitivity(NamedTuple):
    """What each series' check asks for."""

    relative: Floats
    absolute: Floats
    down: Flags
    up: Flags

    def effect(self, level: Floats) -> Floats:
        return np.maximum(self.relative * np.abs(level), self.absolute)


class BandEdges(NamedTuple):
    lower: Floats
    upper: Floats
    under: Flags
    over: Flags


def without_zero(band: LogBand, where: Flags, counts: Flags) -> LogBand:
    return band._replace(
        lower=np.where(where, np.maximum(band.lower, np.where(counts, 1, band.low_level / 1000)), band.lower)
    )


def limits_of(band: LogBand, wishes: Sensitivity, value: Floats, never_negative: Flags) -> BandEdges:
    """The band, stretched to the effect size."""
    lower = np.minimum(band.lower, band.low_level - wishes.effect(band.low_level))
    lower = np.where(never_negative, np.maximum(lower, 0), lower)
    upper = np.maximum(band.upper, band.high_level + wishes.effect(band.high_level))
    under, over = value < lower - SLACK * np.abs(lower), value > upper + SLACK * np.abs(upper)
    return BandEdges(lower, upper, under, over)


def reasons_for(
    sample: GridRow,
    band: LogBand,
    limits: BandEdges,
    wishes: Sensitivity,
    leaking: Flags,
    level_changed: Flags,
    in_doubt: Flags,
) -> Ints:
    """Each later line outranks the earlier ones."""
    reason = np.full(len(sample.value), Reason.WITHIN_BAND, np.int8)
    reason[~band.holds(sample.value)] = Reason.BELOW_EFFECT
    reason[sample.kind >= DayKind.CLOSED] = Reason.OWN_DATE
    reason[level_changed] = Reason.LEVEL_CHANGED
    if (outlier := limits.under | limits.over).any():
        under, over = limits.under & wishes.down, limits.over & wishes.up
        reason[over] = Reason.ABOVE_BAND
        reason[under] = Reason.BELOW_BAND
        reason[under & (sample.value == 0)] = Reason.UNEXPECTED_ZERO
        reason[under & leaking] = Reason.SLOW_LEAK
        from_zero = (under & (band.low_level == 0)) | (over & (band.high_level == 0))
        reason[from_zero & (wishes.absolute == 0)] = Reason.ZERO_BASELINE
        reason[(under | over) & in_doubt] = Reason.UNUSUAL_DAY
        reason[outlier & (sample.lesson == FeedbackLabel.NEW_NORMAL)] = Reason.LEVEL_CHANGED
    reason[~sample.ready] = Reason.LEARNING
    reason[~sample.measured] = Reason.NOT_MEASURED
    return reason


def distance_of(sample: GridRow, scale: Scale, reference: Floats, lower: Floats, upper: Floats) -> Floats:
    """From the reference, as a multiple of the way to the limit on that side. 0 where there is no limit."""
    start = scale.log(reference)
    distance = sample.log - start
    edge = scale.log(np.where(distance < 0, lower, upper)) - start
    return np.fmin(np.fmax(np.abs(distance) / np.maximum(np.abs(edge), 1e-12), 0), 1000)
