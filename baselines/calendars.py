"""Marks the periods on which a series may differ from an ordinary weekday."""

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
    month_edge: Ints  # 1 on a month's last day, 2 on its first
    length: Floats  # 23/24 on the day the clock goes forward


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
            if (step, near.weekday()) in ((-1, 0), (1, 4)):
                found[near] = (Kind.QUIET, f"the bridge day at {name}")
            elif abs(step) == 1 or near.weekday() >= 5:
                found.setdefault(near, (Kind.NEIGHBOUR, f"next to {name}"))
    found |= {day: (Kind.QUIET, name) for day, name in regional.items()}
    year_end = [date(year, 1, 1), date(year, 1, 2), *(date(year, 12, day) for day in range(23, 32))]
    found |= {day: (Kind.HOLIDAY, f"the turn of the year, {day.day} {day:%b}") for day in year_end}
    found |= {day: (Kind.HOLIDAY, name) for day, name in national.items()}
    return found | {day: (Kind.OWN_DATE, name) for day, name in calendar.own_dates}


def occasion(calendar: Calendar, grain: Grain, index: int) -> tuple[Kind, str]:
    """The weightiest occasion in a period. A month is too long to feel a public holiday."""
    found = max(_occasions(calendar, day.year).get(day, (Kind.ORDINARY, "")) for day in _days(grain, index))
    felt_from = {Grain.MONTH: Kind.OWN_DATE, Grain.WEEK: Kind.HOLIDAY}.get(grain, Kind.NEIGHBOUR)
    return found if found[0] >= felt_from else (Kind.ORDINARY, "")


def _days(grain: Grain, index: int) -> Iterator[date]:
    start = grain.start(index)
    for offset in range(max((grain.start(index + 1) - start).days, 1)):
        yield start.date() + offset * DAY


def mark(calendar: Calendar, grain: Grain, first: int, count: int) -> Marks:
    zone, periods = ZoneInfo(calendar.zone), range(first, first + count)
    found = [occasion(calendar, grain, index) for index in periods]
    names = {"": 0}
    name = [names.setdefault(text, len(names)) if kind >= Kind.HOLIDAY else 0 for kind, text in found]
    days = [grain.start(index) for index in periods]
    edge = [((day + DAY).day == 1) + 2 * (day.day == 1) if grain in (Grain.HOUR, Grain.DAY) else 0 for day in days]
    starts = np.array([grain.instant(index, zone).timestamp() for index in range(first, first + count + 1)])
    length = np.diff(starts) / grain.nominal.total_seconds()
    return Marks(
        kind=np.array([kind for kind, _ in found], np.int8),
        name=np.array(name, np.int16),
        month_edge=np.array(edge, np.int8),
        length=np.where(length > 0, length, 1),
    )


def is_business_day(country: str | None, day: date) -> bool:
    return day.weekday() < 5 and not (country and day in _public_days(country, day.year)[0])
