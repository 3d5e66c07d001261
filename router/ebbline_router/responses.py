"""What a person's word does to an incident. It covers the failure as it is at the time."""

from datetime import datetime

from ebbline_router.incidents import Incident, Notice, Occurrence
from ebbline_router.news import FaultsOf, unseen
from ebbline_router.terms import Verdict


def failing_now(incident: Incident) -> list[int]:
    """The results of the snapshot that is quoted, and of the periods that keep the incident open."""
    keeping_open = {incident.latest, *map(datetime.fromisoformat, incident.restated)}
    return [
        number
        for each in incident.occurrences
        if each.snapshot == incident.snapshot or (not each.fate and each.period_start in keeping_open)
        for number in each.result_ids
    ]


def acknowledge(incident: Incident, author: str, text: str | None, now: datetime) -> Incident:
    """The first one stands. One that comes after the recovery is recorded, and changes nothing else."""
    if incident.acknowledged_by:
        return incident.noting(now, "note", text, author) if text else incident
    return incident.noting(now, "acknowledged", f"Acknowledged. {text or ''}".strip(), author)._replace(
        status="resolved" if incident.resolved_at else "acknowledged",
        acknowledged_by=author,
        acknowledged_at=incident.acknowledged_at or now,
        acknowledged_results=failing_now(incident),
    )


def judge(
    incident: Incident, verdict: Verdict | None, author: str, text: str | None, faults_of: FaultsOf, now: datetime
) -> Incident:
    """None withdraws the verdict."""
    said, covered = f"Verdict: {verdict}." if verdict else "Verdict withdrawn.", failing_now(incident)
    incident = incident.noting(now, "verdict", f"{said} {text or ''}".strip(), author)
    incident = incident._replace(
        verdict=verdict, judged_results=covered if verdict else None, edit_needed=None, outdated_verdict=None
    )
    lasting = faults_of(covered) if verdict == "new-normal" else []

    def limit_lesson(each: Occurrence) -> Occurrence:
        """A new normal is the failure that lasts. Whatever else failed on the way is no new level."""
        others = unseen(lasting, faults_of(each.result_ids)) if lasting else []
        return each if each.episode_id else each._replace(untaught=[fault.slice for fault in others] or None)

    incident = incident.with_each(limit_lesson)
    closes = verdict == "new-normal" and incident.learned and not incident.resolved_at
    return incident.closed(now, "new_normal") if closes else incident


def needs_edit(incident: Incident) -> bool:
    """Whether it was called the new normal, and a fixed limit keeps it failing."""
    fails = incident.kind == "check" and incident.state == "fail" and not incident.awaits_gate
    return incident.verdict == "new-normal" and not incident.resolved_at and fails


def ask_for_edit(incident: Incident, edit: str, now: datetime) -> Incident:
    return incident.noting(now, "edit_needed", edit)._replace(edit_needed=edit)


def is_no_longer_accepted(incident: Incident) -> bool:
    return incident.closed_as == "new_normal" and incident.verdict != "new-normal"


def reopen(incident: Incident, has_successor: bool, now: datetime) -> Incident:
    if has_successor:
        return incident.noting(now, "verdict", "It stays closed, since a later incident of this check is open.")
    return incident.noting(now, "reopened", "Open again: it is no longer accepted as the new normal.")._replace(
        status="acknowledged" if incident.acknowledged_by else "open",
        resolved_at=None,
        closed_as=None,
        to_route=True,
        notice=Notice.OWED if incident.notice == Notice.RECORDED else incident.notice,
    )
