"""Reads JSON Lines as text, keeping what JSON says of each value's type, and which fields are absent."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ebbline.common.settings.reading import ReadOptions
from ebbline.sources.engines.json_text import DECODER, ExactNumber, written
from ebbline.sources.files.cells import PART, Cells, opened, unreadable

SUFFIXES = (".jsonl", ".ndjson", ".json")


def _written(value: object) -> tuple[str | None, str]:
    if value is None:
        return None, "null"
    if isinstance(value, str):
        return str(value), "number" if isinstance(value, ExactNumber) else "string"
    return written(value), "boolean" if isinstance(value, bool) else "nested"


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[tuple[Cells, pl.DataFrame]]:
    """In parts: the cells, and beside them each one's JSON type, or null for an absent field."""
    with opened(path, options) as file:
        first, lines = 1, file.readlines(PART // 2)
        yield _part(path, lines, first)
        first += len(lines)
        while lines := file.readlines(PART // 2):
            yield _part(path, lines, first)
            first += len(lines)


def _part(path: Path, texts: list[str], first: int) -> tuple[Cells, pl.DataFrame]:
    columns: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
    lines: list[int] = []
    for number, line in enumerate(texts, first):
        if not line.strip():
            continue
        try:
            record = DECODER.decode(line)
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
