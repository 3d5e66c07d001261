"""The rows behind a mean or a rate. With few of them, it strays further."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats
from ebbline_baselines.components import Component, Mean
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.noise import Spread


def rare_share_variance(rows: Floats, expected: Floats, offset: Floats) -> Floats:
    """Return the binomial variance on the log scale, allowing for one more event even where none is expected."""
    rate = np.clip(expected, 0, 1)
    return np.asarray(np.nan_to_num((rate * (1 - rate) + 1 / rows) / rows) / np.square(rate + offset))


class Denominators(Component):
    def __init__(self, count: int) -> None:
        self.usual = Mean(count, p.ROWS_MEMORY, prior=0, prior_weight=TINY)  # of the logarithm of the rows
        self.is_rate = np.ones(count, bool)  # every value so far was a whole number of its rows

    def scarcity(self, sample: ScaledRow) -> Floats:
        """Return how many times fewer rows there are than usual; at least 1."""
        if sample.rows is None:
            return np.ones(len(sample.value))
        return np.asarray(np.fmax(np.exp(self.usual.value()) / sample.rows, 1))

    def widen(self, sample: ScaledRow, spread: Spread, expected: Floats, offset: Floats) -> Spread:
        """Return the spread for the sample's rows. A rate is never taken to be steadier than a binomial one."""
        if sample.rows is None:
            return spread
        rate = np.clip(expected, 0, 1)
        binomial = np.nan_to_num(self.is_rate * rate * (1 - rate) / sample.rows) / np.square(rate + offset)
        variance = np.maximum(spread.variance * self.scarcity(sample), binomial)
        return Spread(variance, np.maximum(spread.power, p.COUNT_POWER * binomial / variance))

    def allows_zero(self, sample: ScaledRow, expected: Floats, least_events: Floats) -> Flags:
        """Return where a rate has so few events that it may be zero by chance."""
        if sample.rows is None:
            return np.zeros(len(expected), bool)
        return np.asarray(self.is_rate & (expected * sample.rows < least_events))

    def learn(self, sample: ScaledRow) -> None:
        if (rows := sample.rows) is None:
            return
        has_rows = sample.is_measured & (rows > 0)
        self.usual.add(np.log(np.where(has_rows, rows, 1)), has_rows)
        events = sample.value * rows
        is_whole = np.abs(events - np.round(events)) < p.WHOLE_EVENTS
        self.is_rate &= ~has_rows | ((events >= 0) & (events <= rows) & is_whole)
