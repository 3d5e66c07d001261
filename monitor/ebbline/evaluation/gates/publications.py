"""Reads what is published to each consumer, and moves that pointer: forward, back, or by override."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.projections import view_of
from ebbline.config.model import Dataset
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.results import as_number
from ebbline.evaluation.versions import type_of
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.gates import last_offer, published_decisions
from ebbline.store.incidents import save
from ebbline.store.locks import dataset_lock
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, PublicationPointer, Quality, StoredResult

MAX_NOTES = 20


@dataclass(frozen=True, kw_only=True)
class Publication:
    """What a consumer should read now, and how far to trust it."""

    dataset: str
    consumer: str
    snapshot: str
    period: str
    location: str
    fingerprint: str | None
    intact: bool | None  # None if no file was hashed again, as for rows in a source that can change.
    published_at: datetime
    age_seconds: float
    stale: bool
    quality: Quality
    completeness: float | None
    rows: int | None
    held_snapshot: str | None
    notes: list[str]


@dataclass(frozen=True)
class PublishedState:
    """The part of a publication that needs no file and no result."""

    snapshot: str
    quality: Quality
    age_seconds: float
    stale: bool


def state_of(dataset: Dataset, published: GateDecision, last: GateDecision | None, now: datetime) -> PublishedState:
    """Describe a publication, given the `last` offer to its consumer."""
    last = last or published
    age = age_of(dataset, published, now)
    quality = last.quality if last.snapshot_id == published.snapshot_id else published.quality
    is_stale = age > max_age(dataset, published.consumer, last.decision == "hold")
    return PublishedState(published.snapshot, quality, age.total_seconds(), is_stale)


def current(db: Db, dataset: str, consumer: str) -> GateDecision | None:
    """Return the decision whose snapshot the consumer now reads."""
    return next(iter(published_decisions(db, dataset=dataset, consumer=consumer)), None)


def point_at(db: Db, decision: GateDecision) -> None:
    pointer = t.pointers.last(db, dataset=decision.dataset, consumer=decision.consumer)
    first = pointer.first_period_start if pointer else decision.period_start
    t.pointers.put(db, [PublicationPointer(decision.dataset, decision.consumer, decision.id, first)])


def refuse_older(published: GateDecision | None, name: str, period_start: datetime, snapshot_id: int) -> None:
    """Raise if a snapshot is older than the published one. Within a period, their first offers give the order."""
    if published and (period_start, snapshot_id) < (published.period_start, published.snapshot_id):
        raise EbblineError(
            f"{name} is older than {published.snapshot} ({published.period}), which {published.consumer} already "
            "reads. Only `ebbline rollback` moves a publication back."
        )


def age_of(dataset: Dataset, published: GateDecision, now: datetime) -> timedelta:
    """Return a publication's age, from its newest row if that is known. Publishing it again does not reset it."""
    ended = dataset.starts(dataset.period_at(published.period_start) + 1)
    since = published.newest_row or min(ended, published.offered_at)
    return max(now - since, timedelta(0))


def freshness_limit(dataset: Dataset) -> timedelta | None:
    limits = (check.age_limit for check in dataset.checks.values())
    return min((limit for limit in limits if limit is not None), default=None)


def max_age(dataset: Dataset, consumer: str, holding: bool) -> timedelta:
    """Return the age at which a publication is stale.

    Unless the consumer states one, it is two periods, or the dataset's freshness limit while a newer snapshot is held.
    """
    usual = 2 * dataset.period.nominal + dataset.due_after
    return dataset.consumers[consumer].max_age or (holding and freshness_limit(dataset)) or usual


def read_publication(context: Context, name: str, consumer: str, now: datetime, verify: bool = True) -> Publication:
    """Describe what the consumer should read now. With `verify`, hash its file again."""
    context.config.consumer(name, consumer)
    dataset = context.config.dataset(name)
    with context.store.read() as db:
        if not (published := current(db, name, consumer)):
            raise NotFound(f"nothing of {name} has been published to {consumer}")
        latest = last_offer(db, name, consumer) or published
        results = t.results.find(db, id=published.result_ids)
        completeness = _completeness(db, results)
    rows = published.rows
    if published.quarantine and published.quality == "partial":
        rows = published.quarantine["kept_rows"]
        completeness = (1.0 if completeness is None else completeness) * (1 - published.quarantine["row_share"])
    intact = None
    if verify and Path(published.location).is_absolute():
        intact = Candidate(published.location, published.fingerprint).is_unchanged(context.config, name, 0)
    problems = [f"{result.check}: {result.message}" for result in results if result.state != "pass"]
    return view_of(
        Publication,
        published,
        intact=intact,
        published_at=published.decided_at,
        **asdict(state_of(dataset, published, latest, now)),
        completeness=completeness,
        rows=rows,
        held_snapshot=latest.snapshot if latest.decision == "hold" else None,
        notes=problems[:MAX_NOTES] + published.notes,
    )


def _completeness(db: Db, results: list[StoredResult]) -> float | None:
    """Return the lowest completeness that a check measured, or None if there is none or any is unknown."""
    versions = t.rule_versions.find(db, id={result.rule_version_id for result in results})
    measuring = {version.id for version in versions if type_of(version.definition).measures_completeness}
    shares = [as_number(result.value_exact) for result in results if result.rule_version_id in measuring]
    known = [share for share in shares if share is not None]
    return min(known) if known and len(known) == len(shares) else None


def previous(db: Db, published: GateDecision) -> GateDecision | None:
    """Return the publication that this one replaced, passing over repeats of the same snapshot."""
    earlier: GateDecision | None = published
    while earlier and earlier.snapshot_id == published.snapshot_id:
        earlier = t.decisions.last(db, id=earlier.previous_id)
    return earlier


def _republish(db: Db, basis: GateDecision, author: str, reason: str, now: datetime) -> int:
    decision = t.decisions.add(db, basis._replace(decision="publish", author=author, reason=reason, decided_at=now))
    point_at(db, decision)
    return decision.id


def rollback(context: Context, name: str, consumer: str, author: str, reason: str) -> str:
    """Publish the previous snapshot again, and return its name."""
    context.config.consumer(name, consumer)
    with context.store.write(dataset_lock(name)) as db:
        published = current(db, name, consumer)
        earlier = published and previous(db, published)
        if not published or not earlier:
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
        raise EbblineError(
            f"{snapshot} is not what was checked: it has changed, or cannot be read. Offer it under a new id."
        )
    with context.store.write(dataset_lock(name)) as db:
        published = current(db, name, consumer)
        now = context.clock()
        refuse_older(published, snapshot, held.period_start, held.snapshot_id)
        note = f"{snapshot} was published by override of {author}: {reason}"
        for incident in t.incidents.find(db, dataset=name, consumer=consumer, resolved_at=None, gated=True):
            save(db, incident, incident.with_note(now, "override", note, author))
        overridden = held._replace(response="override", quality="overridden", quarantine=None, notes=[note])
        return _republish(db, overridden._replace(previous_id=published.id if published else None), author, reason, now)
