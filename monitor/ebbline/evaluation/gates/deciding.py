"""The gate itself: one transaction records the decision, its evidence and the move of the pointer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json, view_of
from ebbline.evaluation.diagnosing import diagnosis_of
from ebbline.evaluation.gates import learning, policy, publications
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.checking import GateRun, check_candidate
from ebbline.evaluation.gates.upkeep import upkeep_checks
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.recording import is_good, record, validate_period
from ebbline.evaluation.results import Result, read_results
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, Quality, QuarantinedRows, Snapshot
from ebbline_router.diagnosis import Diagnosis
from ebbline_router.incidents import NEW

MAX_ID = 200
RUN_NAMES = re.compile(r"\d{4}-[-\dT:]+@\d+")


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What a gate decided about one snapshot for one consumer."""

    id: str
    dataset: str
    consumer: str
    snapshot: str
    period: str
    decision: str
    response: str
    quality: Quality
    published_snapshot: str | None
    location: str | None  # of the published snapshot
    diagnosis: Diagnosis | None
    quarantine: Json | None
    notes: list[str]
    results: list[Result]

    @property
    def published(self) -> bool:
        return self.decision == "publish"


def decide(
    context: Context,
    name: str,
    consumer: str,
    snapshot: str,
    candidate: Candidate,
    period: str | None,
    upstream: Sequence[str],
    now: datetime,
    author: str,
) -> Decision:
    """Judge a candidate for one consumer, publish or hold it, and record why."""
    dataset = context.config.dataset(name)
    if not dataset.checks:
        raise EbblineError(f"{name} has no checks, so a gate has nothing to go on")
    _check_snapshot_id(snapshot)
    number = dataset.named_period(period) if period else None
    run = check_candidate(context, name, consumer, candidate, number, upstream, now)
    ruling = policy.rule(dataset.consumers[consumer].on_failure, run.judgements(consumer), run.kept is not None)
    if not run.candidate.fingerprint:  # it could not be read, so there is nothing to bind a publication to
        ruling = ruling._replace(decision="hold", response="block", quality="unknown")
    if ruling.decision == "publish" and not run.candidate.is_unchanged(context.config, name, run.evaluation.newest):
        offered = candidate.original or candidate.location
        raise EbblineError(f"{offered} changed while it was being checked. Nothing was published.")
    with context.store.write(dataset_lock(name)) as db:
        decision = _commit(db, run, ruling, _store_snapshot(db, run, snapshot), author)
        published = publications.current(db, name, consumer)
        reads = {"published_snapshot": published and published.snapshot, "location": published and published.location}
        results = read_results(db, decision.all_result_ids)
        return view_of(Decision, decision, id=f"gate-{decision.id}", results=results, **reads)


def _check_snapshot_id(snapshot: str) -> None:
    if not snapshot.strip() or len(snapshot) > MAX_ID or not snapshot.isprintable() or RUN_NAMES.fullmatch(snapshot):
        raise EbblineError(f"a snapshot id is 1 to {MAX_ID} printable characters; the form PERIOD@N is kept for `run`")
    if snapshot.lower() == "latest":
        raise EbblineError("a gate names one snapshot, never the latest. Give it an id of its own.")


def _blank_snapshot(evaluation: Evaluation, name: str, period: int) -> Snapshot:
    dataset = evaluation.dataset
    return Snapshot(NEW, evaluation.name, name, dataset.period.label(period), dataset.starts(period), evaluation.now)


def _store_snapshot(db: Db, run: GateRun, name: str) -> Snapshot:
    """Store the candidate under its id. An id may be offered again, but only with the same contents and period."""
    offered = _blank_snapshot(run.evaluation, name, run.evaluation.newest)._replace(
        rows=run.rows, fingerprint=run.candidate.fingerprint, location=run.candidate.location, newest_row=run.newest_row
    )
    if not (known := t.snapshots.last(db, dataset=run.name, name=name)):
        return t.snapshots.add(db, offered)
    if known.fingerprint and offered.fingerprint and known.fingerprint != offered.fingerprint:
        raise EbblineError(f"the snapshot {name!r} was offered before with other contents. Give this one a new id.")
    if known.period != offered.period:
        raise EbblineError(f"the snapshot {name!r} was offered before for {known.period}, not {offered.period}")
    if known.fingerprint:
        return known
    return t.snapshots.change(db, known, offered._replace(id=known.id, created_at=known.created_at))


def _snapshots_by_period(db: Db, evaluation: Evaluation, snapshot: Snapshot) -> dict[int, Snapshot]:
    """Give each earlier period that has a result a snapshot of its own, since a snapshot is of one period."""
    snapshots = {evaluation.newest: snapshot}
    periods = {period for measured in evaluation.checks for period, _ in measured.outcomes}
    for period in sorted(periods - {evaluation.newest}):
        name = f"{snapshot.name} ({evaluation.dataset.period.label(period)})"
        part = _blank_snapshot(evaluation, name, period)._replace(location=snapshot.location)
        snapshots[period] = t.snapshots.last(db, dataset=part.dataset, name=name) or t.snapshots.add(db, part)
    return snapshots


def _is_held_for_any(db: Db, run: GateRun, snapshot: Snapshot) -> bool:
    """Whether another consumer's gate has held this snapshot, or any consumer's would."""
    others = (
        decision for decision in t.decisions.find(db, snapshot_id=snapshot.id) if decision.consumer != run.consumer
    )
    was_held = {last.consumer: last.decision == "hold" or last.response == "override" for last in others}
    consumers = run.evaluation.dataset.consumers.items()
    rulings = (policy.rule(consumer.on_failure, run.judgements(name)) for name, consumer in consumers)
    return any(was_held.values()) or any(ruling.decision == "hold" for ruling in rulings)


def _commit(db: Db, run: GateRun, ruling: policy.Ruling, snapshot: Snapshot, author: str) -> GateDecision:
    """Store the results and the decision, and move the consumer's publication."""
    evaluation, config = run.evaluation, run.context.config
    consumer = evaluation.dataset.consumers[run.consumer]
    publishes = ruling.decision == "publish"
    published = publications.current(db, run.name, run.consumer)
    publications.refuse_older(published, snapshot.name, snapshot.period_start, snapshot.id)

    is_held = not publishes or _is_held_for_any(db, run, snapshot)
    for measured in evaluation.checks:
        learning.withhold(evaluation, measured, run.known[measured.name], is_held)
    judged = record(db, config, evaluation, _snapshots_by_period(db, evaluation, snapshot), publishes)

    # A failure of the published period itself puts that publication in doubt too.
    notes, restored = run.notes.copy(), None
    restores = ruling.response == "restore" and ruling.quality == "failing"
    if restores and published and published.period_start == snapshot.period_start:
        restored = publications.previous(db, published)
        notes += [f"Restored {restored.snapshot} in place of {published.snapshot}."] if restored else []
    if consumer.fallback and not publishes:
        notes.append(f"Fallback: {consumer.fallback}")

    content = run.kept or run.candidate
    decision = GateDecision(
        NEW, snapshot.id, run.name, run.consumer, *ruling, location=content.location, fingerprint=content.fingerprint,
        result_ids=[result.id for each in judged for result in each.results], notes=notes,
        policy=consumer.model_dump(mode="json", exclude_defaults=True),
        diagnosis=diagnosis_of(evaluation, evaluation.newest), quarantine=run.quarantine,
        previous_id=published.id if published else None, author=author, reason=None, decided_at=run.now,
        holds_on=run.holds_on(run.consumer), inherited_ids=[result.id for result in run.inherited.results],
        snapshot=snapshot.name, period=snapshot.period, period_start=snapshot.period_start,
        offered_at=snapshot.created_at, rows=snapshot.rows, newest_row=snapshot.newest_row,
    )  # fmt: skip
    decision = t.decisions.add(db, decision)
    if publishes or restored:
        publications.point_at(db, restored or decision)
    is_repeat = published and (published.snapshot_id, published.location) == (snapshot.id, content.location)
    if run.quarantine and run.set_aside and not is_repeat:
        rows, due = run.quarantine["rows"], run.now + consumer.quarantine.review_within
        t.quarantines.add(db, QuarantinedRows(NEW, decision.id, run.name, run.consumer, run.set_aside, rows, due))
    validate_period(db, evaluation, run.consumer, evaluation.newest, publishes and is_good(judged), bool(restored))
    _record_upkeep(db, run, snapshot, publishes)
    return decision


def _record_upkeep(db: Db, run: GateRun, snapshot: Snapshot, publishes: bool) -> None:
    """Close the incident of an old publication. A gate opens one only against a limit that someone has stated."""
    evaluation, config = run.evaluation, run.context.config
    checks = upkeep_checks(db, config, evaluation)
    has_limit = evaluation.dataset.consumers[run.consumer].max_age or publications.freshness_limit(evaluation.dataset)
    if publishes or not has_limit:
        checks = [m for m in checks if all(o.judgement.code != "publication_stale" for o in m.outcomes.values())]
    if checks:
        record(db, config, replace(evaluation, checks=checks, costs=[], reached=set()), {evaluation.newest: snapshot})
