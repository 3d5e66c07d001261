"""Each consumer's published pointer: reading through it, and the few ways in which it moves."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.config.model import Dataset
from monitor.context import Context
from monitor.errors import EbblineError, NotFound
from monitor.evaluation.results import RESULTS, as_number
from monitor.evaluation.versions import type_of
from monitor.gates.candidates import Candidate
from monitor.store.connection import Db, Record, among, fields, insert, upsert
from monitor.store.tables import decisions, incidents, publications, results, rule_versions, snapshots
from monitor.store.timeline import note

DECISIONS = sa.select(
    decisions,
    snapshots.c.name.label("snapshot"),
    snapshots.c.created_at.label("offered_at"),
    *snapshots.c["period", "period_start", "rows", "newest_row"],
).join(snapshots)
PUBLISHED = DECISIONS.join(publications, publications.c.decision_id == decisions.c.id)
CARRIED = (
    "snapshot_id",
    "dataset",
    "consumer",
    "location",
    "fingerprint",
    "result_ids",
    "policy",
    "diagnosis",
    "quality",
    "quarantine",
)


@dataclass(frozen=True, kw_only=True)
class Publication:
    """What a consumer should read now, and how far to trust it."""

    dataset: str
    consumer: str
    snapshot: str
    period: str
    location: str
    fingerprint: str | None
    intact: bool | None  # None where no file was hashed again, as for rows in a source that can change
    published_at: datetime
    age_seconds: float
    stale: bool
    quality: str
    completeness: float | None
    rows: int | None
    held_snapshot: str | None
    notes: list[str]


def current(db: Db, dataset: str, consumer: str) -> Record:
    return db.execute(PUBLISHED.where(publications.c.dataset == dataset, publications.c.consumer == consumer)).first()


def point_at(db: Db, decision: Record, period_start: datetime) -> None:
    place = {"dataset": decision.dataset, "consumer": decision.consumer}
    first = db.execute(sa.select(publications.c.first_period_start).filter_by(**place)).scalar()
    upsert(db, publications, [place | {"decision_id": decision.id, "first_period_start": first or period_start}])


def refuse_older(published: Record, name: str, period_start: datetime, snapshot_id: int | None) -> None:
    """Within a period, snapshots are as old as their first offer."""
    if published and (period_start, snapshot_id or float("inf")) < (published.period_start, published.snapshot_id):
        raise EbblineError(
            f"{name} is older than {published.snapshot} ({published.period}), which {published.consumer} already "
            "reads. Only `ebbline rollback` moves a publication back."
        )


def age_of(dataset: Dataset, published: Record, now: datetime) -> timedelta:
    """From the newest row where that is known. Publishing a snapshot again does not make it younger."""
    ended = dataset.starts(dataset.period_at(published.period_start) + 1)
    since: datetime = published.newest_row or min(ended, published.offered_at)
    return max(now - since, timedelta(0))


def freshness_limit(dataset: Dataset) -> timedelta | None:
    return min(
        (limit for check in dataset.checks.values() if (limit := check.rule.age_limit) is not None), default=None
    )


def max_age(dataset: Dataset, consumer: str, holding: bool = False) -> timedelta:
    """Unless it is stated: two periods, or while a newer snapshot is held, the dataset's own freshness limit."""
    usual = 2 * dataset.period.nominal + dataset.due_after
    return dataset.consumers[consumer].max_age or (holding and freshness_limit(dataset)) or usual


def last_decision(db: Db, dataset: str, consumer: str) -> Record:
    own = DECISIONS.where(decisions.c.dataset == dataset, decisions.c.consumer == consumer)
    return db.execute(own.order_by(decisions.c.id.desc()).limit(1)).first()


def read_publication(context: Context, name: str, consumer: str, now: datetime, verify: bool = True) -> Publication:
    context.config.consumer(name, consumer)
    dataset = context.config.dataset(name)
    with context.store.read() as db:
        if not (row := current(db, name, consumer)):
            raise NotFound(f"nothing of {name} has been published to {consumer}")
        last = last_decision(db, name, consumer)
        judged = db.execute(
            RESULTS.add_columns(rule_versions.c.definition).where(among(results.c.id, row.result_ids))
        ).all()
    shares = [as_number(r.value_exact) for r in judged if type_of(r.definition).measures_completeness]
    known = [share for share in shares if share is not None]
    completeness = min(known) if known and len(known) == len(shares) else None
    if row.quarantine and row.quality == "partial":
        completeness = (1.0 if completeness is None else completeness) * (1 - row.quarantine["row_share"])
    age, intact = age_of(dataset, row, now), None
    if verify and Path(row.location).is_absolute():
        intact = Candidate(row.location, row.fingerprint).is_unchanged(context.config, name, 0)
    return Publication(
        **fields(row, "dataset", "consumer", "snapshot", "period", "location", "fingerprint"),
        intact=intact,
        published_at=row.decided_at,
        age_seconds=age.total_seconds(),
        stale=age > max_age(dataset, consumer, last.decision == "hold"),
        quality=last.quality if last.snapshot_id == row.snapshot_id else row.quality,
        completeness=completeness,
        rows=row.quarantine["kept_rows"] if row.quality == "partial" else row.rows,
        held_snapshot=last.snapshot if last.decision == "hold" else None,
        notes=[f"{r.check}: {r.message}" for r in judged if r.state != "pass"][:20] + row.notes,
    )


def before(db: Db, published: Record) -> Record:
    """The publication that this one replaced, passing over repeats of the same snapshot."""
    earlier = published
    while earlier and earlier.snapshot_id == published.snapshot_id:
        earlier = earlier.previous_id and db.execute(DECISIONS.where(decisions.c.id == earlier.previous_id)).first()
    return earlier


def _republish(db: Db, basis: Record, now: datetime, **changes: Any) -> Record:
    values = fields(basis, *CARRIED) | {"decision": "publish", "decided_at": now} | changes
    point_at(db, decision := insert(db, decisions, **values), basis.period_start)
    return decision


def rollback(context: Context, name: str, consumer: str, author: str, reason: str) -> str:
    """Return the snapshot that is published again."""
    context.config.consumer(name, consumer)
    with context.store.write() as db:
        if not (published := current(db, name, consumer)) or not (earlier := before(db, published)):
            raise NotFound(f"{consumer} has no earlier publication of {name} to go back to")
        if Path(earlier.location).is_absolute() and not Path(earlier.location).is_file():
            raise EbblineError(f"{earlier.snapshot} cannot be published again: {earlier.location} is gone")
        notes = [*earlier.notes, f"Rolled back from {published.snapshot} by {author}: {reason}"]
        signed = {"author": author, "reason": reason, "notes": notes, "previous_id": earlier.previous_id}
        _republish(db, earlier, context.clock(), response="rollback", **signed)
    return str(earlier.snapshot)


def override(context: Context, name: str, consumer: str, snapshot: str, author: str, reason: str) -> int:
    """Publish one held snapshot on a person's word. Its incidents stay open, and it is still not learned."""
    context.config.consumer(name, consumer)
    own = DECISIONS.where(decisions.c.dataset == name, decisions.c.consumer == consumer, snapshots.c.name == snapshot)
    with context.store.read() as db:
        held = db.execute(own.order_by(decisions.c.id.desc()).limit(1)).first()
    if not held or held.decision != "hold":
        raise NotFound(f"no snapshot {snapshot!r} of {name} is held from {consumer}")
    period = context.config.datasets[name].period_at(held.period_start)
    if not Candidate(held.location, held.fingerprint).is_unchanged(context.config, name, period):
        raise EbblineError(
            f"{snapshot} is not what was checked: it has changed, or cannot be read. Offer it under a new id."
        )
    with context.store.write() as db:
        published, now = current(db, name, consumer), context.clock()
        refuse_older(published, snapshot, held.period_start, held.snapshot_id)
        said = f"{snapshot} was published by override of {author}: {reason}"
        signed = {"author": author, "reason": reason, "notes": [said], "previous_id": published and published.id}
        decision = _republish(db, held, now, response="override", quality="overridden", quarantine=None, **signed)
        unresolved = sa.select(incidents.c.id).filter_by(dataset=name, consumer=consumer, resolved_at=None, gated=True)
        for incident in db.execute(unresolved).scalars().all():
            note(db, incident, now, "override", said, author)
    return int(decision.id)
