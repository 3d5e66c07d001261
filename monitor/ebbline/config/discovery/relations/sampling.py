"""Fetches a bounded sample of a table's older rows. A text leaves the source only as a hash."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ebbline.checks.metrics.queries import may_be_key
from ebbline.common.personal import is_redacted
from ebbline.config.discovery.relations.history import ProvenHistory
from ebbline.config.discovery.relations.proposals import value_as_sql
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table
from ebbline_baselines.relations.sample import SampledColumn, SampledKind, Values

MOST_ROWS, MOST_CELLS, MOST_COLUMNS = 2000, 200_000, 400
MOST_LABELS = 100
PARTS = 4  # runs of periods that each give some rows, so that one day's accident is not taken for a rule


class RowSample(NamedTuple):
    columns: list[SampledColumn]
    periods: Values


def usable_columns(table: Table) -> list[Column]:
    def is_usable(column: Column) -> bool:
        is_clear = not (column.ambiguity or column.first_flaw or column.is_json)
        is_hidden = is_redacted(column.name, table.dataset.redacted)
        return is_clear and not is_hidden and column.kind not in ("other", "unknown")

    return list(filter(is_usable, table.columns))[:MOST_COLUMNS]


def hash_of(table: Table, column: str) -> str:
    return table.sql("hash", table.as_text(table.column(column)))


def read_sample(history: ProvenHistory) -> RowSample:
    """Sample the older half of the history, which leaves the newer half to test what the sample suggests."""
    table, span = history.table, history.span
    columns = usable_columns(table)
    cells = [_as_number(history, column) for column in columns]
    cells.append(str(span.last) if span.whole else table.time().period(span.first, span.last))
    rows = []
    for window, most in _parts(history, min(MOST_ROWS, MOST_CELLS // len(cells))):
        rows += table.engine.fetch(f"SELECT {', '.join(cells)} FROM {table.relation} WHERE {all_of(window)}", most - 1)
    matrix = np.array([row for row in rows if row[-1] in history.rows], dtype=float).reshape(-1, len(cells)).T
    matrix[~np.isfinite(matrix)] = np.nan
    pairs = zip(columns, matrix[:-1], strict=True)
    return RowSample(
        [SampledColumn(column.name, _kind(column, values), values) for column, values in pairs], matrix[-1]
    )


def read_labels(history: ProvenHistory, name: str) -> dict[float, str]:
    """Return the values of a column that has few as SQL, by the numbers that a sample has for them."""
    table = history.table
    window = None if history.span.whole else history.span.window(table.time())
    values = f"SELECT DISTINCT {_as_number(history, table.column(name))}, {table.key(name)} FROM {table.relation}"
    rows = table.engine.fetch(f"{values} WHERE {all_of(window, f'{table.key(name)} IS NOT NULL')}", MOST_LABELS)
    return {float(number): sql for number, value in rows if (sql := value_as_sql(table, name, value))}


def _parts(history: ProvenHistory, most_rows: int) -> Iterator[tuple[str | None, int]]:
    """Yield the window of each query, and the most rows that it may give."""
    if history.span.whole:
        yield None, min(most_rows, sum(history.rows.values()) // 2)
        return
    older = history.evidence[: (len(history.evidence) + 1) // 2]
    parts = PARTS if sum(history.rows[period] for period in older) > most_rows else 1
    for periods in np.array_split(older, parts):
        yield history.table.time().between(int(periods[0]), int(periods[-1])), most_rows // parts


def _as_number(history: ProvenHistory, column: Column) -> str:
    table = history.table
    if column.kind == "string":
        return hash_of(table, column.name)
    if column.kind == "boolean":
        return f"CASE WHEN {column.value} THEN 1 WHEN NOT {column.value} THEN 0 END"
    return table.time(column.name).raw if column.temporal else column.value


def _kind(column: Column, values: Values) -> SampledKind:
    if column.temporal:
        return "time"
    if column.kind == "string" or may_be_key(column):
        return "label"
    is_flag = column.kind == "boolean" or (column.kind == "integer" and np.isin(values[values == values], (0, 1)).all())
    return "flag" if is_flag else "number"
