"""Finds what in a table's profile changes as a period ages, and what youth could explain until that is known."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags
from ebbline_baselines.watch.deviations import Deviations
from ebbline_baselines.watch.signal_model import ratio
from ebbline_baselines.watch.signals import Signals, signals_of
from ebbline_baselines.watch.terms import SignalSubject, TableProfile, Youth, filled_rows, subject_of

FILLED_LATER = ("null", "default")  # the flaws that a later update may mend


class ProfileGrowth(NamedTuple):
    """One period's profile at two looks."""

    before: TableProfile
    after: TableProfile


def drifts_in(periods: Sequence[ProfileGrowth], older: Sequence[TableProfile]) -> dict[SignalSubject, set[str]]:
    """Return the signals that moved, each with its direction, by subject. The youngest period comes first.

    The periods are of every age, so their changes add up to the way from a new period to a settled one. That counts
    only if it is more than the `older` periods differ by anyway, since to depend on age costs a signal its history.
    """
    if not (periods := list(filter(_shows_age, periods))):
        return {}
    profiles = [*older, *(profile for period in periods for profile in period)]
    signals, counts = signals_of(list(map(_comparable, profiles)))
    amount, base = (np.array([getattr(each, part) for each in counts]) for part in ("amount", "base"))
    rows = np.array([[each.rows] for each in counts])
    before, after = slice(len(older), None, 2), slice(len(older) + 1, None, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        value, is_paired = ratio(amount, base), (base[before] > 0) & (base[after] > 0)
        # Late rows that are like the others move a share by chance.
        of_row = np.where(signals.is_level, p.LEVEL_SPREAD**2, value[after] * (1 - value[after]))
        chance = ratio(of_row * np.abs(rows[after] - rows[before]), base[after] * rows[after])
    drift = ((value[after] - value[before]) * is_paired).sum(axis=0)
    day_to_day = np.median(np.abs(np.diff(value[: len(older)], axis=0)), axis=0) if len(older) > 1 else 0
    noise = np.maximum(p.DRIFT_DEVIATIONS * np.sqrt((chance * is_paired).sum(axis=0)), p.DRIFT_OVER_NOISE * day_to_day)

    young = value[before][is_paired.argmax(axis=0), np.arange(len(drift))]
    low, high = np.minimum(young, young + drift), np.maximum(young, young + drift)
    least_share = max(p.LEAST_DRIFT, p.LEAST_DRIFTING_ROWS / rows[after].max())
    as_share = (high * (1 - low) > p.LEAST_DRIFT_ODDS * low * (1 - high)) & (high - low >= least_share)
    matters = np.where(signals.is_level, high - low > p.LEAST_LEVEL / 2, as_share) & (high - low > noise)

    drifts: dict[SignalSubject, set[str]] = {}
    for place in np.flatnonzero(matters).tolist():
        signal = signals.names[place]
        # A value's name stays out of this, as it is stored where `redact` does not reach.
        name = f"{signal.what} {signal.hours or ''} {signal.of if signal.what == 'size' else ''}"
        if signal.what != "copy":
            drifts.setdefault(subject_of(signal), set()).add(f"{name} {'up' if drift[place] > 0 else 'down'}")
    return drifts


def _comparable(profile: TableProfile) -> TableProfile:
    """Leave out the segments, and the values of one row, which are kept or not by what came before."""
    columns = dict(profile["columns"])
    for name, column in columns.items():
        if "values" in column:
            columns[name] = column | {"values": [pair for pair in column["values"] if pair[1] != 1]}
    return profile | {"columns": columns, "segments": {}}


def _shows_age(period: ProfileGrowth) -> bool:
    """Whether two profiles differ by age alone, and not by their sample or by a number's unit."""
    before, after = period
    for name in before["columns"].keys() & after["columns"].keys():
        old, new = (profile["columns"][name] for profile in period)
        is_measured = new["scale"] == "number" and min(filled_rows(each, name) for each in period) >= p.LEAST_FOR_LEVEL
        step = abs(new["level"] - old["level"]) if "level" in old and "level" in new else 0
        if is_measured and step > math.log10(p.OTHER_UNIT_OF_SIZE / 2):
            return False
    return before.get("one_in") == after.get("one_in")


def of_subjects(signals: Signals, late: Collection[SignalSubject]) -> Flags:
    """Return the signals that depend on age. A column that is filled late has other values at first, too."""
    reshaped = {column for column, flaw in late if flaw in ("", *FILLED_LATER)}

    def is_late(place: int) -> bool:
        signal = signals.names[place]
        column, flaw = subject = subject_of(signal)
        in_late_segment = signal.segment is not None and signal.segment[0] in reshaped
        is_shape = not flaw or (signals.scales.get(column) == "lag" and flaw != "negative")
        return subject in late or in_late_segment or (is_shape and column in reshaped)

    return np.array([is_late(place) for place in range(len(signals.names))])


def is_gross(signals: Signals, deviations: Deviations) -> Flags:
    """Return the deviations that a signal with a short history may fire on. It has not yet seen its rare days."""
    low, high = np.minimum(deviations.value, deviations.expected), np.maximum(deviations.value, deviations.expected)
    as_share = high * (1 - low) > p.GROSS_ODDS * low * (1 - high)
    return np.where(signals.is_level, high - low > np.log10(p.LARGE), as_share)


def youth_explains(signals: Signals, deviations: Deviations, youth: Youth) -> Flags:
    """Return the signals whose deviation late rows or updates could make."""
    is_lag = np.array([signals.scales.get(signal.column or "") == "lag" for signal in signals.names])
    is_in_doubt = np.array([subject_of(signal)[0] in youth.columns for signal in signals.names])
    is_fillable = np.array([signal.what in FILLED_LATER for signal in signals.names])
    is_fillable |= is_lag & np.array([signal.what == "repeats" for signal in signals.names])
    may_change = np.where(signals.is_flaw, is_fillable, is_lag | signals.is_value | ~deviations.is_inexcusable)
    # Rows that are late are missing from the end of the day, and leave no gap within it.
    last_hour = max((hour for hour, place in signals.single_hours.items() if deviations.value[place]), default=0)
    is_gap = np.array([signal.hours is not None and signal.hours[1] < last_hour for signal in signals.names])
    is_gap &= deviations.value == 0
    return np.asarray(is_in_doubt & may_change & ~is_gap & (is_lag | (deviations.effect <= youth.most_rows)))
