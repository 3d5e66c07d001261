"""An incident's title, start and end, and its events, which are only ever added to."""

from datetime import datetime
from typing import Any

from monitor.store.connection import Db, Record, update
from monitor.store.tables import incident_events, incidents
from router.notices import Notice
from router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX

CLOSINGS = {
    "recovered": "Recovered.",
    "rule_changed": "Closed because the rule changed. That is no evidence of a repair.",
    "level_changed": "Closed because the baseline moved to the new level. That is no evidence of a repair.",
    "new_normal": "Closed: accepted as the new normal.",
    "measured_again": "Closed: the check can be measured again.",
    "judged_early": "Closed: `--as-of` had it judged on periods that were still to come.",
}


def opening(now: datetime) -> dict[str, Any]:
    flags = {"gated": False, "learned": False, "escalated": False, "to_route": True}
    return {
        "status": "open",
        "opened_at": now,
        "owed_at": now,
        "notice": Notice.OWED,
        "passes": 0,
        "restated": [],
        **flags,
    }


def told_again(now: datetime) -> dict[str, Any]:
    """Whoever acknowledged the lesser trouble has not seen this one."""
    unanswered = {"status": "open", "acknowledged_by": None, "acknowledged_results": None}
    return {"notice": Notice.OWED, "owed_at": now, "to_route": True, "escalated": False, **unanswered}


def note(db: Db, incident: int, at: datetime, kind: str, text: str, author: str | None = None) -> None:
    db.execute(
        incident_events.insert(), {"incident_id": incident, "at": at, "kind": kind, "text": text, "author": author}
    )


def close(db: Db, incident: Record, at: datetime, closed_as: str, detail: str = "") -> Record:
    note(db, incident.id, at, closed_as, f"{CLOSINGS[closed_as]} {detail}".strip())
    return update(db, incidents, incident.id, status="resolved", resolved_at=at, closed_as=closed_as, to_route=True)


def title_of(incident: Record) -> str:
    """The incident of a source has its owner in place of a consumer."""
    plain = incident.consumer == DEFAULT_CONSUMER or incident.dataset.startswith(SOURCE_PREFIX)
    return f"{incident.dataset}.{incident.check}" + ("" if plain else f" for {incident.consumer}")
