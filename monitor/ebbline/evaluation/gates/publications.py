"""Each consumer's published pointer: reading through it, and the few ways in which it moves."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.views import view_of
from ebbline.config.model import Dataset
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.results import as_number
from ebbline.evaluation.versions import type_of
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.gates import last_offer, published_decisions
from ebbline.store.incidents import save
from ebbline.store.locks import dataset_lock
from ebbline.store.records import GateDecision, Pointer, Quality
from ebbline.store.table import Db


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
    quality: Quality
    completeness: float | None
    rows: int | None
    held_snapshot: str | None
    notes: list[str]


def current(db: Db, dataset: str, consumer: str) -> GateDecision | None:
    return next(iter(published_decisions(db, dataset=dataset, consumer=consumer)), None)


def point_at(db: Db, decision: GateDecision) -> None:
    known = t.pointers.last(db, dataset=decision.dataset, consumer=decision.consumer)
    first = known.first_period_start if known else decision.period_start
    t.pointers.put(db, [Pointer(decision.dataset, decision.consumer, decision.id, first)])


def refuse_older(published: GateDecision | None, name: str, period_start: datetime, snapshot_id: int) -> None:
    """Within a period, snapshots are as old as their first offer."""
    if published and (period_start, snapshot_id) < (published.period_start, published.snapshot_id):
        raise EbblineError(
            f"{name} is older than {published.snapshot} ({published.period}), which {published.consumer} already "
            "reads. Only `ebbline rollback` moves a publication back."
        )


def age_of(dataset: Dataset, published: GateDecision, now: datetime) -> timedelta:
    """From the newest row where that is known. Publishing a snapshot again does not make it younger."""
    ended = dataset.starts(dataset.period_at(published.period_start) + 1)
    since = published.newest_row or min(ended, published.offered_at)
    return max(now - since, timedelta(0))


def freshness_limit(dataset: Dataset) -> timedelta | None:
    return min(
        (limit for check in dataset.checks.values() if (limit := check.rule.age_limit) is not None), default=None
    )


def max_age(dataset: Dataset, consumer: str, holding: bool = False) -> timedelta:
    """Unless it is stated: two periods, or while a newer snapshot is held, the dataset's own freshness limit."""
    usual = 2 * dataset.period.nominal + dataset.due_after
    return dataset.consumers[consumer].max_age or (holding and freshness_limit(dataset)) or usual


def read_publication(context: Context, name: str, consumer: str, now: datetime, verify: bool = True) -> Publication:
    context.config.consumer(name, consumer)
    dataset = context.config.dataset(name)
    with context.store.read() as db:
        if not (row := current(db, name, consumer)):
            raise NotFound(f"nothing of {name} has been published to {consumer}")
        last = last_offer(db, name, consumer) or row
        judged = t.results.find(db, id=row.result_ids)
        types = {v.id: type_of(v.definition) for v in t.rule_versions.find(db, id={r.rule_version_id for r in judged})}
    shares = [as_number(r.value_exact) for r in judged if types[r.rule_version_id].measures_completeness]
    known = [share for share in shares if share is not None]
    completeness = min(known) if known and len(known) == len(shares) else None
    if row.quarantine and row.quality == "partial":
        completeness = (1.0 if completeness is None else completeness) * (1 - row.quarantine["row_share"])
    age, intact = age_of(dataset, row, now), None
    if verify and Path(row.location).is_absolute():
        intact = Candidate(row.location, row.fingerprint).is_unchanged(context.config, name, 0)
    return view_of(
        Publication,
        row,
        intact=intact,
        published_at=row.decided_at,
        age_seconds=age.total_seconds(),
        stale=age > max_age(dataset, consumer, last.decision == "hold"),
        quality=last.quality if last.snapshot_id == row.snapshot_id else row.quality,
        completeness=completeness,
        rows=row.quarantine["kept_rows"] if row.quarantine and row.quality == "partial" else row.rows,
        held_snapshot=last.snapshot if last.decision == "hold" else None,
        notes=[f"{r.check}: {r.message}" for r in judged if r.state != "pass"][:20] + row.notes,
    )


def before(db: Db, published: GateDecision) -> GateDecision | None:
    """The publication that this one replaced, passing over repeats of the same snapshot."""
    earlier: GateDecision | None = published
    while earlier and earlier.snapshot_id == published.snapshot_id:
        earlier = t.decisions.last(db, id=earlier.previous_id)
    return earlier


def _republish(db: Db, basis: GateDecision, author: str, reason: str, now: datetime) -> int:
    decision = t.decisions.add(db, basis._replace(decision="publish", author=author, reason=reason, decided_at=now))
    point_at(db, decision)
    return decision.id


def rollback(context: Context, name: str, consumer: str, author: str, reason: str) -> str:
    """Return the snapshot that is published again."""
    context.config.consumer(name, consumer)
    with context.store.write(dataset_lock(name)) as db:
        if not (published := current(db, name, consumer)) or not (earlier := before(db, published)):
            raise NotFound(f"{consumer} has no earlier publication of {name} to go back to")
        if Path(earlier.location).is_absolute() and not Path(earlier.location).is_file():
            raise EbblineError(f"{earlier.snapshot} cannot be published again: {earlier.location} is gone")
        notes = [*earlier.notes, f"Rolled back from {published.snapshot} by {author}: {reason}"]
        _republish(db, earlier._replace(response="rollback", notes=notes), author, reason, context.clock())
    return earlier.snapshot


def override(context: Context, name: str, consumer: str, snapshot: str, author: str, reason: str) -> int:
    """Publish one held snapshot on a person's word. Its incidents stay open, and it is still not learned."""
    context.config.consumer(name, consumer)
    with context.store.read() as db:
        held = t.decisions.last(db, dataset=name, consumer=consumer, snapshot=snapshot)
    if not held or held.decision != "hold":
        raise NotFound(f"no snapshot {snapshot!r} of {name} is held from {consumer}")
    period = context.config.datasets[name].period_at(held.period_start)
    if not Candidate(held.location, held.fingerprint).is_unchanged(context.config, name, period):
        cause = "it has changed, or cannot be read"
        raise EbblineError(f"{snapshot} is not what was checked: {cause}. Offer it under a new id.")
    with context.store.write(dataset_lock(name)) as db:
        published, now = current(db, name, consumer), context.clock()
        refuse_older(published, snapshot, held.period_start, held.snapshot_id)
        said = f"{snapshot} was published by override of {author}: {reason}"
        for incident in t.incidents.find(db, dataset=name, consumer=consumer, resolved_at=None, gated=True):
            save(db, incident, incident.noting(now, "override", said, author))
        overridden = held._replace(response="override", quality="overridden", quarantine=None, notes=[said])
        return _republish(db, overridden._replace(previous_id=published.id if published else None), author, reason, now)
