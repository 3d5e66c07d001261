"""A silence, and what it does to the incidents that it covers."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ebbline_router.incidents import IncidentName, IncidentRecord, Notice
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX
from ebbline_router.text import moment


class Silence(NamedTuple):
    """A time in which matching incidents notify nobody. A dataset, check or consumer of None matches any."""

    id: int
    dataset: str | None
    check: str | None
    consumer: str | None
    ended_by: str | None
    starts_at: datetime
    ends_at: datetime
    author: str
    reason: str

    def is_active(self, at: datetime) -> bool:
        return self.starts_at <= at < self.ends_at

    def covers(self, incident: IncidentName) -> bool:
        pairs = (self.dataset, incident.dataset), (self.check, incident.check), (self.consumer, incident.consumer)
        return all(wanted in (None, actual) for wanted, actual in pairs)

    @property
    def description(self) -> str:
        return f"Silenced by {self.author} until {moment(self.ends_at)}: {self.reason}"


def describe_scope(scope: Silence | IncidentName) -> str:
    """Say in words what a silence covers, or what one that is set on an incident would."""
    dataset, check, consumer = scope.dataset, scope.check, scope.consumer
    if dataset and dataset.startswith(SOURCE_PREFIX):
        what = f"outages of the source {dataset.removeprefix(SOURCE_PREFIX)}"
    elif check:
        what = f"{dataset}.{check}" if dataset else f"{check} on every dataset"
    else:
        what = f"every check of {dataset}" if dataset else "everything"
    return what if consumer in (None, DEFAULT_CONSUMER) else f"{what} for {consumer}"


def why_silenced(active: Iterable[Silence], incident: IncidentRecord) -> str | None:
    """Describe the last to end of the silences that cover an incident, if any does."""
    covering = [silence for silence in active if silence.covers(incident)]
    return max(covering, key=lambda silence: silence.ends_at).description if covering else None


def apply_silences(incident: IncidentRecord, active: Iterable[Silence], now: datetime) -> IncidentRecord:
    """Mark an open incident that was routed already, so that it notifies again when its silence ends."""
    if incident.notice == Notice.ROUTED and (why := why_silenced(active, incident)):
        return incident.with_note(now, Notice.SILENCED, why)._replace(notice=Notice.SILENCED)
    return incident


def begin_silence(incident: IncidentRecord, silence: Silence, now: datetime) -> IncidentRecord:
    """Note a new silence on an open incident that it covers, without waiting for the next routing pass."""
    noted = incident.with_note(now, Notice.SILENCED, silence.description, silence.author)
    return noted._replace(notice=Notice.SILENCED) if incident.notice == Notice.ROUTED else noted


def lengthen_silence(incident: IncidentRecord, silence: Silence, now: datetime) -> IncidentRecord:
    text = f"Lengthened the silence by {silence.author} until {moment(silence.ends_at)}: {silence.reason}"
    return incident.with_note(now, Notice.SILENCED, text, silence.author)


def end_silences(incident: IncidentRecord, ended: Iterable[Silence], author: str, now: datetime) -> IncidentRecord:
    """Note each of these silences that covered the incident. Those that one action set count as one."""
    covering = (silence for silence in ended if silence.covers(incident))
    for text in dict.fromkeys(f"Ended the silence by {each.author}: {each.reason}" for each in covering):
        incident = incident.with_note(now, "silence_ended", text, author)
    return incident
