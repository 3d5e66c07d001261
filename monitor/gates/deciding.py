"""The gate itself: one transaction records the decision, its evidence and the move of the pointer."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from monitor.context import Context
from monitor.errors import EbblineError
from monitor.evaluation.diagnosing import diagnosis_of
from monitor.evaluation.recording import is_good, record, validate_period
from monitor.evaluation.results import Result, read_results
from monitor.gates import policy, publications
from monitor.gates.candidates import Candidate
from monitor.gates.checking import Checked, check_candidate, withhold_from_baseline
from monitor.gates.upkeep import upkeep_checks
from monitor.store.connection import Db, Record, fields, insert, update
from monitor.store.tables import decisions, quarantines, snapshots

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
    quality: str
    published_snapshot: str | None
    location: str | None  # of the published snapshot
    diagnosis: dict[str, Any] | None
    quarantine: dict[str, Any] | None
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
    checked = check_candidate(context, name, consumer, candidate, dataset.named_period(period) if period else None, now)
    ruling = policy.rule(dataset.consumers[consumer].on_failure, checked.judgements(consumer), checked.kept is not None)
    if not checked.candidate.fingerprint:  # it could not be read, so there is nothing to bind a publication to
        ruling = ruling._replace(decision="hold", response="block", quality="unknown")
    if ruling.decision == "publish" and not checked.candidate.is_unchanged(
        context.config, name, checked.evaluation.newest
    ):
        raise EbblineError(
            f"{candidate.original or candidate.location} changed while it was being checked. Nothing was published."
        )
    with context.store.write() as db:
        decision = _commit(db, context, checked, ruling, snapshot, author)
        return _as_told(db, decision)


def _snapshot(db: Db, checked: Checked, name: str) -> Record:
    evaluation, candidate = checked.evaluation, checked.candidate
    label, known = (
        evaluation.dataset.period.label(evaluation.newest),
        snapshots.select().filter_by(dataset=evaluation.name, name=name),
    )
    found = {
        "fingerprint": candidate.fingerprint,
        "location": candidate.location,
        "rows": checked.rows,
        "newest_row": checked.newest_row,
    }
    if not (row := db.execute(known).first()):
        start = evaluation.dataset.starts(evaluation.newest)
        return insert(
            db,
            snapshots,
            dataset=evaluation.name,
            name=name,
            period=label,
            period_start=start,
            created_at=evaluation.now,
            **found,
        )
    if row.fingerprint and candidate.fingerprint and row.fingerprint != candidate.fingerprint:
        raise EbblineError(f"the snapshot {name!r} was offered before with other contents. Give this one a new id.")
    if row.period != label:
        raise EbblineError(f"the snapshot {name!r} was offered before for {row.period}, not {label}")
    return row if row.fingerprint else update(db, snapshots, row.id, **found)


def _is_held_for_any(db: Db, checked: Checked, snapshot: Record, consumer: str) -> bool:
    earlier = db.execute(decisions.select().filter_by(snapshot_id=snapshot.id).order_by(decisions.c.id))
    last = {
        row.consumer: row.decision == "hold" or row.response == "override"
        for row in earlier
        if row.consumer != consumer
    }
    others = checked.evaluation.dataset.consumers.items()
    return any(last.values()) or any(
        policy.rule(spec.on_failure, checked.judgements(name)).decision == "hold" for name, spec in others
    )


def _commit(db: Db, context: Context, checked: Checked, ruling: policy.Ruling, name: str, author: str) -> Record:
    evaluation, publishes = checked.evaluation, ruling.decision == "publish"
    (consumer,), period, now = evaluation.consumers, evaluation.newest, evaluation.now
    spec, snapshot = evaluation.dataset.consumers[consumer], _snapshot(db, checked, name)
    published = publications.current(db, evaluation.name, consumer)
    publications.refuse_older(published, name, snapshot.period_start, snapshot.id)
    withhold_from_baseline(checked, not publishes or _is_held_for_any(db, checked, snapshot, consumer))
    judged = [
        each
        for listed in record(db, context.config, evaluation, {period: snapshot}, publishes).values()
        for each in listed
    ]

    # A failure of the published period itself puts that publication in doubt too.
    in_doubt = ruling.response == "restore" and published and published.period_start == snapshot.period_start
    restored = publications.before(db, published) if in_doubt and ruling.quality == "failing" else None
    notes = checked.notes + ([f"Restored {restored.snapshot} in place of {published.snapshot}."] if restored else [])
    notes += [f"Fallback: {spec.fallback}"] if spec.fallback and not publishes else []
    content = checked.kept or checked.candidate
    decision = insert(
        db,
        decisions,
        **ruling._asdict(),
        snapshot_id=snapshot.id,
        dataset=evaluation.name,
        consumer=consumer,
        location=content.location,
        fingerprint=content.fingerprint,
        result_ids=[each.result_id for each in judged],
        notes=notes,
        policy=spec.model_dump(mode="json", exclude_defaults=True),
        diagnosis=diagnosis_of(evaluation, period),
        quarantine=checked.quarantine,
        previous_id=published and published.id,
        author=author,
        decided_at=now,
    )
    if publishes or restored:
        publications.point_at(db, restored or decision, snapshot.period_start)
    place = {"dataset": evaluation.name, "consumer": consumer}
    repeated = published and (published.snapshot_id, published.location) == (snapshot.id, content.location)
    if checked.quarantine and checked.set_aside and not repeated:
        aside = {"location": checked.set_aside, "rows": checked.quarantine["rows"], "status": "open"}
        insert(
            db, quarantines, **place, **aside, decision_id=decision.id, review_by=now + spec.quarantine.review_within
        )
    validate_period(db, evaluation, consumer, period, publishes and is_good(judged), bool(restored))
    _keep_up(db, context, checked, snapshot, publishes)
    return decision


def _keep_up(db: Db, context: Context, checked: Checked, snapshot: Record, publishes: bool) -> None:
    """A gate closes the incident of an old publication. It opens one only against a limit that someone has stated."""
    evaluation, dataset = checked.evaluation, checked.evaluation.dataset
    stated = not publishes and (
        dataset.consumers[evaluation.consumers[0]].max_age or publications.freshness_limit(dataset)
    )
    found = upkeep_checks(db, context.config, evaluation)
    if found := [
        m for m in found if stated or all(o.judgement.code != "publication_stale" for o in m.outcomes.values())
    ]:
        record(
            db,
            context.config,
            replace(evaluation, checks=found, costs=[], reached=set()),
            {evaluation.newest: snapshot},
        )


def _as_told(db: Db, decision: Record) -> Decision:
    row = db.execute(publications.DECISIONS.where(decisions.c.id == decision.id)).one()
    published = publications.current(db, row.dataset, row.consumer)
    return Decision(
        **fields(row, "dataset", "consumer", "snapshot", "period", "decision", "response", "quality"),
        **fields(row, "diagnosis", "quarantine", "notes"),
        id=f"gate-{row.id}",
        published_snapshot=published and published.snapshot,
        location=published and published.location,
        results=read_results(db, row.result_ids),
    )
