"""Reads what routing needs, and keeps the outbox in order."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import starmap

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.locks import ALERTS, take
from ebbline.store.records import Delivery
from ebbline.store.table import NOT_NULL, Between, Db, condition
from ebbline_router.damage import Harm
from ebbline_router.incidents import ACCEPTING, Incident
from ebbline_router.message import Event
from ebbline_router.routing_input import Alert, Member, Queued

PAUSED, UNREACHABLE = "paused ", "unreachable "  # before a channel's name
_mail = t.deliveries.c
_QUEUED = sa.select(*_mail[Queued._fields]).order_by(_mail.id)
_PENDING, _UNSENT = _mail.status == "pending", _mail.status.in_(["pending", "dead"])


def has_routing_to_do(db: Db) -> bool:
    conditions = t.incidents.c.to_route, t.alerts.c.to_route, _UNSENT
    return bool(db.execute(sa.select(sa.or_(*(sa.exists().where(each) for each in conditions)))).scalar())


def unsent(db: Db) -> list[Queued]:
    return list(starmap(Queued, db.execute(_QUEUED.where(_UNSENT))))


def sent_since(db: Db, moment: datetime) -> list[Queued]:
    return list(starmap(Queued, db.execute(_QUEUED.where(_mail.sent_at >= moment))))


def sent_times(db: Db, channel: str, since: datetime) -> list[datetime]:
    sent = sa.select(_mail.sent_at).where(_mail.sent_at >= since, _mail.channel == channel)
    return list(db.execute(sent.order_by(_mail.sent_at)).scalars())


def to_route(db: Db, stuck: Collection[str]) -> tuple[dict[int, Incident], list[Alert], list[Member]]:
    """The incidents to route with all that bears on them. `stuck` are alerts that may need their fallback."""
    active = t.alerts.c.to_route | (condition(t.alerts.c.id, stuck) & t.alerts.c.fallback_id.is_(None))
    found = {each.id: each for each in t.incidents.find(db, to_route=True)}
    related = set(db.execute(sa.select(t.members.c.incident_id).join(t.alerts.sql).where(active)).scalars())
    related |= {each.cause_id for each in found.values() if each.cause_id}
    others = t.incidents.find(db, id=missing) if (missing := related - found.keys()) else []
    if starts := [each.opened_at for each in found.values() if each.resolved_at]:
        others += t.incidents.find(db, resolved_at=Between(min(starts)), routed_at=NOT_NULL)
    # One that came to be routed since the first reading waits for the next pass.
    found = {each.id: each._replace(to_route=False) for each in others} | found
    own = sa.select(t.members.c.alert_id).where(*t.members.where(incident_id=found.keys()))
    return found, t.alerts.find(db, t.alerts.c.id.in_(own)), t.members.find(db, incident_id=found.keys())


def outstanding_harm(db: Db, incidents: Collection[Incident]) -> dict[int, list[Harm]]:
    """By incident, the damage that nobody has repaired or accepted."""
    own, is_open = t.occurrences.c, {each.id: not each.resolved_at for each in incidents}
    listed = sa.select(
        *own["incident_id", "fate", "damage", "period_end", "of_whole_table"], t.snapshots.c.period_start
    )
    listed = (
        listed.select_from(t.occurrences.sql)
        .join(t.snapshots.sql)
        .outerjoin(t.episodes.sql, t.episodes.c.id == own.episode_id)
    )
    listed = listed.where(
        own.damage.is_not(None),
        own.fate.is_distinct_from("superseded"),
        t.episodes.c.verdict.is_(None) | t.episodes.c.verdict.not_in(ACCEPTING),
        *t.occurrences.where(incident_id=is_open.keys()),
    )
    found: dict[int, list[Harm]] = defaultdict(list)
    first_ends: dict[tuple[int, str, str | None], datetime] = {}
    for row in db.execute(listed.order_by(own.period, own.snapshot_id)):
        number = row.incident_id
        if row.of_whole_table:  # only the latest look at a whole table counts
            found[number] = []
        for each in row.damage if is_open[number] or row.fate == "unrepaired" else ():
            first_end = first_ends.setdefault((number, each["kind"], each.get("column")), row.period_end)
            found[number].append(Harm(each, row.period_start, row.period_end, row.of_whole_table, first_end))
    return found


def is_stale_reminder(db: Db, message: Queued) -> bool:
    """Whether its alert has been answered or has ended while it waited, or a later reminder waits behind it."""
    if message.event != Event.REMINDER:
        return False
    later = t.deliveries.find(db, id=Between(message.id + 1), alert_id=message.alert_id, event=Event.REMINDER)
    members = t.incidents.find(db, id=[each.incident_id for each in t.members.find(db, alert_id=message.alert_id)])
    return bool(later) or all(each.is_answered for each in members)


def look_again(db: Db, incident_ids: Collection[int]) -> None:
    """Have these incidents' alerts brought up to date, those that are resolved too."""
    take(db, ALERTS)
    own = sa.select(t.members.c.alert_id).where(*t.members.where(incident_id=incident_ids))
    db.execute(t.alerts.sql.update().where(t.alerts.c.id.in_(own)).values(to_route=True))


def heads(db: Db, channel: str | None = None) -> list[Queued]:
    """Each alert's oldest pending message, the urgent first. It is due no sooner than its channel has rested."""
    first = sa.select(sa.func.min(_mail.id)).where(_PENDING, _mail.channel == channel if channel else sa.true())
    rests = t.timestamps.c.name.in_([sa.literal(prefix) + _mail.channel for prefix in (PAUSED, UNREACHABLE)])
    listed = _QUEUED.add_columns(sa.select(sa.func.max(t.timestamps.c.at)).where(rests).scalar_subquery())
    listed = listed.join(t.alerts.sql).where(_mail.id.in_(first.group_by(_mail.alert_id))).order_by(None)
    rows = db.execute(listed.order_by(t.alerts.c.severity != "critical", _mail.due_at, _mail.id))
    return [Queued(*row[:-1])._replace(due_at=max(row.due_at, row[-1] or row.due_at)) for row in rows]


def told_together(db: Db, incident_id: int) -> list[int]:
    """The incidents that share an alert with this one. A digest is no such bond."""
    own = sa.select(t.members.c.alert_id).join(t.alerts.sql).where(t.members.c.incident_id == incident_id)
    shared = t.members.c.alert_id.in_(own.where(t.alerts.c.kind != "digest").correlate(None))
    return [member.incident_id for member in t.members.find(db, shared)]


def deliveries_of(db: Db, incident_ids: Collection[int], limit: int) -> list[Delivery]:
    own = sa.select(t.members.c.alert_id).where(*t.members.where(incident_id=incident_ids))
    return t.deliveries.newest_first(db, limit, 0, _mail.alert_id.in_(own)).rows[::-1]


def last_sent(db: Db) -> datetime | None:
    return db.execute(sa.select(sa.func.max(_mail.sent_at))).scalar()


def longest_delay(db: Db, since: datetime) -> float:
    """In seconds, from a period's close to its alert."""
    sent = db.execute(sa.select(_mail.sent_at, _mail.period_closed_at).where(_mail.sent_at > since))
    return max(((at - closed).total_seconds() for at, closed in sent if closed), default=0)


def retry_now(db: Db, now: datetime) -> None:
    """Cut short our own back-off, though never a receiver's Retry-After."""
    db.execute(t.deliveries.sql.update().where(_PENDING, _mail.due_at > now).values(due_at=now))
    t.timestamps.delete(db, t.timestamps.c.name.startswith(UNREACHABLE))


def revive(db: Db, channel: str, now: datetime) -> int:
    """Queue a repaired channel's dead messages again, except those that later news has overtaken."""
    sent, dead = t.deliveries.sql.alias().c, t.deliveries.sql.update().filter_by(channel=channel, status="dead")
    overtaken = sa.exists().where(sent.alert_id == _mail.alert_id, sent.id > _mail.id, sent.status == "sent")
    db.execute(dead.where(overtaken).values(status="overtaken"))
    return db.execute(dead.values(status="pending", failures=0, attempts=1, due_at=now)).rowcount


def dismiss(db: Db, channel: str) -> int:
    dead = t.deliveries.sql.update().filter_by(channel=channel, status="dead")
    return db.execute(dead.values(status="dismissed")).rowcount
