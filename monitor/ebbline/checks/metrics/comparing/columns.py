"""Matches two tables' columns by name, and writes each as a cell that is equal on both sides where its value is."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from ebbline.checks.metrics.canonical import canonical
from ebbline.checks.metrics.past.fingerprints import is_float
from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import DAY, from_micros
from ebbline.common.personal import is_private
from ebbline.sources.engines.columns import WRONG_TYPE, Column
from ebbline.sources.engines.dialect import only_if
from ebbline.sources.table import Table
from ebbline.sources.times import UNIVERSAL

# A cell's form. A time is in microseconds, and a flag is 0 or 1.
CellForm = Literal["exact", "float", "time", "flag", "text", "unreadable"]
# Steps in a power of ten. Dust on the edge of a step splits a group, but only has a hashed row fetched.
GROUPED_STEPS, HASHED_STEPS = 10**9, 10**11
MOST_DIGITS = 38  # of a decimal
DROP_DECIMALS = ("duckdb", "trino", "spark", "databricks")  # where two types together would need more digits
_DECIMAL = re.compile(r"(?i)decimal\((\d+), ?(\d+)\)")
FINITE = "1e300"  # NaN and infinity are not below it
_SINGLE = re.compile(r"(?i)real|float4|float32|float")


class ColumnPair(NamedTuple):
    base: Column
    head: Column
    form: CellForm  # `unreadable` is the text behind a number or a time that could not be read
    is_retyped: bool = False

    @property
    def name(self) -> str:
        return self.head.name

    @property
    def sides(self) -> tuple[Column, Column]:
        return self.base, self.head

    @property
    def has_floats(self) -> bool:
        """Otherwise the form `float` is of decimals that an engine keeps as floats."""
        return any(map(is_float, self.sides))

    def is_private(self, redacted: Collection[str]) -> bool:
        return any(is_private(column.name, redacted) for column in self.sides)


class MatchedColumns:
    def __init__(self, base: Table, head: Table, now: datetime) -> None:
        self.tables, self.now = (base, head), now
        self.pairs: list[ColumnPair] = []
        self.added: list[Column] = []
        left = {column.name: column for column in base.columns}
        own_names = {column.name for column in head.columns}
        for column in head.columns:
            twin = base.find(column.name) if "." not in column.name else left.get(column.name)
            if twin and twin.name in left and (twin.name == column.name or twin.name not in own_names):
                self.pairs.append(self._pair(left.pop(twin.name), column))
            else:
                self.added.append(column)
        self.removed = list(left.values())

    def _pair(self, base: Column, head: Column) -> ColumnPair:
        base, head = map(_with_every_value, (base, head), self.tables)
        kinds = {base.kind, head.kind} - {"unknown"}
        for column, other in ((base, head), (head, base)):
            if column.ambiguity and not other.ambiguity and other.kind != "string":
                raise Unmeasurable("ambiguous_value", column.ambiguity)
        form: CellForm = "text"
        if base.kind == head.kind == "boolean":
            form = "flag"
        elif {base.kind, head.kind} <= {"integer", "number", "boolean"}:
            is_inexact = any(
                is_float(c) or (c.kind == "number" and not t.sql.has_exact_decimals)
                for c, t in zip((base, head), self.tables, strict=True)
            )
            form = "float" if is_inexact else "exact"
        elif (base.temporal or head.temporal) and self._are_times(base, head):
            form = "time"
        # A text file has no types, and an engine may lack one for flags or times.
        is_inferred = any(table.inferred for table in self.tables)
        is_of_engine = self.tables[0].sql is not self.tables[1].sql and kinds in (
            {"boolean", "integer"},
            {"string", "other"},
        )
        has_other_currency = bool(base.currency and head.currency and base.currency != head.currency)
        return ColumnPair(
            base, head, form, has_other_currency or (len(kinds) > 1 and not (is_inferred or is_of_engine))
        )

    def _are_times(self, *columns: Column) -> bool:
        with suppress(Unmeasurable):
            for table, column in zip(self.tables, columns, strict=True):
                if not column.temporal:
                    table.time(column.name)
            return not any(column.first_flaw for column in columns)
        return False

    def with_unreadable(self, pairs: list[ColumnPair]) -> list[ColumnPair]:
        """Add a cell for each column that may hold text among its numbers, which would otherwise all be alike."""
        flawed = (pair for pair in pairs if pair.form != "text" and (pair.base.flaw or pair.head.flaw))
        return [*pairs, *(pair._replace(form="unreadable") for pair in flawed)]

    def cell(self, pair: ColumnPair, side: int) -> str:
        """Return SQL for a cell of the base (0) or the head (1)."""
        table, column = self.tables[side], pair.sides[side]
        if pair.form == "time":
            return self._time(pair, side)
        if pair.form in ("text", "unreadable"):
            return table.sql("uncollated", table.sql("exact", self._text(pair, side)))
        value = only_if(column.value, column.flaw and f"{column.flaw} = 0")
        if column.kind == "boolean":
            return table.sql("flag", value)
        if pair.form == "exact" and table.sql.name in DROP_DECIMALS and (scale := _scale_at_risk(pair)):
            return f"CAST({value} AS DECIMAL({MOST_DIGITS}, {scale}))"
        return f"({value} * 1e0)" if pair.form == "float" else value

    def _text(self, pair: ColumnPair, side: int) -> str:
        table, column = self.tables[side], pair.sides[side]
        if pair.form == "unreadable":
            stored = column.as_written or table.sql("text", column.stored)
            return only_if(stored, f"{column.flaw} = {WRONG_TYPE}" if column.flaw else "1 = 0")
        text = table.as_text(column)
        if "padded" in (pair.base.type.form, pair.head.type.form):
            text = f"RTRIM({text})"
        # A text file cannot tell an empty text from none.
        return f"NULLIF({text}, '')" if any(each.inferred for each in self.tables) else text

    def _time(self, pair: ColumnPair, side: int) -> str:
        times = [table.time(column.name) for table, column in zip(self.tables, pair.sides, strict=True)]
        if times[0].zone.key == times[1].zone.key:
            return times[side].raw
        return times[side].on_clock(UNIVERSAL, from_micros(0) + 2 * DAY, self.now + 3650 * DAY)

    def hashed(self, pair: ColumnPair, side: int) -> str:
        """Return a cell as text for a hash. Two engines may write equal cells apart, which only has them fetched."""
        table, other = self.tables[side], self.tables[1 - side]
        sql, cell = table.sql, self.cell(pair, side)
        digits = sql("text", sql("integer", rounded(sql.clause("log", cell), cell, HASHED_STEPS)))
        if pair.form in ("text", "unreadable"):
            text = self._text(pair, side)
        elif pair.form == "float" and pair.has_floats:
            text = f"COALESCE({digits}, {sql('text', cell)})"
        elif pair.form in ("exact", "float") and "number" in (pair.base.kind, pair.head.kind):
            scaled = canonical(table, pair.sides[side].name, other, pair.sides[1 - side].name, self.now)
            return sql("join", scaled, f"COALESCE({digits}, '')")
        else:
            text = sql("text", cell)
        marked = sql("join", "'='", text)  # so that no text is taken for a null
        return f"COALESCE({marked}, '')"


def _with_every_value(column: Column, table: Table) -> Column:
    """Allow for a column that holds more than its declared type says."""
    if column.native.lower() == "tinyint(1)":
        return replace(column, kind="integer")
    x = column.stored
    if table.sql.name == "sqlite" and column.kind in ("boolean", "integer"):
        is_stray = f"{x} NOT IN (0, 1)" if column.kind == "boolean" else f"TYPEOF({x}) NOT IN ('integer', 'null')"
    elif table.sql.name == "mysql" and column.temporal:  # A month or a day of zero is read as null.
        is_stray = f"{column.value} IS NULL AND {table.sql('text', x)} IS NOT NULL"
    else:
        return column
    return replace(column, flaw=f"CASE WHEN {is_stray} THEN {WRONG_TYPE} ELSE 0 END")


def _scale_at_risk(pair: ColumnPair) -> int | None:
    """Return the larger number of decimals, if the other side's whole digits leave no room for them."""
    wholes, scales = [], []
    for column in pair.sides:
        declared = _DECIMAL.fullmatch(column.native)
        scales.append(int(declared[2]) if declared else 0)
        integer_digits = MOST_DIGITS if "huge" in column.native.lower() else 20
        wholes.append(int(declared[1]) - scales[-1] if declared else integer_digits)
    return max(scales) if max(wholes) + max(scales) > MOST_DIGITS else None


def is_single_precision(pair: ColumnPair, tables: tuple[Table, Table]) -> bool:
    """Say whether a side has floats of seven digits. The same names mean sixteen in some engines."""
    has_singles = ("duckdb", "postgres", "mysql", "trino", "spark", "databricks", "clickhouse")
    return any(
        _SINGLE.fullmatch(c.native) and t.sql.name in has_singles for c, t in zip(pair.sides, tables, strict=True)
    )


def rounded(logarithm: str, value: str, resolution: int = GROUPED_STEPS) -> str:
    """Return SQL for a float's first digits, as a whole number. It is null for one that is not finite."""
    # The offset keeps round numbers away from the edge between two steps, over which dust could push them.
    steps = f"ROUND(SIGN({value}) * (({logarithm}) + 400) * {resolution} + 0.137)"
    return f"CASE WHEN {value} = 0 THEN 0 WHEN ABS({value}) < {FINITE} THEN {steps} END"
