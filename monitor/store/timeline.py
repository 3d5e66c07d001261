"""An incident's events, which are only ever added to, and its end."""

from datetime import datetime

from monitor.store.connection import Db, Record, update
from monitor.store.tables import incident_events, incidents

CLOSINGS = {
    "recovered": "Recovered.",
    "rule_changed": "Closed because the rule changed. That is no evidence of a repair.",
    "level_changed": "Closed because the baseline moved to the new level. That is no evidence of a repair.",
    "new_normal": "Closed: accepted as the new normal.",
    "measured_again": "Closed: the check can be measured again.",
}


def note(db: Db, incident: int, at: datetime, kind: str, text: str, author: str | None = None) -> None:
    db.execute(
        incident_events.insert(), {"incident_id": incident, "at": at, "kind": kind, "text": text, "author": author}
    )


def close(db: Db, incident: Record, at: datetime, closed_as: str, detail: str = "") -> Record:
    note(db, incident.id, at, closed_as, f"{CLOSINGS[closed_as]} {detail}".strip())
    return update(db, incidents, incident.id, status="resolved", resolved_at=at, closed_as=closed_as, to_route=True)
