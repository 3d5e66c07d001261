"""Counts what a table's columns hold. The newest period is left out, so that a fault in it is not taken as usual."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from ebbline.checks.metrics.queries import count_values, may_be_key, summarize
from ebbline.common.instants import micros
from ebbline.config.discovery.timing import Timing
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table, plain_value

AT_ONCE = 100  # columns to a statement
MOST_VALUES = 12  # of a column that is taken for a status or a category
# A column is filled in later if the newest rows have so many more nulls, or so different a mix of values.
MORE_NULLS, OTHER_MIX = 0.02, 0.5
LEAST_ROWS = 2  # with a null or a new value, to tell that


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
    if not timing.time or len(timing.days) < 7:
        return
    table, load = stats.table, timing.load
    if timing.changed_at:
        yield timing.changed_at
    # Where every row says when it was last changed, that shows whether any is changed late.
    is_prompt = load.is_complete and not load.is_late if load else bool(table.dataset.file)
    columns = [
        c for c in stats.columns if c.name not in (timing.time, timing.changed_at) and (c.temporal or not is_prompt)
    ]
    since = max(day.newest for day in timing.days.values()) - timing.period.nominal
    is_new = f"{table.time(timing.time).instant(now)} BETWEEN {micros(since)} AND {micros(now)}"
    rows, *filled = summarize(table, f"{table.relation} WHERE {is_new}", (f"COUNT({c.value})" for c in columns))
    for column, count in zip(columns, filled, strict=True) if rows else ():
        name = column.name
        if rows - count >= LEAST_ROWS and 1 - count / rows > 1 - stats.filled[name] / max(stats.rows, 1) + MORE_NULLS:
            yield name
        elif stats.distinct.get(name, math.inf) <= MOST_VALUES:
            old, new = stats.values(name), stats.values(name, is_new)
            if sum(new[value] for value in new.keys() - old.keys()) >= LEAST_ROWS or _distance(old, new) > OTHER_MIX:
                yield name


def _distance(old: Counter[str], new: Counter[str]) -> float:
    """Return the total variation distance: the share of the rows that would have to change their value."""
    return sum(abs(old[value] / max(old.total(), 1) - new[value] / max(new.total(), 1)) for value in old | new) / 2
