"""Finds what in a table's profile changes as a period ages, and what youth could explain until that is known."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.watch.deviations import Deviations
from ebbline_baselines.watch.signal_model import ratio
from ebbline_baselines.watch.signals import Signals, signals_of
from ebbline_baselines.watch.terms import Drift, SignalSubject, TableProfile, Value, Youth, filled_rows, subject_of

FILLED_LATER = ("null", "default")  # the flaws that a later update may mend


class ProfileGrowth(NamedTuple):
    """One period's profile at two looks."""

    age: int  # at the first
    before: TableProfile
    after: TableProfile


def drifts_in(periods: Sequence[ProfileGrowth], older: Sequence[TableProfile], oldest: int) -> dict[Drift, int]:
    """Return the signals that moved, each with the age, up to `oldest`, from which it still does.

    The periods are of every age, the youngest first, so their changes add up to the way to a settled period. That
    counts only beyond what the `older` periods differ by anyway, since to depend on age costs a signal its history.
    """
    if not (periods := list(filter(_shows_age, periods))):
        return {}
    profiles = [*older, *(profile for period in periods for profile in (period.before, period.after))]
    signals, counts = signals_of(list(map(_comparable, profiles)))
    amount, base = (np.array([getattr(each, part) for each in counts]) for part in ("amount", "base"))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = _Shares(ratio(amount, base), base, np.array([[each.rows] for each in counts]))
    day_to_day = np.median(np.abs(np.diff(shares.value[: len(older)], axis=0)), axis=0) if len(older) > 1 else 0.0

    drifts = {}
    for skipped, period in enumerate(periods):
        first = len(older) + 2 * skipped
        before, after = (_Shares(*(part[start::2] for part in shares)) for start in (first, first + 1))
        drift = _drift(signals, before, after, p.DRIFT_OVER_NOISE * day_to_day)
        for place in np.flatnonzero(drift).tolist():
            signal = signals.names[place]
            # A value's name stays out of this, as it is stored where `redact` does not reach.
            name = f"{signal.what} {signal.hours or ''} {signal.of if signal.what == 'size' else ''}"
            if signal.what != "copy":
                drifts[Drift(*subject_of(signal), name, bool(drift[place] > 0))] = min(period.age, oldest)
        if period.age >= oldest:
            break
    return drifts


class _Shares(NamedTuple):
    """The signals of several periods, with a row for each."""

    value: Floats
    base: Floats
    rows: Floats


def _drift(signals: Signals, before: _Shares, after: _Shares, noise: Floats | float) -> Floats:
    """Return the sum of each signal's changes, or 0 where that is too small to matter."""
    is_paired = (before.base > 0) & (after.base > 0)
    drift = ((after.value - before.value) * is_paired).sum(axis=0)
    # Late rows that are like the others move a share by chance.
    of_row = np.where(signals.is_level, p.LEVEL_SPREAD**2, after.value * (1 - after.value))
    chance = of_row * np.abs(after.rows - before.rows) / np.maximum(after.base * after.rows, 1)
    noise = np.maximum(noise, p.DRIFT_DEVIATIONS * np.sqrt((chance * is_paired).sum(axis=0)))

    young = before.value[is_paired.argmax(axis=0), np.arange(len(drift))]
    low, high = np.minimum(young, young + drift), np.maximum(young, young + drift)
    least_share = max(p.LEAST_DRIFT, p.LEAST_DRIFTING_ROWS / after.rows.max())
    as_share = (high * (1 - low) > p.LEAST_DRIFT_ODDS * low * (1 - high)) & (high - low >= least_share)
    matters = np.where(signals.is_level, high - low > p.LEAST_LEVEL / 2, as_share) & (high - low > noise)
    return np.asarray(drift * matters)


def _comparable(profile: TableProfile) -> TableProfile:
    """Leave out the segments, and the values of one row, which are kept or not by what came before."""
    columns = dict(profile["columns"])
    for name, column in columns.items():
        if "values" in column:
            columns[name] = column | {"values": [pair for pair in column["values"] if pair[1] != 1]}
    return profile | {"columns": columns, "segments": {}}


def _shows_age(period: ProfileGrowth) -> bool:
    """Whether two profiles differ by age alone, and not by their sample or by a number's unit."""
    _, before, after = period
    for name in before["columns"].keys() & after["columns"].keys():
        old, new = (profile["columns"][name] for profile in (before, after))
        is_measured = (
            new["scale"] == "number" and min(filled_rows(each, name) for each in (before, after)) >= p.LEAST_FOR_LEVEL
        )
        step = abs(new["level"] - old["level"]) if "level" in old and "level" in new else 0
        if is_measured and step > math.log10(p.OTHER_UNIT_OF_SIZE / 2):
            return False
    return before.get("one_in") == after.get("one_in")


def of_subjects(
    signals: Signals, late: Collection[SignalSubject], familiar: Collection[tuple[str, Value]] | None
) -> Flags:
    """Return the signals that depend on age. A column that is filled late has other values at first, too."""
    reshaped = _reshaped(late)

    def is_late(place: int) -> bool:
        signal = signals.names[place]
        column, flaw = subject = subject_of(signal)
        if signal.what == "value" and familiar is not None and (column, signal.of) not in familiar:
            return False
        is_shape = not flaw or (signals.scales.get(column) == "lag" and flaw != "negative")
        return subject in late or (is_shape and column in reshaped)

    return np.array([is_late(place) for place in range(len(signals.names))])


def in_late_segments(signals: Signals, late: Collection[SignalSubject]) -> Flags:
    """Return the signals within a value of a late column. Its rows are other rows at each age, so none is followed."""
    reshaped = _reshaped(late)
    return np.array([signal.segment is not None and signal.segment[0] in reshaped for signal in signals.names])


def _reshaped(late: Collection[SignalSubject]) -> set[str]:
    return {column for column, flaw in late if flaw in ("", *FILLED_LATER)}


def is_gross(signals: Signals, deviations: Deviations) -> Flags:
    """Return the deviations that a signal with a short history may fire on. It has not yet seen its rare days."""
    low, high = np.minimum(deviations.value, deviations.expected), np.maximum(deviations.value, deviations.expected)
    as_share = (high * (1 - low) > p.GROSS_ODDS * low * (1 - high)) & (high - low > p.GROSS_SHARE)
    return np.asarray(np.where(signals.is_level, high - low > np.log10(p.LARGE), as_share))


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
