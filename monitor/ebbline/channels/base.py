"""What every channel provides, and how it fails."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, NamedTuple

from ebbline.common.settings.values import NonEmptyText, StrictModel
from ebbline_router.message import NOTIFYING_EVENTS, Event, Message

TIMEOUT = 10  # seconds of silence; short, since a channel sends one message at a time
WHOLE_CALL = 20  # seconds for all that one message takes
Receipt = dict[str, str]  # what a channel needs for its next message about the same alert


@dataclass(eq=False)
class DeliveryError(Exception):
    """A message was not delivered. The flags tell the outbox whether, and when, to try again."""

    cause: str
    _: KW_ONLY
    permanent: bool = False
    unreachable: bool = False  # The channel's other messages would fail too.
    throttled: bool = False  # The receiver asked us to slow down, which is no failure.
    retry_after: float | None = None
    status: int | None = None  # the HTTP status
    code: str = ""  # the receiver's error code
    receipt: Receipt | None = None  # for the next attempt, where a part did arrive

    def __str__(self) -> str:
        return self.cause


@dataclass(frozen=True)
class DeliveryAttempt:
    id: str  # the same on every attempt
    message: Message
    home: Path  # where relative paths start
    receipt: Receipt = field(default_factory=dict)  # from the alert's last message on this channel
    repeat: bool = False  # An earlier attempt may have arrived.


class Pace(NamedTuple):
    """A rate limit."""

    messages: int
    within: timedelta


class Channel(StrictModel):
    type: str
    fallback: NonEmptyText | None = None

    events: ClassVar[frozenset[Event]] = NOTIFYING_EVENTS | {Event.RESOLVED}  # the events that it is sent
    rings_once: ClassVar[bool] = False  # The receiver stays quiet on an open alert, so news needs a new alert.
    pace: ClassVar[Pace | None] = None  # for a receiver that would not say when it gets too many

    def warnings(self) -> list[str]:
        """Describe the settings that are allowed but probably not meant."""
        return []

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        """Send once, or raise `DeliveryError`."""
        raise NotImplementedError
