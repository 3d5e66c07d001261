"""A series is judged as it is, on a linear scale once it goes negative, or by its increase if it is a total.

Each view that a series ever needs is stepped from its start, so that each period's choice rests on earlier ones alone.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.bands import SeriesDetections
from ebbline_baselines.terms import Reason


class View(IntEnum):
    PLAIN = 0
    SIGNED = 1
    INCREASE = 2


class RunningCounts(NamedTuple):
    """Counts over the periods before each row of a grid, and before the row after its last."""

    previous: Floats  # the last value
    values: Floats
    negatives: Floats
    rises: Floats
    falls: Floats
    values_at_rise: Floats  # at the last one, so that a stall does not end a total


NO_COUNTS = [np.nan, 0.0, 0.0, 0.0, 0.0, 0.0]


def running_counts(values: Floats, before: RunningCounts) -> RunningCounts:
    """`before` has the counts as they stood at the grid's first row."""
    previous = np.vstack([before.previous, values])
    has_risen = values > previous[:-1]
    measured = _cumulative(np.isfinite(values), before.values)
    at_rise = np.vstack([before.values_at_rise, measured[1:] * has_risen], dtype=np.float32)
    return RunningCounts(
        previous=previous,
        values=measured,
        negatives=_cumulative(values < 0, before.negatives),
        rises=_cumulative(has_risen, before.rises),
        falls=_cumulative(values < previous[:-1], before.falls),
        values_at_rise=np.maximum.accumulate(at_rise, axis=0),
    )


def _cumulative(flags: Flags, start: Floats) -> Floats:
    sums = np.vstack([start, flags], dtype=np.float32)
    return np.cumsum(sums, axis=0, out=sums)


def choose_views(counts: RunningCounts, may_accumulate: Flags) -> Ints:
    """Return the `View` that judges each cell of the grid."""
    is_signed = counts.negatives >= np.maximum(p.NEGATIVE_SHARE * counts.values, p.LEAST_NEGATIVES)
    views: Ints = is_signed.astype(np.int8)
    is_total = (counts.rises >= np.maximum(p.RISES_PER_FALL * counts.falls, p.LEAST_RISES)) & may_accumulate
    if is_total.any():
        views[is_total & (counts.rises >= p.LEAST_RISING_SHARE * counts.values_at_rise)] = View.INCREASE
    return views[:-1]


def as_total(increase: SeriesDetections, previous: Floats) -> SeriesDetections:
    """Return an increase's detections in the total's own units."""
    levels = {name: getattr(increase, name) + previous for name in ("expected", "lower", "upper", "reference")}
    reason = np.where(increase.reason == Reason.UNEXPECTED_ZERO, Reason.BELOW_BAND, increase.reason)
    return increase._replace(**levels, base=previous, reason=reason)


def speaks_for_total(increase: SeriesDetections, plain_reason: Ints) -> Flags:
    """Return where the increase decides. A total that has shrunk stays wrong, however it grows from there."""
    has_shrunk = (plain_reason == Reason.BELOW_BAND) | (plain_reason == Reason.UNEXPECTED_ZERO)
    return np.asarray((increase.reason != Reason.LEARNING) & (increase.reason != Reason.NOT_MEASURED) & ~has_shrunk)
