"""Finds, by its values alone, a column that says when rows came or last changed, and reads how late that was."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.metrics.queries import summarize
from ebbline.common.instants import MICROSECOND, micros
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.table import Table

NEARLY_ALL = 0.99  # of the rows
MOST_CANDIDATES = 20
JITTER = 12  # a nightly load may come a twelfth of a period sooner or later
LOOKS_BACK = 21  # periods, beyond those that may still be filling


class LoadColumn(NamedTuple):
    name: str
    is_complete: bool  # Every row has such a time. Otherwise it shows only some updates, as `shipped_at` does.
    is_late: bool  # in some rows, by more than a period
    earliest: int  # in microseconds
    latest: int


class LoadTimes(NamedTuple):
    """When the rows of the recent periods came or last changed."""

    column: LoadColumn
    newest: int
    touched: Counter[tuple[int, int]]  # rows, by their period and by the look that would first have shown them so
    rows: Counter[int]  # by period

    @property
    def late(self) -> Counter[int]:
        """The rows that came or changed after their period's first look, by the age of the look before."""
        by_age = Counter[int]()
        for (period, look), rows in self.touched.items():
            if look > period:
                by_age[look - period - 1] += rows
        return by_age

    @property
    def late_share(self) -> float:
        """The share of the rows that are late, in the older half of the periods, which have had the time."""
        older = sorted(self.rows)[: (len(self.rows) + 1) // 2]
        late = sum(rows for (period, look), rows in self.touched.items() if look > period and period in older)
        return late / max(sum(self.rows[period] for period in older), 1)


def find_load_column(table: Table, time: str, window: str, now: datetime) -> LoadColumn | None:
    """Return the column of times that follows the rows' own by the most, and never lies ahead of the clock."""
    own, length = table.time(time), table.dataset.period.nominal // MICROSECOND
    others = (
        column.name for column in table.columns if column.temporal and not (column.ambiguity or column.first_flaw)
    )
    names = [name for name in dict.fromkeys([table.dataset.changed_at, *others]) if name][:MOST_CANDIDATES]
    if not (times := [table.time(name) for name in names if table.column(name).name != own.column.name]):
        return None
    aggregates = []
    for other in times:
        instant = other.instant(now)
        lag = f"{instant} - {own.instant(now)}"
        is_early = f"{lag} < {-length if other.dates_only else -length // JITTER}"
        aggregates += [f"COUNT({instant})", f"MIN({instant})", f"MAX({instant})"]
        aggregates += [count_if(is_early), count_if(f"{lag} >= {length}")]
    rows, *figures = summarize(table, f"{table.relation} WHERE {window}", aggregates)
    ranked = []
    for place, other in enumerate(times):
        filled, earliest, latest, early, late = figures[5 * place : 5 * place + 5]
        if filled and latest <= micros(now) + length and early <= (1 - NEARLY_ALL) * filled:
            # Beside a date, a time on that same day may be no more than the event's own.
            is_own_time = other.dates_only or (own.dates_only and not late)
            is_complete = filled >= NEARLY_ALL * rows and not is_own_time
            is_stamp = latest - earliest < length  # of a full refresh, which says nothing of the rows
            if (is_complete or late) and not is_stamp:
                column = LoadColumn(other.column.name, is_complete, bool(late), int(earliest), int(latest))
                ranked.append((late, is_complete, column))
    return max(ranked)[-1] if ranked else None


def read_load_times(table: Table, now: datetime) -> LoadTimes | None:
    """Count the recent periods' rows by when they came or last changed, if a column shows that."""
    dataset, time = table.dataset, table.time()
    newest, length = dataset.newest_period(now), dataset.period.nominal // MICROSECOND
    first = newest - dataset.fills_within - LOOKS_BACK
    if not (column := find_load_column(table, time.column.name, time.between(first, newest), now)):
        return None
    # The rows from before the first load all came with it, which shows nothing of how they come now.
    first = max(first, newest - (micros(dataset.starts(newest)) - column.earliest) // length - 1)
    # Looks are taken to have come just after each load.
    last_look = min(max(column.latest + length // JITTER, micros(dataset.starts(newest + 1))), micros(now))
    period = time.period(first, newest)
    ago = table.sql("divide", f"{last_look - 1} - {table.time(column.name).instant(now)}", length)
    rows = f"SELECT {period} AS p, {ago} AS ago FROM {table.relation} WHERE {time.between(first, newest)}"
    times = LoadTimes(column, newest, Counter(), Counter())
    for number, looks_ago, count in table.engine.fetch(
        f"SELECT p, ago, COUNT(*) FROM ({rows}) AS aged GROUP BY p, ago"
    ):
        if number is not None:
            times.rows[int(number)] += count
            if looks_ago is not None:
                times.touched[int(number), newest - max(int(looks_ago), 0)] += count
    return times
