"""Writes the messages that are owed, in the transaction that causes them."""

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


def parcelled(channel: str, message: Message, wall: datetime, closed_at: datetime | None = None) -> Delivery:
    """The message is frozen here, so that every attempt sends the same."""
    uid, event = f"msg_{uuid.uuid4().hex}", Event(message.event)
    return Delivery(NEW, uid, message.alert, channel, event, asdict(message), wall, wall, closed_at)


def announce(db: Db, channels: Iterable[str], message: Message, wall: datetime) -> None:
    """Send a message that stands alone, with no incident to follow."""
    for channel in channels:
        alert = Alert(new_alert_id(), message.kind, message.kind, channel, "", message.severity, wall, wall)
        t.alerts.put(db, [alert._replace(resolved_at=wall, to_route=False)])
        t.deliveries.add(db, parcelled(channel, replace(message, alert=alert.id), wall))
