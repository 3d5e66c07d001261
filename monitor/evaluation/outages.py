"""A source that is down is one incident for each owner, in place of one for each check."""

from collections import defaultdict
from typing import Any

from monitor.config.model import Config
from monitor.errors import SourceDown
from monitor.evaluation.model import Evaluation
from monitor.secrets import scrub
from monitor.store.connection import Db, insert, update
from monitor.store.tables import incidents
from monitor.store.timeline import close, note, opening, told_again
from router.incidents import Step
from router.terms import RANK, SOURCE_PREFIX, highest


def track_outages(db: Db, config: Config, evaluation: Evaluation) -> None:
    severities: dict[tuple[str, str], list[str]] = defaultdict(list)
    messages, now = {}, evaluation.now
    for measured in evaluation.checks:
        if isinstance(error := measured.error, SourceDown):
            source, judgement = SOURCE_PREFIX + error.source, measured.outcomes[evaluation.newest, ""].judgement
            owner, messages[source] = config.owner_of(evaluation.name, measured.name), scrub(str(error))
            severities[source, owner] += [measured.check.severity_for(name, judgement) for name in evaluation.consumers]
    reached = {SOURCE_PREFIX + name for name in evaluation.reached if name}
    if not (sources := reached | messages.keys()):
        return
    unresolved = incidents.select().where(incidents.c.dataset.in_(sources), incidents.c.resolved_at.is_(None))
    known = {(row.dataset, row.consumer): row for row in db.execute(unresolved)}
    for row in known.values():
        if row.dataset in reached:
            close(db, row, now, Step.RECOVERED, "The source answers again.")
    for (source, owner), listed in severities.items():
        severity, start = highest(listed), evaluation.dataset.starts(evaluation.newest)
        values: dict[str, Any] = {"message": messages[source], "latest": start, "until": now, "seen_at": now}
        if incident := known.get((source, owner)):
            raised = told_again(now) | {"severity": severity} if RANK[severity] > RANK[incident.severity] else {}
            update(db, incidents, incident.id, **values, **raised)
            continue
        values |= {"kind": "source", "dataset": source, "check": "reachable", "consumer": owner, "owner": owner}
        values |= {"state": "unknown", "severity": severity, "since": start, "limits": "", "alert_group": source}
        note(db, insert(db, incidents, **opening(now), **values).id, now, Step.OPEN, f"Opened: {messages[source]}")
