"""Times as microseconds since 1970, which is how they pass through SQL."""

from datetime import UTC, datetime, timedelta

from ebbline_baselines.periods import EPOCH

MICROSECOND = timedelta(microseconds=1)
CLOCK_SKEW = timedelta(minutes=1)
DAY = timedelta(days=1)
FIRST, LAST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1  # of the years 1 and 9999


def micros(moment: datetime) -> int:
    return (moment - EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // MICROSECOND


def from_micros(count: int) -> datetime:
    # Infinity must not overflow.
    return EPOCH.replace(tzinfo=UTC) + min(max(count, FIRST), LAST) * MICROSECOND
