"""Hours, days, weeks and months, numbered along the wall clock from 1970."""

from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache

EPOCH = datetime(1970, 1, 1)
FIRST_MONDAY = datetime(1969, 12, 29)


class Grain(StrEnum):
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    @property
    def nominal(self) -> timedelta:
        return timedelta(hours={"hour": 1, "day": 24, "week": 168, "month": 730.5}[self])

    @property
    def origin(self) -> datetime:
        return FIRST_MONDAY if self is Grain.WEEK else EPOCH

    def number(self, wall: datetime) -> int:
        """Number the period that holds this wall-clock time."""
        if self is Grain.MONTH:
            return (wall.year - 1970) * 12 + wall.month - 1
        return (wall.replace(tzinfo=None) - self.origin) // self.nominal

    def start(self, index: int) -> datetime:
        if self is Grain.MONTH:
            return datetime(1970 + index // 12, index % 12 + 1, 1)
        return self.origin + index * self.nominal

    def label(self, index: int) -> str:
        length = {Grain.HOUR: 16, Grain.MONTH: 7}.get(self, 10)
        return self.start(index).isoformat()[:length]

    def instant(self, index: int, zone: tzinfo) -> datetime:
        """The moment the period starts. An hour that the clock skips starts and ends at once."""
        return _instant(self, index, zone)

    def length(self, index: int, zone: tzinfo) -> timedelta:
        return self.instant(index + 1, zone) - self.instant(index, zone)


@lru_cache(maxsize=16384)
def _instant(grain: Grain, index: int, zone: tzinfo) -> datetime:
    return grain.start(index).replace(tzinfo=zone).astimezone(UTC)
