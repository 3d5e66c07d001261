"""Tells the empty periods that are usual from those that are an outage."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.periods import HOURS_A_DAY


class Zeros(Component):
    def __init__(self, settings: p.GrainSettings, slices: Floats) -> None:
        self._settings = settings
        # Many slices, and periods shorter than an hour, have more chances of being empty.
        self._least: Floats = p.NEVER_ZERO_FROM + np.log(slices * max(settings.per_day / HOURS_A_DAY, 1))
        self.empty_weeks = np.zeros((settings.cycle, len(slices)))  # of late, in each slot
        self.by_chance = np.zeros(len(slices))  # empty periods that passed although rows were expected
        self.outage = np.zeros(len(slices))  # empty periods in a row, from one that no calendar explains

    @property
    def least_events(self) -> Floats:
        """The smallest expected count for which none at all is no accident."""
        return self._least

    def is_closed(self, slot: int, forecaster: Forecaster) -> Flags:
        """Return where this slot has been empty of late."""
        return np.asarray(self.empty_weeks[slot] >= forecaster.seen_in_slot[slot].clip(1, p.CLOSED_AFTER))

    def has_empty_days(self, slot: int) -> Flags:
        """Return where some day of the week is usually empty at this time."""
        return np.asarray((self.empty_weeks[self._settings.same_time(slot)] > 0).any(axis=0))

    def are_unheard_of(self, sample: ScaledRow, level: Floats, offset: Floats, seen: Floats) -> Flags:
        """Return where a zero must fail, however wide the band is."""
        least = np.where(sample.is_count, self._least, p.CLEAR_OF_ZERO * offset)
        is_rare = (self.empty_weeks[sample.period.slot] == 0) & (self.by_chance <= seen / p.PERIODS_PER_CHANCE_ZERO)
        return np.asarray((level >= least) & is_rare)

    def follow_outage(self, is_empty: Flags, is_unexplained: Flags, where: Flags) -> None:
        goes_on = is_empty & (is_unexplained | (self.outage > 0))
        self.outage = np.where(where, (self.outage + 1) * goes_on, self.outage)

    def learn(self, slot: int, is_empty: Flags, is_typical: Flags, where: Flags) -> None:
        """Count an empty week that was accepted. A week with rows undoes several."""
        before = self.empty_weeks[slot]
        if not (before.any() or is_empty.any()):
            return
        more = np.minimum(before + is_typical, p.CLOSED_AFTER + 1)
        fewer = np.maximum(before - p.CLOSED_AFTER, 0)
        self.empty_weeks[slot] = np.where(where, np.where(is_empty, more, fewer), before)

    def close(self, slot: int, where: Flags) -> None:
        self.empty_weeks[slot, where] = p.CLOSED_AFTER
