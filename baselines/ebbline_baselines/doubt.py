"""Decides when an unusual day might explain a value outside the band, so that it is `unknown` and not a failure."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import LogBand
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.grid import GridRow
from ebbline_baselines.scale import Scale

OTHER_UNIT = 20  # a factor that no unusual day explains
# The factor by which such a day may differ, beyond being like a weekend. The day beside a holiday is a working day.
MOST_CHANGE = {DayKind.QUIET: 4, DayKind.YEAR_END: 4, DayKind.OWN_DATE: OTHER_UNIT}
_MOST_CHANGE = np.array([MOST_CHANGE.get(kind, 1) for kind in DayKind])
THIN_EVIDENCE = 2.0  # times the band's width: one earlier such day settles only what lies beyond


def day_may_explain(
    sample: GridRow,
    band: LogBand,
    scale: Scale,
    was_seen: Flags,
    to_weekend: tuple[Floats, Floats],
    may_be_empty: Flags,
) -> Flags:
    """For days that need evidence. `to_weekend` are the least and the greatest offset to a weekend day's level."""
    low, high = scale.log(band.low_level), scale.log(band.high_level)
    below, above = scale.log(band.lower) - low, scale.log(band.upper) - high
    is_near = _between(sample.log, low + THIN_EVIDENCE * below, high + THIN_EVIDENCE * above) & (sample.value != 0)
    width = np.where(sample.kind == DayKind.NEIGHBOUR, 1, THIN_EVIDENCE)
    like_weekend = _between(sample.log, low + to_weekend[0] + width * below, high + to_weekend[1] + width * above)

    size, usual = np.abs(sample.value), np.abs(scale.value(band.centre))
    on_a_day_off = np.minimum(usual, np.abs(scale.value(scale.bounded(band.centre + to_weekend[0]))))
    most = _MOST_CHANGE[sample.kind]
    is_plausible = like_weekend | _between(size, usual / most, np.where(usual < scale.offset, np.inf, usual * most))
    is_plausible &= size > on_a_day_off / OTHER_UNIT
    found: Flags = (is_near | ~was_seen) & np.where(sample.value == 0, may_be_empty, is_plausible)
    return found


def _between(value: Floats, least: Floats, most: Floats) -> Flags:
    return (least < value) & (value < most)
