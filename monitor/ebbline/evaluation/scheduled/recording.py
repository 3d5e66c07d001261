"""Records a scheduled run: its snapshots, the consumers' good periods, and the state that the next run starts from."""

from collections import defaultdict

from ebbline.config.model import Config
from ebbline.evaluation.model import Evaluation, JudgedPeriod
from ebbline.evaluation.recording import is_good, record, validate_period
from ebbline.evaluation.scheduled.ages import remember_ages
from ebbline.evaluation.scheduled.periods import has_changed, last_snapshots
from ebbline.store import tables as t
from ebbline.store.changes import record_schema
from ebbline.store.incidents import open_or_unrepaired
from ebbline.store.record_table import Between, Db
from ebbline.store.records import DatasetState, Snapshot
from ebbline.store.results import forget_other_checks
from ebbline_router.incidents import NEW
from ebbline_router.terms import WORST_FIRST, State


def record_run(db: Db, config: Config, evaluation: Evaluation) -> list[int]:
    """Return the ids of the newest period's results, and then of the earlier ones that do not pass."""
    periods = {period for measured in evaluation.checks for period in measured.periods}
    snapshots = take_snapshots(db, evaluation, periods | evaluation.digests.keys() | {evaluation.newest})
    for measured in evaluation.checks:
        remember_ages(evaluation, measured)
    judged = record(db, config, evaluation, snapshots)
    _validate_periods(db, evaluation, judged)
    checks = list(dict.fromkeys([*evaluation.dataset.checks, *(measured.name for measured in evaluation.checks)]))
    if not evaluation.reused:  # otherwise its rules are those of the last time
        forget_other_checks(db, evaluation.name, checks, evaluation.consumers)

    newest = [each for each in judged if each.period == evaluation.newest]
    newest_ids = defaultdict(list, {name: cached.result_ids for name, cached in evaluation.reused.items()})
    for each in newest:
        newest_ids[each.measured.name] += [result.id for result in each.results]
    _store_state(db, evaluation, snapshots[evaluation.newest], newest, newest_ids)
    earlier = [result for each in judged if each.period != evaluation.newest for result in each.results]
    ids = [result_id for name in checks for result_id in newest_ids.get(name, ())]
    return ids + [result.id for result in earlier if result.state != "pass"]


def snapshot_name(label: str, revision: int) -> str:
    return f"{label}@{revision}"


def take_snapshots(db: Db, evaluation: Evaluation, periods: set[int]) -> dict[int, Snapshot]:
    """Return each period's snapshot: its last, or a new one if its readings have changed."""
    dataset, last, taken = evaluation.dataset, last_snapshots(db, evaluation, min(periods)), {}
    for period in sorted(periods):
        before, rows = last.get(period), evaluation.row_counts.get(period)
        known, digests = (before and before.digests) or {}, evaluation.digests.get(period, {})
        if before and not has_changed(known, digests):
            grown = before._replace(digests=known | digests, rows=before.rows if rows is None else rows)
            taken[period] = t.snapshots.change(db, before, grown) if digests.keys() - known.keys() else before
        else:
            label = dataset.period.label(period)
            name = snapshot_name(label, int(before.name.rpartition("@")[2]) + 1 if before else 1)
            new = Snapshot(NEW, evaluation.name, name, label, dataset.starts(period), evaluation.now, rows)
            taken[period] = t.snapshots.add(db, new._replace(digests=known | digests))
    return taken


def _validate_periods(db: Db, evaluation: Evaluation, judged: list[JudgedPeriod]) -> None:
    """Note which periods are good for the consumers that have no gate to say so."""
    gated = {measured.only_for for measured in evaluation.checks}
    cached_passes = sum(cached.state == "pass" for cached in evaluation.reused.values())
    by_period = defaultdict(list)
    for each in judged:
        if each.consumer not in gated:
            by_period[each.period, each.consumer].append(each)
    for (period, consumer), checks in by_period.items():
        is_revisited = all(period in each.measured.revisited for each in checks)
        until_then = Between(None, period)
        if is_revisited and not t.validations.last(db, dataset=evaluation.name, consumer=consumer, period=until_then):
            continue  # a period from before this consumer's time has changed
        dated = [each for each in checks if not each.measured.check.metric.describes_now]
        spoilt = any(r.state == "fail" and r.severity == "critical" for each in dated for r in each.results)
        answered = len(checks) + (cached_passes if period == evaluation.newest else 0)
        good = answered == len(evaluation.dataset.measured_checks) and is_good(checks)
        validate_period(db, evaluation, consumer, period, good, spoilt)


def _store_state(
    db: Db, evaluation: Evaluation, snapshot: Snapshot, newest: list[JudgedPeriod], result_ids: dict[str, list[int]]
) -> None:
    """Store what the scheduler and the next run need to know of this one."""
    before = t.dataset_states.last(db, dataset=evaluation.name)
    if before and before.period_start > snapshot.period_start and before.evaluated_at > evaluation.now:
        return
    cached: dict[str, tuple[State, list[int]]] = dict(evaluation.reused)
    states = defaultdict[str, set[State]](set)
    for each in newest:
        measured = each.measured
        if measured.digest and not measured.error and (measured.history.last or 0) == evaluation.newest:
            states[measured.name] |= {result.state for result in each.results}
    cached |= {name: (min(found, key=WORST_FIRST.__getitem__), result_ids[name]) for name, found in states.items()}

    before_reuse = before if evaluation.reused else None
    is_overtaken = before_reuse and before_reuse.standing is None  # by a verdict that came while this was measured
    state = DatasetState(
        dataset=evaluation.name,
        period_start=snapshot.period_start,
        evaluated_at=evaluation.now,
        snapshot=snapshot.name,
        rules=evaluation.dataset.rules_digest,
        rows=snapshot.rows,
        seconds=evaluation.seconds,
        recheck=bool(before_reuse and before_reuse.recheck) or _may_change(db, evaluation, newest),
        source_version=evaluation.source_version,
        standing=None if is_overtaken else cached,
        columns=evaluation.columns or (before.columns if before else None),
    )
    if before and before.columns and evaluation.columns:
        record_schema(db, evaluation.name, before.columns, evaluation.columns, evaluation.now)
    t.dataset_states.put(db, [state])


def _may_change(db: Db, evaluation: Evaluation, newest: list[JudgedPeriod]) -> bool:
    """Whether another run within the same period could find something else."""
    results = (result for each in newest for result in each.results)
    if any(each.measured.check.metric.describes_now for each in newest):
        return True
    if any(result.state != "pass" and result.reason_code != "learning" for result in results):
        return True
    bad = (occurrence for incident in open_or_unrepaired(db, evaluation.name) for occurrence in incident.still_bad())
    return any(occurrence.period >= evaluation.first_revisited - 1 for occurrence in bad)
