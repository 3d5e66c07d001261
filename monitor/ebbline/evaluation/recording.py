"""Writes an evaluation, under its dataset's lock: history, snapshots, results and incidents."""

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import product

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Accepted
from ebbline.common.readings import Key
from ebbline.common.secrets import scrub
from ebbline.config.model import Config
from ebbline.evaluation.advice import refresh_advice
from ebbline.evaluation.evidence import pack
from ebbline.evaluation.model import Evaluation, Judged, Outcome
from ebbline.evaluation.outages import track_outages
from ebbline.evaluation.tracking import track_incidents
from ebbline.evaluation.versions import keep_versions
from ebbline.store import tables as t
from ebbline.store.history import save_histories
from ebbline.store.incidents import open_or_unrepaired
from ebbline.store.records import (
    DatasetState,
    NewestResult,
    PeriodResult,
    RuleVersion,
    Scan,
    Snapshot,
    StoredResult,
    ValidatedPeriod,
)
from ebbline.store.results import add_changed, forget_other_checks
from ebbline.store.table import NOT_NULL, Between, Db
from ebbline_router.incidents import NEW
from ebbline_router.message import clip, one_line
from ebbline_router.terms import WORST_FIRST, State, gravity, holds

LONGEST_MESSAGE = 4000  # bytes
HARDLY_FIRES = 0.1  # of the expected value: a band that reaches below it sees little but an empty period


def record_run(db: Db, config: Config, evaluation: Evaluation) -> list[int]:
    """Return the ids of the newest period's results, and of the earlier ones that do not pass."""
    periods = {period for measured in evaluation.checks for period in measured.periods}
    snapshots = _take_snapshots(db, evaluation, periods | evaluation.digests.keys() | {evaluation.newest})
    judged = record(db, config, evaluation, snapshots)
    _validate_periods(db, evaluation, judged)
    own = [measured.name for measured in evaluation.checks]
    if not evaluation.standing:  # otherwise its rules are those of the last time
        forget_other_checks(db, evaluation.name, [*own, *evaluation.dataset.checks], evaluation.consumers)
    newest = [each for each in judged if each.period == evaluation.newest]
    _note_state(db, evaluation, snapshots[evaluation.newest], newest)
    earlier = (r for each in judged if each.period != evaluation.newest for r in each.results if r.state != "pass")
    ids = _newest_results(evaluation, newest)
    return [n for name in dict.fromkeys([*evaluation.dataset.checks, *own]) for n in ids.get(name, ())] + [
        result.id for result in earlier
    ]


def _newest_results(evaluation: Evaluation, newest: list[Judged]) -> dict[str, list[int]]:
    found = defaultdict(list, {name: each.result_ids for name, each in evaluation.standing.items()})
    for each in newest:
        found[each.measured.name] += [result.id for result in each.results]
    return found


def record_reported(db: Db, config: Config, evaluation: Evaluation) -> None:
    """Another tool's results say nothing of whether the dataset has been measured."""
    record(db, config, evaluation, _take_snapshots(db, evaluation, {evaluation.newest}))


def record(
    db: Db, config: Config, evaluation: Evaluation, snapshots: dict[int, Snapshot], published: bool | None = None
) -> list[Judged]:
    """`published` is what a gate decided, where one did."""
    name = evaluation.name
    for state in t.dataset_states.find(db, dataset=name) if published is not None else ():
        t.dataset_states.change(db, state, state._replace(standing=None))  # a candidate enters the history
    save_histories(db, name, {m.digest: m.history for m in evaluation.checks if m.digest})
    versions, edited = keep_versions(db, evaluation)
    judged = _store_results(db, evaluation, snapshots, versions)
    if not evaluation.is_quiet:
        track_incidents(db, config, evaluation, judged, snapshots, versions, published)
    track_outages(db, config, evaluation)
    _store_newest(db, evaluation, [each for each in judged if each.period == evaluation.newest], edited)
    _store_periods(db, judged)
    for measured in evaluation.checks if published is not False else ():
        own = [outcome for (period, _), outcome in measured.outcomes.items() if period == evaluation.newest]
        accepted = filter(None, (measured.check.rule.accepts(outcome.reading) for outcome in own))
        if all(outcome.judgement.state != "fail" for outcome in own) and (first := next(accepted, None)):
            accept(db, name, measured.name, first)
    for check in edited:
        refresh_advice(db, name, check)
    scans = [Scan(NEW, name, scrub(c.sql)[:2000], evaluation.now, c.seconds, c.rows_fetched) for c in evaluation.costs]
    t.scans.add_all(db, scans)
    return judged


def accept(db: Db, dataset: str, check: str, accepted: Accepted) -> None:
    t.rules.change(db, rule := t.rules.one(db, dataset=dataset, check=check), rule._replace(accepted_schema=accepted))


def _take_snapshots(db: Db, evaluation: Evaluation, periods: set[int]) -> dict[int, Snapshot]:
    """A period keeps its snapshot until something that was measured before measures differently."""
    dataset, taken, since = evaluation.dataset, {}, Between(evaluation.dataset.starts(min(periods)))
    listed = t.snapshots.find(db, dataset=evaluation.name, period_start=since, digests=NOT_NULL)
    latest = {snapshot.period: snapshot for snapshot in listed}
    for period in sorted(periods):
        label, digests = dataset.period.label(period), evaluation.digests.get(period, {})
        rows, before = evaluation.row_counts.get(period), latest.get(label)
        known = (before.digests if before else None) or {}
        if before and all(known.get(metric, now) == now for metric, now in digests.items()):
            grown = before._replace(digests=known | digests, rows=before.rows if rows is None else rows)
            taken[period] = t.snapshots.change(db, before, grown) if digests.keys() - known.keys() else before
        else:
            name = f"{label}@{int(before.name.rpartition('@')[2]) + 1 if before else 1}"
            new = Snapshot(NEW, evaluation.name, name, label, dataset.starts(period), evaluation.now, rows)
            taken[period] = t.snapshots.add(db, new._replace(digests=known | digests))
    return taken


def _result(
    check: Check, key: Key, outcome: Outcome, consumer: str, snapshot: Snapshot, version: RuleVersion, now: datetime
) -> StoredResult:
    reading, judgement = outcome.reading, outcome.judgement
    found = json.loads(scrub(json.dumps(outcome.investigation))) if outcome.investigation else {}
    return StoredResult(
        id=NEW, snapshot_id=snapshot.id, rule_version_id=version.id, consumer=consumer, slice=key[1],
        state=judgement.state, severity=check.severity_for(consumer, judgement), reason_code=judgement.code,
        message=clip(one_line(scrub(judgement.message)), LONGEST_MESSAGE),
        value_exact=None if reading.value is None else f"{reading.value:f}",
        expected=judgement.expected, lower=judgement.lower, upper=judgement.upper,
        numerator=reading.numerator, denominator=reading.denominator,
        details={**reading.details, **judgement.details, **found} or None, evidence=pack(outcome), evaluated_at=now,
        snapshot=snapshot.name, period=snapshot.period, period_start=snapshot.period_start,
        dataset=version.dataset, check=version.check, version=version.version,
    )  # fmt: skip


def _store_results(
    db: Db, evaluation: Evaluation, snapshots: dict[int, Snapshot], versions: dict[str, RuleVersion]
) -> list[Judged]:
    """A judgement that says the same as the last one on its snapshot is not stored again."""
    found: dict[tuple[int, str, str], Judged] = {}
    for measured in evaluation.checks:
        consumers = [measured.only_for] if measured.only_for else evaluation.consumers
        for (key, outcome), consumer in product(measured.outcomes.items(), consumers):
            judged = found.setdefault((key[0], measured.name, consumer), Judged(measured, key[0], consumer, [], []))
            judged.outcomes.append(outcome)
            origin = snapshots[key[0]], versions[measured.name], evaluation.now
            judged.results.append(_result(measured.check, key, outcome, consumer, *origin))
    stored = iter(add_changed(db, [result for judged in found.values() for result in judged.results]))
    return [judged._replace(results=[next(stored) for _ in judged.results]) for judged in found.values()]


def _can_hardly_fire(judged: Judged) -> bool:
    wide = (r.lower is not None and 0 <= r.lower < HARDLY_FIRES * (r.expected or 0) for r in judged.results)
    return judged.measured.check.learns and all(wide)


def _store_newest(db: Db, evaluation: Evaluation, newest: list[Judged], edited: list[str]) -> None:
    dataset, name, records = evaluation.dataset, evaluation.name, []
    later = t.newest_results.find(db, dataset=name, period_start=Between(dataset.starts(evaluation.newest + 1)))
    overtaken = {(each.check, each.consumer) for each in later if each.check not in edited}
    for judged in newest:
        worst = max(judged.results, key=lambda result: gravity(result.state, result.severity))
        if (worst.check, worst.consumer) not in overtaken:
            said = worst.id, worst.state, worst.severity, worst.period_start, evaluation.now, len(judged.results)
            records.append(NewestResult(name, worst.check, worst.consumer, *said, _can_hardly_fire(judged)))
    t.newest_results.put(db, records)


def _store_periods(db: Db, judged: list[Judged]) -> None:
    """A state is the same for every consumer, so one of them speaks for all."""
    records = []
    for each in {(each.measured.name, each.period): each for each in judged}.values():
        worst = min(each.results, key=lambda result: WORST_FIRST[result.state])
        counts = len(each.results), sum(result.state == "fail" for result in each.results)
        records.append(PeriodResult(worst.dataset, worst.check, worst.period_start, worst.state, worst.id, *counts))
    t.period_results.put(db, records)


def is_good(judged: Iterable[Judged]) -> bool:
    """For an objective: nothing critical failed, and nothing that matters lacks evidence."""
    results = (result for each in judged for result in each.results)
    return not any(holds(r.state, r.severity) or (r.state == "unknown" and r.severity != "info") for r in results)


def validate_period(db: Db, evaluation: Evaluation, consumer: str, period: int, good: bool, spoilt: bool) -> None:
    """Keep the first time at which a period was good, unless it has been found bad since."""
    start = evaluation.dataset.starts(period)
    known = t.validations.last(db, dataset=evaluation.name, consumer=consumer, period_start=start)
    if (delay := known.delay if known else None) is None and good:
        delay = (evaluation.now - evaluation.dataset.closes(period)).total_seconds()
    t.validations.put(db, [ValidatedPeriod(evaluation.name, consumer, start, period, None if spoilt else delay)])


def _validate_periods(db: Db, evaluation: Evaluation, judged: list[Judged]) -> None:
    gated, found = {m.only_for for m in evaluation.checks}, defaultdict(list)
    for each in judged:
        if each.consumer not in gated:
            found[each.period, each.consumer].append(each)
    for (period, consumer), own in found.items():
        place = {"dataset": evaluation.name, "consumer": consumer, "period": Between(None, period)}
        if all(period in each.measured.revisited for each in own) and not t.validations.last(db, **place):
            continue  # a period from before this consumer's time has changed
        data = (r for each in own if not each.measured.check.metric.describes_now for r in each.results)
        spoilt = any(result.state == "fail" and result.severity == "critical" for result in data)
        passing = [
            each for each in evaluation.standing.values() if each.state == "pass" and period == evaluation.newest
        ]
        whole = len(own) + len(passing) == len(evaluation.dataset.measured_checks)
        validate_period(db, evaluation, consumer, period, whole and is_good(own), spoilt)


def _note_state(db: Db, evaluation: Evaluation, snapshot: Snapshot, newest: list[Judged]) -> None:
    name, before = evaluation.name, t.dataset_states.last(db, dataset=evaluation.name)
    if before and before.period_start > snapshot.period_start and before.evaluated_at > evaluation.now:
        return
    may_change = (
        any(each.measured.check.metric.describes_now for each in newest)
        or bool(evaluation.standing and before and before.recheck)
        or any(r.state != "pass" and r.reason_code != "learning" for each in newest for r in each.results)
        or any(o.period >= evaluation.first_revisited - 1 for i in open_or_unrepaired(db, name) for o in i.still_bad())
    )
    state = snapshot.name, evaluation.dataset.rules_digest, snapshot.rows, evaluation.seconds, may_change
    standing: dict[str, tuple[State, list[int]]] = dict(evaluation.standing)
    for check, ids in _newest_results(evaluation, newest).items():
        own = [each for each in newest if each.measured.name == check and each.measured.digest]
        if own and not own[0].measured.error and (own[0].measured.history.last or 0) == evaluation.newest:
            states = {result.state for each in own for result in each.results}
            standing[check] = "fail" if "fail" in states else "unknown" if "unknown" in states else "pass", ids
    # A verdict that came while this was measured has taken the results' standing away.
    overtaken = bool(evaluation.standing and before and before.standing is None)
    kept = evaluation.source_version, None if overtaken else standing
    t.dataset_states.put(db, [DatasetState(name, snapshot.period_start, evaluation.now, *state, *kept)])
