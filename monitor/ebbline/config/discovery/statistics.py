"""Counts what a table's columns hold. The newest period is left out, so that a fault in it is not taken as usual."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from ebbline.checks.metrics.profiling.naming import FEW
from ebbline.common.instants import DAY, MICROSECOND, micros
from ebbline.common.words import fold
from ebbline.config.discovery.timing import Timing
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.table import Table, plain_value

AT_ONCE = 100
KEY_NAME = re.compile(r"(^|_)(id|key|uuid|no|nr|num|number|code)\.?$|num$|^sku$")
MORE_NULLS, OTHER_MIX, LEAST_ROWS = 0.15, 0.25, 20  # in the newest rows, of a column that is filled in later


@dataclass
class ColumnStatistics:
    table: Table
    columns: list[Column]
    where: str
    rows: int = 0
    filled: dict[str, int] = field(default_factory=dict)
    distinct: dict[str, int] = field(default_factory=dict)  # of texts, and of what is named like a key
    least: dict[str, object] = field(default_factory=dict)  # of numbers

    def values(self, name: str, where: str | None = None) -> Counter[str]:
        key, table = self.table.key(name), self.table
        query = (
            f"SELECT {key}, COUNT(*) FROM {table.relation} WHERE {all_of(where or self.where, f'{key} IS NOT NULL')}"
        )
        return Counter({str(plain_value(value)): rows for value, rows in table.engine.fetch(f"{query} GROUP BY {key}")})

    def repeats(self, *keys: str) -> bool:
        query = f"SELECT 1 FROM {self.table.relation} WHERE {self.where} GROUP BY {', '.join(keys)} HAVING COUNT(*) > 1"
        return bool(self.table.engine.fetch(query, 0))


def may_be_key(column: Column) -> bool:
    return column.kind in ("integer", "string") and bool(KEY_NAME.search(fold(column.name)))


def take_profile(table: Table, timing: Timing, now: datetime) -> ColumnStatistics:
    columns = [column for column in table.columns if column.kind not in ("other", "unknown") and not column.ambiguity]
    found = ColumnStatistics(table, columns, all_of(_earlier(table, timing, now)))
    for start in range(0, max(len(columns), 1), AT_ONCE):
        wanted: list[tuple[dict[str, int] | dict[str, object], str, str]] = []
        for column in columns[start : start + AT_ONCE]:
            wanted.append((found.filled, column.name, f"COUNT({table.quoted(column.name)})"))
            if column.kind == "string" or may_be_key(column):
                wanted.append((found.distinct, column.name, f"COUNT(DISTINCT {table.key(column.name)})"))
            elif column.numeric:
                wanted.append((found.least, column.name, f"MIN({table.quoted(column.name)})"))
        listed = ", ".join(["COUNT(*)", *(sql for *_, sql in wanted)])
        ((found.rows, *figures),) = table.engine.fetch(f"SELECT {listed} FROM {table.relation} WHERE {found.where}")
        for (own, name, _), figure in zip(wanted, figures, strict=True):
            own[name] = figure
    return found


def _earlier(table: Table, timing: Timing, now: datetime) -> str | None:
    """A file is taken whole, since `init` tries its checks and says which fail."""
    if not timing.time or timing.periods < 7 or table.dataset.file:
        return None
    layout, instant = table.dataset.model_copy(update={"period": timing.period}), table.time(timing.time).instant(now)
    return f"{instant} IS NULL OR {instant} < {micros(layout.starts(layout.period_at(now) - 1))}"


def filled_in_later(profile: ColumnStatistics, timing: Timing, now: datetime) -> Iterator[str]:
    """Columns that look otherwise in new rows than in old ones, as a status or a time of delivery does."""
    table = profile.table
    if not timing.time or len(timing.days) < 14:
        return
    instant, since = table.time(timing.time).instant(now), max(day.newest for day in timing.days.values()) - 2 * DAY
    new = f"{instant} BETWEEN {micros(since)} AND {micros(now)}"
    own = [column for column in profile.columns if column.name not in (timing.time, timing.changed_at)]
    in_place = timing.changed_at and _is_updated_in_place(profile, timing, now)
    own = own if in_place else [column for column in own if column.kind in ("date", "timestamp")]
    yield from filter(None, [timing.changed_at])
    counts = ", ".join(["COUNT(*)", *(f"COUNT({table.quoted(column.name)})" for column in own)])
    ((rows, *filled),) = table.engine.fetch(f"SELECT {counts} FROM {table.relation} WHERE {new}") if own else [(0,)]
    for column, count in zip(own, filled, strict=True) if rows >= LEAST_ROWS else ():
        if profile.filled[column.name] / max(profile.rows, 1) - count / rows > MORE_NULLS:
            yield column.name
        elif in_place and (column.kind == "boolean" or profile.distinct.get(column.name, FEW) <= 12):
            old, now_has = profile.values(column.name), profile.values(column.name, new)
            shares = (abs(old[v] / max(old.total(), 1) - now_has[v] / max(now_has.total(), 1)) for v in old | now_has)
            yield from [column.name] if sum(shares) / 2 > OTHER_MIX else []


def _is_updated_in_place(profile: ColumnStatistics, timing: Timing, now: datetime) -> bool:
    table = profile.table
    age = f"{table.time(timing.changed_at).instant(now)} - {table.time(timing.time).instant(now)}"
    query = f"SELECT {count_if(f'{age} > {DAY // MICROSECOND}')} FROM {table.relation} WHERE {profile.where}"
    return bool(table.engine.fetch(query)[0][0] > 0.05 * profile.rows)
