"""Decides when an unusual day might explain a value outside the band, so that it is `unknown` and not a failure."""

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.bands import Band
from baselines.calendars import Kind
from baselines.grid import Sample
from baselines.scale import Scale

OTHER_UNIT = 20  # a factor that no unusual day explains
THIN_EVIDENCE = 2.0  # times the band's width: one earlier such day settles only what lies beyond


def day_may_explain(
    sample: Sample, band: Band, scale: Scale, was_seen: Flags, to_weekend: tuple[Floats, Floats], may_be_empty: Flags
) -> Flags:
    """For days that need evidence. `to_weekend` are the least and the greatest offset to a weekend day's level."""
    low, high = scale.log(band.low_level), scale.log(band.high_level)
    below, above = scale.log(band.lower) - low, scale.log(band.upper) - high
    is_near = _between(sample.log, low + THIN_EVIDENCE * below, high + THIN_EVIDENCE * above) & (sample.value != 0)
    # The day beside a holiday is at most like a weekend.
    like_weekend = _between(sample.log, low + to_weekend[0] + below, high + to_weekend[1] + above)

    size, usual = np.abs(sample.value), np.abs(scale.value(band.centre))
    on_a_day_off = np.minimum(usual, np.abs(scale.value(scale.bounded(band.centre + to_weekend[0]))))
    same_unit = (size > on_a_day_off / OTHER_UNIT) & ((size < usual * OTHER_UNIT) | (usual < scale.offset))
    is_plausible = same_unit & (like_weekend | (sample.kind != Kind.NEIGHBOUR))
    found: Flags = (is_near | ~was_seen) & np.where(sample.value == 0, may_be_empty, is_plausible)
    return found


def _between(value: Floats, least: Floats, most: Floats) -> Flags:
    return (least < value) & (value < most)
