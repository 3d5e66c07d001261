"""The expected value: a few exponential smoothers on the log scale, weighted by their recent errors."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.parameters import GrainSettings

SHARPNESS = 8  # how strongly the best smoother is preferred
WORKING_DAYS = 5  # the first of a week


class Forecaster(Component):
    def __init__(self, profile: GrainSettings, first_value: Floats) -> None:
        self.profile = profile
        self._level_rate, self._season_rate, self._carry_rate, daily = np.array(profile.smoothers).T[:, :, None]
        self._seasonal, self._daily = self._season_rate > 0, daily > 0
        self._weekly, self._has_daily = self._seasonal & ~self._daily, bool(daily.any())
        shape = (len(profile.smoothers), len(first_value))
        self.level = np.broadcast_to(first_value, shape).copy()
        self.season = np.zeros((profile.cycle, *shape))
        self.carry = np.zeros(shape)
        self.loss = np.full(shape, 1e-9)
        self.seen = np.zeros(shape[1])
        self.seen_in_slot = np.zeros((profile.cycle, shape[1]))
        self._weights, self._each = np.zeros(shape), np.zeros(shape)

    def _same_time(self, slot: int) -> slice:
        return slice(slot % self.profile.per_day, None, self.profile.per_day)

    def knows(self, slot: int) -> Flags:
        """Whether it has anything to go by at this time."""
        known: Flags = self.seen_in_slot[slot] > 0
        if self.profile.early_start:
            known |= self.seen_in_slot[self._same_time(slot)].any(axis=0)
        return known

    def predict(self, slot: int) -> Floats:
        self._weights = self.loss.min(axis=0) / self.loss
        for _ in range(SHARPNESS.bit_length() - 1):  # repeated squaring is several times quicker than a power
            self._weights *= self._weights
        self._weights /= self._weights.sum(axis=0)
        if self.profile.early_start:  # a weekday that has not been seen is taken to be like the day before
            unseen = self._weekly & (self.seen_in_slot[slot] == 0)
            self.season[slot] = np.where(unseen, self.season[slot - self.profile.per_day], self.season[slot])
        self._each = self.level + self.season[slot] + self.carry
        return self.blend(self._each)

    def by_weekday(self) -> Floats:
        """The last prediction of the smoothers that know the week, whatever their weight."""
        found: Floats = self._each[self._weekly[:, 0]].mean(axis=0)
        return found

    def on_other_days(self, slot: int) -> tuple[Floats, Floats]:
        """The least and the most that a time which has not been seen may be, from the last prediction.

        A working day is like the others, once two are known. Any other may be like any time of any day.
        """
        shape = self.blend(self.season)
        low, high = shape.min(axis=0) - shape[slot], shape.max(axis=0) - shape[slot]
        if self.profile.early_start and slot < WORKING_DAYS * self.profile.per_day:
            seen = self.seen_in_slot[self._same_time(slot)] > 0
            levels = (self.level + self.season[self._same_time(slot)])[:, self._weekly[:, 0]].mean(axis=1)
            offsets, is_known = (levels - self.blend(self._each)) * seen, seen[:WORKING_DAYS].sum(axis=0) > 1
            return np.where(is_known, offsets.min(axis=0), low), np.where(is_known, offsets.max(axis=0), high)
        return low, high

    def blend(self, parts: Floats) -> Floats:
        blended: Floats = (self._weights * parts).sum(axis=-2)
        return blended

    def learn(self, slot: int, observed: Floats, spread: Floats, trust: Floats, learn: Flags) -> None:
        """Move towards the observation, by a clipped error so that no single period decides."""
        profile, known = self.profile, self.knows(slot)
        self.seen_in_slot[slot] += learn
        self.seen += learn
        seen, error = self.seen_in_slot[slot], observed - self._each
        if self._has_daily:
            seen = np.where(self._weekly, seen, self.seen_in_slot[self._same_time(slot)].sum(axis=0))
        miss = np.minimum(np.square(error / spread), 9) + 1e-3
        self.loss += (learn & known) * (miss - self.loss / profile.skill_memory)

        limit = spread * np.where(seen > 2, profile.clip, np.where(seen > 1, 4, 1e9))
        low, high = np.minimum(self.carry, 0) - limit, np.maximum(self.carry, 0) + limit
        deviation = np.minimum(np.maximum(error + self.carry, low), high) * learn
        # Until the smoothing rates take over, each term is the plain mean of what it has seen.
        rate = np.maximum(self._level_rate * (trust * (seen > 1)), ~self._seasonal / np.maximum(self.seen, 1))
        change = np.maximum(self._season_rate, self._seasonal / np.maximum(seen, 1)) * (1 - rate) * deviation
        self.level += rate * deviation
        if self._has_daily:
            self.season[self._same_time(slot)] += change * self._daily
            change *= self._weekly
        self.season[slot] += change
        reach = spread * profile.clip * (5 if profile.continuation else 1)
        lasting = (np.minimum(np.maximum(error, -reach), reach) + self.carry) * (1 - rate)
        self.carry = self._carry_rate * (self.carry + (lasting - self.carry) * (trust * (learn & known)))

    def reshape(self, slot: int, offset: Floats) -> None:
        self.season[slot] += offset * self._weekly
        # The smoothers that know no weekday cannot follow, so they lose their weight.
        self.loss = np.where(~self._weekly & (offset != 0), 2 * self.loss.max(axis=0), self.loss)

    def restart(self, column: int, slots: slice, usual: Floats) -> None:
        """Expect these values at these times, whatever has been learned."""
        if len(usual) == self.profile.cycle:
            self.level[:, column], self.carry[:, column], self.loss[:, column] = usual.mean(), 0, 1e-9
        wanted = usual[:, None] - self.level[:, column]
        self.season[slots, :, column] = np.where(self._weekly[:, 0], wanted, self.season[slots, :, column])
