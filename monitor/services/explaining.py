"""Why an incident did or did not page, and why a gate decided as it did."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from monitor.alerts.facts import Facts
from monitor.alerts.lineage import current_graph
from monitor.alerts.silencing import active_silences, silence_over
from monitor.config.consumers import Consumer
from monitor.context import Context
from monitor.errors import NotFound
from monitor.evaluation.evidence import judge_again
from monitor.evaluation.results import RESULTS, result_of
from monitor.evaluation.versions import check_of
from monitor.gates import policy, quarantine
from monitor.gates.publications import DECISIONS
from monitor.services.incidents import find, incident_of
from monitor.store.connection import Db, Record, among, fields
from monitor.store.tables import (
    alert_incidents,
    decisions,
    deliveries,
    incident_events,
    incidents,
    results,
    rule_versions,
)
from monitor.store.timeline import title_of
from router.message import QUERY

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


def explain_incident(db: Db, context: Context, number: int) -> dict[str, Any]:
    row = find(db, number)
    events = sa.select(*incident_events.c["at", "kind", "text", "author"]).filter_by(incident_id=number)
    timeline = db.execute(events.order_by(incident_events.c.id.desc()).limit(SHOWN_EVENTS)).mappings().all()[::-1]
    columns = deliveries.c["channel", "event", "status", "attempts", "created_at", "sent_at", "error"]
    own = sa.select(deliveries.c.uid.label("id"), *columns).join(
        alert_incidents, alert_incidents.c.alert_id == deliveries.c.alert_id
    )
    own = own.where(alert_incidents.c.incident_id == number).order_by(deliveries.c.id.desc()).limit(SHOWN_EVENTS)
    sent = db.execute(own).mappings().all()[::-1]
    reached = sorted({entry["channel"] for entry in sent if entry["status"] == "sent"})
    stuck = sorted({entry["channel"] for entry in sent if entry["status"] in ("pending", "dead", "dismissed")})
    outcomes = {"Delivered": reached, "Not delivered": stuck}
    told = [f"{outcome} to {', '.join(channels)}." for outcome, channels in outcomes.items() if channels]
    below = db.execute(incidents.select().filter_by(cause_id=number).order_by(incidents.c.id).limit(SHOWN_EVENTS))
    facts = Facts(db, context.config, current_graph(db, context.config), context.clock())
    return {
        **asdict(incident_of(row)),
        "title": title_of(row),
        "told": " ".join([*told, NOTICES.get(row.notice, "")]).strip(),
        "facts": {heading: text for heading, text in facts.about([row]).items() if heading != QUERY},
        "consumers": facts.consumers([row.dataset]),
        "silence": silence_over(active_silences(db, facts.now), context.config, row, facts.now),
        "details": {key: value for key, value in (row.details or {}).items() if key not in ("result_id", "slice")},
        "folded": [asdict(incident_of(child)) for child in below],
        "timeline": [dict(event) for event in timeline],
        "deliveries": [dict(entry) for entry in sent],
    }


def explain_decision(db: Db, number: int) -> dict[str, Any]:
    """Judge the stored measurements again, under the rule versions and the consumer's policy of that time."""
    if not 0 < number < 2**63 or not (row := db.execute(DECISIONS.where(decisions.c.id == number)).first()):
        raise NotFound(f"no gate decision gate-{number}")
    stored = db.execute(
        RESULTS.add_columns(rule_versions.c.definition).where(among(results.c.id, row.result_ids))
    ).all()
    checks = {result.rule_version_id: result.definition for result in stored}
    rules = {version: check_of(definition) for version, definition in checks.items()}
    judgements = []
    for result in stored:
        check = rules[result.rule_version_id]
        judgement = judge_again(check, result)
        judgements.append(
            policy.GateResult(check.metric.marks_rows, judgement.state, check.severity_for(row.consumer, judgement))
        )
    consumer = Consumer.model_validate(row.policy)
    within = bool(row.quarantine) and not quarantine.beyond(row.quarantine, consumer.quarantine)
    replayed = policy.rule(consumer.on_failure, judgements, within).decision
    return decision_summary(row) | {
        "policy": row.policy,
        "replayed_decision": replayed,
        "rules": {result.check: {"version": result.version, **result.definition} for result in stored},
        "results": [asdict(result_of(result)) for result in stored],
    }


def decision_summary(row: Record) -> dict[str, Any]:
    return {
        "id": f"gate-{row.id}",
        **fields(row, "dataset", "consumer", "snapshot", "period", "decision", "response", "quality", "location"),
        **fields(row, "fingerprint", "author", "reason", "decided_at", "notes", "diagnosis", "quarantine"),
    }
