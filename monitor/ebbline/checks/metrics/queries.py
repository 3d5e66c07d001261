"""Questions about columns that several metrics, and discovery, ask of a table."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from fractions import Fraction

from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.profiling.naming import FEW, ROWS_A_VALUE
from ebbline.checks.metrics.profiling.traits import profiled
from ebbline.common.errors import Unmeasurable
from ebbline.common.personal import is_personal_column
from ebbline.common.words import name_key
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Grouping, Probe
from ebbline.sources.table import Table

SAMPLED_ROWS, SAMPLED_PERIODS = 5000, 7
KEY_NAME = re.compile(r"(^|_)(id|key|uuid|no|nr|num|number|code)\.?$|num$|^sku$")


def may_be_key(column: Column) -> bool:
    """A tool that knows only floats writes an id as 1.0, so any number may be one."""
    return column.kind in ("integer", "number", "string") and bool(KEY_NAME.search(name_key(column.name)))


def summarize(table: Table, rows: str, aggregates: Iterable[str] = ()) -> Row:
    """Return the number of rows and then each aggregate's value. `rows` is what follows FROM."""
    return table.engine.fetch(f"SELECT {', '.join(['COUNT(*)', *aggregates])} FROM {rows}")[0]


def newest_instant(table: Table, now: datetime, *conditions: str | None, column: str | None = None) -> int | None:
    """Return the latest time, in microseconds, of the rows that meet the conditions."""
    query = f"SELECT MAX({table.time(column).instant(now)}) FROM {table.relation} WHERE {all_of(*conditions)}"
    return next((int(newest) for (newest,) in table.engine.fetch(query) if newest is not None), None)


def published_table(scope: Scope) -> Table | None:
    """Return the dataset's own table, in place of a gate's candidate, or None if nothing has been published yet."""
    try:
        return scope.session.table(scope.table.name)
    except Unmeasurable as error:
        if error.code not in ("missing_file", "missing_table"):
            raise
        return None


def count_values(table: Table, name: str, where: str, most: int | None = None) -> list[Row]:
    """Return a column's values but null, each with its rows, the commonest first. Stop one past `most`."""
    key = table.key(name)
    rows = f"{table.relation} WHERE {all_of(where, f'{key} IS NOT NULL')}"
    return table.engine.fetch(f"SELECT {key}, COUNT(*) FROM {rows} GROUP BY {key} ORDER BY 2 DESC, 1", most)


def few_valued_columns(scope: Scope, period: int, personal: bool = False) -> dict[str, int]:
    """Count the values of the columns with few, the fewest first: those that may be named, or the `personal` ones."""
    if scope.scanner.few_valued is None:
        scope.scanner.few_valued = {}  # a query that fails is not tried again
        scope.scanner.few_valued = _sample_few_valued(scope, period)
    return {name: n for name, n in scope.scanner.few_valued.items() if is_personal_column(name) == personal}


def _sample_few_valued(scope: Scope, period: int) -> dict[str, int]:
    table = scope.table
    left_out = {*scope.redacted, name_key(table.dataset.time or "")}
    usable = (profiled(table, column, scope.now) for column in table.columns if not column.ambiguity)
    names = [column.name for column in usable if column.may_be_named and name_key(column.name) not in left_out]
    if not names:
        return {}
    by_period = scope.window(table, period) and not scope.span.with_changes
    window = table.time().between(period - SAMPLED_PERIODS, period) if by_period else None
    cells = ", ".join(f"{table.key(name)} AS v{n}" for n, name in enumerate(names))
    sample = table.engine.limited(f"SELECT {cells} FROM {table.relation} WHERE {all_of(window)}", SAMPLED_ROWS)
    rows, *distinct = summarize(table, f"({sample}) AS sampled", (f"COUNT(DISTINCT v{n})" for n in range(len(names))))
    most = min(FEW, max(rows / ROWS_A_VALUE, 2))
    return {name: count for count, name in sorted(zip(distinct, names, strict=True)) if 0 < count <= most}


def quantile_probe(grouping: Grouping, value: str, quantiles: dict[str, Fraction], with_nulls: bool = False) -> Probe:
    """Ask for exact quantiles in standard SQL, so that every engine gives the same answer.

    Each is the smallest value with at least that share of the rows at or below it. Nulls are not among those rows,
    though `with_nulls` leaves them in the scan, for other aggregates of `v` to count.
    """
    order = f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END, {value}" if with_nulls else value
    stage = (
        f"SELECT {{keys}}{value} AS v, ROW_NUMBER() OVER ({{partition}} ORDER BY {order}) AS r, "
        f"COUNT({value}) OVER ({{partition}}) AS n {{rows}}"
    )
    row = "(r + 0 * n)"  # as wide as a count: some engines number rows in 32 bits
    reached = {name: f"{row} * {q.denominator} >= n * {q.numerator}" for name, q in quantiles.items()}
    picks = {name: f"MIN(CASE WHEN {condition} THEN v END)" for name, condition in reached.items()}
    where = grouping.where if with_nulls else all_of(grouping.where, f"{value} IS NOT NULL")
    return Probe(replace(grouping, where=where, stage=stage), picks)
