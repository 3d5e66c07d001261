"""Whether an incident is told now, later, or through its upstream cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import NamedTuple

from router.terms import RANK

DEADLINES = {"critical": timedelta(minutes=2), "warn": timedelta(minutes=15)}


class Notice(StrEnum):
    OWED = "owed"
    WAITING = "waiting"
    FOLDED = "folded"
    SILENCED = "silenced"
    DIGEST = "digest"
    UNROUTED = "unrouted"
    ROUTED = "routed"  # in the outbox; its deliveries say whether it was sent
    RECORDED = "recorded"

    @property
    def final(self) -> bool:
        return self in (Notice.ROUTED, Notice.RECORDED)


class Patience(IntEnum):
    """What a notice may still wait for. A command that is about to end gives these up in turn."""

    NOTHING = 0
    CAUSE_BEING_SENT = 1
    UPSTREAM = 2


@dataclass(frozen=True)
class Trouble:
    """An incident's place in time."""

    id: int
    severity: str
    since: datetime  # the start of its first failing period
    latest: datetime  # the start of its newest
    until: datetime  # the end of that period
    seen_at: datetime  # when it was last found failing
    failing: bool
    resolved: bool


@dataclass(frozen=True)
class Cause:
    trouble: Trouble
    delivered_at_severity: str | None
    being_sent: bool
    being_retried: bool = False

    def explains(self, child: Trouble) -> bool:
        cause = self.trouble
        if RANK[cause.severity] < RANK[child.severity] or cause.since >= child.until:
            return False
        if cause.resolved:
            return child.resolved and cause.until > child.latest
        return cause.until > child.latest or (cause.failing and cause.seen_at >= child.latest)

    def covers(self, child: Trouble) -> bool:
        told = self.delivered_at_severity
        return told is not None and RANK[told] >= RANK[child.severity] and self.explains(child)


class Decision(NamedTuple):
    notice: Notice
    why: str
    cause: int | None = None


def decide_notice(
    child: Trouble,
    owed_at: datetime,
    causes: Sequence[Cause],
    unjudged: Sequence[str],
    now: datetime,
    patience: Patience = Patience.UPSTREAM,
) -> Decision:
    """`causes` are the upstream incidents, furthest first, and `unjudged` the upstream datasets still to be judged."""
    if child.severity == "info":
        return Decision(Notice.RECORDED, "Severity info is recorded, and nobody is told.")
    if cause := next((cause.trouble.id for cause in causes if cause.covers(child)), None):
        return Decision(Notice.FOLDED, f"Folded under upstream incident {cause}, which was delivered.", cause)
    coming = (cause for cause in causes if cause.being_sent or (cause.being_retried and patience is Patience.UPSTREAM))
    if first := next((cause.trouble.id for cause in coming if cause.explains(child)), None):
        awaited, needs = f"upstream incident {first} to be delivered", Patience.CAUSE_BEING_SENT
    elif unjudged:
        awaited, needs = f"{', '.join(unjudged[:3])} to be judged", Patience.UPSTREAM
    else:
        return Decision(Notice.ROUTED, "No upstream incident explains it.")
    # A stalled upstream may delay a page, but never cancel it.
    if patience >= needs and now < owed_at + DEADLINES[child.severity]:
        return Decision(Notice.WAITING, f"Waiting for {awaited}.")
    return Decision(Notice.ROUTED, f"Stopped waiting for {awaited}.")


def next_multiple(after: datetime, every: timedelta) -> datetime:
    """The next time on a regular beat. Weekly beats fall on Monday, 00:00 UTC."""
    origin = datetime(2024, 1, 1, tzinfo=after.tzinfo)
    return origin + ((after - origin) // every + 1) * every
