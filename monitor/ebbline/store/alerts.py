"""Reads what routing needs, and keeps the outbox in order."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import starmap

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.locks import ALERTS, take
from ebbline.store.record_table import NOT_NULL, Between, Db, Query, condition
from ebbline.store.records import Delivery
from ebbline_router.damage import DatedDamage
from ebbline_router.incidents import ACCEPTING, IncidentRecord
from ebbline_router.message import Event
from ebbline_router.routing_input import Alert, Member, QueuedMessage

# With a channel's name after them, these name the timestamps until which it rests.
PAUSED, UNREACHABLE = "paused ", "unreachable "
_outbox = t.deliveries.c
_QUEUED = sa.select(*_outbox[QueuedMessage._fields]).order_by(_outbox.id)
_PENDING = _outbox.status == "pending"
_UNSENT = _outbox.status.in_(["pending", "dead"])


def _alert_ids_of(incident_ids: Collection[int]) -> Query:
    return sa.select(t.members.c.alert_id).where(*t.members.where(incident_id=incident_ids))


def has_routing_to_do(db: Db) -> bool:
    conditions = t.incidents.c.to_route, t.alerts.c.to_route, _UNSENT
    return bool(db.execute(sa.select(sa.or_(*(sa.exists().where(test) for test in conditions)))).scalar())


def unsent(db: Db) -> list[QueuedMessage]:
    return list(starmap(QueuedMessage, db.execute(_QUEUED.where(_UNSENT))))


def sent_since(db: Db, moment: datetime) -> list[QueuedMessage]:
    return list(starmap(QueuedMessage, db.execute(_QUEUED.where(_outbox.sent_at >= moment))))


def sent_times(db: Db, channel: str, since: datetime) -> list[datetime]:
    sent = sa.select(_outbox.sent_at).where(_outbox.sent_at >= since, _outbox.channel == channel)
    return list(db.execute(sent.order_by(_outbox.sent_at)).scalars())


def to_route(db: Db, stuck: Collection[str]) -> tuple[dict[int, IncidentRecord], list[Alert], list[Member]]:
    """Return the incidents to route, with all that bears on them. `stuck` are alerts that may need their fallback."""
    due = {incident.id: incident for incident in t.incidents.find(db, to_route=True)}
    active = t.alerts.c.to_route | (condition(t.alerts.c.id, stuck) & t.alerts.c.fallback_id.is_(None))
    related = set(db.execute(sa.select(t.members.c.incident_id).join(t.alerts.sql).where(active)).scalars())
    related |= {incident.cause_id for incident in due.values() if incident.cause_id}
    others = t.incidents.find(db, id=missing) if (missing := related - due.keys()) else []
    # One that closed before it could notify may have a cause that has closed too.
    if starts := [incident.opened_at for incident in due.values() if incident.resolved_at]:
        others += t.incidents.find(db, resolved_at=Between(min(starts)), routed_at=NOT_NULL)
    # One that came to be routed since the first reading waits for the next pass.
    incidents = {incident.id: incident._replace(to_route=False) for incident in others} | due
    alerts = t.alerts.find(db, t.alerts.c.id.in_(_alert_ids_of(incidents.keys())))
    return incidents, alerts, t.members.find(db, incident_id=incidents.keys())


def outstanding_damage(db: Db, incidents: Collection[IncidentRecord]) -> dict[int, list[DatedDamage]]:
    """Return, by incident, the damage that nobody has repaired or accepted."""
    is_open = {incident.id: not incident.resolved_at for incident in incidents}
    occurrence = t.occurrences.c
    columns = occurrence["incident_id", "fate", "damage", "period_end", "of_whole_table"]
    query = (
        sa.select(*columns, t.snapshots.c.period_start)
        .select_from(t.occurrences.sql)
        .join(t.snapshots.sql)
        .outerjoin(t.episodes.sql, t.episodes.c.id == occurrence.episode_id)
        .where(occurrence.damage.is_not(None), occurrence.fate.is_distinct_from("superseded"))
        .where(t.episodes.c.verdict.is_(None) | t.episodes.c.verdict.not_in(ACCEPTING))
        .where(*t.occurrences.where(incident_id=is_open.keys()))
        .order_by(occurrence.period, occurrence.snapshot_id)
    )
    outstanding: dict[int, list[DatedDamage]] = defaultdict(list)
    first_ends: dict[tuple[int, str, str | None], datetime] = {}
    for row in db.execute(query):
        number = row.incident_id
        if row.of_whole_table:  # Only the latest look at a whole table counts.
            outstanding[number] = []
        for part in row.damage if is_open[number] or row.fate == "unrepaired" else ():
            first_end = first_ends.setdefault((number, part["kind"], part.get("column")), row.period_end)
            outstanding[number].append(
                DatedDamage(part, row.period_start, row.period_end, row.of_whole_table, first_end)
            )
    return outstanding


def incident_ids_of(db: Db, alert_id: str) -> list[int]:
    return [member.incident_id for member in t.members.find(db, alert_id=alert_id)]


def is_stale_reminder(db: Db, message: QueuedMessage) -> bool:
    """Return whether its alert was answered or ended while it waited, or a later reminder waits behind it."""
    if message.event != Event.REMINDER:
        return False
    if t.deliveries.find(db, id=Between(message.id + 1), alert_id=message.alert_id, event=Event.REMINDER):
        return True
    return all(incident.is_answered for incident in t.incidents.find(db, id=incident_ids_of(db, message.alert_id)))


def refresh_alerts(db: Db, incident_ids: Collection[int]) -> None:
    """Have the next routing pass bring these incidents' alerts up to date, those that are resolved too."""
    take(db, ALERTS)
    db.execute(t.alerts.sql.update().where(t.alerts.c.id.in_(_alert_ids_of(incident_ids))).values(to_route=True))


def heads(db: Db, channel: str | None = None) -> list[QueuedMessage]:
    """Return each alert's oldest pending message, the urgent first. None is due before its channel has rested."""
    oldest = sa.select(sa.func.min(_outbox.id)).where(_PENDING, _outbox.channel == channel if channel else sa.true())
    rests = t.timestamps.c.name.in_([sa.literal(prefix) + _outbox.channel for prefix in (PAUSED, UNREACHABLE)])
    rested_at = sa.select(sa.func.max(t.timestamps.c.at)).where(rests).scalar_subquery()
    query = (
        sa.select(*_outbox[QueuedMessage._fields], rested_at)
        .join(t.alerts.sql)
        .where(_outbox.id.in_(oldest.group_by(_outbox.alert_id)))
        .order_by(t.alerts.c.severity != "critical", _outbox.due_at, _outbox.id)
    )
    return [
        QueuedMessage(*row[:-1])._replace(due_at=max(row.due_at, row[-1] or row.due_at)) for row in db.execute(query)
    ]


def alerted_together(db: Db, incident_id: int) -> list[int]:
    """Return the incidents that share an alert with this one. A digest is no such bond."""
    alert_ids = _alert_ids_of([incident_id]).join(t.alerts.sql).where(t.alerts.c.kind != "digest")
    return [member.incident_id for member in t.members.find(db, t.members.c.alert_id.in_(alert_ids.correlate(None)))]


def deliveries_of(db: Db, incident_ids: Collection[int], limit: int) -> list[Delivery]:
    """Return the last messages about these incidents, the oldest first."""
    return t.deliveries.newest_first(db, limit, 0, _outbox.alert_id.in_(_alert_ids_of(incident_ids))).rows[::-1]


def last_sent(db: Db) -> datetime | None:
    return db.execute(sa.select(sa.func.max(_outbox.sent_at))).scalar()


def longest_delay(db: Db, since: datetime) -> float:
    """Return the most seconds that passed between a period's close and its alert."""
    sent = db.execute(sa.select(_outbox.sent_at, _outbox.period_closed_at).where(_outbox.sent_at > since))
    return max(((at - closed).total_seconds() for at, closed in sent if closed), default=0)


def retry_now(db: Db, now: datetime) -> None:
    """Cut short our own back-off, though never a receiver's Retry-After."""
    db.execute(t.deliveries.sql.update().where(_PENDING, _outbox.due_at > now).values(due_at=now))
    t.timestamps.delete(db, t.timestamps.c.name.startswith(UNREACHABLE))


def revive(db: Db, channel: str, now: datetime) -> int:
    """Queue a repaired channel's dead messages again, except those that a later one has overtaken."""
    dead = t.deliveries.sql.update().filter_by(channel=channel, status="dead")
    sent = t.deliveries.sql.alias().c
    overtaken = sa.exists().where(sent.alert_id == _outbox.alert_id, sent.id > _outbox.id, sent.status == "sent")
    db.execute(dead.where(overtaken).values(status="overtaken"))
    return db.execute(dead.values(status="pending", failures=0, attempts=1, due_at=now)).rowcount


def dismiss(db: Db, channel: str) -> int:
    """Give up a channel's dead messages for good, and return their number."""
    dead = t.deliveries.sql.update().filter_by(channel=channel, status="dead")
    return db.execute(dead.values(status="dismissed")).rowcount
