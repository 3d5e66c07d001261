"""A silence, and what it does to the incidents that it covers."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from router import words
from router.incidents import Incident, Notice


class Silence(NamedTuple):
    id: int
    dataset: str | None
    check: str | None
    consumer: str | None
    ended_by: str | None
    starts_at: datetime
    ends_at: datetime
    author: str
    reason: str


def silence_of(active: Iterable[Silence], incident: Incident) -> str | None:
    for silence in active:
        if all(getattr(silence, key) in (None, getattr(incident, key)) for key in ("dataset", "check", "consumer")):
            return f"Silenced by {silence.author} until {words.moment(silence.ends_at)}: {silence.reason}"
    return None


def hush(incident: Incident, active: Iterable[Silence], now: datetime) -> Incident:
    """An incident that was routed already is told again when its silence ends."""
    if incident.notice == Notice.ROUTED and not incident.resolved_at and (why := silence_of(active, incident)):
        return incident.noting(now, Notice.SILENCED, why)._replace(notice=Notice.SILENCED)
    return incident
