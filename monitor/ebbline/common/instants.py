"""Times as microseconds since 1970, which is how they pass through SQL."""

from datetime import UTC, datetime, timedelta

from ebbline_baselines.periods import EPOCH

MICROSECOND = timedelta(microseconds=1)
CLOCK_SKEW = timedelta(minutes=1)
DAY = timedelta(days=1)
EARLIEST = -62_135_596_800 * 10**6  # the start of the year 1
LATEST = 253_402_300_800 * 10**6 - 1  # the end of the year 9999


def micros(moment: datetime) -> int:
    return (moment - EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // MICROSECOND


def from_micros(count: int) -> datetime:
    """Return the time in UTC. It is clamped, so that a source's infinity does not overflow."""
    return EPOCH.replace(tzinfo=UTC) + min(max(count, EARLIEST), LATEST) * MICROSECOND
