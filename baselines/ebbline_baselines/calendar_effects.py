"""What holidays and earlier years allow, as offsets from the forecast on the log scale."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.components import Component, Ring
from ebbline_baselines.forecast import Ensemble, Forecaster
from ebbline_baselines.grid import PeriodFacts
from ebbline_baselines.periods import WORKING_DAYS
from ebbline_baselines.scale import Scale


class CalendarLeeway(NamedTuple):
    shift: Floats  # moves the expected value
    low: Floats  # any level from `low` to `high` around it is as good as expected
    high: Floats


def is_day_off(period: PeriodFacts) -> Flags:
    return np.asarray((period.kind == DayKind.HOLIDAY) | (period.kind == DayKind.CLOSED))


class CalendarEffects(Component):
    def __init__(self, settings: p.GrainSettings, scale: Scale, forecaster: Forecaster, past: Ring) -> None:
        """`past` is NaN where a period must teach nothing."""
        self._settings = settings
        self._scale = scale
        self._forecaster = forecaster
        self._past = past
        self._columns = np.arange(len(scale.unit))
        self.errors: dict[int, Floats] = {}  # by occasion, its last error at each time of day, or NaN

    def leeway(self, period: PeriodFacts, ensemble: Ensemble, deviation: Floats, has_cadence: Flags) -> CalendarLeeway:
        shift = np.zeros(len(deviation))
        offsets: list[Floats] = []
        if period.kind.any():
            # Any unusual day may be as it was the last time. A day off may also be like a day of the weekend.
            offsets.append(np.nan_to_num(self.last_error(period)))
            offsets += [offset * is_day_off(period) for offset in self.to_weekend(period.slot, ensemble)]
        if 0 < self._settings.year < self._scale.age.max():
            yearly, came_twice = self._yearly(deviation)
            yearly = np.where(~has_cadence & ~period.is_at_least(DayKind.YEAR_END), yearly, 0)
            # Only months and quarters keep their place in the year exactly. A peak that falls on a weekday may move.
            is_required = came_twice & bool(self._settings.grain.months)
            shift += yearly * is_required
            offsets.append(yearly * ~is_required)
        clock_change = np.log(period.length) * self._scale.unit
        low = reduce(np.minimum, offsets, shift) + np.minimum(clock_change, 0)
        high = reduce(np.maximum, offsets, shift) + np.maximum(clock_change, 0)
        return CalendarLeeway(shift, low, high)

    def to_weekend(self, slot: int, ensemble: Ensemble) -> list[Floats]:
        """Return the offset to the same time on each day of the weekend."""
        if self._settings.cycle == 1:
            return [np.log(p.HOLIDAY_WEEK) * self._scale.unit]
        season = self._forecaster.season
        weekend = season[self._settings.same_time(slot)][WORKING_DAYS:]
        return list(ensemble.blend(weekend) - ensemble.blend(season[slot]))

    def last_error(self, period: PeriodFacts) -> Floats:
        """Return the error on this occasion the last time; NaN where it has not been seen."""
        error = np.full(len(self._columns), np.nan)
        time = period.slot % self._settings.per_day
        for occasion in self.errors.keys() & np.unique(period.occasion).tolist():
            error = np.where(period.occasion == occasion, self.errors[occasion][time], error)
        return error

    def errors_on(self, occasion: int) -> Floats:
        if occasion not in self.errors:
            self.errors[occasion] = np.full((self._settings.per_day, len(self._columns)), np.nan)
        return self.errors[occasion]

    def learn(self, period: PeriodFacts, error: Floats, where: Flags) -> None:
        for occasion in np.unique(period.occasion[where & (period.occasion > 0)]).tolist():
            columns = where & (period.occasion == occasion)
            self.errors_on(occasion)[period.slot % self._settings.per_day, columns] = error[columns]

    def _yearly(self, deviation: Floats) -> tuple[Floats, Flags]:
        """Return last year's passing peak or dip, and where two years are known. There, both must have shown it."""
        settings = self._settings
        effect = np.nan_to_num(self._stood_out(settings.year))
        came_twice = np.zeros(len(deviation), bool)
        if self._scale.age.max() > 2 * settings.year:
            earlier = self._stood_out(2 * settings.year)
            came_twice = ~np.isnan(earlier)
            smaller = np.where(np.abs(effect) < np.abs(earlier), effect, earlier)
            effect = np.where(came_twice, np.where(effect * earlier > 0, smaller, 0), effect)
        return np.where(np.abs(effect) > p.NOTICEABLE * deviation, effect, 0), came_twice

    def _stood_out(self, back: int) -> Floats:
        """Return a period's offset from the median of its slot on either side, so that a step or trend has none."""
        reach = min(p.YEARLY_WINDOW, self._settings.year // 2)
        around = self._past.back(back + self._settings.cycle * np.arange(-reach, reach + 1))
        around[around == self._scale.zero] = np.nan  # An outage is not expected again.
        # This is several times quicker than `nanmedian`.
        ordered = np.sort(around, axis=0)
        count = (~np.isnan(around)).sum(axis=0)
        median = (ordered[(count - 1) // 2, self._columns] + ordered[count // 2, self._columns]) / 2
        return np.asarray(around[reach] - median)
