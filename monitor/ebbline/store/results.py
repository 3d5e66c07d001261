"""Adds results, and finds them by check, period and slice."""

from collections.abc import Collection
from datetime import datetime
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.record_table import Between, Db
from ebbline.store.records import NewestResult, PeriodResult, StoredResult
from ebbline_router.terms import State

_IDENTITY = ("snapshot_id", "rule_version_id", "consumer", "slice")
_CONTENT = ("state", "severity", "message")
_COMPARED = sa.select(*t.results.c["id", *_IDENTITY, *_CONTENT])
_LISTED = sa.select(*t.newest_results.c["dataset", "check", "consumer"])


def add_changed(db: Db, results: list[StoredResult]) -> list[StoredResult]:
    """Store results, and return them with their ids. One that repeats the last on its snapshot reuses that row."""
    rows = t.results.cells(db, _COMPARED, snapshot_id={result.snapshot_id for result in results})
    latest = {row[1 : 1 + len(_IDENTITY)]: row for row in rows}
    ids_by_content = {row[1:]: row[0] for row in latest.values()}
    known_ids = list(map(ids_by_content.get, map(attrgetter(*_IDENTITY, *_CONTENT), results)))
    changed = [result for result, known_id in zip(results, known_ids, strict=True) if not known_id]
    new_ids = iter(t.results.add_all(db, changed))
    return [result._replace(id=known_id or next(new_ids)) for result, known_id in zip(results, known_ids, strict=True)]


def newest_results(db: Db, **filters: object) -> list[StoredResult]:
    """Return each check's newest result, with the time at which it was last confirmed as its `evaluated_at`."""
    newest = t.newest_results
    query = t.results.view.add_columns(newest.c.evaluated_at).join(newest.sql, newest.c.result_id == t.results.c.id)
    rows = db.execute(query.where(*newest.where(**filters)))
    return [StoredResult(*row[:-1])._replace(evaluated_at=row[-1]) for row in rows]


class NewestCount(NamedTuple):
    results: int
    oldest_pass: datetime | None  # the start of its period


def count_newest(db: Db, names: Collection[str]) -> dict[str, NewestCount]:
    c = t.newest_results.c
    oldest_pass = sa.func.min(sa.case((c.state == "pass", c.period_start)))
    query = sa.select(c.dataset, sa.func.count(), oldest_pass).where(c.dataset.in_(names)).group_by(c.dataset)
    return {name: NewestCount(count, start) for name, count, start in db.execute(query)}


def newest_but_passes(db: Db, names: Collection[str], prefixes: Collection[str]) -> list[NewestResult]:
    """Return the newest results that do not pass, and all of the checks whose names have these prefixes."""
    c = t.newest_results.c
    has_prefix = (c.check.startswith(prefix, autoescape=True) for prefix in prefixes)
    return t.newest_results.find(db, sa.or_(c.state != "pass", *has_prefix), dataset=names)


def rules_last_run(db: Db, names: Collection[str]) -> dict[str, str]:
    """Return, by dataset, the digest of the rules with which it last ran."""
    c = t.dataset_states.c
    return dict(db.execute(sa.select(c.dataset, c.rules).where(c.dataset.in_(names))).all())


def forget_other_checks(db: Db, dataset: str, checks: Collection[str], consumers: Collection[str]) -> None:
    """Stop listing a newest result for the checks and consumers that the dataset no longer has."""
    for _, check, consumer in t.newest_results.cells(db, _LISTED, dataset=dataset):
        if check not in checks or consumer not in consumers:
            t.newest_results.delete(db, dataset=dataset, check=check, consumer=consumer)


class SliceRow(NamedTuple):
    """The columns of a result that a list of slices shows."""

    slice: str
    state: State
    value_exact: str | None
    expected: float | None
    lower: float | None
    upper: float | None
    id: int


class DatedResult(NamedTuple):
    """The columns of a result that a chart shows."""

    slice: str
    state: State
    value_exact: str | None
    expected: float | None
    lower: float | None
    upper: float | None
    message: str
    rule_version_id: int
    id: int
    period_start: datetime


_OF_SNAPSHOT = sa.select(*t.results.c[SliceRow._fields]).order_by(t.results.c.id)
_DATED = sa.select(*t.results.c[DatedResult._fields[:-1]], t.snapshots.c.period_start).join(t.snapshots.sql)


def sibling_slices(db: Db, result: StoredResult) -> dict[str, SliceRow]:
    """Return the latest result for each slice of the same snapshot, rule version and consumer."""
    # The sum keeps SQLite from the index of the rule version, which holds every period.
    version = t.results.c.rule_version_id + 0 == result.rule_version_id
    same = t.results.where(snapshot_id=result.snapshot_id, consumer=result.consumer)
    return {row[0]: SliceRow._make(row) for row in db.execute(_OF_SNAPSHOT.where(version, *same)).all()}


def dated_results(db: Db, versions: Collection[int], slices: Collection[str], starts: Between) -> list[DatedResult]:
    """Return the results for these rule versions, slices and periods, in the order in which they were judged."""
    filters = [*t.results.where(rule_version_id=versions, slice=slices), *t.snapshots.where(period_start=starts)]
    indexed = [t.INDEXED_SLICE] if all(0 < len(key) <= t.LONGEST_INDEXED_SLICE for key in slices) else []
    # Asked for an order, SQLite would prefer the index that has it to that of the slices.
    return sorted(starmap(DatedResult, db.execute(_DATED.where(*filters, *indexed)).all()), key=attrgetter("id"))


def last_periods(db: Db, dataset: str, check: str, limit: int) -> list[tuple[PeriodResult, StoredResult]]:
    """Return a check's latest periods, the newest first, each with its worst result."""
    query = t.period_results.view.where(*t.period_results.where(dataset=dataset, check=check))
    periods = t.period_results.read(db, query.order_by(t.period_results.c.period_start.desc()).limit(limit))
    worst = {result.id: result for result in t.results.find(db, id=[period.result_id for period in periods])}
    return [(period, worst[period.result_id]) for period in periods]


def first_failures(db: Db, dataset: str, check: str, starts: Collection[datetime]) -> dict[datetime, StoredResult]:
    """Return the first failure of a check in each of these periods, whatever has become of it since."""
    query = t.occurrences.view.join(t.incidents.sql).where(*t.incidents.where(dataset=dataset, check=check))
    failed = t.occurrences.read(db, query.where(*t.occurrences.where(period_start=starts, state="fail")))
    results = t.results.find(db, id=[number for each in failed for number in each.result_ids[:1]]) if failed else []
    return {result.period_start: result for result in reversed(results)}


def failing_in_periods(db: Db, datasets: Collection[str], starts: Collection[datetime]) -> list[StoredResult]:
    """Return the worst result of each check that fails, as it was last judged, on the periods with these starts."""
    failing = t.period_results.find(db, dataset=datasets, period_start=starts, state="fail")
    return t.results.find(db, id=[period.result_id for period in failing])


def states_by_period(
    db: Db, dataset: str, checks: Collection[str], starts: Between
) -> list[tuple[datetime, State, int]]:
    """Count the checks in each state, for each period."""
    c = t.period_results.c
    query = sa.select(c.period_start, c.state, sa.func.count()).group_by(c.period_start, c.state)
    filters = t.period_results.where(dataset=dataset, check=checks, period_start=starts)
    return [(start, state, count) for start, state, count in db.execute(query.where(*filters))]


def periods_that_failed(db: Db, dataset: str, periods: Between) -> set[int]:
    """Return the periods in which a check has ever failed, even if they have been repaired."""
    filters = [*t.incidents.where(dataset=dataset, kind="check"), *t.occurrences.where(period=periods, state="fail")]
    return set(db.scalars(sa.select(t.occurrences.c.period).join(t.incidents.sql).where(*filters).distinct()))
