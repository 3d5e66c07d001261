"""Decides when a failed delivery is tried again, handed to its fallback, or given up."""

from datetime import timedelta

LONGEST_WAIT = timedelta(minutes=10)
LONGEST_PAUSE = timedelta(seconds=30)
GIVE_UP_AFTER = timedelta(hours=72)
MIN_ATTEMPTS = 10  # before giving up, so that an outage of Ebbline itself does not use up a message's time
FALL_BACK_AFTER = 3  # failures; being throttled is not one
FALL_BACK_WITHIN = timedelta(minutes=5)


def backoff(failures: int, jitter: float) -> timedelta:
    """Return a wait that doubles from one second. `jitter`, from 0 to 1, keeps deliveries from returning at once."""
    return min(timedelta(seconds=2 ** min(max(failures - 1, 0), 20)), LONGEST_WAIT) * (1 - jitter / 4)


def pause(retry_after: float | None, attempts: int) -> timedelta:
    """Return how long a throttled channel rests. PagerDuty names no time, and advises half a minute."""
    return timedelta(seconds=retry_after) if retry_after else min(backoff(attempts, 0), LONGEST_PAUSE)


def needs_fallback(dead: bool, failures: int, age: timedelta) -> bool:
    return dead or failures >= FALL_BACK_AFTER or age >= FALL_BACK_WITHIN


def gives_up(permanent: bool, attempts: int, age: timedelta) -> bool:
    return permanent or (age > GIVE_UP_AFTER and attempts >= MIN_ATTEMPTS)
