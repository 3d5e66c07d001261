"""Every schedule that a business may keep, told by the days on which it falls."""

from calendar import day_name, monthrange
from collections.abc import Sequence
from datetime import date, timedelta
from enum import IntEnum
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from ebbline_baselines.calendars import is_business_day
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import Calendar

DAY = timedelta(days=1)
SHORT_INTERVALS, INTERVALS = range(2, 7), (*range(8, 36), 42, 45, 56, 60, 84, 90, 91)  # days
LONG_INTERVALS = (2, 3, 4, 5, 6, 8, 13)  # weeks, months or quarters
LONGEST_CLOSURE = 14  # days over which a date may move


class ScheduleKind(IntEnum):
    """Of two schedules that fit alike, the earlier gives the name."""

    DAY_FROM_END = 1
    DAY = 2
    BUSINESS_DAY_FROM_END = 3
    BUSINESS_DAY = 4
    EVERY = 5
    WEEKDAY = 6
    WEEKDAY_FROM_END = 7
    DAY_OF_QUARTER = 8


class Schedule(NamedTuple):
    moved: int  # off a day of rest: 1 to the next business day, 2 to the one before
    month: int  # of each quarter, from 1; 0 for every month
    family: int
    number: int
    detail: int = 0  # the weekday, or where an interval starts

    @property
    def odds(self) -> int:
        """Against it, before any evidence."""
        is_edge = self.family < ScheduleKind.EVERY and self.number == 1
        return 1 if is_edge else 30 if self.family == ScheduleKind.EVERY and self.number > 14 else 10

    @property
    def interval(self) -> float:
        """About, in days."""
        if self.family == ScheduleKind.EVERY:
            return self.number
        return 91.3 if self.month or self.family == ScheduleKind.DAY_OF_QUARTER else 30.4

    @property
    def code(self) -> int:
        return self.moved + 100 * (self.month + 100 * (self.family + 100 * (self.number + 100 * self.detail)))

    @staticmethod
    @cache
    def of(code: int) -> "Schedule":
        return Schedule(*(code // 100**place % 100 for place in range(5)))

    def said(self, grain: Grain) -> str:
        """As in "expected about 900 on the 15th"."""
        nth, last = _nth(self.number), "last" if self.number == 1 else f"{_nth(self.number)} last"
        month = f"a quarter's {_nth(self.month)} month" if self.month else "the month"
        unit = "day" if grain.per_week > 1 else grain.value
        said = {
            ScheduleKind.DAY_FROM_END: f"on the {last} day of {month}",
            ScheduleKind.DAY: f"on the {nth}" + f" of {month}" * bool(self.month),
            ScheduleKind.BUSINESS_DAY_FROM_END: f"on the {last} business day of {month}",
            ScheduleKind.BUSINESS_DAY: f"on the {nth} business day of {month}",
            ScheduleKind.EVERY: f"every {self.number} {unit}s",
            ScheduleKind.WEEKDAY: f"on the {nth} {day_name[self.detail % 7]} of {month}",
            ScheduleKind.WEEKDAY_FROM_END: f"on the last {day_name[self.detail % 7]} of {month}",
            ScheduleKind.DAY_OF_QUARTER: f"on the {nth} day of the quarter",
        }[ScheduleKind(self.family)]
        return said + ("", ", or the next business day", ", or the business day before")[self.moved]


def _nth(number: int) -> str:
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _by_month(day: date, found: Sequence[tuple[int, int, int]]) -> list[int]:
    return [Schedule(0, month, *each).code for each in found for month in (0, (day.month - 1) % 3 + 1)]


@lru_cache(maxsize=8192)
def _by_date(day: date) -> tuple[list[int], list[int]]:
    """Those that may move off a day of rest, and the short intervals, which do not."""
    left, weekday = monthrange(day.year, day.month)[1] - day.day, day.weekday()
    found: list[tuple[int, int, int]] = [(ScheduleKind.WEEKDAY, (day.day + 6) // 7, weekday)]
    found += [
        (ScheduleKind.DAY, number, 0) for number in range(day.day, day.day + 1 if left else 31)
    ]  # the 30th of February
    found += [(ScheduleKind.DAY_FROM_END, left + 1, 0)] * (left < 3) + [(ScheduleKind.WEEKDAY_FROM_END, 1, weekday)] * (
        left < 7
    )
    of_quarter = (day - date(day.year, (day.month - 1) // 3 * 3 + 1, 1)).days + 1
    short, long = ([_every(n, day.toordinal() % n) for n in intervals] for intervals in (SHORT_INTERVALS, INTERVALS))
    return [*_by_month(day, found), *long, Schedule(0, 0, ScheduleKind.DAY_OF_QUARTER, of_quarter).code], short


@cache
def _every(interval: int, start: int) -> int:
    return Schedule(0, 0, ScheduleKind.EVERY, interval, start).code


@lru_cache(maxsize=4096)
def _business_days(calendar: Calendar, year: int, month: int) -> list[int]:
    days = range(1, monthrange(year, month)[1] + 1)
    return [day for day in days if is_business_day(calendar, date(year, month, day))]


def _by_business_day(calendar: Calendar, day: date) -> list[int]:
    if day.day not in (business := _business_days(calendar, day.year, day.month)):
        return []
    place = business.index(day.day)
    left = len(business) - place
    found = _by_month(
        day, [(ScheduleKind.BUSINESS_DAY, place + 1, 0)] + [(ScheduleKind.BUSINESS_DAY_FROM_END, left, 0)] * (left <= 5)
    )
    for moved, step in ((1, -DAY), (2, DAY)):
        for distance in range(LONGEST_CLOSURE):
            if distance and is_business_day(calendar, day + distance * step):
                break
            found += [code + moved for code in _by_date(day + distance * step)[0]]
    return found


@lru_cache(maxsize=4096)
def _on_day(calendar: Calendar, day: date) -> frozenset[int]:
    return frozenset(chain(*_by_date(day), _by_business_day(calendar, day)))


def schedules_on(calendar: Calendar, grain: Grain, period: int) -> frozenset[int]:
    """The codes of those that fall on a period."""
    if grain.per_week == 1:
        return frozenset(_every(n, period % n) for n in LONG_INTERVALS)
    return _on_day(calendar, grain.start(period).date())
