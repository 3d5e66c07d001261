"""Every schedule that a business may keep, and the days on which each falls."""

from calendar import day_name, monthrange
from collections.abc import Sequence
from datetime import date
from enum import IntEnum
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from ebbline_baselines import parameters as p
from ebbline_baselines.calendars import DAY, is_business_day
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import Calendar

SHORT_INTERVALS = range(2, 7)  # days
INTERVALS = (*range(8, 36), 42, 45, 56, 60, 84, 90, 91)  # days
LONG_INTERVALS = (2, 3, 4, 5, 6, 8, 13)  # weeks, months or quarters
LONGEST_CLOSURE = 14  # days over which a date may move
LAST_DAYS = 3  # of a month, that are also counted from its end
LAST_BUSINESS_DAYS = 5  # the same


class ScheduleKind(IntEnum):
    """The kinds of schedule. Of two that fit alike, the earlier gives the name."""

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
    kind: int
    number: int
    detail: int = 0  # the weekday, or where an interval starts

    @property
    def odds(self) -> int:
        """The odds against it, before any evidence."""
        if self.kind < ScheduleKind.EVERY and self.number == 1:
            return 1
        is_long = self.kind == ScheduleKind.EVERY and self.number > p.LONG_INTERVAL
        return p.LONG_INTERVAL_ODDS if is_long else p.SCHEDULE_ODDS

    @property
    def interval(self) -> float:
        """The mean number of days from one of its dates to the next."""
        if self.kind == ScheduleKind.EVERY:
            return self.number
        return 91.3 if self.month or self.kind == ScheduleKind.DAY_OF_QUARTER else 30.4

    @property
    def code(self) -> int:
        """Its fields as one number, two digits each."""
        return self.moved + 100 * (self.month + 100 * (self.kind + 100 * (self.number + 100 * self.detail)))

    @staticmethod
    @cache
    def of(code: int) -> "Schedule":
        return Schedule(*(code // 100**place % 100 for place in range(5)))

    def describe(self, grain: Grain) -> str:
        """Return it in words, as in "expected about 900 on the 15th"."""
        nth = _nth(self.number)
        last = "last" if self.number == 1 else f"{nth} last"
        month = f"a quarter's {_nth(self.month)} month" if self.month else "the month"
        unit = "day" if grain.per_week > 1 else grain.value
        words = {
            ScheduleKind.DAY_FROM_END: f"on the {last} day of {month}",
            ScheduleKind.DAY: f"on the {nth}" + f" of {month}" * bool(self.month),
            ScheduleKind.BUSINESS_DAY_FROM_END: f"on the {last} business day of {month}",
            ScheduleKind.BUSINESS_DAY: f"on the {nth} business day of {month}",
            ScheduleKind.EVERY: f"every {self.number} {unit}s",
            ScheduleKind.WEEKDAY: f"on the {nth} {day_name[self.detail % 7]} of {month}",
            ScheduleKind.WEEKDAY_FROM_END: f"on the last {day_name[self.detail % 7]} of {month}",
            ScheduleKind.DAY_OF_QUARTER: f"on the {nth} day of the quarter",
        }[ScheduleKind(self.kind)]
        return words + ("", ", or the next business day", ", or the business day before")[self.moved]


def _nth(number: int) -> str:
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _by_month(day: date, rules: Sequence[tuple[int, int, int]]) -> list[int]:
    """Return the codes of these rules for every month, and for this month of each quarter."""
    return [Schedule(0, month, *rule).code for rule in rules for month in (0, (day.month - 1) % 3 + 1)]


@lru_cache(maxsize=8192)
def _by_date(day: date) -> tuple[list[int], list[int]]:
    """Return the schedules that may move off a day of rest, and the short intervals, which do not."""
    days_left = monthrange(day.year, day.month)[1] - day.day
    rules: list[tuple[int, int, int]] = [(ScheduleKind.WEEKDAY, (day.day + 6) // 7, day.weekday())]
    # The last day of February also stands for the 30th.
    rules += [(ScheduleKind.DAY, number, 0) for number in range(day.day, day.day + 1 if days_left else 31)]
    if days_left < LAST_DAYS:
        rules.append((ScheduleKind.DAY_FROM_END, days_left + 1, 0))
    if days_left < 7:
        rules.append((ScheduleKind.WEEKDAY_FROM_END, 1, day.weekday()))
    of_quarter = (day - date(day.year, (day.month - 1) // 3 * 3 + 1, 1)).days + 1
    short, long = ([_every(n, day.toordinal() % n) for n in intervals] for intervals in (SHORT_INTERVALS, INTERVALS))
    return [*_by_month(day, rules), *long, Schedule(0, 0, ScheduleKind.DAY_OF_QUARTER, of_quarter).code], short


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
    rules = [(ScheduleKind.BUSINESS_DAY, place + 1, 0)]
    if len(business) - place <= LAST_BUSINESS_DAYS:
        rules.append((ScheduleKind.BUSINESS_DAY_FROM_END, len(business) - place, 0))
    codes = _by_month(day, rules)
    for moved, step in ((1, -DAY), (2, DAY)):
        for distance in range(LONGEST_CLOSURE):
            if distance and is_business_day(calendar, day + distance * step):
                break
            codes += [code + moved for code in _by_date(day + distance * step)[0]]
    return codes


@lru_cache(maxsize=4096)
def _on_day(calendar: Calendar, day: date) -> frozenset[int]:
    return frozenset(chain(*_by_date(day), _by_business_day(calendar, day)))


def schedules_on(calendar: Calendar, grain: Grain, period: int) -> frozenset[int]:
    """Return the codes of the schedules that fall on a period."""
    if grain.per_week == 1:
        return frozenset(_every(n, period % n) for n in LONG_INTERVALS)
    return _on_day(calendar, grain.start(period).date())
