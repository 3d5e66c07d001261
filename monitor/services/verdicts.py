"""Takes what people say of an incident. An acknowledgement or a verdict covers the failure as it is at the time."""

from datetime import datetime

import sqlalchemy as sa

from monitor.evaluation.advice import edit_to_accept, refresh_advice
from monitor.evaluation.faults import read_faults
from monitor.secrets import scrub
from monitor.store import occurrences
from monitor.store.connection import Db, Record, insert, update
from monitor.store.tables import alert_incidents, alerts, dataset_states, incidents, results, rules, verdicts
from monitor.store.timeline import close, note
from router.news import unseen
from router.notices import Notice


def _failing_now(db: Db, row: Record) -> list[int]:
    """The results of the snapshot that is quoted, and of the periods that keep the incident open."""
    keeping_open = {row.latest, *map(datetime.fromisoformat, row.restated)}
    return [
        number
        for each in occurrences.of_incident(db, row.id)
        if each.snapshot == row.snapshot or (not each.fate and each.period_start in keeping_open)
        for number in each.result_ids
    ]


def acknowledge(db: Db, row: Record, author: str, text: str | None, now: datetime) -> Record:
    if row.status != "open" and row.acknowledged_by == author and not text:
        return row
    note(db, row.id, now, "acknowledged", scrub(f"Acknowledged. {text or ''}".strip()), author)
    return update(
        db,
        incidents,
        row.id,
        status="resolved" if row.resolved_at else "acknowledged",
        acknowledged_by=author,
        acknowledged_at=row.acknowledged_at or now,
        acknowledged_results=_failing_now(db, row),
    )


def judge(db: Db, row: Record, verdict: str | None, author: str, text: str | None, now: datetime) -> Record:
    if row.verdict == verdict and not text:
        return row
    insert(db, verdicts, incident_id=row.id, verdict=verdict, note=text, author=author, at=now)
    said = f"Verdict: {verdict}." if verdict else "Verdict withdrawn."
    note(db, row.id, now, "verdict", f"{said} {text or ''}".strip(), author)
    covered = _failing_now(db, row) if verdict else None
    row = update(db, incidents, row.id, verdict=verdict, judged_results=covered, edit_needed=None)
    _limit_lesson(db, row)
    if verdict == "new-normal" and not row.resolved_at:
        _accept(db, row, now)
    elif verdict != "new-normal" and row.closed_as == "new_normal":
        _reopen(db, row, now)
    own_alerts = sa.select(alert_incidents.c.alert_id).filter_by(incident_id=row.id)
    db.execute(alerts.update().where(alerts.c.id.in_(own_alerts)).values(to_route=True))
    db.execute(dataset_states.update().filter_by(dataset=row.dataset).values(recheck=True))
    refresh_advice(db, row.dataset, row.check)
    return occurrences.refresh_unrepaired(db, row.id)


def _limit_lesson(db: Db, row: Record) -> None:
    """A new normal is the failure that lasts. Whatever else failed on the way is no new level."""
    lasting = read_faults(db, row.judged_results) if row.verdict == "new-normal" else None
    for each in occurrences.of_incident(db, row.id):
        if not each.episode_id and (lasting or each.untaught):
            others = unseen(lasting, read_faults(db, each.result_ids)) if lasting else []
            occurrences.change(db, each, untaught=[fault.slice for fault in others] or None)


def _accept(db: Db, row: Record, now: datetime) -> None:
    if row.learned:
        close(db, row, now, "new_normal")
    elif row.kind == "check" and row.state == "fail" and not row.awaits_gate:
        edit = edit_to_accept(db, row.dataset, row.check, row.judged_results)
        note(db, row.id, now, "edit_needed", edit)
        update(db, incidents, row.id, edit_needed=edit)


def _reopen(db: Db, row: Record, now: datetime) -> None:
    rule = {"dataset": row.dataset, "check": row.check}
    quoted = db.execute(results.select().filter_by(id=row.details["result_id"])).first()
    if quoted and (columns := (quoted.evidence or {}).get("columns")):
        db.execute(rules.update().filter_by(**rule).values(accepted_schema=columns))
    if db.execute(incidents.select().filter_by(**rule, consumer=row.consumer, resolved_at=None)).first():
        note(db, row.id, now, "verdict", "It stays closed, since a later incident of this check is open.")
        return
    note(db, row.id, now, "reopened", "Open again: it is no longer accepted as the new normal.")
    update(
        db,
        incidents,
        row.id,
        status="acknowledged" if row.acknowledged_by else "open",
        resolved_at=None,
        closed_as=None,
        to_route=True,
        notice=Notice.OWED if row.notice == Notice.RECORDED else row.notice,
    )
