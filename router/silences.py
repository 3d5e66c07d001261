"""A silence, and what it does to the incidents that it covers."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from router import words
from router.incidents import Incident, Notice
from router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX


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

    def covers(self, incident: Incident) -> bool:
        return all(getattr(self, key) in (None, getattr(incident, key)) for key in ("dataset", "check", "consumer"))

    @property
    def reach(self) -> str:
        """What it covers, in words."""
        if self.dataset and self.dataset.startswith(SOURCE_PREFIX):
            what = f"outages of the source {self.dataset.removeprefix(SOURCE_PREFIX)}"
        elif self.check:
            what = f"{self.dataset}.{self.check}" if self.dataset else f"{self.check} on every dataset"
        else:
            what = f"every check of {self.dataset}" if self.dataset else "everything"
        return what if self.consumer in (None, DEFAULT_CONSUMER) else f"{what} for {self.consumer}"

    @property
    def said(self) -> str:
        return f"Silenced by {self.author} until {words.moment(self.ends_at)}: {self.reason}"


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
