"""Empties the outbox: in order for each alert, one message at a time for each channel."""

import logging
import random
import time
import uuid
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import sqlalchemy as sa

from monitor.alerts.channels import send
from monitor.context import Context
from monitor.secrets import scrub
from monitor.store.connection import Db, Record, among, update
from monitor.store.leases import is_held, this_process
from monitor.store.marks import set_mark
from monitor.store.tables import alert_incidents, alerts, deliveries, marks
from monitor.store.timeline import note
from router.channels.base import TIMEOUT, DeliveryError, Parcel, Receipt
from router.message import Event, Message
from router.retries import FALL_BACK_AFTER, GIVE_UP_AFTER, backoff, pause

PAUSED, UNREACHABLE = "paused ", "unreachable "
LONGEST_REST = timedelta(seconds=30)  # for a channel that does not answer, before another message tries it
PENDING = deliveries.c.status == "pending"
log = logging.getLogger(__name__)


def heads(db: Db, channel: str | None = None) -> list[Record]:
    """Each alert's oldest pending message, with the time before which its channel must be left alone."""
    first = sa.select(sa.func.min(deliveries.c.id)).where(PENDING).group_by(deliveries.c.alert_id)
    first = first.where(deliveries.c.channel == channel) if channel else first
    rests = marks.c.name.in_([sa.literal(prefix) + deliveries.c.channel for prefix in (PAUSED, UNREACHABLE)])
    columns = deliveries.c["id", "channel", "due_at", "lease_until", "holder", "attempts", "failures"]
    listed = sa.select(*columns, sa.select(sa.func.max(marks.c.at)).where(rests).scalar_subquery().label("rests_until"))
    urgent_first = (alerts.c.severity != "critical", deliveries.c.due_at, deliveries.c.id)
    return list(db.execute(listed.join(alerts).where(deliveries.c.id.in_(first)).order_by(*urgent_first)))


def ready_at(head: Record) -> datetime:
    ready: datetime = max(head.due_at, head.rests_until or head.due_at)
    return ready


def due_channels(context: Context) -> set[str]:
    with context.store.read() as db:
        now, waiting = context.clock(), heads(db)
    return {h.channel for h in waiting if ready_at(h) <= now} - {h.channel for h in waiting if is_held(h, now)}


def deliver(context: Context, channels: Collection[str] | None = None, most: int | None = None) -> list[Record]:
    """Send what is due, side by side so that a channel that hangs holds up no other. Return what was tried."""
    channels = due_channels(context) if channels is None else channels
    if not channels:
        return []
    with ThreadPoolExecutor(min(len(channels), 8)) as pool:
        return [row for rows in pool.map(lambda name: _drain(context, name, most), channels) for row in rows]


def _drain(context: Context, channel: str, most: int | None) -> list[Record]:
    tried: list[Record] = []
    while len(tried) != most and (claimed := _claim(context, channel)):
        delivery, parcel = claimed
        receipt: Receipt = {}
        failure, began = None, time.monotonic()
        try:
            if channel not in context.config.channels:
                raise DeliveryError("the channel is no longer in the config", permanent=True)
            receipt = send(context.config.channels[channel], context.config.home, parcel)
        except DeliveryError as error:
            failure = error
        except Exception as error:
            log.exception("a channel failed in an unforeseen way")
            failure = DeliveryError(repr(error))
        hung = time.monotonic() - began >= TIMEOUT
        # Killed here, the lease lapses and the message repeats, with the same id. It is never lost.
        with context.store.write() as db:
            now = context.clock()
            tried.append(
                _record_failure(db, delivery, failure, hung, now)
                if failure
                else _record_sent(db, delivery, receipt, now)
            )
    return tried


def _claim(context: Context, channel: str) -> tuple[Record, Parcel] | None:
    with context.store.write() as db:
        now, waiting = context.clock(), heads(db, channel)
        head = next((head for head in waiting if ready_at(head) <= now), None)
        if not head or any(is_held(other, now) for other in waiting):
            return None
        lease = {"claim": uuid.uuid4().hex, "holder": this_process(), "lease_until": now + context.store.lease}
        delivery = update(db, deliveries, head.id, attempts=head.attempts + 1, **lease)
        receipt = db.execute(sa.select(alerts.c.receipt).filter_by(id=delivery.alert_id)).scalar()
    return delivery, Parcel(delivery.uid, Message.from_json(delivery.message), receipt or {}, delivery.attempts > 1)


def _record_sent(db: Db, delivery: Record, receipt: Receipt, now: datetime) -> Record:
    current = db.execute(deliveries.select().filter_by(id=delivery.id)).one()
    if current.status == "sent":
        _repeat_later_news(db, delivery, now)
        return current
    if receipt:
        update(db, alerts, delivery.alert_id, receipt=receipt)
    for severity in ("warn", "critical"):
        told = [item["id"] for item in delivery.message["incidents"] if item["severity"] == severity]
        members = (alert_incidents.c.alert_id == delivery.alert_id) & among(alert_incidents.c.incident_id, told)
        # An edit notifies nobody, so it does not count as having told them.
        if told and delivery.event in (Event.OPENED, Event.RAISED, Event.REMINDER):
            db.execute(alert_incidents.update().where(members).values(delivered_at_severity=severity))
    log.info("delivered", extra={"delivery": delivery.uid, "channel": delivery.channel, "event": delivery.event})
    return update(db, deliveries, delivery.id, status="sent", sent_at=now, error=None, lease_until=None)


def _repeat_later_news(db: Db, stale: Record, now: datetime) -> None:
    """A sender that slept through its lease may have delivered a page after its recovery. Send that again."""
    later = (deliveries.c.alert_id == stale.alert_id) & (deliveries.c.id > stale.id) & (deliveries.c.status == "sent")
    db.execute(
        deliveries.update().where(later, deliveries.c.event == Event.RESOLVED).values(status="pending", due_at=now)
    )


def _record_failure(db: Db, delivery: Record, error: DeliveryError, hung: bool, now: datetime) -> Record:
    current = db.execute(deliveries.select().filter_by(id=delivery.id)).one()
    if current.claim != delivery.claim or current.status != "pending":
        return current
    cause, failures = scrub(str(error))[:300], delivery.failures + (not error.throttled)
    if hung:  # to wait as long twice more would keep the page from the fallback
        failures = max(failures, FALL_BACK_AFTER)
    wait = backoff(failures, random.random())
    if error.throttled:
        wait = pause(error.retry_after, delivery.attempts)
        set_mark(db, PAUSED + delivery.channel, now + wait)
    elif error.unreachable:
        set_mark(db, UNREACHABLE + delivery.channel, now + min(wait, LONGEST_REST))
    # An outage of Ebbline itself does not use up a message's time.
    dead = error.permanent or (now - delivery.created_at > GIVE_UP_AFTER and delivery.attempts >= 10)
    log.info("not delivered", extra={"delivery": delivery.uid, "channel": delivery.channel, "cause": cause})
    for item in delivery.message["incidents"] if dead else ():
        note(db, item["id"], now, "dead", f"Delivery to {delivery.channel} failed for good: {cause}")
    status = "dead" if dead else "pending"
    return update(
        db, deliveries, delivery.id, status=status, error=cause, failures=failures, due_at=now + wait, lease_until=None
    )


def retry_now(db: Db, now: datetime) -> None:
    """Cut short our own back-off, though never a receiver's Retry-After."""
    db.execute(deliveries.update().where(PENDING, deliveries.c.due_at > now).values(due_at=now))
    db.execute(marks.delete().where(marks.c.name.startswith(UNREACHABLE)))


def revive(db: Db, channel: str, now: datetime) -> int:
    """Queue a repaired channel's dead messages again, except those that later news has overtaken."""
    sent = deliveries.alias()
    overtaken = sa.exists().where(
        sent.c.alert_id == deliveries.c.alert_id, sent.c.id > deliveries.c.id, sent.c.status == "sent"
    )
    dead = deliveries.update().where(deliveries.c.channel == channel, deliveries.c.status == "dead")
    db.execute(dead.where(overtaken).values(status="overtaken"))
    return db.execute(dead.values(status="pending", failures=0, attempts=1, due_at=now)).rowcount


def dismiss(db: Db, channel: str) -> int:
    dead = deliveries.update().where(deliveries.c.channel == channel, deliveries.c.status == "dead")
    return db.execute(dead.values(status="dismissed")).rowcount
