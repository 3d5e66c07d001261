"""What is counted of a column's values, as SQL. The same conditions later pick out the rows of a cause."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import Dialect, only_if
from ebbline.sources.table import Table
from ebbline_baselines.watch.terms import EXACT_LENGTHS, ColumnScale

DEFAULTS = ("", "-", "--", "?", "0", "-1", "n/a", "nan", "none", "null", "nil", "undefined", "unknown", "(not set)")
VERSION_NAME = re.compile(r"(?i)(?<!con)version|(^|[\W_])(ver|build|release|revision|firmware|sdk)($|[\W_])")
DOUBLINGS = 8
SEPARATORS = {"space": " ", "comma": ",", "dot": ".", "dash": "-", "slash": "/", "colon": ":", "at": "@"}


@dataclass(frozen=True)
class Watched:
    name: str
    scale: ColumnScale
    value: str  # SQL, null where the value is unreadable
    unreadable: str | None = None  # SQL for that
    may_be_named: bool = False
    is_whole: bool = False


def watched(table: Table, column: Column, now: datetime) -> Watched:
    name, sql = column.value, table.sql
    unreadable = " OR ".join(f"({flaw})" for flaw in table.unusable(column).values()) or None
    if column.kind == "number" and VERSION_NAME.search(column.name):  # as 4.9 is read from a text file
        return Watched(column.name, "text", table.as_text(column), may_be_named=True)
    if column.numeric:
        value = f"CASE WHEN {unreadable} THEN NULL ELSE {name} END" if unreadable else name
        return Watched(column.name, "number", value, unreadable, column.kind == "integer", column.kind == "integer")
    if column.kind == "boolean":
        return Watched(column.name, "other", f"CASE WHEN {name} THEN 1 WHEN NOT {name} THEN 0 END", unreadable, True)
    if column.kind == "string" and not column.is_json:
        return Watched(column.name, "text", sql("text", name), unreadable, True)
    if column.kind in ("date", "timestamp") and table.dataset.time:
        with suppress(Unmeasurable):
            lag = sql("divide", f"{table.time(column.name).instant(now)} - {table.time().instant(now)}", 10**6)
            return Watched(column.name, "lag", lag, unreadable, is_whole=True)
    return Watched(column.name, "other", table.as_text(column), unreadable)


def traits(sql: Dialect, column: Watched, value: str) -> dict[str, str]:
    """Conditions on `value`, by the name that the census keeps."""
    if column.scale == "other":
        return {}
    if column.scale != "text":
        fraction = {} if column.is_whole else {"fraction": f"{value} <> ROUND({value})"}
        return {"default": f"{value} = 0", "negative": f"{value} < 0", **fraction}
    length, exact = sql("length", value), sql("exact", value)
    first, last = sql("code", value), sql("code", sql("last", value))
    plain = sql("exact", f"LOWER(TRIM({value}))")
    return {
        "default": f"CASE WHEN {length} <= 12 THEN {plain} IN ({', '.join(map(sql.literal, DEFAULTS))}) ELSE 1 = 0 END",
        "padded": f"{first} BETWEEN 1 AND 32 OR {last} BETWEEN 1 AND 32",
        "starts_digit": f"{first} BETWEEN 48 AND 57",
        "starts_symbol": f"{first} BETWEEN 33 AND 47 OR {first} IN (60, 91, 123)",
        "ends_digit": f"{last} BETWEEN 48 AND 57",
        "capitals": f"{exact} <> {sql('exact', f'LOWER({value})')}",
        "lower_case": f"{exact} <> {sql('exact', f'UPPER({value})')}",
        "non_ascii": f"{sql('bytes', value)} > {length}",
        **{name: f"{value} LIKE '%{mark}%'" for name, mark in SEPARATORS.items()},
    }


def level(sql: Dialect, column: Watched, value: str) -> str:
    """The log10 of a number's magnitude or of a text's length; null where that is zero."""
    amount = sql("length", value) if column.scale == "text" else value
    return "NULL" if column.scale == "other" else only_if(sql("log", amount), f"{amount} <> 0")


def size(sql: Dialect, column: Watched, value: str) -> str:
    if column.scale == "other":
        return sql("integer", "NULL")
    if column.scale != "text":
        return sql("integer", f"ROUND(2 * {level(sql, column, value)} - 0.499999)")
    length = sql("length", value)
    steps = [f"WHEN {length} < {EXACT_LENGTHS} THEN NULLIF({length}, 0)"]
    steps += [f"WHEN {length} < {EXACT_LENGTHS << n + 1} THEN {EXACT_LENGTHS + n}" for n in range(DOUBLINGS)]
    return sql("integer", f"CASE {' '.join(steps)} WHEN {length} > 0 THEN {EXACT_LENGTHS + DOUBLINGS} END")
