"""Gathers what is known around a group of incidents: the facts, who was notified, and the timeline."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from ebbline.alerting.alerts.facts import DatasetConsumer, Fact, Facts, Topic, period_labels
from ebbline.alerting.incidents.groups import IncidentGroup
from ebbline.alerting.incidents.listing import incident_of
from ebbline.alerting.incidents.silences import SilenceBatch, batches, recent_silences
from ebbline.common import words
from ebbline.common.projections import Json, grouped, select_fields
from ebbline.store import tables as t
from ebbline.store.alerts import deliveries_of
from ebbline.store.context import Context
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph
from ebbline.store.record_table import Db
from ebbline.store.records import Delivery
from ebbline_router.incidents import Note, Notice, title_of
from ebbline_router.message import CODE_HEADINGS, LEADING_HEADINGS
from ebbline_router.silences import Silence, describe_scope, why_silenced

SHOWN_EVENTS = 200
ADVICE = (Topic.TO_DO, Topic.DIAGNOSIS, Topic.RUNBOOK, Topic.HELD)
SHOWN_ELSEWHERE = (Topic.BAD_ROWS, Topic.OTHER_CAUSES, Topic.SINCE, Topic.PERIOD)  # on the page
NOTICES = {
    Notice.PENDING: "It has not been routed yet.",
    Notice.WAITING: "Nobody has been told yet: the notice waits for upstream, "
    "for 2 minutes if critical and 15 if warn.",
    Notice.FOLDED: "Nobody was paged for it, because the alert of its upstream cause was delivered.",
    Notice.SILENCED: "It is silenced. If it still fails when the silence ends, it is sent then.",
    Notice.DIGEST: "It waits for its owner's next digest.",
    Notice.UNROUTED: "Nothing was sent, because its owner has no channel for this severity.",
    Notice.RECORDED: "It is recorded only: nobody was told.",
}


class TimelineEntry(NamedTuple):
    """One event of the timeline, however many of the incidents had it."""

    at: datetime
    author: str | None
    text: str
    of: str  # empty where it is of them all


@dataclass(frozen=True)
class Story:
    """What was loaded for a group. The template `alert.html` reads the properties."""

    group: IncidentGroup
    since: str
    consumers: list[DatasetConsumer]
    facts: dict[Topic, Fact]
    maintenance: str | None
    recent_silences: list[Silence]  # of any incident
    notes: list[Note]
    deliveries: list[Delivery]

    @property
    def advice(self) -> dict[str, str]:
        """The facts that say what to do."""
        return {topic.value: fact.text for topic, fact in self.facts.items() if topic in ADVICE and not fact.is_routine}

    @property
    def traced(self) -> dict[str, str]:
        """The facts that say where the fault began, and what it reaches."""
        return {topic.value: fact.text for topic, fact in self.facts.items() if topic in LEADING_HEADINGS}

    @property
    def known(self) -> dict[str, str]:
        """The facts that the page has no other place for."""
        shown = (*self.advice, *self.traced, *SHOWN_ELSEWHERE)
        return {topic.value: fact.text for topic, fact in self.facts.items() if topic not in shown}

    @property
    def told(self) -> str:
        """Who was notified, or why nobody was."""
        reached = sorted({d.channel for d in self.deliveries if d.status == "sent"})
        stuck = sorted({d.channel for d in self.deliveries if d.status in ("pending", "dead", "dismissed")})
        outcomes = {"Delivered": reached, "Not delivered": stuck}
        sentences = [f"{outcome} to {', '.join(channels)}." for outcome, channels in outcomes.items() if channels]
        notices = {part.notice for part in self.group.parts}
        return " ".join([*sentences, NOTICES.get(notices.pop(), "") if len(notices) == 1 else ""]).strip()

    @property
    def silences(self) -> list[SilenceBatch]:
        incidents = self.group.open_with_folded
        covering = {silence.id for silence in self.recent_silences if any(map(silence.covers, incidents))}
        return [batch for batch in batches(self.recent_silences) if covering.intersection(batch.ids)]

    @property
    def reach(self) -> list[str]:
        """What a silence that is set on the group would cover."""
        return [describe_scope(incident) for incident in self.group.open_with_folded]

    @property
    def timeline(self) -> list[TimelineEntry]:
        alike = grouped(self.notes, lambda note: (note.at.replace(second=0, microsecond=0), note.author, note.text))
        return [TimelineEntry(*entry, self._name_parts(notes)) for entry, notes in alike.items()]

    def _name_parts(self, notes: Sequence[Note]) -> str:
        parts = {part.id: part for part in self.group.parts}
        noted = {note.incident_id: parts[note.incident_id] for note in notes}
        left_out = {part.check for part in parts.values() if part.id not in noted}
        names = (f"{p.check} for {p.consumer}" if p.check in left_out else p.check for p in noted.values())
        return words.listing(dict.fromkeys(names), 3) if left_out else ""


def story_of(facts: Facts, group: IncidentGroup) -> Story:
    numbers = [part.id for part in group.parts]
    since = words.moment(min(part.opened_at for part in group.parts))
    if dataset := facts.config.datasets.get(group.lead.dataset):
        since = f"{', up to '.join(period_labels(dataset, group.parts))}. Found at {since}"
    return Story(
        group=group,
        since=since,
        consumers=facts.consumers(group.parts),
        facts=facts.about(group.parts),
        maintenance=facts.config.maintenance_of(group.lead.dataset, facts.now),
        recent_silences=recent_silences(facts.db, facts.now),
        notes=t.notes.newest_first(facts.db, SHOWN_EVENTS, incident_id=numbers).rows[::-1],
        deliveries=deliveries_of(facts.db, numbers, SHOWN_EVENTS),
    )


def explain_incident(db: Db, context: Context, number: int) -> Json:
    """Return one incident's public fields and its story, as `ebbline explain --json` prints them."""
    incident = find_incident(db, number)
    facts = Facts(db, context.config, current_graph(db, context.config), context.clock())
    story = story_of(facts, IncidentGroup([incident]))
    active = [silence for silence in story.recent_silences if silence.is_active(facts.now)]
    of_delivery = "channel event status attempts created_at sent_at error"
    return {
        **asdict(incident_of(incident)),
        "title": title_of(incident.dataset, incident.check, incident.consumer),
        "told": story.told,
        "facts": {topic.value: fact.text for topic, fact in story.facts.items() if topic not in CODE_HEADINGS},
        "consumers": [str(consumer) for consumer in story.consumers],
        "silence": why_silenced(active, incident) or story.maintenance,
        "details": {
            key: value
            for key, value in (incident.details or {}).items()
            if key not in ("result_id", "slice", "upstream", "deployed")
        },
        "folded": [asdict(incident_of(child)) for child in t.incidents.find(db, cause_id=number)[:SHOWN_EVENTS]],
        "timeline": [select_fields(note, "at kind text author") for note in story.notes],
        "deliveries": [{"id": delivery.uid} | select_fields(delivery, of_delivery) for delivery in story.deliveries],
    }
