"""Results by period and slice, in the few columns that a chart or a list needs."""

from collections.abc import Collection
from datetime import datetime
from itertools import starmap
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.records import PeriodResult, StoredResult
from ebbline.store.table import Between, Db
from ebbline_router.terms import State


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
