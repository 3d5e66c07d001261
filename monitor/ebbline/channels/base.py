"""What every channel provides, and how it fails."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import ClassVar, NamedTuple

from ebbline.common.settings.values import Model, Text
from ebbline_router.message import LOUD, Event, Message

TIMEOUT = 10  # seconds of silence; short, since a channel sends one message at a time
WHOLE_CALL = 20  # seconds for all that one message takes
LONGEST_ANSWER = 10_000  # bytes. A cause is cut only once its secrets are masked, or half of one would stay
LONGEST_RETRY_AFTER = 3600.0
Receipt = dict[str, str]


@dataclass(eq=False)
class DeliveryError(Exception):
    cause: str
    _: KW_ONLY
    permanent: bool = False
    unreachable: bool = False  # the channel's other messages would fail too
    throttled: bool = False  # the receiver asked us to slow down, which is no failure
    retry_after: float | None = None
    status: int | None = None  # of an HTTP answer
    code: str = ""  # the receiver's own word for it
    receipt: Receipt | None = None  # for the next attempt, where a part did arrive

    def __str__(self) -> str:
        return self.cause


@dataclass(frozen=True)
class DeliveryAttempt:
    id: str  # the same on every attempt
    message: Message
    home: Path  # where relative paths start
    receipt: Receipt = field(default_factory=dict)  # from the alert's last message on this channel
    repeat: bool = False  # an earlier attempt may have arrived


class Pace(NamedTuple):
    messages: int
    within: timedelta


class Channel(Model):
    type: str
    fallback: Text | None = None

    events: ClassVar[frozenset[Event]] = LOUD | {Event.RESOLVED}  # those that it takes
    rings_once: ClassVar[bool] = False  # it stays quiet on an alert that is open, so news needs a new one
    pace: ClassVar[Pace | None] = None  # for a receiver that would not say when it gets too many

    def warnings(self) -> Iterator[str]:
        """What is allowed, and probably not what was meant."""
        yield from ()

    def send(self, parcel: DeliveryAttempt) -> Receipt:
        """Send once, or raise `DeliveryError`."""
        raise NotImplementedError


def http_error(status: int, body: str, retry_after: str | None) -> DeliveryError:
    cause = f"HTTP {status} {' '.join(body.split())}".strip()
    if status in (408, 425, 429) or status >= 500:
        wait = _seconds(retry_after) or None
        return DeliveryError(cause, throttled=status == 429 or bool(wait), retry_after=wait, status=status)
    return DeliveryError(cause, permanent=True, status=status)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        if retry_after.replace(".", "", 1).isdigit():
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return None
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
