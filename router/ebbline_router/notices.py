"""Whether an incident is told now, later, or through its upstream cause."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from ebbline_router.damage import EXCESSES, Harm, could_make
from ebbline_router.incidents import Incident, Notice
from ebbline_router.terms import RANK, Severity

DEADLINES: dict[Severity, timedelta] = {"critical": timedelta(minutes=2), "warn": timedelta(minutes=15)}


class MayWaitFor(IntEnum):
    """What a notice may still wait for. A command that is about to end gives these up in turn."""

    NOTHING = 0
    CAUSE_BEING_SENT = 1
    UPSTREAM = 2


class UpstreamCause(NamedTuple):
    """An upstream incident, what it has harmed, and how far its alert has got."""

    incident: Incident
    harm: Sequence[Harm]
    delivered_at_severity: Severity | None
    being_sent: bool
    being_retried: bool = False

    def may_explain(self, child: Incident) -> bool:
        """Whether it is as severe and as recent as the child, and nobody has found its data right."""
        cause = self.incident
        if cause.is_accepted or RANK[cause.severity] < RANK[child.severity] or cause.since >= child.until:
            return False
        if cause.resolved_at:
            return bool(child.resolved_at) and cause.until > child.latest
        return cause.until > child.latest or (not cause.passes and not cause.restated and cause.seen_at >= child.latest)

    def could_make(self, child: Incident, effect: Harm, all_effects: Sequence[Harm]) -> bool:
        # A child with an excess in that period has had the rows, whatever a gate said of them.
        got_through = any(each.start == effect.start and each.damage["kind"] in EXCESSES for each in all_effects)
        possible = (own for own in self.harm if not (got_through and own.damage["kind"] == "withheld"))
        return any(could_make(own, effect, child.since) for own in possible)

    def has_reached(self, severity: Severity) -> bool:
        return self.delivered_at_severity is not None and RANK[self.delivered_at_severity] >= RANK[severity]


class NoticeDecision(NamedTuple):
    notice: Notice
    why: str
    cause: int | None = None


def explaining(child: Incident, harm: Sequence[Harm], causes: Iterable[UpstreamCause]) -> list[UpstreamCause]:
    """The causes that account for some of the child's harm, provided that together they account for all of it."""
    harm = [effect for effect in harm if effect.damage["kind"] != "withheld"]
    possible = [cause for cause in causes if cause.may_explain(child)]
    if not all(any(cause.could_make(child, effect, harm) for cause in possible) for effect in harm):
        return []
    return [cause for cause in possible if not harm or any(cause.could_make(child, effect, harm) for effect in harm)]


def decide_notice(
    child: Incident,
    harm: Sequence[Harm],
    causes: Sequence[UpstreamCause],
    unjudged: Sequence[str],
    now: datetime,
    may_wait_for: MayWaitFor,
) -> NoticeDecision:
    """`causes` are the upstream incidents, furthest first, and `unjudged` the upstream datasets still to be judged."""
    if child.severity == "info":
        return NoticeDecision(Notice.RECORDED, "Severity info is recorded, and nobody is told.")

    def first_of(among: Iterable[UpstreamCause]) -> int | None:
        return next((cause.incident.id for cause in explaining(child, harm, among)), None)

    delivered = [cause for cause in causes if cause.has_reached(child.severity)]
    if cause := first_of(delivered):
        return NoticeDecision(Notice.FOLDED, f"Folded under upstream incident {cause}, which was delivered.", cause)
    coming = [c for c in causes if c.being_sent or (c.being_retried and may_wait_for is MayWaitFor.UPSTREAM)]
    if first := first_of([*coming, *delivered]):
        awaited, needs = f"upstream incident {first} to be delivered", MayWaitFor.CAUSE_BEING_SENT
    elif unjudged:
        awaited, needs = f"{', '.join(unjudged[:3])} to be judged", MayWaitFor.UPSTREAM
    elif hushed := first_of(cause for cause in causes if cause.incident.notice == Notice.SILENCED):
        return NoticeDecision(Notice.ROUTED, f"Its likely cause, upstream incident {hushed}, is silenced.")
    elif other := next((cause.incident.id for cause in causes if cause.may_explain(child)), None):
        return NoticeDecision(
            Notice.ROUTED, f"Upstream incident {other} is of other periods, another kind or a smaller size."
        )
    else:
        return NoticeDecision(Notice.ROUTED, "No upstream incident explains it.")
    # A stalled upstream may delay a page, but never cancel it.
    if may_wait_for >= needs and now < child.owed_at + DEADLINES[child.severity]:
        return NoticeDecision(Notice.WAITING, f"Waiting for {awaited}.")
    return NoticeDecision(Notice.ROUTED, f"Stopped waiting for {awaited}.")


def next_multiple(after: datetime, every: timedelta) -> datetime:
    """The next time on a regular beat. Weekly beats fall on Monday, 00:00 UTC."""
    origin = datetime(2024, 1, 1, tzinfo=after.tzinfo)
    return origin + ((after - origin) // every + 1) * every
