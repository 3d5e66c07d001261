"""The story of an alert: where it stands, what to do next, the facts, who was notified, and the timeline."""

from dataclasses import asdict, dataclass
from datetime import datetime

from ebbline.alerting.alerts.content import describe_ending, still_bad_downstream
from ebbline.alerting.alerts.facts import DatasetConsumer, Fact, Facts, Topic, period_labels
from ebbline.alerting.alerts.holds import GateState, held_consumers, override_command
from ebbline.alerting.incidents.listing import incident_of
from ebbline.alerting.incidents.silences import SilenceBatch, batches, recent_silences
from ebbline.app.incidents.groups import IncidentGroup
from ebbline.app.incidents.timeline import TimelineEntry, timeline_of
from ebbline.common import words
from ebbline.common.projections import Json, grouped, select_fields
from ebbline.store import tables as t
from ebbline.store.alerts import deliveries_of
from ebbline.store.context import Context
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph, sql_lineage
from ebbline.store.lists import folded_under
from ebbline.store.record_table import Db
from ebbline.store.records import Delivery
from ebbline_router.incidents import IncidentName, IncidentRecord, Note, Notice, title_of, unrepaired_labels
from ebbline_router.message import CODE_HEADINGS, LEADING_HEADINGS
from ebbline_router.silences import Silence, describe_scope, why_silenced

SHOWN_EVENTS = 200
ADVICE = (Topic.TO_DO, Topic.DIAGNOSIS, Topic.RUNBOOK)
# The page has places of its own for these.
SHOWN_ELSEWHERE = (Topic.DIFF, Topic.BAD_ROWS, Topic.OTHER_SLICES, Topic.OTHER_CAUSES, Topic.SINCE, Topic.PERIOD)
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


@dataclass(frozen=True)
class Story:
    """What was loaded for a group. The template `alert.html` reads the properties."""

    group: IncidentGroup
    now: datetime
    since: str
    consumers: list[DatasetConsumer]
    facts: dict[Topic, Fact]
    gates: list[GateState]
    still_failing: set[tuple[str, str]]  # the datasets and consumers at those gates whose data does not pass yet
    bad_downstream: str  # the periods that a closed alert has left there
    cause: IncidentRecord | None  # that it is folded under
    maintenance: str | None
    recent_silences: list[Silence]  # of any incident
    notes: list[Note]
    deliveries: list[Delivery]

    @property
    def is_open(self) -> bool:
        """Whether anything of it is still open, downstream too."""
        return bool(self.group.open_with_folded)

    @property
    def holds(self) -> list[GateState]:
        return [state for state in self.gates if state.is_held]

    @property
    def standing(self) -> str:
        """Whether it is open, since when, and who has taken it on. If it is closed: when, and why."""
        parts, held = self.group.parts, held_consumers(self.gates)
        if self.group.open:
            text = f"Open since {words.moment(min(part.opened_at for part in parts))}."
            text += f" Held from {held}." if held else ""
        else:
            closed_at = words.moment(max(filter(None, (part.resolved_at for part in parts))))
            text = f"Closed at {closed_at}: {describe_ending(parts, self.gates)}."
            if below := self.group.open_with_folded:
                text += f" Still open downstream: {words.listing(dict.fromkeys(child.dataset for child in below), 3)}."
        answered = [part for part in self.group.open or parts if part.acknowledged_by]
        times = {note.author: note.at for note in self.notes if note.kind == "acknowledged"}
        for name, (first, *_) in grouped(answered, lambda part: part.acknowledged_by).items():
            at = times.get(name) or first.acknowledged_at
            text += f" Acknowledged by {name}{f' at {words.moment(at)}' if at else ''}."
        return text

    @property
    def open_cause(self) -> IncidentRecord | None:
        return self.cause if self.cause and not self.cause.resolved_at and self.group.open else None

    @property
    def next_step(self) -> str:
        """The one thing to do now."""
        lead, parts = self.group.lead, self.group.open
        if cause := self.open_cause:
            return f"Start with its cause upstream: {title_of(cause)}."
        if all(part.only_gate_remains for part in parts) and (waiting := [each for each in self.gates if each.command]):
            gate = waiting[0]
            first = f"{gate.dataset} still fails. Repair it, then run" if gate[:2] in self.still_failing else "Run"
            return f"{first} the gate again: `{gate.command}`."
        if not parts:
            return self._after_closing()
        if edit := next((part.edit_needed for part in parts if part.edit_needed), None):
            return edit
        if lead.kind == "upkeep":
            return f"See what is held or in quarantine for {lead.dataset}."
        if lead.is_accepted:
            return self._after_accepting()
        usual = "Repair the data." if self.holds else "Repair the data, or say with a verdict that it is right."
        if lead.state == "unknown":
            usual = "Mend what keeps the check from being judged. This closes once it passes."
        advice = (self.advice.get(topic.value) for topic in (Topic.TO_DO, Topic.RUNBOOK, Topic.DIAGNOSIS))
        step = next(filter(None, advice), usual)
        if deploy := next((part for part in parts if part.is_deploy), None):
            step = f"Take back the change to the SQL of {deploy.dataset}, or accept it with the verdict New normal."
        return f"{step.rstrip('.')}. Then run the gate again for {held_consumers(self.gates)}." if self.holds else step

    def _after_accepting(self) -> str:
        if not (hold := next((state.offer for state in self.holds), None)):
            return "Nothing. It was accepted, and closes once the check passes."
        return f"A verdict publishes nothing. To publish {hold.snapshot} as it is: `{override_command(hold)}`."

    def _after_closing(self) -> str:
        parts = self.group.parts
        if periods := unrepaired_labels(parts):
            return f"Reload {words.listing(periods)}, which is still bad, or accept it with the verdict Expected."
        if self.bad_downstream:
            return f"Still bad downstream: {self.bad_downstream}"
        if self.is_open:
            return "See the incidents downstream that are still open."
        lacks_verdict = any(part.kind == "check" and part.severity != "info" and not part.verdict for part in parts)
        return "Say whether this alert was right." if lacks_verdict else "Nothing."

    @property
    def advice(self) -> dict[str, str]:
        """The facts that say what to do."""
        return {topic.value: fact.text for topic, fact in self.facts.items() if topic in ADVICE and not fact.is_routine}

    @property
    def traced(self) -> dict[str, str]:
        """The facts that say where the fault began, and what it reaches."""
        return {
            topic.value: fact.text
            for topic, fact in self.facts.items()
            if topic in LEADING_HEADINGS and topic != Topic.DIFF
        }

    @property
    def known(self) -> dict[str, str]:
        """The facts that the page has no other place for."""
        shown = {*self.advice, *self.traced, *SHOWN_ELSEWHERE}
        shown |= {Topic.HELD} if any(not state.is_routine for state in self.gates) else set()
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
        incidents: list[IncidentName] = [*self.group.parts, *self.group.folded]
        covering = {silence.id for silence in self.recent_silences if any(map(silence.covers, incidents))}
        return [batch for batch in batches(self.recent_silences) if covering.intersection(batch.ids)]

    @property
    def silenced_until(self) -> datetime | None:
        return max((batch.first.ends_at for batch in self.silences if batch.first.is_active(self.now)), default=None)

    @property
    def reach(self) -> list[str]:
        """What a silence that is set on the group would cover."""
        return [describe_scope(incident) for incident in self.group.open_with_folded]

    @property
    def timeline(self) -> list[TimelineEntry]:
        return timeline_of(self.group.parts, self.notes)


def facts_of(db: Db, context: Context, group: IncidentGroup) -> Facts:
    config, graph = context.config, current_graph(db, context.config)
    return Facts(db, config, graph, sql_lineage(db, config, graph).columns, context.clock(), group.parts, group.folded)


def story_of(facts: Facts, group: IncidentGroup) -> Story:
    numbers = [part.id for part in group.parts]
    since = words.moment(min(part.opened_at for part in group.parts))
    if dataset := facts.config.datasets.get(group.lead.dataset):
        since = f"{', up to '.join(period_labels(dataset, group.parts))}. Found at {since}"
    names = {gate.dataset for gate in facts.gates if gate.command}
    at_gates = t.incidents.find(facts.db, dataset=names, kind="check", resolved_at=None, gated=True) if names else []
    return Story(
        group=group,
        now=facts.now,
        since=since,
        consumers=facts.consumers,
        facts=facts.by_topic(),
        bad_downstream="" if group.open else still_bad_downstream(facts),
        gates=facts.gates,
        still_failing={(each.dataset, each.consumer) for each in at_gates if not each.only_gate_remains},
        cause=t.incidents.last(facts.db, id=group.lead.cause_id) if group.lead.cause_id else None,
        maintenance=facts.config.maintenance_of(group.lead.dataset, facts.now),
        recent_silences=recent_silences(facts.db, facts.now),
        notes=t.notes.newest_first(facts.db, SHOWN_EVENTS, incident_id=numbers).rows[::-1],
        deliveries=deliveries_of(facts.db, numbers, SHOWN_EVENTS),
    )


def explain_incident(db: Db, context: Context, number: int) -> Json:
    """Return one incident's public fields and its story, as `ebbline explain --json` prints them."""
    incident = find_incident(db, number)
    group = IncidentGroup([incident], folded_under(db, [incident]))
    story = story_of(facts_of(db, context, group), group)
    shown_children = sorted(child.id for child in group.folded)[:SHOWN_EVENTS]
    active = [silence for silence in story.recent_silences if silence.is_active(story.now)]
    of_delivery = "channel event status attempts created_at sent_at error"
    return {
        **asdict(incident_of(incident)),
        "title": title_of(incident),
        "standing": story.standing,
        "next": story.next_step,
        "told": story.told,
        "facts": {topic.value: fact.text for topic, fact in story.facts.items() if topic not in CODE_HEADINGS},
        "consumers": [str(consumer) for consumer in story.consumers],
        "silence": why_silenced(active, incident) or story.maintenance,
        "details": {
            key: value
            for key, value in (incident.details or {}).items()
            if key not in ("result_id", "slice", "upstream", "deployed")
        },
        "folded": [asdict(incident_of(child)) for child in t.incidents.find(db, id=shown_children)],
        "timeline": [select_fields(note, "at kind text author") for note in story.notes],
        "deliveries": [{"id": delivery.uid} | select_fields(delivery, of_delivery) for delivery in story.deliveries],
    }
