"""What is kept of a table in order to match it with others: its keys, and its totals by period and segment."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ebbline.common.personal import is_private
from ebbline.common.words import name_key
from ebbline.config.discovery.relations.history import ProvenHistory
from ebbline.config.discovery.relations.proposals import has_floats, sql_name, value_as_sql
from ebbline.config.discovery.relations.sampling import RowSample, hash_of
from ebbline.sources.engines.dialect import only_if
from ebbline.sources.table import Table
from ebbline_baselines.relations.sample import SampledColumn, Values

KEPT_PERIODS = 42
MOST_AMOUNTS = 12  # columns that are summed
MOST_VALUES, MOST_SEGMENT_COLUMNS, MOST_CELLS = 6, 8, 100  # the latter in one query, for each period
COMBINED_UP_TO = 5  # values of a column, any set of which may be a segment
LISTED_KEYS, LISTED_VALUES = 5000, 5  # the hashes that are kept of a small table's key, and of other texts


class SegmentColumn(BaseModel):
    name: str  # as SQL
    totals: dict[str, list[list[float]]]  # by a value as SQL, or "NULL" or "NOT NULL"


class TableSummary(BaseModel):
    rows: int
    key: str | None = None
    key_hashes: list[int] = []
    labels: dict[str, list[int]] = {}  # the columns that may refer to a key, each with a few of its texts' hashes
    numeric: list[str] = []  # those of the labels that are numbers

    first: int = 0  # the oldest period that it has whole
    failed: list[int] = []
    periods: list[int] = []  # of the totals
    settled: int = 0  # the newest period that is no longer read again
    amounts: list[str] = []
    floating: list[str] = []
    totals: list[list[float]] = []  # for each period: its rows, and the sum of each amount
    segments: list[SegmentColumn] = []

    def segment_totals(self) -> Iterator[tuple[str | None, Values]]:
        """Yield the totals of all rows, and those under each condition that a model might filter on."""
        yield None, np.array(self.totals)
        for column in self.segments:
            parts = {value: np.array(totals) for value, totals in column.totals.items()}
            if "NULL" in parts:
                nulls = parts.pop("NULL")
                yield f"{column.name} IS NULL", nulls
                yield f"{column.name} IS NOT NULL", np.array(self.totals) - nulls
            values = sorted(parts.keys() - {"NOT NULL"})
            sizes = range(1, len(values)) if len(values) <= COMBINED_UP_TO else (1, len(values) - 1)
            for some in (some for size in sizes for some in combinations(values, size)):
                yield _condition(column.name, some, values), np.sum([parts[value] for value in some], axis=0)


def _condition(column: str, some: Sequence[str], values: Sequence[str]) -> str:
    if some[0] in ("TRUE", "FALSE"):
        return column if some[0] == "TRUE" else f"NOT {column}"
    others = [value for value in values if value not in some]
    if len(some) == 1 or len(others) == 1:
        return f"{column} = {some[0]}" if len(some) == 1 else f"{column} <> {others[0]}"
    return f"{column} IN ({', '.join(some)})" if len(some) <= len(others) else f"{column} NOT IN ({', '.join(others)})"


def summarize_table(history: ProvenHistory, sample: RowSample, key: str | None) -> TableSummary:
    table = history.table
    # A key may be unique only within a period, as in a table of snapshots.
    keys = (c.name for c in sample.columns if name_key(c.name) == name_key(key or "") and c.distinct == c.filled.sum())
    key = next(keys, None)
    summary = TableSummary(rows=sum(history.rows.values()), key=key)
    for column in (column for column in sample.columns if column.kind == "label" and column.distinct > 1):
        is_text, is_open = table.column(column.name).kind == "string", not is_private(column.name, ())
        hashes = np.unique(column.values[column.filled])[:LISTED_VALUES] if is_text and is_open else ()
        summary.labels[column.name] = list(map(int, hashes))
        summary.numeric += [] if is_text else [column.name]
    if key and summary.labels.get(key) and history.span.whole and summary.rows <= LISTED_KEYS:
        hashed = table.engine.fetch(f"SELECT {hash_of(table, key)} FROM {table.relation}", LISTED_KEYS)
        summary.key_hashes = [int(each) for (each,) in hashed if each is not None]
    if not history.span.whole and history.is_enough:
        _add_totals(summary, history, sample)
    return summary


class _Splitter(NamedTuple):
    """A column by which the totals are split: by its values if it has few, and else by whether it is null."""

    name: str
    by_value: bool
    parts: int


def _splitters(table: Table, sample: RowSample) -> list[_Splitter]:
    def splitter(column: SampledColumn) -> _Splitter | None:
        has_nulls = not column.filled.all()
        is_whole = column.kind == "number" and table.column(column.name).kind == "integer"
        is_few = 0 < column.distinct <= MOST_VALUES and (column.kind in ("label", "flag") or is_whole)
        if is_few and not is_private(column.name, ()) and (column.distinct > 1 or has_nulls or column.kind == "flag"):
            return _Splitter(column.name, True, max(column.distinct + has_nulls, 2))
        return _Splitter(column.name, False, 2) if has_nulls else None

    splitters = sorted(filter(None, map(splitter, sample.columns)), key=lambda each: (not each.by_value, each.parts))
    return splitters[:MOST_SEGMENT_COLUMNS]


def _add_totals(summary: TableSummary, history: ProvenHistory, sample: RowSample) -> None:
    table, span = history.table, history.span
    amounts = [c.name for c in sample.columns if c.kind == "number" and not is_private(c.name, ())][:MOST_AMOUNTS]
    summary.amounts, summary.floating = amounts, [name for name in amounts if has_floats(table, name)]
    summary.first, summary.settled = span.first + 1, span.last - table.dataset.revisit
    recent = range(max(summary.first, span.last - KEPT_PERIODS + 1), span.last + 1)
    summary.failed = sorted(history.failed)
    summary.periods = [period for period in recent if period not in history.failed]
    batches: list[list[_Splitter]] = [[]]
    for splitter in _splitters(table, sample):
        if math.prod(each.parts for each in batches[-1]) * splitter.parts > MOST_CELLS:
            batches.append([])
        batches[-1].append(splitter)
    for batch in batches:
        if not _add_batch(summary, table, batch) and not summary.totals:
            _add_batch(summary, table, [])


def _add_batch(summary: TableSummary, table: Table, batch: list[_Splitter]) -> bool:
    """Read the totals by some columns in one query. Return False if they have far more values than the sample had."""
    first, last, time = summary.periods[0], summary.periods[-1], table.time()
    keys = [table.key(s.name) if s.by_value else only_if("1", f"{table.quoted(s.name)} IS NOT NULL") for s in batch]
    groups = ", ".join([time.period(first, last), *keys])
    sums = ", ".join(["COUNT(*)", *(f"SUM({table.quoted(name)})" for name in summary.amounts)])
    query = f"SELECT {groups}, {sums} FROM {table.relation} WHERE {time.between(first, last)} GROUP BY {groups}"
    rows = table.engine.fetch(query, most := 4 * MOST_CELLS * KEPT_PERIODS)
    if len(rows) > most:
        return False
    places = {period: place for place, period in enumerate(summary.periods)}
    rows = [row for row in rows if row[0] in places]
    shape = len(places), 1 + len(summary.amounts)
    figures = np.nan_to_num(np.array([row[1 + len(batch) :] for row in rows], dtype=float), posinf=0, neginf=0)

    def added_up(chosen: Sequence[int]) -> list[list[float]]:
        totals = np.zeros(shape)
        np.add.at(totals, [places[rows[index][0]] for index in chosen], figures[list(chosen)].reshape(-1, shape[1]))
        return list(totals.tolist())

    summary.totals = added_up(range(len(rows)))
    for place, splitter in enumerate(batch, 1):
        by_value = defaultdict(list)
        for index, row in enumerate(rows):
            by_value[row[place]].append(index)
        literals = {value: _literal(table, splitter, value) for value in by_value}
        if 1 < len(by_value) <= 2 * MOST_VALUES and all(literals.values()):
            totals = {str(literals[value]): added_up(chosen) for value, chosen in by_value.items()}
            summary.segments.append(SegmentColumn(name=sql_name(table, splitter.name), totals=totals))
    return True


def _literal(table: Table, splitter: _Splitter, value: object) -> str | None:
    """Write a segment's value as SQL, unless it may be personal."""
    if value is None or not splitter.by_value:
        return "NULL" if value is None else "NOT NULL"
    return value_as_sql(table, splitter.name, value)
