"""Tells a level shift from a passing fault, and moves the baseline when alarms have lasted."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.forecast import Forecaster


class LevelShifts(Component):
    """Each series' current run of alarms on one side, and the changes of level that earlier runs led to."""

    def __init__(self, settings: p.GrainSettings, count: int) -> None:
        self._settings = settings
        self.side = np.zeros(count)  # -1 or 1; 0 where there is no run
        self.began_ordinary = np.zeros(count, bool)  # on a day that could not excuse it
        self.alarms = np.zeros(count)
        self.adoptable = np.zeros(count)  # those of them in a row that may become the new level
        self.total_error = np.zeros(count)  # of those
        self.idle = np.zeros(count)  # periods since the last alarm
        self.former = np.zeros(count)  # the offset back to the level before the last change
        self.former_for = np.zeros(count)  # the periods for which that level still passes
        self.moved = np.zeros(count)  # all changes of level so far
        self.slot_error = np.zeros((settings.cycle, count))  # of each slot's last alarm
        self.slot_misses = np.zeros((settings.cycle, count))  # weeks in a row in which it missed alike

    def track(
        self, error: Floats, is_alarm: Flags, is_empty: Flags, needs_verdict: Flags, is_telling: Flags, where: Flags
    ) -> Flags:
        """Extend or end each run, and return where one begins. A pass ends it at once only if it `is_telling`."""
        is_alarm = is_alarm & where
        self.idle = (self.idle + where) * ~is_alarm
        if not (is_alarm.any() or self.side.any() or self.alarms.any() or needs_verdict.any()):
            return is_alarm
        begins = is_alarm & (self.side * error <= 0)
        # An empty period keeps the run alive but never lengthens it: an outage is not a new level.
        lengthens = is_alarm & ~is_empty
        self.alarms = np.where(begins, 0, self.alarms) + lengthens
        self.adoptable = np.where(begins, 0, self.adoptable) + lengthens
        self.total_error = np.where(begins, 0, self.total_error) + error * lengthens
        self.adoptable[needs_verdict] = self.total_error[needs_verdict] = 0
        ends = where & ~is_alarm & (is_telling | (self.idle >= self._settings.run_ends_after))
        self.side = np.where(is_alarm, np.sign(error), self.side * ~ends)
        self.alarms *= ~ends
        self.adoptable *= ~ends
        return begins

    def adopt_level(self, forecaster: Forecaster, error: Floats, is_new_normal: Flags) -> Flags:
        """Move the level where a run has lasted or a person called it the new normal, and return where it moved."""
        self.former_for -= 1
        moves = is_new_normal | (self.adoptable >= self._settings.relevel_after)
        if moves.any():
            offset = np.where(is_new_normal, error, self.total_error / np.maximum(self.adoptable, 1)) * moves
            # A further step the same way keeps the level before the first.
            former = self.former * (self.former_for > 0) * (self.former * offset < 0) - offset
            self.move(forecaster, offset, moves)
            is_unconfirmed = moves & ~is_new_normal
            self.former = np.where(is_unconfirmed, former, self.former)
            self.former_for[is_unconfirmed] = p.RETURN_WITHIN * self._settings.relevel_after - 1
        return moves

    def move(self, forecaster: Forecaster, offset: Floats, where: Flags) -> None:
        forecaster.level += offset
        self.moved += offset
        for array in (self.side, self.alarms, self.adoptable, self.former, self.former_for, self.slot_misses):
            array[..., where] = 0

    def count_miss(self, slot: int, error: Floats, deviation: Floats, is_alarm: Flags, where: Flags) -> None:
        """Count the weeks in a row in which this slot has raised an alarm of about one size."""
        is_alike = np.abs(error - self.slot_error[slot]) < p.NOTICEABLE * deviation
        misses = self.slot_misses[slot]
        self.slot_misses[slot] = np.where(where, is_alarm * (1 + misses * is_alike), misses)
        self.slot_error[slot] = np.where(is_alarm, error, self.slot_error[slot])

    def adopt_slot(
        self, slot: int, forecaster: Forecaster, error: Floats, is_new_normal: Flags, needs_verdict: Flags, where: Flags
    ) -> Flags:
        """Move one slot's value where it alone has missed alike for some weeks, and return where it moved.

        One week fewer is enough while the slot is new, or where a person calls it the new normal. Only then is a
        large change adopted.
        """
        per_day = self._settings.per_day
        is_unsettled = is_new_normal | (forecaster.seen_in_slot[slot] < p.SLOT_MISSES)
        needed = p.SLOT_MISSES - is_unsettled
        moves: Flags = where & (self.slot_misses[slot] >= needed) & (is_unsettled | ~needs_verdict)
        # It is not alone if the days before it have missed too. Three days back reaches across a weekend.
        on_other_days = self.slot_misses[slot - per_day] + self.slot_misses[slot - 3 * per_day]
        moves &= on_other_days < 2 * (needed - 1)
        moves &= self.alarms < self._settings.relevel_after / 2
        if moves.any():
            self.slot_misses[slot, moves] = 0
            forecaster.move_slot(slot, error * moves)
        return moves
