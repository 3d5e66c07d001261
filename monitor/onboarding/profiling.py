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
from monitor.engines.base import Column, ForeignKey
from monitor.errors import Unmeasurable
from monitor.instants import DAY, MICROSECOND, from_micros
from monitor.metrics.census.naming import is_versions
from monitor.sources.table import Table, plain_value
from monitor.views import Json
from router.words import fold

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
    checks: dict[str, Json] = field(default_factory=dict)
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
    found.checks["everything"] = {
        "type": "watch",
        "reason": "Any column or segment can break, and no rule names them all.",
    }
    reason = "A load that is short, empty or doubled misleads whoever reads the table."
    least = 1 if found.time else max(rows // 2, 1)
    found.checks["rows"] = {"type": "volume", **({} if learns else {"min": least}), "reason": reason}
    if gap:
        reason = "Whoever reads the table takes old rows for current ones."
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
) -> Iterator[tuple[str, Json]]:
    rows = found.rows
    keys = [c.name for c in columns if c.kind in ("integer", "string") and KEY_NAME.search(fold(c.name))]
    amounts = [c.name for c in columns if c.numeric and filled[c.name] and not KEY_NAME.search(fold(c.name))]
    # A measurement goes missing now and then. Once `watch` can judge, it says when that is more than chance.
    measurements = [c.name for c in columns if c.floating and found.periods >= LEARNS_FROM]
    whole = [c.name for c in columns if filled[c.name] == rows and c.nullable is not False]
    texts = [c.name for c in columns if c.kind == "string" and c.name != found.time]

    def valid(name: str, reason: str, **rule: Any) -> Json:
        nullable = {"nullable": True} if filled[name] < rows else {}
        return {"type": "valid", "column": name, **rule, **nullable, "reason": reason}

    for name in [name for name in keys if distinct[name] == rows][:1]:
        reason = "A repeated key is counted twice in every sum and join."
        yield f"one_row_per_{fold(name)}", {"type": "unique", "columns": [name], "reason": reason}
    for name in [name for name in whole if name not in measurements][:MOST_OF_A_KIND]:
        reason = "It has always been filled, so its readers expect no null."
        yield f"has_{fold(name)}", {"type": "not_null", "column": name, "reason": reason}
    for name in amounts[:MOST_OF_A_KIND]:
        ((least,),) = table.engine.fetch(f"SELECT MIN({table.quoted(name)}) FROM {table.relation}")
        if not isinstance(least, str | bytes) and least >= 0:
            yield f"{fold(name)}_not_negative", valid(name, "It has never been negative, and would lower a sum.", min=0)
    for name in [name for name in texts if 0 < distinct[name] <= min(MOST_VALUES, rows / 20)][:MOST_OF_A_KIND]:
        key = table.key(name)
        listed = table.engine.fetch(f"SELECT DISTINCT {key} FROM {table.relation} WHERE {key} IS NOT NULL")
        values = sorted(str(plain_value(value)) for (value,) in listed)
        if not is_versions(name, values):
            reason = "A new value would drop out of reports that list the known ones."
            yield f"known_{fold(name)}", valid(name, reason, values=values)


def reference_checks(keys: list[ForeignKey], watched: dict[str, str]) -> dict[str, Json]:
    """A load may run with constraints turned off. `watched` has each table's dataset."""
    return {
        f"{fold(key.column)}_exists": {
            "type": "references",
            "column": key.column,
            "against": watched[key.table],
            "against_column": key.table_column,
            "reason": "A row without its parent drops out of every join.",
        }
        for key in keys
        if key.table in watched
    }
