"""Periods from five minutes to a quarter, numbered along the wall clock from 1970."""

from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from functools import cached_property, lru_cache

EPOCH = datetime(1970, 1, 1)
FIRST_MONDAY = datetime(1969, 12, 29)
HOURS_A_DAY = 24
WORKING_DAYS = 5  # the first days of a week of slots
_NOMINAL = {f"{minutes}m": timedelta(minutes=minutes) for minutes in (5, 10, 15, 30)} | {
    name: timedelta(hours=hours)
    for name, hours in {"hour": 1, "day": 24, "week": 168, "month": 730.5, "quarter": 2191.5}.items()
}
_MONTHS = {"month": 1, "quarter": 3}


class Grain(StrEnum):
    """The length of a period, from the shortest to the longest."""

    FIVE_MINUTES = "5m"
    TEN_MINUTES = "10m"
    FIFTEEN_MINUTES = "15m"
    THIRTY_MINUTES = "30m"
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"

    @property
    def nominal(self) -> timedelta:
        return _NOMINAL[self]

    @property
    def months(self) -> int:
        """The months in a period; 0 for one of fixed length."""
        return _MONTHS.get(self, 0)

    @cached_property
    def per_day(self) -> int:
        return max(_NOMINAL["day"] // self.nominal, 1)

    @cached_property
    def per_week(self) -> int:
        """The step back to the same time of the week; 1 for a week or more."""
        return max(_NOMINAL["week"] // self.nominal, 1)

    @property
    def noun(self) -> str:
        return f"{self[:-1]}-minute period" if self.endswith("m") else self.value

    @property
    def origin(self) -> datetime:
        return FIRST_MONDAY if self is Grain.WEEK else EPOCH

    def number(self, wall: datetime) -> int:
        """Number the period that holds this wall-clock time."""
        if self.months:
            return ((wall.year - 1970) * 12 + wall.month - 1) // self.months
        return (wall.replace(tzinfo=None) - self.origin) // self.nominal

    def slot(self, index: int, first_weekday: int) -> int:
        """Return a period's place in a week that starts on this weekday. Monday is 0."""
        return (index + (EPOCH.weekday() - first_weekday) * self.per_day) % self.per_week

    def start(self, index: int) -> datetime:
        if months := self.months:
            return datetime(1970 + index * months // 12, index * months % 12 + 1, 1)
        return self.origin + index * self.nominal

    def label(self, index: int) -> str:
        if self is Grain.QUARTER:
            return f"{1970 + index // 4}-Q{index % 4 + 1}"
        return self.start(index).isoformat()[: 7 if self.months else 16 if self.per_day > 1 else 10]

    def instant(self, index: int, zone: tzinfo) -> datetime:
        """Return the moment at which the period starts. A period that the clock skips starts and ends at once."""
        return _instant(self, index, zone)

    def length(self, index: int, zone: tzinfo) -> timedelta:
        return self.instant(index + 1, zone) - self.instant(index, zone)


@lru_cache(maxsize=16384)
def _instant(grain: Grain, index: int, zone: tzinfo) -> datetime:
    wall = grain.start(index)
    instant = wall.replace(tzinfo=zone).astimezone(UTC)
    if grain.per_day > 1 and instant.astimezone(zone).replace(tzinfo=None) != wall:
        return _instant(grain, index + 1, zone)
    return instant
