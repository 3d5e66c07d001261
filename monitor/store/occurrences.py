"""The snapshots on which an incident failed: what became of each, and which verdict holds for it."""

from collections.abc import Iterable
from enum import StrEnum

import sqlalchemy as sa

from monitor.store.connection import Db, Record, among, fields, insert, update
from monitor.store.tables import episodes, incidents, occurrences, snapshots

ACCEPTING = ("false-alarm", "expected", "new-normal")  # the verdicts that say that the data is right
VERDICT = sa.func.coalesce(episodes.c.verdict, incidents.c.verdict)
OCCURRENCES = (
    sa.select(
        occurrences,
        *incidents.c["check", "consumer"],
        VERDICT.label("verdict"),
        snapshots.c.name.label("snapshot"),
        snapshots.c.period.label("label"),
        *snapshots.c["period_start", "location"],
    )
    .select_from(occurrences)
    .join(incidents)
    .join(snapshots)
    .outerjoin(episodes, episodes.c.id == occurrences.c.episode_id)
    .order_by(occurrences.c.period, occurrences.c.snapshot_id, occurrences.c.incident_id)
)


class Fate(StrEnum):
    SUPERSEDED = "superseded"  # the period has passed since, or failed on a later snapshot
    UNREPAIRED = "unrepaired"  # it still failed when a later period closed the incident


def of_incident(db: Db, number: int) -> list[Record]:
    return list(db.execute(OCCURRENCES.where(occurrences.c.incident_id == number)))


def in_periods(db: Db, dataset: str, periods: Iterable[int]) -> list[Record]:
    return list(db.execute(OCCURRENCES.where(incidents.c.dataset == dataset, among(occurrences.c.period, periods))))


def still_bad(db: Db, dataset: str) -> list[Record]:
    """The failures that nobody has repaired or accepted, of open incidents and of those that a later period closed."""
    stands = occurrences.c.fate.is_(None) & incidents.c.resolved_at.is_(None)
    bad = (stands | (occurrences.c.fate == Fate.UNREPAIRED)) & sa.func.coalesce(VERDICT, "").not_in(ACCEPTING)
    of_run = snapshots.c.location.is_(None)
    return list(
        db.execute(OCCURRENCES.where(incidents.c.dataset == dataset, occurrences.c.state == "fail", bad, of_run))
    )


def change(db: Db, occurrence: Record, **values: object) -> None:
    db.execute(occurrences.update().filter_by(**fields(occurrence, "incident_id", "snapshot_id")).values(**values))


def refresh_unrepaired(db: Db, number: int) -> Record:
    left = [row for row in of_incident(db, number) if row.fate == Fate.UNREPAIRED and row.verdict not in ACCEPTING]
    return update(db, incidents, number, unrepaired=list(dict.fromkeys(row.label for row in left)) or None)


def end_episode(db: Db, incident: Record) -> None:
    """Leave the incident's verdict with the snapshots on which it was given."""
    kept = fields(incident, "verdict", "severity", "owner", "alert_group", "routed_at", "rule_version_id")
    episode = insert(db, episodes, incident_id=incident.id, opened_at=incident.news_at or incident.opened_at, **kept)
    db.execute(occurrences.update().filter_by(incident_id=incident.id, episode_id=None).values(episode_id=episode.id))
