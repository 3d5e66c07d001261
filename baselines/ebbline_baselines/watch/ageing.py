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


def drifts_in(periods: Sequence[ProfileGrowth]) -> dict[SignalSubject, set[str]]:
    """Return the signals that moved, each with its direction, by subject. The youngest period comes first.

    The periods are of every age, so their changes add up to the way from a new period to a settled one.
    """
    if not (periods := list(filter(_shows_age, periods))):
        return {}
    signals, counts = signals_of([profile | {"segments": {}} for period in periods for profile in period])
    amount, base = (np.array([getattr(each, part) for each in counts]) for part in ("amount", "base"))
    rows = np.array([[each.rows] for each in counts])
    with np.errstate(divide="ignore", invalid="ignore"):
        value, is_paired = ratio(amount, base), (base[::2] > 0) & (base[1::2] > 0)
        drift = ((value[1::2] - value[::2]) * is_paired).sum(axis=0)
        # Late rows that are like the others move a share by chance.
        each_row = np.where(signals.is_level, p.LEVEL_SPREAD**2, value[1::2] * (1 - value[1::2]))
        chance = ratio(each_row * np.abs(rows[1::2] - rows[::2]) * is_paired, base[1::2] * rows[1::2]).sum(axis=0)
    young = value[::2][is_paired.argmax(axis=0), np.arange(len(drift))]
    low, high = np.minimum(young, young + drift), np.maximum(young, young + drift)
    as_share = (high * (1 - low) > p.LEAST_DRIFT_ODDS * low * (1 - high)) & (high - low > p.LEAST_DRIFT)
    matters = np.where(signals.is_level, high - low > p.LEAST_LEVEL / 2, as_share)

    drifts: dict[SignalSubject, set[str]] = {}
    for place in np.flatnonzero(matters & (np.abs(drift) > p.DRIFT_DEVIATIONS * np.sqrt(chance))).tolist():
        signal = signals.names[place]
        # A value's name stays out of this, as it is stored where `redact` does not reach.
        name = f"{signal.what} {signal.hours or ''} {signal.of if signal.what == 'size' else ''}"
        if signal.what != "copy":
            drifts.setdefault(subject_of(signal), set()).add(f"{name} {'up' if drift[place] > 0 else 'down'}")
    return drifts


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
