"""Marks the periods on which a series may differ from an ordinary weekday."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ebbline_baselines.arrays import Floats, Ints
from ebbline_baselines.parameters import WIDELY_KEPT
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import Calendar

DAY = timedelta(days=1)
CLOSED = "a closed day"


class DayKind(IntEnum):
    """Of two kinds that fall on one day, the later counts."""

    ORDINARY = 0
    NEIGHBOUR = 1  # next to a holiday
    QUIET = 2  # a bridge day or a regional holiday
    YEAR_END = 3
    HOLIDAY = 4
    CLOSED = 5
    OWN_DATE = 6


# These days get only the leeway that the series has shown on them before.
NEEDS_EVIDENCE = (DayKind.NEIGHBOUR, DayKind.QUIET, DayKind.YEAR_END, DayKind.OWN_DATE)


class SpecialDay(NamedTuple):
    kind: DayKind
    name: str
    recurs_as: str  # the same for the days that are evidence for each other


ORDINARY = SpecialDay(DayKind.ORDINARY, "", "")


class Marks(NamedTuple):
    """What the calendar says of each of many periods."""

    kind: Ints
    occasion: Ints  # the same number for the days that are evidence for each other; 0 for an ordinary one
    length: Floats  # 23/24 on the day the clock goes forward


def _number_of(name: str) -> int:
    """Return a number that is the same in every process, since a saved state remembers a holiday by it."""
    return zlib.crc32(name.encode()) >> 1


def check_country(code: str) -> str:
    """Return an ISO country code, optionally with a region (DE-BY), or raise ValueError."""
    import holidays

    country, _, region = code.strip().upper().partition("-")
    try:
        holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise ValueError(f"no holiday calendar for {code!r}; use an ISO code such as US, or DE-BY") from None
    return code.strip().upper()


@cache
def _public_days(code: str, year: int) -> tuple[dict[date, str], dict[date, str]]:
    """Return the national holidays, and those that many regions keep."""
    import holidays

    country, _, region = code.partition("-")
    national = holidays.country_holidays(country, subdiv=region or None, years=year, language="en_US")
    codes = [] if region else national.subdivisions
    regions = [holidays.country_holidays(country, subdiv=code, years=year, language="en_US") for code in codes]
    kept = Counter(day for calendar in regions for day in calendar)
    names = {day: name for calendar in regions for day, name in calendar.items()}
    return dict(national), {day: names[day] for day, count in kept.items() if count >= WIDELY_KEPT * len(regions)}


@cache
def _occasions(calendar: Calendar, year: int) -> dict[date, SpecialDay]:
    national, regional = _public_days(calendar.country, year) if calendar.country else ({}, {})
    special: dict[date, SpecialDay] = {}

    def add(day: date, kind: DayKind, name: str, which: object = "") -> None:
        # A day that fell on a weekend says nothing of one that is a working day.
        is_free = kind in NEEDS_EVIDENCE and day.weekday() in calendar.weekend
        if kind > special.get(day, ORDINARY).kind:
            special[day] = SpecialDay(kind, name, f"{name} {which} {is_free}")

    for day, name in national.items():
        add(day, DayKind.HOLIDAY, name)
        for step in (-2, -1, 1, 2):
            near = day + step * DAY
            is_free = near.weekday() in calendar.weekend
            is_beside_weekend = (near + step * DAY).weekday() in calendar.weekend
            if abs(step) == 1 and is_beside_weekend and not is_free:
                add(near, DayKind.QUIET, f"the bridge day at {name}", step)
            elif abs(step) == 1 or is_free:
                add(near, DayKind.NEIGHBOUR, f"a day next to {name}", step)
    for day, name in regional.items():
        add(day, DayKind.QUIET, "a regional holiday", name)
    for day in (date(year, 1, 1), date(year, 1, 2), *(date(year, 12, day) for day in range(23, 32))):
        add(day, DayKind.YEAR_END, f"the turn of the year, {day.day} {day:%b}")
    for day in calendar.closed:
        add(day, DayKind.CLOSED, CLOSED)
    names = dict(calendar.own_dates)
    for day, name in names.items():
        # The days of one sale are told apart, or a fault on the first would excuse itself on the second.
        nth = next(back for back in itertools.count(1) if names.get(day - back * DAY) != name)
        if day not in national and day not in calendar.closed:  # Those keep the leeway that they have.
            add(day, DayKind.OWN_DATE, name, nth)
    return special


def occasion(calendar: Calendar, grain: Grain, index: int) -> SpecialDay:
    """Return the weightiest occasion in a period. A month is too long to feel a public holiday."""
    day = max(_occasions(calendar, day.year).get(day, ORDINARY) for day in _days(grain, index))
    if day.kind is DayKind.CLOSED and grain.per_week == 1:  # It weighs on a week as a holiday does.
        day = day._replace(kind=DayKind.HOLIDAY)
    felt_from = DayKind.OWN_DATE if grain.months else DayKind.YEAR_END if grain is Grain.WEEK else DayKind.NEIGHBOUR
    return day if day.kind >= felt_from else ORDINARY


def _days(grain: Grain, index: int) -> Iterator[date]:
    start = grain.start(index)
    for offset in range(max((grain.start(index + 1) - start).days, 1)):
        yield start.date() + offset * DAY


def mark_many(calendars: Sequence[Calendar], grain: Grain, starts: Ints, count: int) -> Marks:
    """Return the marks of `count` periods, with a column for each calendar and its start."""
    distinct: dict[tuple[Calendar, int], int] = {}
    columns = [distinct.setdefault(pair, len(distinct)) for pair in zip(calendars, starts.tolist(), strict=True)]
    marks = [_mark(calendar, grain, start, count) for calendar, start in distinct]
    fields = [np.stack(field, axis=1) for field in zip(*marks, strict=True)]
    if len(distinct) == 1:  # The usual case needs no copy.
        return Marks._make(np.broadcast_to(field, (count, len(columns))) for field in fields)
    return Marks._make(field[:, columns] for field in fields)


@lru_cache(maxsize=256)
def _mark(calendar: Calendar, grain: Grain, first: int, count: int) -> Marks:
    zone = ZoneInfo(calendar.zone)
    periods = np.arange(first, first + count)
    days, of_day = np.unique(periods - periods % grain.per_day, return_inverse=True)
    special = [occasion(calendar, grain, index) for index in days.tolist()]
    starts = np.array([grain.instant(index, zone).timestamp() for index in range(first, first + count + 1)])
    length = np.diff(starts) / grain.nominal.total_seconds()
    return Marks(
        kind=np.array([day.kind for day in special], np.int8)[of_day],
        occasion=np.array([_number_of(day.recurs_as) for day in special], np.int32)[of_day],
        length=np.where(length > 0, length, 1),
    )


def is_business_day(calendar: Calendar, day: date) -> bool:
    if day.weekday() in calendar.weekend or day in calendar.closed:
        return False
    return not (calendar.country and day in _public_days(calendar.country, day.year)[0])


def regional_holidays(code: str, year: int) -> tuple[list[str], list[str]]:
    """Return the holidays that most of a country's regions keep and its own calendar lacks, and those regions."""
    import holidays

    if "-" in code:
        return [], []
    regions = holidays.country_holidays(code).subdivisions
    kept = Counter(pair for s in regions for pair in holidays.country_holidays(code, subdiv=s, years=year).items())
    national = _public_days(code, year)[0]
    names = [name for (day, name), n in sorted(kept.items()) if n > len(regions) / 2 and day not in national]
    return names, [f"{code}-{region}" for region in regions]
