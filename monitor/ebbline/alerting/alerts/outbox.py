"""Writes the messages that are due, in the transaction that causes them."""

import uuid
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import datetime

from ebbline.store import tables as t
from ebbline.store.records import Delivery
from ebbline.store.table import Db
from ebbline_router.incidents import NEW
from ebbline_router.message import Event, Message
from ebbline_router.routing_input import Alert


def new_alert_id() -> str:
    return f"alert_{uuid.uuid4().hex}"


def new_delivery(channel: str, message: Message, wall: datetime, period_closed_at: datetime | None = None) -> Delivery:
    """Freeze a message for the outbox, so that every attempt sends the same."""
    return Delivery(
        id=NEW,
        uid=f"msg_{uuid.uuid4().hex}",
        alert_id=message.alert,
        channel=channel,
        event=Event(message.event),
        message=asdict(message),
        created_at=wall,
        due_at=wall,
        period_closed_at=period_closed_at,
    )


def announce(db: Db, channels: Iterable[str], message: Message, wall: datetime) -> None:
    """Send a message that stands alone, with no incident to follow."""
    for channel in channels:
        alert = Alert(new_alert_id(), message.kind, message.kind, channel, "", message.severity, wall, wall)
        t.alerts.put(db, [alert._replace(resolved_at=wall, to_route=False)])
        t.deliveries.add(db, new_delivery(channel, replace(message, alert=alert.id), wall))
