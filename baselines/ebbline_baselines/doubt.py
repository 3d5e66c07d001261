"""Decides when an unusual day might explain a value outside the band, so that it is `unknown` and not a failure."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import Band
from ebbline_baselines.calendars import NEEDS_EVIDENCE, DayKind
from ebbline_baselines.forecast import Ensemble
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.state import SeriesState

_NEEDS_EVIDENCE = np.isin(list(DayKind), NEEDS_EVIDENCE)
# The factor by which such a day may differ, beyond being like a weekend. The day beside a holiday is a working day.
_FACTORS = {DayKind.QUIET: p.QUIET_DAY_FACTOR, DayKind.YEAR_END: p.QUIET_DAY_FACTOR, DayKind.OWN_DATE: p.OTHER_UNIT}
_MOST_CHANGE = np.array([_FACTORS.get(kind, 1) for kind in DayKind])


def in_doubt(state: SeriesState, sample: ScaledRow, ensemble: Ensemble, band: Band) -> Flags:
    """Return where the day might explain the value, were it outside the band."""
    doubt: Flags = _NEEDS_EVIDENCE[sample.period.kind]
    if not doubt.any():
        return doubt
    # Once such a day has been seen, the band allows for it. But one day is thin evidence of what lies just beyond.
    was_seen = ~np.isnan(state.calendar.last_error(sample.period))
    is_near = _is_within(state, sample, band, p.THIN_EVIDENCE) & (sample.value != 0)
    doubt &= is_near | ~was_seen
    doubt &= np.where(sample.value == 0, _may_be_empty(state, sample), _is_plausible(state, sample, ensemble, band))

    # A day explains no fault that began before it.
    side = np.sign(sample.log - band.centre)
    doubt &= (state.faults.side != side) & ~(state.shifts.began_ordinary & (state.shifts.side == side))
    return doubt


def _may_be_empty(state: SeriesState, sample: ScaledRow) -> Flags:
    """Return where the series is empty on its days off, and this may be one."""
    slot, kind = sample.period.slot, sample.period.kind
    may_be_off = (kind != DayKind.OWN_DATE) & (state.settings.is_weekend(slot) | (kind != DayKind.NEIGHBOUR))
    return np.asarray(may_be_off & state.zeros.has_empty_days(slot) & (state.zeros.outage == 0))


def _is_plausible(state: SeriesState, sample: ScaledRow, ensemble: Ensemble, band: Band) -> Flags:
    """Return where the value is like a weekend's or within the day's factor, and is no change of unit."""
    scale, kind = state.scale, sample.period.kind
    to_weekend = state.calendar.to_weekend(sample.period.slot, ensemble)
    down = np.minimum(np.min(to_weekend, axis=0), 0)
    up = np.maximum(np.max(to_weekend, axis=0), 0)
    like_weekend = _is_within(state, sample, band, np.where(kind == DayKind.NEIGHBOUR, 1, p.THIN_EVIDENCE), down, up)

    size = np.abs(sample.value)
    usual = np.abs(scale.value(band.centre))
    factor = _MOST_CHANGE[kind]
    within_factor = (size > usual / factor) & ((usual < scale.offset) | (size < usual * factor))
    on_a_day_off = np.minimum(usual, np.abs(scale.value(scale.bounded(band.centre + down))))
    return np.asarray((like_weekend | within_factor) & (size > on_a_day_off / p.OTHER_UNIT))


def _is_within(
    state: SeriesState,
    sample: ScaledRow,
    band: Band,
    widths: Floats | float,
    down: Floats | int = 0,
    up: Floats | int = 0,
) -> Flags:
    """Return where the value is within so many of the band's widths of its levels, moved down and up."""
    log = state.scale.log
    low, high = log(band.low_level), log(band.high_level)
    least = low + down + widths * (log(band.lower) - low)
    most = high + up + widths * (log(band.upper) - high)
    return np.asarray((least < sample.log) & (sample.log < most))
