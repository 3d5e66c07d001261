"""Writes the messages that are owed, in the transaction that causes them."""

import uuid
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import datetime

from monitor.store.connection import Db, Record, insert
from monitor.store.tables import alerts, deliveries
from router.message import Message


def open_alert(db: Db, kind: str, group: str, channel: str, owner: str, severity: str, now: datetime) -> Record:
    identity = {
        "id": f"alert_{uuid.uuid4().hex}",
        "kind": kind,
        "alert_group": group,
        "channel": channel,
        "owner": owner,
    }
    state = {"severity": severity, "content": "", "acknowledged": False, "to_route": True}
    return insert(db, alerts, **identity, **state, opened_at=now, notified_at=now)


def enqueue(db: Db, channel: str, message: Message, wall: datetime, period_closed_at: datetime | None = None) -> None:
    """The message is frozen here, so that every attempt sends the same."""
    identity = {"uid": f"msg_{uuid.uuid4().hex}", "alert_id": message.alert, "channel": channel, "event": message.event}
    times = {"created_at": wall, "due_at": wall, "period_closed_at": period_closed_at}
    db.execute(
        deliveries.insert(),
        identity | times | {"message": asdict(message), "status": "pending", "attempts": 0, "failures": 0},
    )


def announce(db: Db, channels: Iterable[str], message: Message, wall: datetime) -> list[str]:
    """Send a message that stands alone, with no incident to follow. Return its alert on each channel."""
    opened = []
    for channel in channels:
        alert = open_alert(db, message.kind, message.kind, channel, "", message.severity, wall)
        db.execute(alerts.update().filter_by(id=alert.id).values(resolved_at=wall, to_route=False))
        enqueue(db, channel, replace(message, alert=alert.id), wall)
        opened.append(alert.id)
    return opened
