"""A silence, and what it does to the incidents that it covers."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple, Protocol

from ebbline_router.incidents import Incident, Notice
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX
from ebbline_router.text import moment


class Silenceable(Protocol):
    @property
    def dataset(self) -> str: ...
    @property
    def check(self) -> str: ...
    @property
    def consumer(self) -> str: ...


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

    def covers(self, incident: Silenceable) -> bool:
        own = (self.dataset, incident.dataset), (self.check, incident.check), (self.consumer, incident.consumer)
        return all(wanted in (None, found) for wanted, found in own)

    @property
    def said(self) -> str:
        return f"Silenced by {self.author} until {moment(self.ends_at)}: {self.reason}"


def reach_of(dataset: str | None, check: str | None, consumer: str | None) -> str:
    """What a silence covers, in words."""
    if dataset and dataset.startswith(SOURCE_PREFIX):
        what = f"outages of the source {dataset.removeprefix(SOURCE_PREFIX)}"
    elif check:
        what = f"{dataset}.{check}" if dataset else f"{check} on every dataset"
    else:
        what = f"every check of {dataset}" if dataset else "everything"
    return what if consumer in (None, DEFAULT_CONSUMER) else f"{what} for {consumer}"


def silence_of(active: Iterable[Silence], incident: Incident) -> str | None:
    covering = [silence for silence in active if silence.covers(incident)]
    return max(covering, key=attrgetter("ends_at")).said if covering else None


def hush(incident: Incident, active: Iterable[Silence], now: datetime) -> Incident:
    """An incident that was routed already is told again when its silence ends."""
    if incident.notice == Notice.ROUTED and not incident.resolved_at and (why := silence_of(active, incident)):
        return incident.noting(now, Notice.SILENCED, why)._replace(notice=Notice.SILENCED)
    return incident


def begin(incident: Incident, silence: Silence, now: datetime) -> Incident:
    """What setting a silence does at once to an open incident that it covers."""
    noted = incident.noting(now, Notice.SILENCED, silence.said, silence.author)
    return noted._replace(notice=Notice.SILENCED) if incident.notice == Notice.ROUTED else noted
