"""Empties the outbox: in order for each alert, one message at a time for each channel."""

import logging
import random
import time
import uuid
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ebbline.channels.base import TIMEOUT, WHOLE_CALL, Channel, DeliveryAttempt, DeliveryError, Pace, Receipt
from ebbline.common.deadlines import Overdue, within
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import scrub
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.alerts import PAUSED, UNREACHABLE, heads, is_stale_reminder, sent_times
from ebbline.store.context import Context
from ebbline.store.incidents import save
from ebbline.store.jobs import is_held, this_process
from ebbline.store.locks import ALERTS
from ebbline.store.record_table import Between, Db
from ebbline.store.records import Delivery
from ebbline.store.timestamps import stamp
from ebbline_router.message import NOTIFYING_EVENTS, Event, Message
from ebbline_router.retries import FALL_BACK_AFTER, backoff, gives_up, pause
from ebbline_router.routing_input import Member, QueuedMessage

LONGEST_REST = timedelta(seconds=30)  # for a channel that does not answer, before another message tries it
log = logging.getLogger(__name__)


def send(channel: Channel, attempt: DeliveryAttempt) -> Receipt:
    """Send one message, and give up on a channel that takes too long."""
    try:
        return within(WHOLE_CALL, lambda: channel.send(attempt))
    except Overdue as error:
        raise DeliveryError(str(error), unreachable=True) from None


def send_test(config: Config, name: str) -> None:
    """Send a test message past the outbox. Where it would keep ringing, resolve it too."""
    channel = config.channel(name)
    identity = uuid.uuid4().hex
    summary = f"A test of Ebbline's channel {name}. No data is wrong."
    now = datetime.now(UTC).isoformat()
    message = Message(f"alert_{identity}", "test", Event.OPENED, now, "info", summary, url=config.public_url)
    try:
        for event in (Event.OPENED, Event.RESOLVED) if channel.rings_once else (Event.OPENED,):
            send(channel, DeliveryAttempt(f"msg_{identity}", replace(message, event=event), config.home))
    except DeliveryError as error:
        advice = "This will not pass by itself." if error.permanent else "This may pass; alerts would be retried."
        raise EbblineError(f"{name} did not take the test message: {scrub(str(error))[:300]}. {advice}") from None


def due_channels(context: Context) -> set[str]:
    """Return the channels that have a message due, and on which nobody is sending."""
    with context.store.read() as db:
        now = context.clock()
        waiting = heads(db)
    return {h.channel for h in waiting if h.due_at <= now} - {h.channel for h in waiting if is_held(h, now)}


def deliver(context: Context, channels: Collection[str] | None = None, most: int | None = None) -> list[Delivery]:
    """Send what is due, side by side so that a channel that hangs holds up no other. Return what was tried."""
    channels = due_channels(context) if channels is None else channels
    if not channels:
        return []
    with ThreadPoolExecutor(min(len(channels), 8)) as pool:
        return [row for rows in pool.map(lambda name: _drain(context, name, most), channels) for row in rows]


def _drain(context: Context, channel: str, most: int | None) -> list[Delivery]:
    """Claim, send and record a channel's messages, until none is due or `most` have been tried."""
    tried: list[Delivery] = []
    while len(tried) != most and (claimed := _claim(context, channel)):
        delivery, attempt = claimed
        began = time.monotonic()
        outcome = _try_sending(context, channel, attempt)
        hung = time.monotonic() - began >= TIMEOUT
        # Killed here, the lease lapses and the message repeats, with the same id. It is never lost.
        with context.store.write(ALERTS) as db:
            now = context.clock()
            current = t.deliveries.one(db, id=delivery.id)
            if not isinstance(outcome, DeliveryError):
                current = _record_sent(db, current, outcome, now)
                _keep_pace(db, channel, context.config.channels[channel].pace, now)
            elif current.claim == delivery.claim and current.status == "pending":
                current = _record_failure(db, current, outcome, hung, now)
        tried.append(current)
    return tried


def _try_sending(context: Context, channel: str, attempt: DeliveryAttempt) -> Receipt | DeliveryError:
    if channel not in context.config.channels:
        return DeliveryError("the channel is no longer in the config", permanent=True)
    try:
        return send(context.config.channels[channel], attempt)
    except DeliveryError as error:
        return error
    except Exception as error:
        log.exception("a channel failed in an unforeseen way")
        return DeliveryError(repr(error))


def _claim(context: Context, channel: str) -> tuple[Delivery, DeliveryAttempt] | None:
    """Take a lease on the channel's next message, unless none is due or another is being sent."""
    with context.store.write(ALERTS) as db:
        now = context.clock()
        waiting = _worth_sending(db, channel, now)
        head = next((head for head in waiting if head.due_at <= now), None)
        if not head or any(is_held(other, now) for other in waiting):
            return None
        before = t.deliveries.one(db, id=head.id)
        claimed = before._replace(attempts=head.attempts + 1, claim=uuid.uuid4().hex, holder=this_process())
        delivery = t.deliveries.change(db, before, claimed._replace(lease_until=now + context.store.lease))
        receipt = t.alerts.one(db, id=delivery.alert_id).receipt or {}
    message = Message.from_json(delivery.message)
    return delivery, DeliveryAttempt(delivery.uid, message, context.config.home, receipt, repeat=delivery.attempts > 1)


def _worth_sending(db: Db, channel: str, now: datetime) -> list[QueuedMessage]:
    """Drop the reminders that time has overtaken, and return each alert's next message."""
    while True:
        waiting = heads(db, channel)
        if not (stale := [head.id for head in waiting if not is_held(head, now) and is_stale_reminder(db, head)]):
            return waiting
        reminders = t.deliveries.find(db, id=stale)
        t.deliveries.change_all(db, [(reminder, reminder._replace(status="overtaken")) for reminder in reminders])


def _keep_pace(db: Db, channel: str, pace: Pace | None, now: datetime) -> None:
    """Pause a channel that has reached its rate limit."""
    if pace and len(times := sent_times(db, channel, now - pace.within)) >= pace.messages:
        stamp(db, PAUSED + channel, times[-pace.messages] + pace.within)


def _keep_receipt(db: Db, delivery: Delivery, receipt: Receipt | None) -> None:
    if receipt:
        alert = t.alerts.one(db, id=delivery.alert_id)
        t.alerts.change(db, alert, alert._replace(receipt=receipt))


def _record_sent(db: Db, delivery: Delivery, receipt: Receipt, now: datetime) -> Delivery:
    if delivery.status == "sent":
        # This sender slept through its lease, and may have delivered a page after its recovery. That is sent again.
        later = Between(delivery.id + 1)
        recoveries = t.deliveries.find(db, id=later, alert_id=delivery.alert_id, event=Event.RESOLVED, status="sent")
        t.deliveries.change_all(db, [(sent, sent._replace(status="pending", due_at=now)) for sent in recoveries])
        return delivery
    _keep_receipt(db, delivery, receipt)
    if delivery.event in NOTIFYING_EVENTS:  # An edit notifies nobody.
        items = [item for item in delivery.message["incidents"] if item["severity"] != "info"]
        t.members.put(db, [Member(delivery.alert_id, item["id"], item["severity"]) for item in items])
    log.info("delivered", extra={"delivery": delivery.uid, "channel": delivery.channel, "event": delivery.event})
    sent = delivery._replace(status="sent", sent_at=now, error=None, lease_until=None)
    return t.deliveries.change(db, delivery, sent)


def _record_failure(db: Db, delivery: Delivery, error: DeliveryError, hung: bool, now: datetime) -> Delivery:
    _keep_receipt(db, delivery, error.receipt)
    failures = delivery.failures + (not error.throttled)
    if hung:  # To wait as long twice more would keep the page from the fallback.
        failures = max(failures, FALL_BACK_AFTER)
    wait = backoff(failures, random.random())
    if error.throttled:
        wait = pause(error.retry_after, delivery.attempts)
        stamp(db, PAUSED + delivery.channel, now + wait)
    elif error.unreachable:
        stamp(db, UNREACHABLE + delivery.channel, now + min(wait, LONGEST_REST))

    cause = scrub(str(error))[:300]
    log.info("not delivered", extra={"delivery": delivery.uid, "channel": delivery.channel, "cause": cause})
    failed = delivery._replace(error=cause, failures=failures, due_at=now + wait, lease_until=None)
    if gives_up(error.permanent, delivery.attempts, now - delivery.created_at):
        failed = failed._replace(status="dead")
        for incident in t.incidents.find(db, id=[item["id"] for item in delivery.message["incidents"]]):
            save(
                db,
                incident,
                incident.with_note(now, "dead", f"Delivery to {delivery.channel} failed for good: {cause}"),
            )
    return t.deliveries.change(db, delivery, failed)
