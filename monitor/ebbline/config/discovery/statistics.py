"""Counts what a table's columns hold. The newest period is left out, so that a fault in it is not taken as usual."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from ebbline.checks.metrics.queries import count_values, summarize
from ebbline.common.instants import DAY, MICROSECOND, micros
from ebbline.common.words import name_key
from ebbline.config.discovery.timing import Timing
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.table import Table, plain_value

AT_ONCE = 100  # columns to a statement
KEY_NAME = re.compile(r"(^|_)(id|key|uuid|no|nr|num|number|code)\.?$|num$|^sku$")
MOST_VALUES = 12  # of a column that is taken for a status or a category
# A column is filled in later if the newest rows have so many more nulls, or so different a mix of values.
MORE_NULLS, OTHER_MIX = 0.15, 0.25
LEAST_ROWS = 20  # of the newest, to tell that


@dataclass
class ColumnStatistics:
    table: Table
    columns: list[Column]
    where: str  # picks the rows that were counted
    rows: int = 0
    filled: dict[str, int] = field(default_factory=dict)
    distinct: dict[str, int] = field(default_factory=dict)  # of texts, and of what is named like a key
    least: dict[str, object] = field(default_factory=dict)  # of numbers

    def values(self, name: str, where: str | None = None) -> Counter[str]:
        counts = count_values(self.table, name, where or self.where)
        return Counter({str(plain_value(value)): rows for value, rows in counts})

    def repeats(self, *keys: str) -> bool:
        query = f"SELECT 1 FROM {self.table.relation} WHERE {self.where} GROUP BY {', '.join(keys)} HAVING COUNT(*) > 1"
        return bool(self.table.engine.fetch(query, 0))


def may_be_key(column: Column) -> bool:
    return column.kind in ("integer", "string") and bool(KEY_NAME.search(name_key(column.name)))


def gather_statistics(table: Table, timing: Timing, now: datetime) -> ColumnStatistics:
    columns = [column for column in table.columns if column.kind not in ("other", "unknown") and not column.ambiguity]
    stats = ColumnStatistics(table, columns, all_of(_before_newest_period(table, timing, now)))
    for start in range(0, max(len(columns), 1), AT_ONCE):
        wanted: list[tuple[dict[str, int] | dict[str, object], str, str]] = []
        for column in columns[start : start + AT_ONCE]:
            wanted.append((stats.filled, column.name, f"COUNT({column.value})"))
            if column.kind == "string" or may_be_key(column):
                wanted.append((stats.distinct, column.name, f"COUNT(DISTINCT {table.key(column.name)})"))
            elif column.numeric:
                wanted.append((stats.least, column.name, f"MIN({column.value})"))
        stats.rows, *figures = summarize(table, f"{table.relation} WHERE {stats.where}", (sql for *_, sql in wanted))
        for (target, name, _), figure in zip(wanted, figures, strict=True):
            target[name] = figure
    return stats


def _before_newest_period(table: Table, timing: Timing, now: datetime) -> str | None:
    if not timing.time or timing.periods < 7 or table.dataset.file:
        return None  # a file is taken whole, since `init` tries its checks and says which fail
    dataset = table.dataset.model_copy(update={"period": timing.period})
    instant = table.time(timing.time).instant(now)
    return f"{instant} IS NULL OR {instant} < {micros(dataset.starts(dataset.period_at(now) - 1))}"


def filled_in_later(stats: ColumnStatistics, timing: Timing, now: datetime) -> Iterator[str]:
    """Yield the columns that look otherwise in new rows than in old ones, as a status or a time of delivery does."""
    if not timing.time or len(timing.days) < 14:
        return
    if timing.changed_at:
        yield timing.changed_at
    in_place = timing.changed_at and _is_updated_in_place(stats, timing, now)
    columns = [
        column
        for column in stats.columns
        if column.name not in (timing.time, timing.changed_at) and (in_place or column.kind in ("date", "timestamp"))
    ]
    if not columns:
        return
    table = stats.table
    since = max(day.newest for day in timing.days.values()) - 2 * DAY
    is_new = f"{table.time(timing.time).instant(now)} BETWEEN {micros(since)} AND {micros(now)}"
    rows, *filled = summarize(table, f"{table.relation} WHERE {is_new}", (f"COUNT({c.value})" for c in columns))
    if rows < LEAST_ROWS:
        return
    for column, count in zip(columns, filled, strict=True):
        name = column.name
        more_nulls = stats.filled[name] / max(stats.rows, 1) - count / rows
        is_status = in_place and (column.kind == "boolean" or stats.distinct.get(name, math.inf) <= MOST_VALUES)
        if more_nulls > MORE_NULLS or (
            is_status and _distance(stats.values(name), stats.values(name, is_new)) > OTHER_MIX
        ):
            yield name


def _distance(old: Counter[str], new: Counter[str]) -> float:
    """Return the total variation distance: the share of the rows that would have to change their value."""
    return sum(abs(old[value] / max(old.total(), 1) - new[value] / max(new.total(), 1)) for value in old | new) / 2


def _is_updated_in_place(stats: ColumnStatistics, timing: Timing, now: datetime) -> bool:
    table = stats.table
    age = f"{table.time(timing.changed_at).instant(now)} - {table.time(timing.time).instant(now)}"
    _, updated = summarize(table, f"{table.relation} WHERE {stats.where}", [count_if(f"{age} > {DAY // MICROSECOND}")])
    return bool(updated > 0.05 * stats.rows)
