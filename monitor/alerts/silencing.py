"""Finds the silence or maintenance window that covers an incident."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.store.connection import Db, Record
from monitor.store.tables import silences


def active_silences(db: Db, *moments: datetime) -> list[Record]:
    active = [(silences.c.starts_at <= moment) & (silences.c.ends_at > moment) for moment in moments]
    return list(db.execute(silences.select().where(sa.or_(*active))))


def silence_over(active: Iterable[Record], config: Config, incident: Record, now: datetime) -> str | None:
    for silence in active:
        if all(getattr(silence, key) in (None, getattr(incident, key)) for key in ("dataset", "check", "consumer")):
            return f"Silenced by {silence.author} until {words.moment(silence.ends_at)}: {silence.reason}"
    for window in config.maintenance:
        if window.covers(incident.dataset, now):
            return f"In a maintenance window set by {window.author}: {window.reason}"
    return None
