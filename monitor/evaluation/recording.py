"""Writes an evaluation: history, snapshots, results and standings, and through `tracking` its incidents."""

import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from monitor.config.model import Config
from monitor.evaluation import evidence
from monitor.evaluation.advice import refresh_advice
from monitor.evaluation.model import Evaluation, Measured, Outcome
from monitor.evaluation.outages import track_outages
from monitor.evaluation.tracking import Judged, Tracker
from monitor.evaluation.versions import keep_versions, rules_digest
from monitor.readings import Key
from monitor.secrets import scrub
from monitor.store import history
from monitor.store.connection import Db, Record, among, insert, insert_all, update, upsert
from monitor.store.occurrences import still_bad
from monitor.store.tables import dataset_states, results, rules, scans, snapshots, standings, validations
from router.message import clip, one_line
from router.terms import gravity, holds

Judgements = dict[tuple[int, str, str], list[Judged]]  # by period, check and consumer
LONGEST_MESSAGE = 4000  # bytes
HARDLY_FIRES = 0.1  # of the expected value: a band that reaches below it sees little but an empty period


def record_run(db: Db, config: Config, evaluation: Evaluation) -> list[int]:
    """Return the ids of the newest period's results."""
    periods = {period for measured in evaluation.checks for period in measured.periods}
    taken = _take_snapshots(db, evaluation, periods | evaluation.digests.keys() | {evaluation.newest})
    judgements = record(db, config, evaluation, taken)
    _validate_periods(db, evaluation, judgements)
    checks, own = [measured.name for measured in evaluation.checks], standings.c
    dropped = own.check.not_in(checks) | own.consumer.not_in(evaluation.consumers)
    db.execute(standings.delete().where(own.dataset == evaluation.name, dropped))
    newest = [
        judged for (period, _, _), listed in judgements.items() if period == evaluation.newest for judged in listed
    ]
    _note_state(db, evaluation, taken[evaluation.newest], newest)
    return [judged.result_id for judged in newest]


def record(
    db: Db, config: Config, evaluation: Evaluation, taken: dict[int, Record], published: bool | None = None
) -> Judgements:
    """`published` is what a gate decided, where one did."""
    history.save(db, evaluation.name, {m.digest: m.history for m in evaluation.checks if m.digest})
    versions, edited = keep_versions(db, evaluation)
    judgements = _store_results(db, evaluation, taken, versions)
    Tracker(db, config, evaluation, versions, published).track(judgements, taken)
    track_outages(db, config, evaluation)
    _store_standings(db, evaluation, judgements)
    _accept_schemas(db, evaluation, published)
    for name in edited:
        refresh_advice(db, evaluation.name, name)
    costs = [
        {"query": scrub(c.sql)[:2000], "seconds": c.seconds, "rows_fetched": c.rows_fetched} for c in evaluation.costs
    ]
    insert_all(db, scans, [{"dataset": evaluation.name, "at": evaluation.now, **cost} for cost in costs])
    return judgements


def _take_snapshots(db: Db, evaluation: Evaluation, periods: set[int]) -> dict[int, Record]:
    """A period keeps its snapshot until something that was measured before measures differently."""
    dataset, taken = evaluation.dataset, {}
    wanted = (snapshots.c.dataset == evaluation.name) & (snapshots.c.period_start >= dataset.starts(min(periods)))
    listed = db.execute(snapshots.select().where(wanted).order_by(snapshots.c.id)).all()
    latest = {row.period: row for row in listed if row.digests is not None}
    for period in sorted(periods):
        label, digests = dataset.period.label(period), evaluation.digests.get(period, {})
        rows, before = evaluation.row_counts.get(period), latest.get(label)
        if before and all(before.digests.get(metric, now) == now for metric, now in digests.items()):
            grown = {"digests": before.digests | digests, "rows": before.rows if rows is None else rows}
            taken[period] = (
                update(db, snapshots, before.id, **grown) if digests.keys() - before.digests.keys() else before
            )
            continue
        number = int(before.name.rpartition("@")[2]) + 1 if before else 1
        taken[period] = insert(
            db,
            snapshots,
            dataset=evaluation.name,
            name=f"{label}@{number}",
            period=label,
            period_start=dataset.starts(period),
            created_at=evaluation.now,
            rows=rows,
            digests=(before.digests if before else {}) | digests,
        )
    return taken


def _columns(key: Key, outcome: Outcome) -> dict[str, Any]:
    reading, judgement = outcome.reading, outcome.judgement
    findings = json.loads(scrub(json.dumps(outcome.findings))) if outcome.findings else {}
    return {
        "slice": key[1],
        "state": judgement.state,
        "reason_code": judgement.code,
        "message": clip(one_line(scrub(judgement.message)), LONGEST_MESSAGE),
        "value_exact": None if reading.value is None else f"{reading.value:f}",
        "expected": judgement.expected,
        "lower": judgement.lower,
        "upper": judgement.upper,
        "numerator": reading.numerator,
        "denominator": reading.denominator,
        "details": {**reading.details, **judgement.details, **findings} or None,
        "evidence": evidence.pack(outcome),
    }


def _store_results(db: Db, evaluation: Evaluation, taken: dict[int, Record], versions: dict[str, Record]) -> Judgements:
    """A judgement that says the same as the last one on its snapshot is not stored again."""
    identity, content = ("snapshot_id", "rule_version_id", "consumer", "slice"), ("state", "severity", "message")
    judged_snapshots = {taken[period].id for measured in evaluation.checks for period in measured.periods}
    earlier = sa.select(results.c.id, *results.c[identity + content]).where(
        among(results.c.snapshot_id, judged_snapshots)
    )
    last = {row[1:5]: (row.id, row[5:]) for row in db.execute(earlier.order_by(results.c.id))}
    judgements: Judgements = defaultdict(list)
    fresh: list[Judged] = []
    for measured in evaluation.checks:
        for key, outcome in measured.outcomes.items():
            shared = _columns(key, outcome) | {"snapshot_id": taken[key[0]].id, "evaluated_at": evaluation.now}
            shared["rule_version_id"] = versions[measured.name].id
            for consumer in [measured.only_for] if measured.only_for else evaluation.consumers:
                row = shared | {
                    "consumer": consumer,
                    "severity": measured.check.severity_for(consumer, outcome.judgement),
                }
                number, said = last.get(tuple(row[name] for name in identity), (0, None))
                judged = Judged(measured, outcome, row, number)
                judgements[key[0], measured.name, consumer].append(judged)
                if said != tuple(row[name] for name in content):
                    fresh.append(judged)
    for judged, number in zip(fresh, insert_all(db, results, [judged.row for judged in fresh]), strict=True):
        judged.result_id = number
    return judgements


def _can_hardly_fire(measured: Measured, listed: list[Judged]) -> bool:
    bands = [(judged.row["lower"], judged.row["expected"] or 0) for judged in listed]
    wide = all(lower is not None and 0 <= lower < HARDLY_FIRES * expected for lower, expected in bands)
    return measured.check.learns and wide


def _store_standings(db: Db, evaluation: Evaluation, judgements: Judgements) -> None:
    start, columns = evaluation.dataset.starts(evaluation.newest), standings.c
    later = sa.select(columns.check, columns.consumer).where(
        columns.dataset == evaluation.name, columns.period_start > start
    )
    overtaken, rows = set(map(tuple, db.execute(later))), []
    for (period, check, consumer), listed in judgements.items():
        if period == evaluation.newest and (check, consumer) not in overtaken:
            worst = max(listed, key=lambda judged: gravity(judged.state, judged.severity))
            place = {"dataset": evaluation.name, "check": check, "consumer": consumer, "period_start": start}
            standing = {
                "result_id": worst.result_id,
                "state": worst.state,
                "severity": worst.severity,
                "slices": len(listed),
            }
            blunt = _can_hardly_fire(worst.measured, listed)
            rows.append(place | standing | {"evaluated_at": evaluation.now, "can_hardly_fire": blunt})
    upsert(db, standings, rows)


def _accept_schemas(db: Db, evaluation: Evaluation, published: bool | None) -> None:
    for measured in evaluation.checks if published is not False else ():
        outcome = measured.outcomes.get((evaluation.newest, ""))
        if outcome and outcome.judgement.state == "pass" and (columns := measured.check.rule.accepts(outcome.reading)):
            rule = (rules.c.dataset == evaluation.name) & (rules.c.check == measured.name)
            db.execute(rules.update().where(rule).values(accepted_schema=columns))


def is_good(listed: list[Judged]) -> bool:
    """For an objective: nothing critical failed, and nothing that matters lacks evidence."""
    return not any(holds(j.state, j.severity) or (j.state == "unknown" and j.severity != "info") for j in listed)


def validate_period(db: Db, evaluation: Evaluation, consumer: str, period: int, good: bool, spoilt: bool) -> None:
    """Keep the first time at which a period was good, unless it has been found bad since."""
    place = {"dataset": evaluation.name, "consumer": consumer, "period_start": evaluation.dataset.starts(period)}
    delay = db.execute(sa.select(validations.c.delay).filter_by(**place)).scalar()
    if delay is None and good:
        delay = (evaluation.now - evaluation.dataset.closes(period)).total_seconds()
    upsert(db, validations, [place | {"period": period, "delay": None if spoilt else delay}])


def _validate_periods(db: Db, evaluation: Evaluation, judgements: Judgements) -> None:
    gated = {m.only_for for m in evaluation.checks}
    found: dict[tuple[int, str], list[Judged]] = defaultdict(list)
    for (period, _, consumer), listed in judgements.items():
        if consumer not in gated:
            found[period, consumer] += listed
    for (period, consumer), listed in found.items():
        whole = len({judged.measured.name for judged in listed}) == len(evaluation.dataset.checks)
        data = [judged for judged in listed if not judged.measured.check.metric.describes_now]
        spoilt = any(judged.state == "fail" and judged.severity == "critical" for judged in data)
        validate_period(db, evaluation, consumer, period, whole and is_good(listed), spoilt)


def _note_state(db: Db, evaluation: Evaluation, snapshot: Record, newest: list[Judged]) -> None:
    before = db.execute(dataset_states.select().filter_by(dataset=evaluation.name)).first()
    if before and before.period_start > snapshot.period_start and before.evaluated_at > evaluation.now:
        return
    may_change = any(
        j.measured.check.metric.describes_now or (j.state != "pass" and j.code != "learning") for j in newest
    )
    may_change = may_change or any(
        row.period >= evaluation.first_revisited - 1 for row in still_bad(db, evaluation.name)
    )
    state = {"period_start": snapshot.period_start, "snapshot": snapshot.name, "rows": snapshot.rows}
    work = {"evaluated_at": evaluation.now, "seconds": evaluation.seconds, "recheck": may_change}
    upsert(
        db, dataset_states, [{"dataset": evaluation.name, "rules": rules_digest(evaluation.dataset), **state, **work}]
    )
