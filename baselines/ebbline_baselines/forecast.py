"""The expected value: robust Holt-Winters smoothers on the log scale, weighted by their recent errors."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.periods import WORKING_DAYS


class Ensemble(NamedTuple):
    """The smoothers' predictions for one period, with a row for each smoother."""

    predictions: Floats
    weights: Floats

    def blend(self, parts: Floats) -> Floats:
        """Return the weighted mean of anything that has a row for each smoother."""
        return np.asarray(np.einsum("sc,...sc->...c", self.weights, parts))


class Forecaster(Component):
    """Each smoother predicts its level, plus its term for the slot, plus what it carries over of recent errors."""

    def __init__(self, settings: p.GrainSettings, first_value: Floats) -> None:
        self._settings = settings
        self._level_rate, self._season_rate, self._carry_rate, daily = np.array(settings.smoothers).T[:, :, None]
        self._seasonal = self._season_rate > 0
        self._daily = daily > 0
        self._weekly = self._seasonal & ~self._daily
        self._has_daily = bool(daily.any())
        shape = (len(settings.smoothers), len(first_value))
        self.level = np.broadcast_to(first_value, shape).copy()
        self.season = np.zeros((settings.cycle, *shape))
        self.carry = np.zeros(shape)
        self.loss = np.full(shape, TINY)
        self.seen = np.zeros(len(first_value))  # periods learned from
        self.seen_in_slot = np.zeros((settings.cycle, len(first_value)))

    def knows(self, slot: int) -> Flags:
        """Return whether there is anything to go by at this time of the week."""
        is_known: Flags = self.seen_in_slot[slot] > 0
        if self._settings.early_start and not is_known.all():
            is_known |= self.seen_in_slot[self._settings.same_time(slot)].any(axis=0)
        return is_known

    def predict(self, slot: int) -> Ensemble:
        weights = self.loss.min(axis=0) / self.loss
        for _ in range(p.WEIGHT_SQUARINGS):  # Squaring is several times quicker than a power.
            weights *= weights
        return Ensemble(self.level + self.season[slot] + self.carry, weights / weights.sum(axis=0))

    def by_weekday(self, ensemble: Ensemble) -> Floats:
        """Return the mean prediction of the smoothers that know the week, whatever their weight."""
        return np.asarray(ensemble.predictions[self._weekly[:, 0]].mean(axis=0))

    def on_other_days(self, slot: int, ensemble: Ensemble) -> tuple[Floats, Floats]:
        """Return the least and the greatest offset from the forecast that a slot never seen before may have.

        A working day is like the others, once two are known. Any other may be like any time of any day.
        """
        if not self._settings.early_start or self._settings.is_weekend(slot):
            return self._at_any_time(slot, ensemble)
        same_time = self._settings.same_time(slot)
        seen = self.seen_in_slot[same_time] > 0
        levels = (self.level + self.season[same_time])[:, self._weekly[:, 0]].mean(axis=1)
        offsets = (levels - ensemble.blend(ensemble.predictions)) * seen
        is_known = seen[:WORKING_DAYS].sum(axis=0) > 1
        low, high = (0, 0) if is_known.all() else self._at_any_time(slot, ensemble)
        return np.where(is_known, offsets.min(axis=0), low), np.where(is_known, offsets.max(axis=0), high)

    def _at_any_time(self, slot: int, ensemble: Ensemble) -> tuple[Floats, Floats]:
        shape = ensemble.blend(self.season)
        return shape.min(axis=0) - shape[slot], shape.max(axis=0) - shape[slot]

    def learn(self, slot: int, errors: Floats, deviation: Floats, trust: Floats, where: Flags) -> None:
        """Move each smoother by its own error, which is clipped so that no single period decides."""
        settings = self._settings
        was_predicted = where & self.knows(slot)
        self.seen += where
        self.seen_in_slot[slot] += where
        visits = self.seen_in_slot[slot]
        if self._has_daily:
            visits = np.where(self._weekly, visits, self.seen_in_slot[settings.same_time(slot)].sum(axis=0))
        loss = np.minimum(np.square(errors / deviation), p.MOST_LOSS) + p.LEAST_LOSS
        self.loss += was_predicted * (loss - self.loss / settings.skill_memory)

        # The first value in a slot is taken whole, and the second nearly so.
        limit = deviation * np.where(visits > 2, settings.clip, np.where(visits > 1, p.SECOND_CLIP, np.inf))
        low = np.minimum(self.carry, 0) - limit
        high = np.maximum(self.carry, 0) + limit
        clipped = np.minimum(np.maximum(errors + self.carry, low), high) * where
        # Until the smoothing rates take over, each term is the plain mean of what it has seen.
        rate = np.maximum(self._level_rate * (trust * (visits > 1)), ~self._seasonal / np.maximum(self.seen, 1))
        self.level += rate * clipped
        change = np.maximum(self._season_rate, self._seasonal / np.maximum(visits, 1)) * (1 - rate) * clipped
        if self._has_daily:
            self.season[settings.same_time(slot)] += change * self._daily
            change *= self._weekly
        self.season[slot] += change

        reach = deviation * settings.clip
        lasting = (np.minimum(np.maximum(errors, -reach), reach) + self.carry) * (1 - rate)
        self.carry = self._carry_rate * (self.carry + (lasting - self.carry) * (trust * was_predicted))

    def prepare(self, slot: int) -> None:
        """Take a slot that has never been seen to be like the same time on the day before."""
        if self.seen_in_slot[slot].all():
            return
        unseen = self._weekly & (self.seen_in_slot[slot] == 0)
        self.season[slot] = np.where(unseen, self.season[slot - self._settings.per_day], self.season[slot])

    def move_slot(self, slot: int, offset: Floats) -> None:
        self.season[slot] += offset * self._weekly
        # The smoothers that know no weekday cannot follow, so they lose their weight.
        self.loss = np.where(~self._weekly & (offset != 0), 2 * self.loss.max(axis=0), self.loss)

    def restart(self, column: int, slots: slice, usual: Floats) -> None:
        """Expect these values of one series in these slots, whatever has been learned."""
        if len(usual) == self._settings.cycle:
            self.level[:, column] = usual.mean()
            self.carry[:, column] = 0
            self.loss[:, column] = TINY
        wanted = usual[:, None] - self.level[:, column]
        self.season[slots, :, column] = np.where(self._weekly[:, 0], wanted, self.season[slots, :, column])
