"""Tells the empty periods that are usual from those that are an outage."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import GridRow

NEVER_ZERO_FROM = 8  # a daily count expected to be this large is not zero by chance


class Zeros(Component):
    def __init__(self, profile: GrainSettings, slices: Floats) -> None:
        self.profile = profile
        # The smallest expected count of which none at all is no accident.
        self._least: Floats = NEVER_ZERO_FROM + np.log(slices * max(profile.per_day / 24, 1))
        self.empty_weeks = np.zeros((profile.cycle, len(slices)))
        self.by_chance = np.zeros(len(slices))
        self.outage = np.zeros(len(slices))  # empty periods in a row, from one that no calendar explains

    @property
    def least(self) -> Floats:
        return self._least

    def is_closed(self, sample: GridRow, forecaster: Forecaster) -> Flags:
        """Where this weekday has been empty of late, in a series too busy for that to be chance."""
        empty: Flags = self.empty_weeks[sample.slot] >= np.clip(forecaster.seen_in_slot[sample.slot], 1, 2)
        if empty.any():
            empty &= ~sample.counts | (forecaster.level[0] > np.log(10))
        return empty

    def has_empty_days(self, sample: GridRow) -> Flags:
        """Where some day of the week is usually empty at this time."""
        same_time = slice(sample.slot % self.profile.per_day, None, self.profile.per_day)
        return np.asarray((self.empty_weeks[same_time] > 0).any(axis=0))

    def are_unheard_of(self, sample: GridRow, level: Floats, offset: Floats, seen: Floats) -> Flags:
        least = np.where(sample.counts, self._least, NEVER_ZERO_FROM / 2 * offset)
        unheard_of: Flags = (level >= least) & (self.empty_weeks[sample.slot] == 0) & (self.by_chance <= seen / 100)
        return unheard_of

    def follow_outage(self, counted: Flags, goes_on: Flags, unexplained: Flags) -> None:
        self.outage = np.where(counted, (self.outage + 1) * (goes_on & (unexplained | (self.outage > 0))), self.outage)

    def learn(self, sample: GridRow, counted: Flags, learned: Flags, adopted: Flags, by_chance: Flags) -> None:
        empty, before = sample.value == 0, self.empty_weeks[sample.slot]
        after = np.where(empty, np.minimum(before + learned, 3), np.maximum(before - 2, 0))
        self.empty_weeks[sample.slot] = np.where(adopted & empty, 2, np.where(counted, after, before))
        self.by_chance += by_chance & empty
