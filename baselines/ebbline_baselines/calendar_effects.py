"""What holidays and earlier years allow, as offsets from the forecast on the log scale."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.calendars import NEEDS_EVIDENCE, DayKind
from ebbline_baselines.components import Ring
from ebbline_baselines.forecast import Forecaster
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import GridRow
from ebbline_baselines.scale import Scale

NOTICEABLE = 3.0  # standard deviations
_NEEDS_EVIDENCE = np.isin(list(DayKind), NEEDS_EVIDENCE)
WEEKLY_HOLIDAY = np.log(5 / 7)  # a week may lose two days
AROUND = 6  # weeks, or longer periods, on either side of last year's


class CalendarLeeway(NamedTuple):
    shift: Floats  # moves the expected value
    low: Floats  # any level from `low` to `high` around it is as good as expected
    high: Floats


def periods_remembered(profile: GrainSettings) -> int:
    return 2 * (profile.year + profile.per_day) + AROUND * profile.cycle if profile.year else 1


def is_holiday(sample: GridRow) -> Flags:
    found: Flags = (sample.kind == DayKind.HOLIDAY) | (sample.kind == DayKind.CLOSED)
    return found


def needs_evidence(sample: GridRow) -> Flags:
    found: Flags = _NEEDS_EVIDENCE[sample.kind]
    return found


class CalendarEffects:
    def __init__(self, profile: GrainSettings, scale: Scale, past: Ring) -> None:
        """`past` is NaN where a period must teach nothing."""
        self.profile, self.scale, self.past = profile, scale, past
        self.columns = np.arange(len(scale.unit))
        self.last_time: dict[int, Floats] = {}  # by an occasion's number, its error at each time of day, or NaN

    def allow(self, sample: GridRow, forecaster: Forecaster, deviation: Floats, has_cadence: Flags) -> CalendarLeeway:
        shift = np.zeros(len(deviation))
        offsets = [shift, *(self._holiday(sample, forecaster) if sample.kind.any() else ())]
        if 0 < self.profile.year < self.scale.age.max():
            yearly, repeated = self._yearly(deviation)
            yearly = np.where(~has_cadence & (sample.kind < DayKind.YEAR_END), yearly, 0)
            # Only months and quarters keep their place in the year exactly. A peak that falls on a weekday may move.
            firm = repeated & bool(self.profile.grain.months)
            shift += yearly * firm
            offsets.append(yearly * ~firm)
        length = np.log(sample.length) * self.scale.unit
        return CalendarLeeway(
            shift, np.min(offsets, axis=0) + np.minimum(length, 0), np.max(offsets, axis=0) + np.maximum(length, 0)
        )

    def _holiday(self, sample: GridRow, forecaster: Forecaster) -> list[Floats]:
        """Any such day may be as it was the last time. A holiday itself may also be like a day of the weekend."""
        day_off = is_holiday(sample)
        return [np.nan_to_num(self.shown(sample)), *(each * day_off for each in self.to_weekend(sample, forecaster))]

    def to_weekend(self, sample: GridRow, forecaster: Forecaster) -> list[Floats]:
        """The offset to the same time on each day of the weekend."""
        if self.profile.cycle == 1:
            return [WEEKLY_HOLIDAY * self.scale.unit]
        per_day, time = self.profile.per_day, sample.slot % self.profile.per_day
        today, *weekend = forecaster.blend(forecaster.season[[sample.slot, 5 * per_day + time, 6 * per_day + time]])
        return [day - today for day in weekend]

    def shown(self, sample: GridRow) -> Floats:
        """The error on this occasion the last time; NaN where it has not been seen."""
        shown = np.full(len(self.columns), np.nan)
        for name in self.last_time.keys() & np.unique(sample.name).tolist():
            shown = np.where(sample.name == name, self.last_time[name][sample.slot % self.profile.per_day], shown)
        return shown

    def errors_of(self, name: int) -> Floats:
        if name not in self.last_time:
            self.last_time[name] = np.full((self.profile.per_day, len(self.columns)), np.nan)
        return self.last_time[name]

    def learn(self, sample: GridRow, error: Floats, teaches: Flags) -> None:
        for name in np.unique(sample.name[teaches & (sample.name > 0)]).tolist() if sample.name.any() else ():
            which = teaches & (sample.name == name)
            self.errors_of(name)[sample.slot % self.profile.per_day, which] = error[which]

    def _yearly(self, deviation: Floats) -> tuple[Floats, Flags]:
        """Last year's passing peak or trough. Once two years are known, only what both showed."""
        profile = self.profile
        effect, known = np.nan_to_num(self._stood_out(profile.year)), np.zeros(len(deviation), bool)
        if self.scale.age.max() > 2 * profile.year:
            earlier = self._stood_out(2 * profile.year)
            known = ~np.isnan(earlier)
            effect = np.where(known, _smaller(effect, earlier), effect)
            if profile.cycle > 1:
                by_date = [self._stood_out(days * profile.per_day) for days in (365, 730)]
                effect = np.where(effect != 0, effect, _smaller(*by_date))
        return np.where(np.abs(effect) > NOTICEABLE * deviation, effect, 0), known

    def _stood_out(self, back: int) -> Floats:
        """A period against the median of its weekday on either side, so that a step or a trend is not one."""
        reach = min(AROUND, self.profile.year // 2)
        around = self.past.back(back + self.profile.cycle * np.arange(-reach, reach + 1))
        around[around == self.scale.zero] = np.nan  # an outage is not expected again
        ordered, count = np.sort(around, axis=0), (~np.isnan(around)).sum(axis=0)
        stood_out: Floats = (
            around[reach] - (ordered[(count - 1) // 2, self.columns] + ordered[count // 2, self.columns]) / 2
        )
        return stood_out


def _smaller(first: Floats, second: Floats) -> Floats:
    return np.where(first * second > 0, np.where(np.abs(first) < np.abs(second), first, second), 0)
