"""Finds the silence or maintenance window that covers an incident."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from monitor import words
from monitor.config.model import Config
from monitor.store.connection import Db, Record, update
from monitor.store.tables import incidents, silences
from monitor.store.timeline import note
from router.notices import Notice


def active_silences(db: Db, *moments: datetime) -> list[Record]:
    active = [(silences.c.starts_at <= moment) & (silences.c.ends_at > moment) for moment in moments]
    return list(db.execute(silences.select().where(sa.or_(*active))))


def silence_of(active: Iterable[Record], incident: Record) -> str | None:
    for silence in active:
        if all(getattr(silence, key) in (None, getattr(incident, key)) for key in ("dataset", "check", "consumer")):
            return f"Silenced by {silence.author} until {words.moment(silence.ends_at)}: {silence.reason}"
    return None


def note_silence(db: Db, incident: Record, why: str, now: datetime) -> Record:
    """An incident that was told already is told again when its silence ends."""
    note(db, incident.id, now, Notice.SILENCED, why)
    return update(db, incidents, incident.id, notice=Notice.SILENCED)


def silence_over(active: Iterable[Record], config: Config, incident: Record, now: datetime) -> str | None:
    if silence := silence_of(active, incident):
        return silence
    for window in config.maintenance:
        if window.covers(incident.dataset, now):
            return f"In a maintenance window set by {window.author}: {window.reason}"
    return None
