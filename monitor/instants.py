"""Times as microseconds since 1970, which is how they pass through SQL."""

from datetime import UTC, datetime, timedelta

from baselines.periods import EPOCH

MICROSECOND = timedelta(microseconds=1)
CLOCK_SKEW = timedelta(minutes=1)
DAY = timedelta(days=1)


def micros(moment: datetime) -> int:
    return (moment - EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // MICROSECOND


def from_micros(count: int) -> datetime:
    limit = 250_000_000_000 * 10**6  # dates such as 9999-12-31 and infinity must not overflow
    return EPOCH.replace(tzinfo=UTC) + min(max(count, -limit // 5), limit) * MICROSECOND
