"""What has been learned of each signal: its usual value, how restless it is, and the furthest it has gone."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.watch.signals import Signals

FADING = np.array(
    [[0.6], [0.93], [0.99]]
)  # how much of its past the quick, the slow and the long mean keep in a period
SEASON_FADING, ERROR_FADING, RECORD_FADING = 0.8, 0.985, 0.996
BORROWED = 3.0  # periods' worth of its family's experience that a signal starts with
OTHER_SIDE = 0.4  # how much rises say of falls, and falls of rises. Bursts go one way
FIRST_VISIT = 0.25  # the weight of an error on a weekday that had not been seen
STEADIEST = 0.7  # of counting noise, for the falls of a signal that is steadier than chance
RARE = 0.02  # of the rows
BURSTY, LARGEST_BURST = 3.0, 25.0  # times counting noise; times the signal's own variance
LEVEL_SPREAD = 0.3  # of log10 between rows, until a level's own is known
DOWN, UP = 0, 1


def ratio(part: Floats, whole: Floats, otherwise: Floats | float = 0.0) -> Floats:
    return np.where(whole > 0, part / whole, otherwise)


class SignalForecast(NamedTuple):
    """What experience says of a period before it is seen."""

    forecasts: Floats  # quick, slow and seasonal
    expected: Floats
    least: Floats  # the share that what was never seen is taken to have
    firm: Flags  # a flaw, or what never happened where nothing new ever does: its family's swings say nothing of it


class SignalModel:
    def __init__(self, signals: Signals, slots: int) -> None:
        self.signals, count = signals, len(signals.names)
        # Fading sums of amounts, and of the rows that they were counted on.
        self.means, self.seasons = np.zeros((2, len(FADING), count)), np.zeros((2, slots, count))
        # Deviances down and up, and what counting noise alone would have made of each.
        self.deviances, self.by_chance = np.zeros((2, count)), np.zeros(count)
        self.errors, self.record = np.zeros((3, count)), np.zeros((2, count))
        self.last, self.periods = np.zeros(count), np.zeros(count)
        self.has_gaps = np.zeros(count, bool)  # it has had no rows where it should have had some

    @property
    def seen(self) -> Flags:
        return np.asarray(self.means[0, -1] > 0)

    @property
    def varies(self) -> Flags:
        return np.asarray(self.seen & (self.means[0, -1] < self.means[1, -1]))

    @property
    def usual_base(self) -> Floats:
        return np.asarray(self.means[1, -1] / self._weights()[-1])

    def _weights(self) -> Floats:
        return np.asarray((1 - FADING**self.periods) / (1 - FADING))

    def outlook(self, step: int, slot: int) -> SignalForecast:
        signals, (quick, slow, long) = self.signals, ratio(*self.means)
        forecasts = np.stack([quick, slow, ratio(self.seasons[0, slot], self.seasons[1, slot], slow)])
        trust = (self.errors + 1e-3 * self.errors.sum(axis=0) + 1e-9) ** -3
        # Where many values are rare, one more is no surprise.
        rare = np.bincount(signals.family, self.seen & (long < RARE))[signals.family]
        least = np.minimum(0.5 * (1 + rare * ~signals.is_flaw) / (self.means[1, -1] + 1), 0.01)
        # A value of one row is not kept, so one that seems new may have come before.
        least = np.maximum(least, np.minimum(signals.strays[step], RARE))
        never = ~self.varies & ~signals.is_level & ~signals.drifts & ~(signals.is_value & (rare > 0))
        return SignalForecast(
            forecasts, (trust * forecasts).sum(axis=0) / trust.sum(axis=0), least, signals.is_flaw | never
        )

    def deviance(self, outlook: SignalForecast, value: Floats, base: Floats) -> Floats:
        """Twice the log of a likelihood ratio, which makes much of what never happened before."""
        usual = np.clip(outlook.expected, outlook.least, 1 - outlook.least)
        shares = sum(np.where(v > 0, v * np.log(v / u), 0) for v, u in ((value, usual), (1 - value, 1 - usual)))
        levels = ((value - outlook.expected) / LEVEL_SPREAD) ** 2
        return np.asarray(base * np.where(self.signals.is_level, levels, 2 * np.maximum(shares, 0)))

    def spread(self, outlook: SignalForecast, side: int) -> Floats:
        """How many times counting noise each signal's variance is, on one side."""
        signals, weight = self.signals, self.by_chance * (1 + OTHER_SIDE) / 2
        deviance = self.deviances[side] + OTHER_SIDE * self.deviances[1 - side]
        counted = ~signals.is_level & ~signals.is_within & (weight > BORROWED)
        table = max(float(np.median((deviance / weight)[counted])), 1.0) if counted.any() else 1.0
        pooled = [np.bincount(signals.family, part)[signals.family] for part in (deviance, weight)]
        family = (pooled[0] + np.where(signals.is_level, 1, table)) / (pooled[1] + 1)
        prior = np.where(outlook.firm, table**0.5, family)
        over_all_rows = ((deviance + BORROWED * prior) / (weight + BORROWED))[signals.whole]
        prior = np.where(signals.is_within, np.maximum(prior, over_all_rows), prior)
        least = np.where(signals.is_level, 1e-6, np.where(outlook.firm | (side == UP), 1, STEADIEST))
        return np.asarray(np.maximum((deviance + BORROWED * prior) / (weight + BORROWED), least))

    def furthest(self, outlook: SignalForecast, rises: Flags) -> Floats:
        """The largest deviance on record. A burst in one of a family's signals could have come in any."""
        family = self.signals.family
        of_family = np.zeros(family.max() + 1)
        np.maximum.at(of_family, family, self.record[UP])
        return np.where(rises, np.where(outlook.firm, self.record[UP], of_family[family]), self.record[DOWN])

    def learn(self, taken: Flags, amount: Floats, base: Floats, outlook: SignalForecast, slot: int) -> None:
        value, pair, tested = ratio(amount, base), np.stack([amount, base]), taken & (self.periods > 1)
        weight = tested * np.where(self.seasons[1, slot] > 0, 1, FIRST_VISIT)
        sides = self.deviance(outlook, value, base) * np.stack([value < outlook.expected, value > outlook.expected])
        fewer = base * np.maximum(np.minimum(outlook.expected, 1 - outlook.expected), outlook.least)
        by_chance = np.where(self.signals.is_level, 1, np.fmin(2 * fewer * np.log1p(1 / fewer), 1))
        fading = np.where(tested, ERROR_FADING, 1)
        self.deviances = fading * self.deviances + weight * sides
        self.by_chance = fading * self.by_chance + weight * by_chance
        self.errors = fading * self.errors + weight * base * (outlook.forecasts - value) ** 2
        self.record = np.maximum(self.record * np.where(tested, RECORD_FADING, 1), sides * (weight == 1))
        self.has_gaps |= taken & (amount == 0) & (outlook.expected * base > 2)
        self.means = np.where(taken, self.means * FADING + pair[:, None], self.means)
        self.seasons[:, slot] = np.where(taken, self.seasons[:, slot] * SEASON_FADING + pair, self.seasons[:, slot])
        self.last, self.periods = np.where(taken, value, self.last), self.periods + taken

    def allow_for_bursts(self, rose: Flags, deviance: Floats, spread: Floats) -> None:
        """A signal that was restless already gets more so. A steady one is not worn down by a flaw that comes back."""
        restless = rose & (spread > BURSTY) & (self.by_chance[self.signals.whole] > BORROWED)
        self.deviances[UP] += restless * np.minimum(deviance, LARGEST_BURST * spread)

    def start_anew(self, chosen: Flags, amount: Floats, base: Floats) -> None:
        """As if every period had been like this one."""
        self.means = np.where(chosen, np.stack([amount, base])[:, None] * self._weights(), self.means)
        self.seasons = np.where(chosen, 0, self.seasons)
        self.last = np.where(chosen, ratio(amount, base), self.last)
