"""What has been learned of each signal: its usual value, its dispersion, and the furthest that it has gone.

A share's deviance is that of a binomial model, and its dispersion is how many times that model's variance it shows.
"""

from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats
from ebbline_baselines.watch.signals import SignalCounts, Signals

DOWN, UP = 0, 1
AMOUNT, BASE = 0, 1
LONG = -1  # the mean that decays the least
_DECAYS = np.array(p.MEAN_DECAYS)[:, None]


def ratio(part: Floats, whole: Floats, otherwise: Floats | float = 0.0) -> Floats:
    return np.where(whole > 0, part / whole, otherwise)


class SignalForecast(NamedTuple):
    """What the past says of each signal in a period."""

    slot: int
    forecasts: Floats  # quick, slow and seasonal
    expected: Floats
    least: Floats  # the share that what was never seen is taken to have
    # Flaws, and shares that were always 0% or 100%. They borrow no variance from the column's other signals, so a noisy
    # one cannot hide their first jump.
    is_strict: Flags


class SignalModel:
    def __init__(self, signals: Signals, slots: int) -> None:
        count = len(signals.names)
        self.signals = signals
        # Decaying sums of amounts, and of the rows that they were counted on.
        self.means = np.zeros((2, len(_DECAYS), count))
        self.seasons = np.zeros((2, slots, count))
        self.errors = np.zeros((3, count))  # of each forecast
        self.deviances = np.zeros((2, count))  # down and up
        self.by_chance = np.zeros(count)  # what binomial noise alone would have made of those
        self.record = np.zeros((2, count))  # the largest deviance down and up
        self.last = np.zeros(count)
        self.periods = np.zeros(count)
        self.unkept: Floats = np.zeros(count)  # as in `SignalCounts`
        self.emptiest = np.zeros(count)  # the largest deviance in a period in which it had no rows

    @property
    def was_seen(self) -> Flags:
        return np.asarray(self.means[AMOUNT, LONG] > 0)

    @property
    def varies(self) -> Flags:
        return np.asarray(self.was_seen & (self.means[AMOUNT, LONG] < self.means[BASE, LONG]))

    @property
    def usual_base(self) -> Floats:
        return np.asarray(self.means[BASE, LONG] / self._weights()[LONG])

    def _weights(self) -> Floats:
        """Return the periods' worth that each decaying sum holds."""
        return np.asarray((1 - _DECAYS**self.periods) / (1 - _DECAYS))

    def predict(self, slot: int) -> SignalForecast:
        signals = self.signals
        quick, slow, long = ratio(*self.means)
        forecasts = np.stack([quick, slow, ratio(self.seasons[AMOUNT, slot], self.seasons[BASE, slot], slow)])
        weights = (self.errors + p.LEAST_ERROR_SHARE * self.errors.sum(axis=0) + TINY) ** -p.FORECAST_POWER
        expected = (weights * forecasts).sum(axis=0) / weights.sum(axis=0)
        least = np.minimum(p.UNSEEN_ROWS / (self.means[BASE, LONG] + 1), p.MOST_UNSEEN_SHARE)
        # A value of one row is not kept, so one that seems new may have come before.
        least = np.maximum(least, np.minimum(self.unkept, p.RARE))
        # Where some values are rare, one more is no surprise.
        rare = np.bincount(signals.family, self.was_seen & (long < p.RARE))[signals.family]
        # Sizes drift, so they may reach the next one beyond those that were seen.
        is_near = (self.varies[signals.near] | (long[signals.near] != long)).any(axis=0)
        may_vary = self.varies | is_near | signals.is_level | signals.is_hours | (signals.is_value & (rare > 0))
        return SignalForecast(slot, forecasts, expected, least, is_strict=signals.is_flaw | ~may_vary)

    def deviance(self, forecast: SignalForecast, value: Floats, base: Floats) -> Floats:
        """Return twice the log of the likelihood ratio, which makes much of what never happened before."""
        usual = np.clip(forecast.expected, forecast.least, 1 - forecast.least)
        shares = sum(np.where(v > 0, v * np.log(v / u), 0) for v, u in ((value, usual), (1 - value, 1 - usual)))
        levels = ((value - forecast.expected) / p.LEVEL_SPREAD) ** 2
        return np.asarray(base * np.where(self.signals.is_level, levels, 2 * np.maximum(shares, 0)))

    def dispersion(self, forecast: SignalForecast, side: int, has_appeared: Flags) -> Floats:
        """Return each signal's dispersion on one side, shrunk towards its family's."""
        signals = self.signals
        deviance = (self.deviances[side] + p.OTHER_SIDE * self.deviances[1 - side]) * has_appeared
        weight = self.by_chance * (1 + p.OTHER_SIDE) / 2 * has_appeared
        family_deviance, family_weight = (np.bincount(signals.family, part) for part in (deviance, weight))
        of_family = ((family_deviance + 1) / (family_weight + 1))[signals.family]

        def shrunk(prior: Floats) -> Floats:
            return np.asarray((deviance + p.FAMILY_PRIOR * prior) / (weight + p.FAMILY_PRIOR))

        prior = np.where(forecast.is_strict, 1, of_family)
        prior = np.where(signals.in_segment, np.maximum(prior, shrunk(prior)[signals.whole]), prior)
        return np.maximum(shrunk(prior), np.where(signals.is_level, p.LEAST_LEVEL_DISPERSION, 1))

    def furthest(self, forecast: SignalForecast, rises: Flags) -> Floats:
        """Return the largest deviance on record. A burst in one of a family's signals could have come in any."""
        family = self.signals.family
        of_family = np.zeros(family.max() + 1)
        np.maximum.at(of_family, family, self.record[UP])
        return np.where(rises, np.where(forecast.is_strict, self.record[UP], of_family[family]), self.record[DOWN])

    def learn(self, forecast: SignalForecast, counts: SignalCounts, deviance: Floats, where: Flags) -> None:
        slot, expected, base = forecast.slot, forecast.expected, counts.base
        value = ratio(counts.amount, base)
        was_predicted = where & (self.periods > 1)
        weight = was_predicted * np.where(self.seasons[BASE, slot] > 0, 1, p.FIRST_VISIT)
        decay = np.where(was_predicted, p.ERROR_DECAY, 1)
        by_side = deviance * np.stack([value < expected, value > expected])
        # A deviance averages 1 by chance, but less where under one row is expected on the rarer side.
        rarer = base * np.maximum(np.minimum(expected, 1 - expected), forecast.least)
        by_chance = np.where(self.signals.is_level, 1, np.fmin(2 * rarer * np.log1p(1 / rarer), 1))
        self.deviances = decay * self.deviances + weight * by_side
        self.by_chance = decay * self.by_chance + weight * by_chance
        self.errors = decay * self.errors + weight * base * (forecast.forecasts - value) ** 2
        self.record = np.maximum(self.record, by_side * (weight == 1))
        self.emptiest = np.maximum(self.emptiest, deviance * (where & (counts.amount == 0)))

        pair = np.stack([counts.amount, base])
        self.means = np.where(where, self.means * _DECAYS + pair[:, None], self.means)
        self.seasons[:, slot] = np.where(where, self.seasons[:, slot] * p.SEASON_DECAY + pair, self.seasons[:, slot])
        self.last = np.where(where, value, self.last)
        self.periods = self.periods + where

    def restart(self, counts: SignalCounts, where: Flags) -> None:
        """Forecast as if every period had been like this one."""
        self.means = np.where(where, np.stack([counts.amount, counts.base])[:, None] * self._weights(), self.means)
        self.seasons = np.where(where, 0, self.seasons)
        self.last = np.where(where, ratio(counts.amount, counts.base), self.last)
