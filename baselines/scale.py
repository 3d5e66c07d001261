"""Puts each series on a log scale that suits it, chosen from the periods before its first judgement."""

import numpy as np

from baselines.arrays import Flags, Floats, Ints
from baselines.terms import Lesson

LEAST_PERIODS = 5
# So far from zero a logarithm is a straight line, which is how series that go negative are modelled.
LINEAR_OFFSET = 1e4


class Scale:
    def __init__(self, values: Floats, lessons: Ints, counts: Flags, linear: Flags, cycle: int) -> None:
        self.linear = linear
        self.measured = np.isfinite(values)
        usable = self.measured & (lessons != Lesson.SKIP)
        first, columns = usable.argmax(axis=0), np.arange(values.shape[1])
        earlier = np.cumsum(usable, axis=0, dtype=np.int32) - usable
        self.ready: Flags = (np.arange(len(values))[:, None] >= first + cycle) & (earlier >= LEAST_PERIODS)
        known = np.where(self.measured, values, 0)
        self.counts: Flags = np.logical_and.accumulate(known == np.floor(known), axis=0) & counts & ~linear

        warm_up = usable & ~self.ready
        self.typical = (np.abs(known) * warm_up).sum(axis=0) / np.maximum(warm_up.sum(axis=0), 1)
        whole = (self.counts | ~warm_up).all(axis=0)
        size = np.where(self.typical > 0, self.typical, 1)
        self.offset = np.where(linear, LINEAR_OFFSET * size, np.where(whole | (self.typical == 0), 1, size / 20))
        self.unit = np.where(linear, 1 / LINEAR_OFFSET, 1)
        self.zero = np.log(self.offset)
        self.least = np.where(linear, -np.inf, self.zero)
        self.logs = self.log(known)
        self.first_log = self.logs[first, columns]

    def log(self, value: Floats) -> Floats:
        return np.log(np.maximum(value + self.offset, self.offset / 10))

    def value(self, log: Floats) -> Floats:
        value: Floats = self.offset * np.expm1(log - self.zero)
        return value

    def bounded(self, log: Floats) -> Floats:
        """Never below zero, unless the series goes there; and exactly zero where only rounding says otherwise."""
        return np.where(np.abs(log - self.zero) < 1e-12, self.zero, np.maximum(log, self.least))

    def activity(self, forecast: Floats) -> Floats:
        return np.where(self.linear, 100, np.expm1(forecast - self.zero))

    def noise_at(self, step: int, forecast: Floats) -> tuple[Floats, Floats]:
        """The share of proportional noise that the log scale shows here, and the variance that is always there."""
        nearness = np.exp(self.zero - forecast)  # 1 at a value of zero, falling to 0
        idle = np.square(0.02 * self.typical / self.offset * np.square(nearness)) * ~self.linear + np.square(
            1e-6 * self.unit
        )
        share = np.where(self.linear, 1, np.square(1 - nearness))
        return share, np.where(self.counts[step], nearness / self.offset, idle)
