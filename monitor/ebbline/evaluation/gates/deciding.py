"""The gate itself: one transaction records the decision, its evidence and the move of the pointer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json, view_of
from ebbline.config.model import Config
from ebbline.evaluation.gates import learning, policy, publications
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.checking import GateRun, check_candidate
from ebbline.evaluation.gates.upkeep import upkeep_checks
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.recording import is_good, record, validate_period
from ebbline.evaluation.results import Result, read_results
from ebbline.evaluation.tracking import diagnosis_of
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
    dataset = context.config.dataset(name)
    if not dataset.checks:
        raise EbblineError(f"{name} has no checks, so a gate has nothing to go on")
    if not snapshot.strip() or len(snapshot) > MAX_ID or not snapshot.isprintable() or RUN_NAMES.fullmatch(snapshot):
        raise EbblineError(f"a snapshot id is 1 to {MAX_ID} printable characters; the form PERIOD@N is kept for `run`")
    if snapshot.lower() == "latest":
        raise EbblineError("a gate names one snapshot, never the latest. Give it an id of its own.")
    number = dataset.named_period(period) if period else None
    gate_run = check_candidate(context, name, consumer, candidate, number, upstream, now)
    ruling = policy.rule(
        dataset.consumers[consumer].on_failure, gate_run.judgements(consumer), gate_run.kept is not None
    )
    if not gate_run.candidate.fingerprint:  # it could not be read, so there is nothing to bind a publication to
        ruling = ruling._replace(decision="hold", response="block", quality="unknown")
    newest = gate_run.evaluation.newest
    if ruling.decision == "publish" and not gate_run.candidate.is_unchanged(context.config, name, newest):
        offered = candidate.original or candidate.location
        raise EbblineError(f"{offered} changed while it was being checked. Nothing was published.")
    with context.store.write(dataset_lock(name)) as db:
        decision = _commit(db, context, gate_run, ruling, _snapshot(db, gate_run, snapshot), author)
        published = publications.current(db, name, consumer)
        reads = {"published_snapshot": published and published.snapshot, "location": published and published.location}
        return view_of(
            Decision, decision, id=f"gate-{decision.id}", results=read_results(db, decision.all_result_ids), **reads
        )


def _snapshot(db: Db, gate_run: GateRun, name: str) -> Snapshot:
    evaluation, candidate, dataset = gate_run.evaluation, gate_run.candidate, gate_run.evaluation.dataset
    label, start = dataset.period.label(evaluation.newest), dataset.starts(evaluation.newest)
    contents = gate_run.rows, None, candidate.fingerprint, candidate.location, gate_run.newest_row
    offered = Snapshot(NEW, evaluation.name, name, label, start, evaluation.now, *contents)
    if not (known := t.snapshots.last(db, dataset=evaluation.name, name=name)):
        return t.snapshots.add(db, offered)
    if known.fingerprint and candidate.fingerprint and known.fingerprint != candidate.fingerprint:
        raise EbblineError(f"the snapshot {name!r} was offered before with other contents. Give this one a new id.")
    if known.period != label:
        raise EbblineError(f"the snapshot {name!r} was offered before for {known.period}, not {label}")
    readable = offered._replace(id=known.id, created_at=known.created_at)
    return known if known.fingerprint else t.snapshots.change(db, known, readable)


def _by_period(db: Db, evaluation: Evaluation, snapshot: Snapshot) -> dict[int, Snapshot]:
    """A snapshot is of one period, so each earlier period that has a result gets one of its own."""
    dataset, found = evaluation.dataset, {evaluation.newest: snapshot}
    for period in sorted({period for m in evaluation.checks for period, _ in m.outcomes} - found.keys()):
        label = dataset.period.label(period)
        part = Snapshot(
            NEW, snapshot.dataset, f"{snapshot.name} ({label})", label, dataset.starts(period), evaluation.now
        )
        known = t.snapshots.last(db, dataset=part.dataset, name=part.name)
        found[period] = known or t.snapshots.add(db, part._replace(location=snapshot.location))
    return found


def _is_held_for_any(db: Db, gate_run: GateRun, snapshot: Snapshot, consumer: str) -> bool:
    earlier = (each for each in t.decisions.find(db, snapshot_id=snapshot.id) if each.consumer != consumer)
    last = {each.consumer: each.decision == "hold" or each.response == "override" for each in earlier}
    readers = gate_run.evaluation.dataset.consumers.items()
    rulings = (policy.rule(spec.on_failure, gate_run.judgements(name)) for name, spec in readers)
    return any(last.values()) or any(ruling.decision == "hold" for ruling in rulings)


def _commit(
    db: Db, context: Context, gate_run: GateRun, ruling: policy.Ruling, snapshot: Snapshot, author: str
) -> GateDecision:
    evaluation, publishes, content = (
        gate_run.evaluation,
        ruling.decision == "publish",
        gate_run.kept or gate_run.candidate,
    )
    name, (consumer,), period, now = evaluation.name, evaluation.consumers, evaluation.newest, evaluation.now
    spec, published = evaluation.dataset.consumers[consumer], publications.current(db, name, consumer)
    publications.refuse_older(published, snapshot.name, snapshot.period_start, snapshot.id)
    is_held = not publishes or _is_held_for_any(db, gate_run, snapshot, consumer)
    for measured in evaluation.checks:
        learning.withhold(evaluation, measured, gate_run.known[measured.name], is_held)
    judged = record(db, context.config, evaluation, _by_period(db, evaluation, snapshot), publishes)

    # A failure of the published period itself puts that publication in doubt too.
    notes, restored, restores = gate_run.notes.copy(), None, (ruling.response, ruling.quality) == ("restore", "failing")
    if restores and published and published.period_start == snapshot.period_start:
        restored = publications.previous(db, published)
        notes += [f"Restored {restored.snapshot} in place of {published.snapshot}."] if restored else []
    notes += [f"Fallback: {spec.fallback}"] if spec.fallback and not publishes else []
    decision = GateDecision(
        NEW, snapshot.id, name, consumer, *ruling, location=content.location, fingerprint=content.fingerprint,
        result_ids=[result.id for each in judged for result in each.results], notes=notes,
        policy=spec.model_dump(mode="json", exclude_defaults=True), diagnosis=diagnosis_of(evaluation, period),
        quarantine=gate_run.quarantine, previous_id=published.id if published else None,
        author=author, reason=None, decided_at=now,
        holds_on=gate_run.holds_on(consumer), inherited_ids=[result.id for result in gate_run.inherited.results],
        snapshot=snapshot.name, period=snapshot.period, period_start=snapshot.period_start,
        offered_at=snapshot.created_at, rows=snapshot.rows, newest_row=snapshot.newest_row,
    )  # fmt: skip
    decision = t.decisions.add(db, decision)
    if publishes or restored:
        publications.point_at(db, restored or decision)
    repeated = published and (published.snapshot_id, published.location) == (snapshot.id, content.location)
    if gate_run.quarantine and gate_run.set_aside and not repeated:
        rows, due = gate_run.quarantine["rows"], now + spec.quarantine.review_within
        t.quarantines.add(db, QuarantinedRows(NEW, decision.id, name, consumer, gate_run.set_aside, rows, due))
    validate_period(db, evaluation, consumer, period, publishes and is_good(judged), bool(restored))
    _keep_up(db, context.config, evaluation, snapshot, publishes)
    return decision


def _keep_up(db: Db, config: Config, evaluation: Evaluation, snapshot: Snapshot, publishes: bool) -> None:
    """A gate closes the incident of an old publication. It opens one only against a limit that someone has stated."""
    dataset, found = evaluation.dataset, upkeep_checks(db, config, evaluation)
    if publishes or not (dataset.consumers[evaluation.consumers[0]].max_age or publications.freshness_limit(dataset)):
        found = [m for m in found if all(o.judgement.code != "publication_stale" for o in m.outcomes.values())]
    if found:
        record(db, config, replace(evaluation, checks=found, costs=[], reached=set()), {evaluation.newest: snapshot})
