"""Puts each series on the scale log(value + offset), with an offset chosen before its first judgement."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import DUST, Flags, Floats, Ints
from ebbline_baselines.components import Component
from ebbline_baselines.grid import Grid, GridRow, LabelFlags, PeriodFacts, ScaledRow
from ebbline_baselines.terms import FeedbackLabel


class Scale(Component):
    def __init__(self, settings: p.GrainSettings, grid: Grid) -> None:
        """Read the grid's warm-up periods, which are never judged, and no others."""
        self._warm_up = settings.warm_up
        self._is_linear = grid.is_linear
        self.is_rare_share = np.array([spec.is_rare_share for spec in grid.specs])
        self.is_count = np.array([spec.counts for spec in grid.specs]) & ~grid.is_linear
        self.usable = np.zeros(len(grid.specs))  # periods that were measured and not skipped
        self.age = np.zeros(len(grid.specs))  # periods since the first of those

        usable = np.isfinite(grid.values) & (grid.labels != FeedbackLabel.SKIP)
        first = usable.argmax(axis=0)
        usable_before = np.cumsum(usable, axis=0, dtype=np.int32) - usable
        in_warm_up = usable & ~self._is_enough(np.arange(len(usable))[:, None] - first, usable_before)
        in_warm_up = in_warm_up[: np.flatnonzero(in_warm_up.any(axis=1)).max(initial=0) + 1]
        values = np.nan_to_num(grid.values[: len(in_warm_up)], posinf=0, neginf=0)
        whole_so_far = np.logical_and.accumulate(values == np.floor(values), axis=0) & self.is_count

        self.typical = (np.abs(values) * in_warm_up).sum(axis=0) / np.maximum(in_warm_up.sum(axis=0), 1)
        self.offset = self._choose_offset(are_counts=(whole_so_far | ~in_warm_up).all(axis=0))
        self.unit = np.where(grid.is_linear, 1 / p.LINEAR_OFFSET, 1)  # the size of a 100% change
        self.zero = np.log(self.offset)
        self.least = np.where(grid.is_linear, -np.inf, self.zero)
        self.first_log = self.log(values[first, np.arange(len(first))])

    def _choose_offset(self, are_counts: Flags) -> Floats:
        size = np.where(self.typical > 0, self.typical, 1)
        size = np.where(self.is_rare_share, np.maximum(self.typical, p.LEAST_RARE_SHARE), size)
        logarithmic = np.where(are_counts | (self.typical == 0), 1, size / p.TYPICAL_OVER_OFFSET)
        return np.where(self._is_linear, p.LINEAR_OFFSET * size, logarithmic)

    def _is_enough(self, age: Floats | Ints, usable: Floats | Ints) -> Flags:
        return (age >= self._warm_up) & (usable >= p.LEAST_PERIODS)

    @property
    def is_ready(self) -> Flags:
        """Whether the warm-up is over."""
        return self._is_enough(self.age, self.usable)

    @property
    def is_linear(self) -> Flags:
        return self._is_linear

    def take(self, period: PeriodFacts, row: GridRow) -> ScaledRow:
        """Count an observation, and return it on this scale."""
        was_ready = self.is_ready
        is_measured = np.isfinite(row.value)
        value = np.where(is_measured, row.value, 0)
        self.is_count = self.is_count & (value == np.floor(value))
        label = LabelFlags.of(row.label)
        self.usable += is_measured & ~label.skip
        self.age += self.usable > 0
        return ScaledRow(period, row.value, self.log(value), label, row.rows, is_measured, was_ready, self.is_count)

    def log(self, value: Floats) -> Floats:
        return np.log(np.maximum(value + self.offset, self.offset / p.OFFSET_OVER_FLOOR))

    def value(self, log: Floats) -> Floats:
        return np.asarray(self.offset * np.expm1(log - self.zero))

    def bounded(self, log: Floats) -> Floats:
        """Raise a level to zero, unless the series goes negative, and round what is nearly zero to it."""
        return np.where(np.abs(log - self.zero) < DUST, self.zero, np.maximum(log, self.least))

    def activity(self, level: Floats) -> Floats:
        """Return a level in units of the offset, which for a count is its rows. A linear series is always busy."""
        return np.where(self._is_linear, np.inf, np.expm1(level - self.zero))

    def noise_at(self, level: Floats) -> tuple[Floats, Floats]:
        """Return the share of proportional noise that shows at this level, and the variance that is always there.

        For a count, the latter is Poisson's.
        """
        nearness = np.exp(self.zero - level)  # 1 at a value of zero, falling to 0
        share = np.where(self._is_linear, 1, np.square(1 - nearness))
        if self.is_count.all():
            return share, nearness / self.offset
        idle = np.square(p.IDLE_NOISE * self.typical / self.offset * np.square(nearness)) * ~self._is_linear
        return share, np.where(self.is_count, nearness / self.offset, idle + np.square(p.LEAST_NOISE * self.unit))
