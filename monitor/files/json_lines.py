"""Reads JSON Lines as text, keeping what JSON says of each value's type, and which fields are absent."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import polars as pl

from monitor.files.cells import Cells, read_text, unreadable
from monitor.settings.reading import ReadOptions

SUFFIXES = (".jsonl", ".ndjson", ".json")


class _Number(str):
    """A number's own digits, so that money never passes through a float."""


def _written(value: Any) -> tuple[str | None, str]:
    if value is None:
        return None, "null"
    if isinstance(value, str):
        return str(value), "number" if isinstance(value, _Number) else "string"
    return json.dumps(value), "boolean" if isinstance(value, bool) else "nested"


def read_json_lines(path: Path, options: ReadOptions) -> tuple[Cells, pl.DataFrame]:
    """Return the cells, and beside them each one's JSON type, or null for an absent field."""
    decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number)
    columns: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
    lines: list[int] = []
    for number, line in enumerate(read_text(path, options).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = "it begins an array" if line.lstrip().startswith("[") else getattr(error, "msg", "too deep")
            raise unreadable(f"{path}:{number}: not one JSON object on a line, as JSON Lines has: {cause}.") from None
        if not isinstance(record, dict):
            raise unreadable(f"{path}:{number}: not a JSON object. JSON Lines holds one object on each line.")
        for name, value in record.items():
            columns[name] += [(None, None)] * (len(lines) - len(columns[name])) + [_written(value)]
        lines.append(number)
    text, types = (
        pl.DataFrame(
            pl.Series(name, [cell[part] for cell in cells] + [None] * (len(lines) - len(cells)), pl.String)
            for name, cells in columns.items()
        )
        for part in (0, 1)
    )
    return Cells(path, text, pl.Series(lines, dtype=pl.UInt32), dot_is_decimal=True), types
