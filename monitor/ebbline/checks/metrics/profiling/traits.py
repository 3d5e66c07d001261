"""What is counted of a column's values, as SQL. The same conditions later pick out the rows of a cause."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from ebbline.checks.placeholders import LIKELY_PLACEHOLDERS
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import Dialect, only_if
from ebbline.sources.table import Table
from ebbline_baselines.watch.terms import EXACT_LENGTHS, ColumnScale

VERSION_NAME = re.compile(r"(?i)(?<!con)version|(^|[\W_])(ver|build|release|revision|firmware|sdk)($|[\W_])")
DOUBLINGS = 8  # the sizes of text beyond those that are counted exactly
SEPARATORS = {"space": " ", "comma": ",", "dot": ".", "dash": "-", "slash": "/", "colon": ":", "at": "@"}


@dataclass(frozen=True)
class ProfiledColumn:
    """A column as a profile reads it."""

    name: str
    scale: ColumnScale
    value: str  # SQL, null where the value is unreadable
    unreadable: str | None = None  # the condition for that
    may_be_named: bool = False  # its values may be kept, if they are few
    is_whole: bool = False


def profiled(table: Table, column: Column, now: datetime) -> ProfiledColumn:
    name, sql = column.value, table.sql
    unreadable = " OR ".join(f"({flaw})" for flaw in table.unusable(column).values()) or None
    if column.kind == "number" and VERSION_NAME.search(column.name):  # as 4.9 is read from a text file
        return ProfiledColumn(column.name, "text", table.as_text(column), may_be_named=True)
    if column.numeric:
        value = f"CASE WHEN {unreadable} THEN NULL ELSE {name} END" if unreadable else name
        is_whole = column.kind == "integer"
        return ProfiledColumn(column.name, "number", value, unreadable, may_be_named=is_whole, is_whole=is_whole)
    if column.kind == "boolean":
        value = f"CASE WHEN {name} THEN 1 WHEN NOT {name} THEN 0 END"
        return ProfiledColumn(column.name, "other", value, unreadable, may_be_named=True)
    if column.kind == "string" and not column.is_json:
        return ProfiledColumn(column.name, "text", sql("text", name), unreadable, may_be_named=True)
    if column.kind in ("date", "timestamp") and table.dataset.time:
        with suppress(Unmeasurable):
            lag = sql("divide", f"{table.time(column.name).instant(now)} - {table.time().instant(now)}", 10**6)
            return ProfiledColumn(column.name, "lag", lag, unreadable, is_whole=True)
    return ProfiledColumn(column.name, "other", table.as_text(column), unreadable)


def traits(sql: Dialect, column: ProfiledColumn, value: str) -> dict[str, str]:
    """Return conditions on `value`, by the name under which a profile counts them."""
    if column.scale == "other":
        return {}
    if column.scale != "text":
        fraction = {} if column.is_whole else {"fraction": f"{value} <> ROUND({value})"}
        return {"default": f"{value} = 0", "negative": f"{value} < 0", **fraction}
    length, exact = sql("length", value), sql("exact", value)
    first, last = sql("code", value), sql("code", sql("last", value))  # the codes of those characters
    plain = sql("exact", f"LOWER(TRIM({value}))")
    placeholders = ", ".join(map(sql.literal, LIKELY_PLACEHOLDERS))
    return {
        "default": f"CASE WHEN {length} <= 12 THEN {plain} IN ({placeholders}) ELSE 1 = 0 END",
        "padded": f"{first} BETWEEN 1 AND 32 OR {last} BETWEEN 1 AND 32",
        "starts_digit": f"{first} BETWEEN 48 AND 57",
        "starts_symbol": f"{first} BETWEEN 33 AND 47 OR {first} IN (60, 91, 123)",
        "ends_digit": f"{last} BETWEEN 48 AND 57",
        "capitals": f"{exact} <> {sql('exact', f'LOWER({value})')}",
        "lower_case": f"{exact} <> {sql('exact', f'UPPER({value})')}",
        "non_ascii": f"{sql('bytes', value)} > {length}",
        **{name: f"{value} LIKE '%{mark}%'" for name, mark in SEPARATORS.items()},
    }


def level(sql: Dialect, column: ProfiledColumn, value: str) -> str:
    """Return the log10 of a number's magnitude or of a text's length, which is null where that is zero."""
    amount = sql("length", value) if column.scale == "text" else value
    return "NULL" if column.scale == "other" else only_if(sql("log", amount), f"{amount} <> 0")


def size(sql: Dialect, column: ProfiledColumn, value: str) -> str:
    """Return the bin of a number's magnitude, by half powers of ten, or of a text's length."""
    if column.scale == "other":
        return sql("integer", "NULL")
    if column.scale != "text":
        return sql("integer", f"ROUND(2 * {level(sql, column, value)} - 0.499999)")
    length = sql("length", value)
    steps = [f"WHEN {length} < {EXACT_LENGTHS} THEN NULLIF({length}, 0)"]
    steps += [f"WHEN {length} < {EXACT_LENGTHS << n + 1} THEN {EXACT_LENGTHS + n}" for n in range(DOUBLINGS)]
    return sql("integer", f"CASE {' '.join(steps)} WHEN {length} > 0 THEN {EXACT_LENGTHS + DOUBLINGS} END")
