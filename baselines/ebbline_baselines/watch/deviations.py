"""Measures how far each signal is from its forecast, against one threshold that all of a table's signals share."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.periods import HOURS_A_DAY
from ebbline_baselines.watch.signal_model import DOWN, UP, SignalForecast, SignalModel, ratio
from ebbline_baselines.watch.signals import KINDS, SignalCounts, Signals


class Deviations(NamedTuple):
    """How each signal differs from its forecast in one period."""

    value: Floats
    expected: Floats
    effect: Floats  # the share of the period's rows that the change concerns
    strength: Floats  # 1 at the threshold
    deviance: Floats
    dispersion: Floats
    is_inexcusable: Flags  # by any unusual day: a flaw, a change of unit, or a value that is new
    is_fault: Flags  # and no mere change of mix: those, what never varied, a format, a vanished part or a wrong clock
    clock_offset: int | None  # hours

    @property
    def fired(self) -> Flags:
        return self.strength > 1


def measure(model: SignalModel, forecast: SignalForecast, counts: SignalCounts, mix_may_differ: bool) -> Deviations:
    """Return each signal's deviation. Even where the mix may differ, flaws and units may not."""
    signals, expected, base = model.signals, forecast.expected, counts.base
    value = ratio(counts.amount, base)
    rises = value > expected
    deviance = model.deviance(forecast, value, base)
    down, up = (model.dispersion(forecast, side, counts.has_appeared) for side in (DOWN, UP))
    dispersion = np.where(rises, up, down)
    is_comparable = (base > 0) & (model.periods > 0)
    in_other_unit = with_sizes(signals, is_comparable & (np.abs(value - expected) > np.log10(p.OTHER_UNIT_OF_SIZE)))
    is_inexcusable = signals.is_flaw | in_other_unit | (signals.is_value & ~model.was_seen)

    # More rows thin out binomial noise, but not a signal's overdispersion.
    binomial = np.where(signals.is_level, 0, np.minimum(dispersion, 1))
    variance = binomial + (dispersion - binomial) * np.fmax(base / model.usual_base, 1)
    if mix_may_differ:
        variance *= np.where(is_inexcusable, 1, p.UNUSUAL_DAY_SPREAD**2)
    # The more of the variance had to be estimated, the heavier the tails. `surprise` is a squared normal score.
    estimated = np.maximum(1 - binomial / np.maximum(variance, 1), p.LEAST_ESTIMATED)
    freedom = np.minimum(model.by_chance + p.FAMILY_PRIOR, p.DEGREES_OF_FREEDOM) / estimated**2
    surprise = freedom * np.log1p(deviance / variance / freedom)

    is_tested = is_comparable & ~counts.is_spare & (signals.is_level | model.varies | (value != model.last))
    threshold = threshold_for(np.bincount(signals.kind, is_tested)[signals.kind])
    record = p.RECORD_MARGIN**2 * model.furthest(forecast, rises)
    # Bursts say little of the chance that a part has no rows at all. That is judged by the times that it had none.
    is_emptied = (value == 0) & (signals.is_value | signals.is_hours)
    has_vanished = is_emptied & (model.periods >= 2 * p.LEARNS_FOR)
    has_vanished &= deviance > np.maximum(p.NOT_BY_CHANCE * threshold, p.RECORD_MARGIN**2 * model.emptiest)
    threshold *= np.where(has_vanished, p.ALWAYS_THERE, 1)
    beyond_record = ratio(deviance, record * ~has_vanished, np.inf)
    strength = np.sqrt(np.minimum(surprise / threshold, beyond_record))
    strength = np.where(is_tested & _matters(model, value, expected), strength, 0)
    effect = base / counts.rows * np.where(signals.is_level, 1, np.abs(value - expected))

    hours = list(signals.single_hours.values())
    offset = _clock_offset(value[hours], expected[hours]) if (strength[signals.is_hours] > 1).any() else None
    has_format = signals.is_format & (np.minimum(expected, 1 - expected) < p.RARE)
    is_fault = is_inexcusable | forecast.is_strict | has_format | is_emptied | (signals.is_hours & bool(offset))
    return Deviations(value, expected, effect, strength, deviance, dispersion, is_inexcusable, is_fault, offset)


def threshold_for(tests: Floats | Ints) -> Floats:
    """Return the squared normal score for a signal among so many of its kind. Each kind has an equal share."""
    return np.asarray(2 * np.log(np.maximum(tests, 1) * len(KINDS) / p.NOMINAL_SIGNIFICANCE) - p.QUANTILE_OFFSET)


def with_sizes(signals: Signals, chosen: Flags) -> Flags:
    """Return the levels among the chosen signals, and the signals of size in their columns."""
    levels = chosen & signals.is_level
    if not levels.any():
        return levels
    return levels | (signals.is_size & np.isin(signals.column, signals.column[levels]))


def _matters(model: SignalModel, value: Floats, expected: Floats) -> Flags:
    """Return the changes of a size that matters, beyond what is usual for the signal's neighbours too.

    A flaw must have risen. A mix may drift at any pace, so it must also have left its last value.
    """
    signals = model.signals
    nearby = np.stack([expected, *expected[signals.near]])
    nearest = np.clip(value, nearby.min(axis=0), nearby.max(axis=0))
    is_sudden = np.where(signals.is_flaw, value > expected, _differs(signals, value, model.last))
    beyond_drift = np.abs(value - nearest) > p.LEAST_BEYOND_DRIFT * (nearest != expected)
    return np.asarray(is_sudden & beyond_drift & _differs(signals, value, nearest))


def _differs(signals: Signals, value: Floats, usual: Floats) -> Flags:
    low = np.minimum(value, usual)
    high = np.maximum(value, usual)
    as_share = high * (1 - low) > p.LEAST_ODDS * low * (1 - high)
    as_share &= high - low > signals.in_segment * p.LEAST_SHARE_IN_SEGMENT
    as_level = high - low > np.where(signals.in_segment, p.LEAST_LEVEL_IN_SEGMENT, p.LEAST_LEVEL)
    return np.where(signals.is_level, as_level, as_share)


def _clock_offset(shares: Floats, usual: Floats) -> int | None:
    """Return the hours by which the clock is ahead, if turning the usual shares by them explains most of the change."""
    turned = np.stack([np.roll(usual, hours) for hours in range(HOURS_A_DAY)])
    distances = np.square(np.sqrt(turned) - np.sqrt(shares)).sum(axis=1)  # Hellinger's, which allows empty hours
    best = int(distances.argmin())
    offset = best if best <= HOURS_A_DAY // 2 else best - HOURS_A_DAY
    # An offset of one hour is summer time.
    return offset if abs(offset) > 1 and distances[best] < p.CLOCK_LEAVES * distances[0] else None
