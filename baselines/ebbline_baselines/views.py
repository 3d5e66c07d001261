"""A series is judged as it is, on a linear scale once it goes negative, or by its increase if it is a total.

Each view that a series ever needs is stepped from its start, so that each period's choice rests on earlier ones alone.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.detector import SeriesDetections
from ebbline_baselines.terms import Reason

NEGATIVE_SHARE = 0.05  # from here on a series counts as one that goes negative
LEAST_RISES, RISES_A_FALL = 7, 10


class View(IntEnum):
    PLAIN = 0
    SIGNED = 1
    INCREASE = 2


class RunningCounts(NamedTuple):
    """Of the periods before each row of a grid, and before the row after its last."""

    previous: Floats
    values: Floats
    negatives: Floats
    rises: Floats
    falls: Floats
    values_at_rise: Floats  # at the last one, so that a stall does not end a total


def tally_of(values: Floats, before: Floats) -> RunningCounts:
    """`before` has a row for each field, as it stood at the grid's first row."""
    previous = np.vstack([before[0], values])
    rose = values > previous[:-1]
    counted = (np.isfinite(values), values < 0, rose, values < previous[:-1])
    sums = [_running(flags, start) for flags, start in zip(counted, before[1:], strict=False)]
    at_rise = np.maximum.accumulate(np.vstack([before[5], sums[0][1:] * rose], dtype=np.float32), axis=0)
    return RunningCounts(previous, sums[0], sums[1], sums[2], sums[3], at_rise)


def _running(flags: Flags, start: Floats) -> Floats:
    sums = np.vstack([start, flags], dtype=np.float32)
    return np.cumsum(sums, axis=0, out=sums)


def choose_views(tally: RunningCounts, may_accumulate: Flags) -> Ints:
    views: Ints = (tally.negatives >= np.maximum(NEGATIVE_SHARE * tally.values, 2)).astype(np.int8)
    is_total = (tally.rises >= np.maximum(RISES_A_FALL * tally.falls, LEAST_RISES)) & may_accumulate
    if is_total.any():
        views[is_total & (2 * tally.rises >= tally.values_at_rise)] = View.INCREASE
    return views[:-1]


def as_total(increase: SeriesDetections, previous: Floats) -> SeriesDetections:
    """An increase's judgement, in the total's own units."""
    levels = {name: getattr(increase, name) + previous for name in ("expected", "lower", "upper", "reference")}
    reason = np.where(increase.reason == Reason.UNEXPECTED_ZERO, Reason.BELOW_BAND, increase.reason)
    return increase._replace(**levels, base=previous, reason=reason)


def speaks_for_total(increase: SeriesDetections, plain_reason: Ints) -> Flags:
    """A total that has shrunk stays wrong, however it grows from there."""
    shrunk = (plain_reason == Reason.BELOW_BAND) | (plain_reason == Reason.UNEXPECTED_ZERO)
    speaks: Flags = (increase.reason != Reason.LEARNING) & (increase.reason != Reason.NOT_MEASURED) & ~shrunk
    return speaks
