"""Marks the periods on which a series may differ from an ordinary weekday."""

import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from enum import IntEnum
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from baselines.arrays import Floats, Ints
from baselines.periods import Grain
from baselines.terms import Calendar

DAY = timedelta(days=1)
CLOSED = "a closed day"
WIDELY_KEPT = 0.2  # the share of a country's regions at which a regional holiday shows in national data


class Kind(IntEnum):
    ORDINARY = 0
    NEIGHBOUR = 1
    QUIET = 2  # a bridge day or a regional holiday
    HOLIDAY = 3
    OWN_DATE = 4


class Marks(NamedTuple):
    kind: Ints
    name: Ints  # numbers the days that teach only their own return; else 0
    length: Floats  # 23/24 on the day the clock goes forward


def number_of(name: str) -> int:
    """The same in every process, since a fitted state remembers a holiday by it."""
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
    import holidays

    country, _, region = code.partition("-")
    national = holidays.country_holidays(country, subdiv=region or None, years=year, language="en_US")
    regions = (
        [] if region else [holidays.country_holidays(country, subdiv=s, years=year) for s in national.subdivisions]
    )
    kept = Counter(day for calendar in regions for day in calendar)
    return dict(national), {day: "a regional holiday" for day, n in kept.items() if n >= WIDELY_KEPT * len(regions)}


@cache
def _occasions(calendar: Calendar, year: int) -> dict[date, tuple[Kind, str]]:
    national, regional = _public_days(calendar.country, year) if calendar.country else ({}, {})
    found: dict[date, tuple[Kind, str]] = {}
    for day, name in national.items():
        for step in (-2, -1, 1, 2):
            near = day + step * DAY
            is_free, is_beside_weekend = (day.weekday() in calendar.weekend for day in (near, near + step * DAY))
            if abs(step) == 1 and is_beside_weekend and not is_free:
                found[near] = (Kind.QUIET, f"the bridge day at {name}")
            elif abs(step) == 1 or is_free:
                found.setdefault(near, (Kind.NEIGHBOUR, f"next to {name}"))
    found |= {day: (Kind.QUIET, name) for day, name in regional.items()}
    year_end = [date(year, 1, 1), date(year, 1, 2), *(date(year, 12, day) for day in range(23, 32))]
    found |= {day: (Kind.HOLIDAY, f"the turn of the year, {day.day} {day:%b}") for day in year_end}
    found |= {day: (Kind.HOLIDAY, name) for day, name in national.items()}
    found |= dict.fromkeys(calendar.closed, (Kind.OWN_DATE, CLOSED))
    return found | {day: (Kind.OWN_DATE, name) for day, name in calendar.own_dates}


def occasion(calendar: Calendar, grain: Grain, index: int) -> tuple[Kind, str]:
    """The weightiest occasion in a period. A month is too long to feel a public holiday."""
    found = max(_occasions(calendar, day.year).get(day, (Kind.ORDINARY, "")) for day in _days(grain, index))
    if found[1] == CLOSED and grain.per_week == 1:  # it weighs on a week as a holiday does
        found = Kind.HOLIDAY, CLOSED
    felt_from = Kind.OWN_DATE if grain.months else Kind.HOLIDAY if grain is Grain.WEEK else Kind.NEIGHBOUR
    return found if found[0] >= felt_from else (Kind.ORDINARY, "")


def _days(grain: Grain, index: int) -> Iterator[date]:
    start = grain.start(index)
    for offset in range(max((grain.start(index + 1) - start).days, 1)):
        yield start.date() + offset * DAY


def mark(calendar: Calendar, grain: Grain, first: int, count: int) -> Marks:
    zone, periods = ZoneInfo(calendar.zone), np.arange(first, first + count)
    days, of_day = np.unique(periods - periods % grain.per_day, return_inverse=True)
    found = [occasion(calendar, grain, index) for index in days.tolist()]
    starts = np.array([grain.instant(index, zone).timestamp() for index in range(first, first + count + 1)])
    length = np.diff(starts) / grain.nominal.total_seconds()
    return Marks(
        kind=np.array([kind for kind, _ in found], np.int8)[of_day],
        name=np.array([number_of(name) * (kind >= Kind.HOLIDAY) for kind, name in found], np.int32)[of_day],
        length=np.where(length > 0, length, 1),
    )


def is_business_day(calendar: Calendar, day: date) -> bool:
    if day.weekday() in calendar.weekend or day in calendar.closed:
        return False
    return not (calendar.country and day in _public_days(calendar.country, day.year)[0])


def regional_holidays(code: str, year: int) -> tuple[list[str], list[str]]:
    """The holidays that most of a country's regions keep and its own calendar lacks, and those regions."""
    import holidays

    if "-" in code:
        return [], []
    regions = holidays.country_holidays(code).subdivisions
    kept = Counter(pair for s in regions for pair in holidays.country_holidays(code, subdiv=s, years=year).items())
    national = _public_days(code, year)[0]
    names = [name for (day, name), n in sorted(kept.items()) if n > len(regions) / 2 and day not in national]
    return names, [f"{code}-{region}" for region in regions]
