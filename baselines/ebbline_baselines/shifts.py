"""Tells a lasting change from a passing fault, and moves the baseline when it has lasted."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.parameters import GrainSettings

RETURN_WITHIN = 8  # runs' lengths for which the level before a change still counts as normal


class Shifts(Component):
    def __init__(self, profile: GrainSettings, count: int) -> None:
        self.profile = profile
        self.side = np.zeros(count)  # of the alarm that is running: -1, 0 or 1
        self.began_ordinary = np.zeros(count, bool)  # on a day that could not excuse it
        self.alarms = np.zeros(count)  # in that run
        self.length = np.zeros(count)  # those of them in a row that may become the new level
        self.total = np.zeros(count)
        self.idle = np.zeros(count)
        self.former = np.zeros(count)  # the offset back to the level before the last change
        self.former_for = np.zeros(count)  # the periods for which that level still passes
        self.moved = np.zeros(count)  # all changes of level so far
        self.slot_error = np.zeros((profile.cycle, count))
        self.slot_misses = np.zeros((profile.cycle, count))

    def track(
        self, error: Floats, outlier: Flags, empty: Flags, informative: Flags, counted: Flags, barred: Flags
    ) -> Flags:
        """Extend or end each run of alarms, and return where one begins. `barred` values must not become the level."""
        outlier = outlier & counted
        begins = outlier & (self.side * error <= 0)
        # An empty period keeps the run alive but never lengthens it: an outage is not a new level.
        self.alarms = np.where(begins, 0, self.alarms) + (outlier & ~empty)
        self.length = np.where(begins, 0, self.length) + (outlier & ~empty)
        self.total = np.where(begins, 0, self.total) + error * (outlier & ~empty)
        self.length[barred] = self.total[barred] = 0
        self.idle = (self.idle + counted) * ~outlier
        ends = (
            counted
            & ~outlier
            & (informative | (self.idle >= min(self.profile.cycle, 7 * self.profile.relevel_after) / 2))
        )
        self.side = np.where(outlier, np.sign(error), self.side * ~ends)
        self.alarms *= ~ends
        self.length *= ~ends
        return begins

    def relevel(self, forecaster: Forecaster, error: Floats, told: Flags) -> Flags:
        """Move the level where a run has lasted, or a person called it the new normal."""
        self.former_for -= 1
        change = told | (self.length >= self.profile.relevel_after)
        if change.any():
            offset = np.where(told, error, self.total / np.maximum(self.length, 1)) * change
            former = self.former * (self.former_for > 0) * (self.former * offset < 0) - offset
            self.move(forecaster, offset, change)
            self.former = np.where(change & ~told, former, self.former)
            self.former_for[change & ~told] = RETURN_WITHIN * self.profile.relevel_after - 1
        return change

    def move(self, forecaster: Forecaster, offset: Floats, where: Flags) -> None:
        forecaster.level += offset
        self.moved += offset
        for state in (self.side, self.alarms, self.length, self.former, self.former_for, self.slot_misses):
            state[..., where] = 0

    def reshape(
        self,
        slot: int,
        forecaster: Forecaster,
        error: Floats,
        deviation: Floats,
        outlier: Flags,
        counted: Flags,
        barred: Flags,
        told: Flags,
    ) -> Flags:
        """Adopt one weekday's value once it alone has missed alike three weeks running.

        Twice is enough while the weekday is new, or where a person calls it the new normal. Only then is a `barred`
        value adopted.
        """
        alike = np.abs(error - self.slot_error[slot]) < np.maximum(3 * deviation, np.abs(error) / 4)
        misses = np.where(counted, outlier * (1 + self.slot_misses[slot] * alike), self.slot_misses[slot])
        alone = self.slot_misses[slot - self.profile.per_day] + self.slot_misses[slot - 3 * self.profile.per_day]
        is_open = told | (forecaster.seen_in_slot[slot] <= 2)
        needed = np.where(is_open, 2, 3)
        adopt: Flags = counted & (misses >= needed) & (alone < 2 * needed - 2) & (is_open | ~barred)
        adopt &= self.alarms < self.profile.relevel_after / 2
        self.slot_error[slot] = np.where(outlier, error, self.slot_error[slot])
        self.slot_misses[slot] = misses * ~adopt
        if adopt.any():
            forecaster.reshape(slot, error * adopt)
        return adopt
