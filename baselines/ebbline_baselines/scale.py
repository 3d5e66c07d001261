"""Puts each series on a log scale that suits it, chosen from the periods before its first judgement."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.components import Component
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import Grid, GridRow
from ebbline_baselines.terms import FeedbackLabel

LEAST_PERIODS = 5
# So far from zero a logarithm is a straight line, which is how series that go negative are modelled.
LINEAR_OFFSET = 1e4
LEAST_SHARE = 0.05  # the size that a rare share is taken to have, however long it has been zero


class Scale(Component):
    def __init__(self, profile: GrainSettings, grid: Grid) -> None:
        self._profile, self._grid, self._linear = profile, grid, grid.linear
        self.whole = np.array([spec.counts for spec in grid.specs]) & ~grid.linear
        self.age, self.usable = np.zeros((2, len(grid.specs)))  # periods since the first that teaches; those that do

        usable = np.isfinite(grid.values) & (grid.lessons != FeedbackLabel.SKIP)
        first, earlier = usable.argmax(axis=0), np.cumsum(usable, axis=0, dtype=np.int32) - usable
        warm_up = usable & ~self._is_enough(np.arange(len(usable))[:, None] - first, earlier)
        head = slice(np.flatnonzero(warm_up.any(axis=1)).max(initial=0) + 1)
        known, warm_up = np.where(np.isfinite(grid.values[head]), grid.values[head], 0), warm_up[head]
        self.typical = (np.abs(known) * warm_up).sum(axis=0) / np.maximum(warm_up.sum(axis=0), 1)
        whole = (np.logical_and.accumulate(known == np.floor(known), axis=0) & self.whole | ~warm_up).all(axis=0)
        self.is_rare_share = np.array([spec.is_rare_share for spec in grid.specs])
        size = np.where(self.typical > 0, self.typical, 1)
        size = np.where(self.is_rare_share, np.maximum(self.typical, LEAST_SHARE), size)
        self.offset = np.where(grid.linear, LINEAR_OFFSET * size, np.where(whole | (self.typical == 0), 1, size / 20))
        self.unit = np.where(grid.linear, 1 / LINEAR_OFFSET, 1)  # the size of a 100% change
        self.zero = np.log(self.offset)
        self.least = np.where(grid.linear, -np.inf, self.zero)
        self.first_log = self.log(known[first, np.arange(len(first))])

    def _is_enough(self, age: Floats | Ints, usable: Floats | Ints) -> Flags:
        return (age >= self._profile.warm_up) & (usable >= LEAST_PERIODS)

    @property
    def ready(self) -> Flags:
        return self._is_enough(self.age, self.usable)

    def take(self, step: int) -> GridRow:
        grid, ready = self._grid, self.ready
        value, lesson = grid.values[step], grid.lessons[step]
        known = np.where(measured := np.isfinite(value), value, 0)
        self.whole = self.whole & (known == np.floor(known))
        self.usable += measured & (lesson != FeedbackLabel.SKIP)
        self.age += self.usable > 0
        slot, marks = (grid.first_slot + step) % self._profile.cycle, (mark[step] for mark in grid.marks)
        return GridRow(step, slot, value, self.log(known), measured, ready, self.whole, lesson, *marks)

    def log(self, value: Floats) -> Floats:
        return np.log(np.maximum(value + self.offset, self.offset / 10))

    def value(self, log: Floats) -> Floats:
        value: Floats = self.offset * np.expm1(log - self.zero)
        return value

    def bounded(self, log: Floats) -> Floats:
        """Never below zero, unless the series goes there; and exactly zero where only rounding says otherwise."""
        return np.where(np.abs(log - self.zero) < 1e-12, self.zero, np.maximum(log, self.least))

    def activity(self, forecast: Floats) -> Floats:
        return np.where(self._linear, 100, np.expm1(forecast - self.zero))

    def noise_at(self, forecast: Floats) -> tuple[Floats, Floats]:
        """The share of proportional noise that the log scale shows here, and the variance that is always there."""
        nearness = np.exp(self.zero - forecast)  # 1 at a value of zero, falling to 0
        idle = np.square(0.02 * self.typical / self.offset * np.square(nearness)) * ~self._linear + np.square(
            1e-6 * self.unit
        )
        share = np.where(self._linear, 1, np.square(1 - nearness))
        return share, np.where(self.whole, nearness / self.offset, idle)
