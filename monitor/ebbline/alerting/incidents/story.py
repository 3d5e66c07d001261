"""What an alert's page says of its cause, beyond the incidents themselves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ebbline.alerting.alerts.facts import Facts, Nothing
from ebbline.alerting.incidents.explanation import SHOWN_EVENTS, who_was_told
from ebbline.alerting.incidents.groups import IncidentGroup
from ebbline.alerting.incidents.silences import SilenceBatch, batches, lately
from ebbline.common import words
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.alerts import deliveries_of
from ebbline.store.records import Delivery
from ebbline_router.incidents import Incident
from ebbline_router.message import QUERY
from ebbline_router.silences import reach_of

ADVICE = ("To do", "Diagnosis", "Runbook", "Held")  # the facts that say what to do


class TimelineEntry(NamedTuple):
    """One event of the timeline, however many of the incidents had it."""

    at: datetime
    author: str | None
    text: str
    of: str  # empty where it is of them all


@dataclass(frozen=True)
class Story:
    since: str
    consumers: list[str]
    advice: dict[str, str]
    known: dict[str, str]
    told: str
    maintenance: str | None
    silences: list[SilenceBatch]
    reach: list[str]  # of a silence that is set here
    timeline: list[TimelineEntry]
    deliveries: list[Delivery]


def story_of(facts: Facts, group: IncidentGroup) -> Story:
    db, lead, numbers = facts.db, group.lead, [each.id for each in group.parts]
    about, sent = facts.about(group.parts), deliveries_of(db, numbers, SHOWN_EVENTS)
    advice = {
        heading: about[heading] for heading in ADVICE if heading in about and not isinstance(about[heading], Nothing)
    }
    covered, silences = group.open_with_folded, lately(db, facts.now)
    own = {silence.id for silence in silences if any(map(silence.covers, covered))}
    dataset = facts.config.datasets.get(lead.dataset)
    opened = words.moment(min(each.opened_at for each in group.parts))
    return Story(
        since=f"{_span(dataset, group.parts)}. Found at {opened}" if dataset else opened,
        consumers=facts.consumers(facts.datasets_of(group.parts)),
        advice=advice,
        known={
            heading: text
            for heading, text in about.items()
            if heading not in (*advice, QUERY, "Also", "Since", "Period")
        },
        told=who_was_told(group.parts, sent),
        maintenance=facts.config.maintenance_of(lead.dataset, facts.now),
        silences=[batch for batch in batches(silences) if own.intersection(batch.ids)],
        reach=[reach_of(each.dataset, each.check, each.consumer) for each in covered],
        timeline=_timeline(facts, group.parts),
        deliveries=sent,
    )


def _span(dataset: Dataset, parts: Sequence[Incident]) -> str:
    starts = min(each.since for each in parts), max(each.latest for each in parts)
    return ", up to ".join(dict.fromkeys(dataset.period.label(dataset.period_at(start)) for start in starts))


def _timeline(facts: Facts, parts: Sequence[Incident]) -> list[TimelineEntry]:
    by_id, alike = {each.id: each for each in parts}, defaultdict(list)
    for note in reversed(t.notes.newest_first(facts.db, SHOWN_EVENTS, incident_id=by_id.keys()).rows):
        alike[note.at.replace(second=0, microsecond=0), note.author, note.text].append(by_id[note.incident_id])
    return [TimelineEntry(*said, _named(own, parts)) for said, own in alike.items()]


def _named(some: Sequence[Incident], parts: Sequence[Incident]) -> str:
    numbers = {each.id for each in some}
    if len(numbers) == len(parts):
        return ""
    left_out = {each.check for each in parts if each.id not in numbers}
    names = (f"{each.check} for {each.consumer}" if each.check in left_out else each.check for each in some)
    return words.listing(dict.fromkeys(names), 3)
