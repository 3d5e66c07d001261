"""Decides whether an incident notifies now, waits for upstream, or is folded.

Folding is what Alertmanager calls inhibition: an incident sends no alert of its own if upstream incidents could have
caused all its damage, and their alerts were delivered.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ebbline_router.columns import UNTRACED, ColumnLineage, ColumnReach
from ebbline_router.damage import EXCESSES, DatedDamage, columns_at_fault, could_cause
from ebbline_router.incidents import IncidentRecord, Notice
from ebbline_router.routing_input import MayWaitFor
from ebbline_router.terms import RANK, Severity

LONGEST_WAITS: dict[Severity, timedelta] = {"critical": timedelta(minutes=2), "warn": timedelta(minutes=15)}


class UpstreamCause(NamedTuple):
    """An upstream incident, its damage, and how far its alert has got."""

    incident: IncidentRecord
    damage: Sequence[DatedDamage]
    delivered_at_severity: Severity | None
    being_sent: bool
    being_retried: bool
    columns: ColumnLineage

    def may_explain(self, child: IncidentRecord) -> bool:
        """Return whether it is as severe and as recent as the child, and nobody has found its data right."""
        cause = self.incident
        return not cause.is_accepted and RANK[cause.severity] >= RANK[child.severity] and cause.is_current_for(child)

    def explains(self, child: IncidentRecord, effect: DatedDamage, all_effects: Sequence[DatedDamage]) -> bool:
        # A child with an excess in that period has had the rows, whatever a gate said of them.
        got_through = any(other.start == effect.start and other.kind in EXCESSES for other in all_effects)
        possible = (damage for damage in self.damage if not (got_through and damage.kind == "withheld"))
        return any(could_cause(damage, effect, child.since, self._reach(damage, child)) for damage in possible)

    def _reach(self, damage: DatedDamage, child: IncidentRecord) -> ColumnReach:
        if self.incident.kind == "source":
            return UNTRACED
        return self.columns.reach(self.incident.dataset, columns_at_fault(damage.damage), child.dataset)

    def was_delivered_at(self, severity: Severity) -> bool:
        return self.delivered_at_severity is not None and RANK[self.delivered_at_severity] >= RANK[severity]


class Upstream(NamedTuple):
    """What is going on above one dataset."""

    causes: list[UpstreamCause]  # the furthest first
    unjudged: list[str]  # datasets


class NoticeDecision(NamedTuple):
    notice: Notice
    why: str  # for the incident's timeline
    cause: int | None = None


def explaining(child: IncidentRecord, damage: Sequence[DatedDamage], causes: Iterable[UpstreamCause]) -> list[int]:
    """Return the ids of the causes that explain some of the child's damage, if together they explain all of it."""
    effects = [effect for effect in damage if effect.kind != "withheld"]
    possible = [cause for cause in causes if cause.may_explain(child)]
    if not effects:  # An open one only holds a gate. A repaired one has no damage left to show what caused it.
        return [] if child.resolved_at else [cause.incident.id for cause in possible]
    if not all(any(cause.explains(child, effect, effects) for cause in possible) for effect in effects):
        return []
    return [
        cause.incident.id for cause in possible if any(cause.explains(child, effect, effects) for effect in effects)
    ]


def decide_notice(
    child: IncidentRecord, damage: Sequence[DatedDamage], upstream: Upstream, now: datetime, may_wait_for: MayWaitFor
) -> NoticeDecision:
    """Decide from what is upstream whether an incident that is not silenced notifies."""
    if child.severity == "info":
        return NoticeDecision(Notice.RECORDED, "Severity info is recorded, and nobody is told.")
    causes = upstream.causes
    delivered = [cause for cause in causes if cause.was_delivered_at(child.severity)]
    if ids := explaining(child, damage, delivered):
        return NoticeDecision(Notice.FOLDED, f"Folded under upstream incident {ids[0]}, which was delivered.", ids[0])

    coming = [c for c in causes if c.being_sent or (c.being_retried and may_wait_for is MayWaitFor.UPSTREAM)]
    if ids := explaining(child, damage, [*coming, *delivered]):
        awaited, needs = f"upstream incident {ids[0]} to be delivered", MayWaitFor.CAUSE_BEING_SENT
    elif upstream.unjudged:
        awaited, needs = f"{', '.join(upstream.unjudged[:3])} to be judged", MayWaitFor.UPSTREAM
    else:
        return NoticeDecision(Notice.ROUTED, _why_not_folded(child, damage, causes))
    # A stalled upstream may delay a page, but never cancel it.
    if may_wait_for >= needs and now < child.owed_at + LONGEST_WAITS[child.severity]:
        return NoticeDecision(Notice.WAITING, f"Waiting for {awaited}.")
    return NoticeDecision(Notice.ROUTED, f"Stopped waiting for {awaited}.")


def _why_not_folded(child: IncidentRecord, damage: Sequence[DatedDamage], causes: Sequence[UpstreamCause]) -> str:
    if ids := explaining(child, damage, (cause for cause in causes if cause.incident.notice == Notice.SILENCED)):
        return f"Its likely cause, upstream incident {ids[0]}, is silenced."
    if ids := [cause.incident.id for cause in causes if cause.may_explain(child)]:
        return f"Upstream incident {ids[0]} is of other periods or columns, another kind or a smaller size."
    return "No upstream incident explains it."


def next_multiple(after: datetime, every: timedelta) -> datetime:
    """Return the next time on a regular beat. Weekly beats fall on Monday, 00:00 UTC."""
    origin = datetime(2024, 1, 1, tzinfo=after.tzinfo)
    return origin + ((after - origin) // every + 1) * every
