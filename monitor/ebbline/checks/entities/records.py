"""Fetches the records that a `duplicates` check matches. No other check reads rows in bulk."""

from functools import cache

import polars as pl

from ebbline.checks.entities.fields import RecordSelection
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Span
from ebbline.sources.table import Table

MOST_RECORDS = 2_000_000


def fetch_records(table: Table, wanted: RecordSelection, span: Span | None = None) -> pl.DataFrame:
    """Fetch the keys and fields as text, with `time` and `slice`, up to the span's end. Its rows have a `period`."""
    moment = "0"
    period = str(span.last if span else 0)
    not_later = None
    if table.dataset.time and not (span and span.whole):
        time = table.time()
        moment = time.raw
        if span:
            period = f"CASE WHEN {time.between(span.first, span.last)} THEN {time.period(span.first, span.last)} END"
            not_later = f"CASE WHEN {time.between(span.last + 1, None)} THEN 1 ELSE 0 END = 0"
    named = [*(table.column(name) for name in wanted.key), *(_as_it_is(table, field.name) for field in wanted.fields)]
    cells = [moment, period, *map(table.as_text, named), *map(table.key, wanted.by)]
    rows = f"FROM {table.relation} WHERE {all_of(table.condition(wanted.where), not_later)}"
    for (count,) in table.engine.fetch(f"SELECT COUNT(*) {rows}"):  # a rehearsal gives no row
        if count > MOST_RECORDS:
            cause = f"There are {count:,} records, and `duplicates` fetches at most {MOST_RECORDS:,}."
            raise Unmeasurable("too_many_keys", f"{cause} Narrow it with `where`.")
    fetched = table.engine.fetch(f"SELECT {', '.join(f'{cell} AS c{n}' for n, cell in enumerate(cells))} {rows}")
    slice_of = cache(table.slice_key)
    texts = [*wanted.keys, *(field.value for field in wanted.fields)]
    return pl.DataFrame([
        *(pl.Series(name, [_whole(row[n]) for row in fetched], pl.Int64) for n, name in enumerate(("time", "period"))),
        *(pl.Series(name, [_text(row[n]) for row in fetched], pl.String) for n, name in enumerate(texts, 2)),
        pl.Series("slice", [slice_of(wanted.by, tuple(row[2 + len(texts) :])) for row in fetched], pl.String),
    ])  # fmt: skip


def _as_it_is(table: Table, name: str) -> Column:
    """Accept even text that might be either of two dates: it compares all the same, and the error would quote it."""
    return table.find(name) or table.column(name)


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


def _text(cell: str | bytes | None) -> str | None:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def in_order(fetched: pl.DataFrame, wanted: RecordSelection) -> pl.DataFrame:
    """Sort the earliest first, whatever order the engine gave. Only a key's first row `is_record`."""
    naturally = [part for key in wanted.keys for part in (pl.col(key).str.len_bytes(), pl.col(key))]
    ordered = fetched.sort("time", *naturally, *(field.value for field in wanted.fields), "slice")
    has_key = pl.all_horizontal(pl.col(wanted.keys).is_not_null())
    return ordered.with_columns(has_key=has_key, is_record=has_key & pl.struct(wanted.keys).is_first_distinct())
