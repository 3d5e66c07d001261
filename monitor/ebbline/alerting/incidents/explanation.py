"""Says why an incident did or did not page."""

from dataclasses import asdict

from ebbline.alerting.alerts.facts import Facts, Topic
from ebbline.alerting.incidents.groups import IncidentGroup
from ebbline.alerting.incidents.listing import incident_of
from ebbline.alerting.incidents.story import SHOWN_EVENTS, story_of
from ebbline.common.views import Json, select_fields
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph
from ebbline.store.table import Db
from ebbline_router.incidents import title_of
from ebbline_router.silences import why_silenced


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
        "facts": {topic.value: fact.text for topic, fact in story.facts.items() if topic is not Topic.BAD_ROWS},
        "consumers": [str(consumer) for consumer in story.consumers],
        "silence": why_silenced(active, incident) or story.maintenance,
        "details": {key: value for key, value in (incident.details or {}).items() if key not in ("result_id", "slice")},
        "folded": [asdict(incident_of(child)) for child in t.incidents.find(db, cause_id=number)[:SHOWN_EVENTS]],
        "timeline": [select_fields(note, "at kind text author") for note in story.notes],
        "deliveries": [{"id": delivery.uid} | select_fields(delivery, of_delivery) for delivery in story.deliveries],
    }
