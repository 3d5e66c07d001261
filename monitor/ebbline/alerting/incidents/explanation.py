"""Why an incident did or did not page."""

from collections.abc import Sequence
from dataclasses import asdict

from ebbline.alerting.alerts.facts import Facts
from ebbline.alerting.alerts.routing import silences_in_force
from ebbline.alerting.incidents.listing import incident_of
from ebbline.common.views import Json, pick
from ebbline.store import tables as t
from ebbline.store.alerts import deliveries_of
from ebbline.store.context import Context
from ebbline.store.incidents import find_incident
from ebbline.store.lineage import current_graph
from ebbline.store.records import Delivery
from ebbline.store.table import Db
from ebbline_router.incidents import Incident, title_of
from ebbline_router.message import QUERY
from ebbline_router.silences import silence_of

SHOWN_EVENTS = 200
NOTICES = {
    "owed": "It has not been routed yet.",
    "waiting": "Nobody has been told yet: the notice waits for upstream, for 2 minutes if critical and 15 if warn.",
    "folded": "Nobody was paged for it, because the alert of its upstream cause was delivered.",
    "silenced": "It is silenced. If it still fails when the silence ends, it is sent then.",
    "digest": "It waits for its owner's next digest.",
    "unrouted": "Nothing was sent, because its owner has no channel for this severity.",
    "recorded": "It is recorded only: nobody was told.",
}


def who_was_told(incidents: Sequence[Incident], sent: Sequence[Delivery]) -> str:
    reached = sorted({each.channel for each in sent if each.status == "sent"})
    stuck = sorted({each.channel for each in sent if each.status in ("pending", "dead", "dismissed")})
    outcomes = {"Delivered": reached, "Not delivered": stuck}
    said = [f"{outcome} to {', '.join(channels)}." for outcome, channels in outcomes.items() if channels]
    notices = {each.notice for each in incidents}
    return " ".join([*said, NOTICES.get(notices.pop(), "") if len(notices) == 1 else ""]).strip()


def explain_incident(db: Db, context: Context, number: int) -> Json:
    row, sent, config = find_incident(db, number), deliveries_of(db, [number], SHOWN_EVENTS), context.config
    timeline = t.notes.newest_first(db, SHOWN_EVENTS, incident_id=number).rows[::-1]
    facts = Facts(db, config, current_graph(db, config), now := context.clock())
    shown = "channel event status attempts created_at sent_at error"
    return {
        **asdict(incident_of(row)),
        "title": title_of(row.dataset, row.check, row.consumer),
        "told": who_was_told([row], sent),
        "facts": {heading: text for heading, text in facts.about([row]).items() if heading != QUERY},
        "consumers": facts.consumers(facts.datasets_of([row])),
        "silence": silence_of(silences_in_force(db, now), row) or config.maintenance_of(row.dataset, now),
        "details": {key: value for key, value in (row.details or {}).items() if key not in ("result_id", "slice")},
        "folded": [asdict(incident_of(child)) for child in t.incidents.find(db, cause_id=number)[:SHOWN_EVENTS]],
        "timeline": [pick(note, "at kind text author") for note in timeline],
        "deliveries": [{"id": each.uid} | pick(each, shown) for each in sent],
    }
