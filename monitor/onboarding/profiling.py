"""Looks at a table, and proposes the checks that its data supports."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from baselines.periods import Grain
from monitor.errors import Unmeasurable
from monitor.sources.base import Column
from monitor.sources.table import Table, plain_value
from monitor.sources.times import DAY, MICROSECOND, from_micros
from monitor.words import fold

MOST_COLUMNS, MOST_OF_A_KIND, MOST_VALUES = 100, 6, 12
LEARNS_FROM = 14  # periods with rows
EVENT_TIME = re.compile(r"creat|event|occur|order|schedul|start|^(date|day|time|timestamp|ts)$")
KEY_NAME = re.compile(r"(^|_)(id|key|uuid|no|num|number|code)$|num$")


@dataclass
class Profile:
    rows: int
    time: str | None = None
    period: Grain = Grain.DAY
    newest: datetime | None = None
    periods: int = 0
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def profile(table: Table, time: str | None, now: datetime) -> Profile:
    columns = [
        column
        for column in table.columns[:MOST_COLUMNS]
        if column.kind not in ("other", "unknown") and not column.ambiguity
    ]
    counts = [f"COUNT({table.quoted(c.name)}), COUNT(DISTINCT {table.key(c.name)})" for c in columns]
    ((rows, *figures),) = table.engine.fetch(f"SELECT {', '.join(['COUNT(*)', *counts])} FROM {table.relation}")
    filled, distinct = (dict(zip((c.name for c in columns), figures[start::2], strict=True)) for start in (0, 1))
    found = Profile(rows, notes=[note for column in table.columns if (note := column.ambiguity or column.first_flaw)])
    found.time = (
        table.time(time).column.name
        if time
        else _time_column(table, [c for c in columns if filled[c.name] > 0.9 * rows])
    )
    gap = _place_in_time(table, found, now) if found.time else None
    learns = found.periods >= LEARNS_FROM
    reason = "A load that is short, empty or doubled misleads whoever reads the table."
    found.checks["rows"] = {"type": "volume", **({} if learns else {"min": 1}), "reason": reason}
    if gap:
        reason = f"The longest wait for new rows so far was about {gap} day{'s' * (gap > 1)}."
        found.checks["fresh"] = {"type": "freshness", "max_age": f"{gap + 1}d", "reason": reason}
    found.checks["columns"] = {
        "type": "schema",
        "reason": "A column that is dropped or retyped breaks the queries that read it.",
    }
    found.checks |= dict(
        _column_checks(table, [c for c in columns if rows and not c.first_flaw], filled, distinct, found)
    )
    return found


def _time_column(table: Table, columns: list[Column]) -> str | None:
    """Prefer the time of the event to that of its last change or its loading. Birthdays and due dates are neither."""
    usable = []
    for column in columns:
        if column.kind in ("date", "timestamp", "string") and not re.search(
            "birth|dob|due|expir|until", fold(column.name)
        ):
            with suppress(Unmeasurable):
                usable.append(table.time(column.name).column.name)
    return min(usable, key=lambda name: not EVENT_TIME.search(fold(name)), default=None)


def _place_in_time(table: Table, found: Profile, now: datetime) -> int | None:
    """Return the longest recent gap between days with rows."""
    instant = table.time(found.time).instant(now)
    day = table.sql("divide", instant, DAY // MICROSECOND)
    newest: dict[int, int] = dict(
        table.engine.fetch(
            f"SELECT {day}, MAX({instant}) FROM {table.relation} WHERE {instant} IS NOT NULL GROUP BY {day}"
        )
    )
    days = sorted(day for day, last in newest.items() if from_micros(last) <= now + DAY)[-400:]
    if not days:
        found.time = None
        return None
    gaps = [int(after - before) for before, after in pairwise(days)] or [1]
    found.period = Grain.MONTH if median(gaps) >= 28 else Grain.WEEK if median(gaps) >= 5 else Grain.DAY
    found.newest = from_micros(newest[days[-1]])
    found.periods = len({found.period.number(datetime(1970, 1, 1) + timedelta(days=int(day))) for day in days})
    return max(gaps)


def _column_checks(
    table: Table, columns: list[Column], filled: dict[str, int], distinct: dict[str, int], found: Profile
) -> Iterator[tuple[str, dict[str, Any]]]:
    rows = found.rows
    keys = [
        c.name
        for c in columns
        if distinct[c.name] == rows and c.kind in ("integer", "string") and KEY_NAME.search(fold(c.name))
    ]
    for name in keys[:1]:
        yield (
            f"one_row_per_{fold(name)}",
            {"type": "unique", "columns": [name], "reason": "A repeated key is counted twice in every sum and join."},
        )
    for name in [c.name for c in columns if filled[c.name] == rows and c.nullable is not False][:MOST_OF_A_KIND]:
        yield (
            f"has_{fold(name)}",
            {"type": "not_null", "column": name, "reason": f"None of the {rows:,} rows so far lacks it."},
        )
    for column in [c for c in columns if c.numeric and filled[c.name] and not KEY_NAME.search(fold(c.name))][
        :MOST_OF_A_KIND
    ]:
        ((least,),) = table.engine.fetch(f"SELECT MIN({table.quoted(column.name)}) FROM {table.relation}")
        if not isinstance(least, str | bytes) and least >= 0:
            rule = {"type": "valid", "column": column.name, "min": 0} | (
                {"nullable": True} if filled[column.name] < rows else {}
            )
            yield f"{fold(column.name)}_not_negative", rule | {"reason": "It has never been negative."}
    few = [
        c.name
        for c in columns
        if c.kind == "string" and 0 < distinct[c.name] <= min(MOST_VALUES, rows / 20) and c.name != found.time
    ]
    for name in few[:MOST_OF_A_KIND]:
        listed = table.engine.fetch(
            f"SELECT DISTINCT {table.key(name)} FROM {table.relation} WHERE {table.key(name)} IS NOT NULL"
        )
        rule = {"type": "valid", "column": name, "values": sorted(str(plain_value(value)) for (value,) in listed)}
        rule |= {"nullable": True} if filled[name] < rows else {}
        yield (
            f"known_{fold(name)}",
            rule | {"reason": "A new value would drop out of reports that list the known ones."},
        )
