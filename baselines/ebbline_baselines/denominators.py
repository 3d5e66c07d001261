"""A mean or a rate strays further when few rows are behind it."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component, Mean
from ebbline_baselines.grid import GridRow
from ebbline_baselines.noise import COUNTED_POWER, NoiseEstimate

MEMORY = 14  # periods
TEACHES_UP_TO = 10  # times fewer rows than usual


class Denominators(Component):
    def __init__(self, rows: Floats | None, count: int) -> None:
        self._rows = rows
        self.usual = Mean(count, MEMORY, 0, 1e-9)  # of the logarithm of the rows
        self.is_rate = np.ones(count, bool)  # every value so far was a whole number of its rows

    def scarcity(self, sample: GridRow) -> Floats:
        """How many times fewer rows there are than usual; at least 1."""
        if self._rows is None:
            return np.ones(len(sample.value))
        scarcity: Floats = np.fmax(np.exp(self.usual.value()) / self._rows[sample.step], 1)
        return scarcity

    def widen(self, sample: GridRow, spread: NoiseEstimate, expected: Floats, offset: Floats) -> NoiseEstimate:
        """A rate is never taken to be steadier than chance allows."""
        if self._rows is None:
            return spread
        rows, variance = self._rows[sample.step], spread.variance * self.scarcity(sample)
        rate = np.clip(expected, 0, 1)
        binomial = np.nan_to_num(self.is_rate * rate * (1 - rate) / rows) / np.square(rate + offset)
        variance = np.maximum(variance, binomial)
        return NoiseEstimate(variance, np.maximum(spread.power, COUNTED_POWER * binomial / variance))

    def chance(self, sample: GridRow, expected: Floats, offset: Floats) -> Floats:
        """The variance of a rare share. One more event can always happen, even where none is expected."""
        rows = np.full(len(expected), np.inf) if self._rows is None else self._rows[sample.step]
        rate = np.clip(expected, 0, 1)
        variance: Floats = np.nan_to_num((rate * (1 - rate) + 1 / rows) / rows) / np.square(rate + offset)
        return variance

    def allows_zero(self, sample: GridRow, expected: Floats, least_events: Floats) -> Flags:
        if self._rows is None:
            return np.zeros(len(expected), bool)
        few_events: Flags = self.is_rate & (expected * self._rows[sample.step] < least_events)
        return few_events | (self.scarcity(sample) > 4)

    def learn(self, sample: GridRow) -> None:
        if self._rows is not None:
            rows = self._rows[sample.step]
            known, events = sample.measured & (rows > 0), sample.value * rows
            self.usual.add(np.log(np.where(known, rows, 1)), known)
            self.is_rate &= ~known | ((events >= 0) & (events <= rows) & (np.abs(events - np.round(events)) < 0.01))
