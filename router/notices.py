"""Whether an incident is told now, later, or through its upstream cause."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from router.incidents import Incident, Notice
from router.terms import RANK, Severity

DEADLINES: dict[Severity, timedelta] = {"critical": timedelta(minutes=2), "warn": timedelta(minutes=15)}


class MayWaitFor(IntEnum):
    """What a notice may still wait for. A command that is about to end gives these up in turn."""

    NOTHING = 0
    CAUSE_BEING_SENT = 1
    UPSTREAM = 2


class Cause(NamedTuple):
    """An upstream incident, and how far its alert has got."""

    incident: Incident
    delivered_at_severity: Severity | None
    being_sent: bool
    being_retried: bool = False

    def explains(self, child: Incident) -> bool:
        cause = self.incident
        if RANK[cause.severity] < RANK[child.severity] or cause.since >= child.until:
            return False
        if cause.resolved_at:
            return bool(child.resolved_at) and cause.until > child.latest
        return cause.until > child.latest or (not cause.passes and not cause.restated and cause.seen_at >= child.latest)

    def covers(self, child: Incident) -> bool:
        delivered = self.delivered_at_severity
        return delivered is not None and RANK[delivered] >= RANK[child.severity] and self.explains(child)


class Decision(NamedTuple):
    notice: Notice
    why: str
    cause: int | None = None


def decide_notice(
    child: Incident, causes: Sequence[Cause], unjudged: Sequence[str], now: datetime, may_wait_for: MayWaitFor
) -> Decision:
    """`causes` are the upstream incidents, furthest first, and `unjudged` the upstream datasets still to be judged."""
    if child.severity == "info":
        return Decision(Notice.RECORDED, "Severity info is recorded, and nobody is told.")
    if cause := next((cause.incident.id for cause in causes if cause.covers(child)), None):
        return Decision(Notice.FOLDED, f"Folded under upstream incident {cause}, which was delivered.", cause)
    coming = (c for c in causes if c.being_sent or (c.being_retried and may_wait_for is MayWaitFor.UPSTREAM))
    if first := next((cause.incident.id for cause in coming if cause.explains(child)), None):
        awaited, needs = f"upstream incident {first} to be delivered", MayWaitFor.CAUSE_BEING_SENT
    elif unjudged:
        awaited, needs = f"{', '.join(unjudged[:3])} to be judged", MayWaitFor.UPSTREAM
    elif hushed := [c.incident.id for c in causes if c.incident.notice == Notice.SILENCED and c.explains(child)]:
        return Decision(Notice.ROUTED, f"Its likely cause, upstream incident {hushed[0]}, is silenced.")
    else:
        return Decision(Notice.ROUTED, "No upstream incident explains it.")
    # A stalled upstream may delay a page, but never cancel it.
    if may_wait_for >= needs and now < child.owed_at + DEADLINES[child.severity]:
        return Decision(Notice.WAITING, f"Waiting for {awaited}.")
    return Decision(Notice.ROUTED, f"Stopped waiting for {awaited}.")


def next_multiple(after: datetime, every: timedelta) -> datetime:
    """The next time on a regular beat. Weekly beats fall on Monday, 00:00 UTC."""
    origin = datetime(2024, 1, 1, tzinfo=after.tzinfo)
    return origin + ((after - origin) // every + 1) * every
