"""Writes a value as text that is equal on two engines where the values are."""

import re
from collections.abc import Sequence
from datetime import datetime

from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import only_if
from ebbline.sources.engines.json_text import plain_json, plain_number
from ebbline.sources.table import Table, plain_value

DECIMALS, MOST_DECIMALS = 6, 18  # to which numbers are compared: floats, and exact ones
AS_IS = "="  # before a number that is too large to be scaled


def canonical(table: Table, text: str, other: Table, other_text: str, now: datetime) -> str:
    """Return SQL for a column as text, to be compared with `other_text`. An expression is taken as a number."""
    sql = table.sql
    column = table.find(text)
    twin = other.find(other_text)
    value = table.expression(text)
    columns = list(filter(None, [column, twin]))
    kinds = {side.kind if side else "number" for side in (column, twin)}
    if column and any(side.as_written for side in columns):
        written = table.as_text(column)
    elif kinds <= {"integer", "number"} and kinds != {"integer"}:
        digits = _decimals(columns)
        scaled = sql("text", sql("whole", sql("times", value, 10**digits)))
        whole = sql("join", f"'{AS_IS}'", sql("text", value))
        written = f"CASE WHEN ABS({value}) < 1e{min(36 - 2 * digits, 18)} THEN {scaled} ELSE {whole} END"
    elif "date" in kinds:
        zone = (table if column and column.kind == "date" else other).dataset.zone
        written = sql("text", table.time(text).on_the_wall(zone, now))
    elif "timestamp" in kinds:
        written = sql("text", table.time(text).instant(now))
    elif column and column.kind == "boolean":
        yes, no = ("1", "0") if kinds <= {"boolean", "integer", "number"} else ("true", "false")
        written = f"CASE WHEN {value} THEN '{yes}' WHEN NOT {value} THEN '{no}' END"
    elif column and not column.numeric:
        written = table.as_text(column)
        written = f"RTRIM({written})" if any(side.type.form == "padded" for side in columns) else written
    else:
        written = sql("text", value)
    return f"COALESCE({written}, '(null)')"


def canonical_key(table: Table, names: Sequence[str], other: Table, other_names: Sequence[str], now: datetime) -> str:
    """Return SQL for a key of several columns as one text, which is null where a part is."""
    parts = [canonical(table, name, other, twin, now) for name, twin in zip(names, other_names, strict=True)]
    return table.sql("exact", only_if(joined(table, parts), *has_key(table, names)))


def has_key(table: Table, names: Sequence[str]) -> list[str]:
    """Return the conditions that no part of a key is null."""
    return [f"{table.key(name)} IS NOT NULL" for name in names]


def _decimals(columns: list[Column]) -> int:
    scales = [re.search(r"(?i)(?:decimal|numeric|number)(?:\(\d+, ?(\d+)\))?", column.native) for column in columns]
    if len(scales) < 2 or not all(scales):
        return DECIMALS
    return min(max(DECIMALS, *(int(scale[1] or 0) for scale in scales if scale)), MOST_DECIMALS)


def normalize_fetched(fetched: object, table: Table, text: str, other: Table, other_text: str) -> str:
    """Finish what SQL cannot make the same on every engine: JSON, and the digits of a very large number."""
    value = str(plain_value(fetched))
    both = [table.find(text), other.find(other_text)]
    if any(column and column.is_json for column in both):
        return plain_json(value)
    if value.startswith(AS_IS) and all(not column or (column.numeric and not column.as_written) for column in both):
        return AS_IS + plain_number(value.removeprefix(AS_IS))
    return value


def joined(table: Table, parts: list[str]) -> str:
    """Return SQL that joins texts with a `|`, which is escaped within them."""
    if len(parts) == 1:
        return parts[0]
    text, *rest = (f"REPLACE({part}, '|', '%7C')" for part in parts)
    for part in rest:
        text = table.sql("join", table.sql("join", text, "'|'"), part)
    return text
