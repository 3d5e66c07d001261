"""Reads a delimited file or a workbook as text, and finds its header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ebbline.common.errors import Unmeasurable, suggest
from ebbline.common.settings.reading import ReadOptions
from ebbline.common.words import fold

DELIMITERS = (",", ";", "\t", "|")
SAMPLE_ROWS = 200
HEAD, PART, PART_CELLS = 1_000_000, 8_000_000, 600_000  # characters, characters and cells that are held at once
_SET_ENCODING = "Save it as UTF-8, or set the option `encoding`, as in `--encoding cp1252` for Excel on Windows."
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DATA = re.compile(r"[-+(]?[\d.,:/ TZ+-]*\d[\d.,:/ TZ+-]*\)?")


def unreadable(message: str) -> Unmeasurable:
    return Unmeasurable("unreadable_file", message)


@dataclass
class Cells:
    path: Path
    frame: pl.DataFrame  # text, or null for an empty cell
    lines: pl.Series
    dot_is_decimal: bool  # whether the format itself says that 1.234 is not a thousand

    def at(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def find(self, name: str) -> pl.Series | None:
        names = [name] if name in self.frame.columns else [c for c in self.frame.columns if fold(c) == fold(name)]
        return self.frame[names[0]] if names else None

    def column(self, name: str, hint: str = "") -> pl.Series:
        if (found := self.find(name)) is None:
            raise unreadable(
                f"{self.path}: no column named {name!r}. {suggest(name, self.frame.columns)} {hint}".strip()
            )
        return found


@contextmanager
def opened(path: Path, options: ReadOptions) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file, suppress(UnicodeError):
            line = next((f":{number}" for number, text in enumerate(file, 1) if "\ufffd" in text), "")
            raise unreadable(f"{path}{line}: not {options.encoding} text. {_SET_ENCODING}") from None
        raise unreadable(f"{path}: not {options.encoding} text. {_SET_ENCODING}") from None
    except OSError as error:
        raise unreadable(f"{path}: {error.strerror}") from None


def read_cells(path: Path, options: ReadOptions, wanted: Iterable[str] = ()) -> Cells:
    return joined(read_parts(path, options, wanted))


def joined(parts: Iterable[Cells]) -> Cells:
    first, *rest = parts
    if not rest:
        return first
    frame = pl.concat([part.frame for part in (first, *rest)], how="diagonal")
    return Cells(first.path, frame, pl.concat([part.lines for part in (first, *rest)]), first.dot_is_decimal)


def read_parts(path: Path, options: ReadOptions, wanted: Iterable[str] = ()) -> Iterator[Cells]:
    """`wanted` names columns that the caller expects, which tells a header from a title that looks like one."""
    hints = {fold(name) for name in wanted}
    if path.suffix.lower() in WORKBOOKS:
        yield _cells(path, *_workbook(path, options, hints))
        return
    with opened(path, options) as file:
        head = file.read(HEAD) + file.readline()
        if head.startswith("ï»¿"):
            raise unreadable(f"{path}:1: it is marked as UTF-8, not {options.encoding}. Remove the option `encoding`.")
        delimiter, header, line = _layout(path, head, options, hints)
        rest = io.StringIO(head)
        for _ in range(line):
            rest.readline()
        for body in _bodies(path, rest.read(), file, delimiter, line, len(header)):
            yield _cells(path, header, body, delimiter == ",")


def _cells(path: Path, header: list[str], body: pl.DataFrame, dot: bool) -> Cells:
    names = body.columns[1:]
    filled = [name for name, title in zip(names, header, strict=True) if title.strip() or body[name].count()]
    titles = {
        name: title.strip() or f"column_{i + 1}" for i, (name, title) in enumerate(zip(names, header, strict=True))
    }
    folded = [fold(titles[name]) for name in filled]
    if twice := [titles[name] for name, key in zip(filled, folded, strict=True) if folded.count(key) > 1]:
        raise unreadable(f"{path}: the header names the column {twice[0]!r} twice.")
    cells = pl.col(filled)
    if (
        any(title != title.strip() for title in header)
        and sum(title != title.strip() for title in header) >= len(filled) - 1
    ):
        body = body.with_columns(cells.str.strip_chars().replace("", None))  # padded throughout, as the header is
    first = pl.col(filled[0])
    blank = pl.all_horizontal(first.str.strip_chars().fill_null("") == "", *(pl.col(n).is_null() for n in filled[1:]))
    repeated = pl.all_horizontal(pl.col(name).eq_missing(titles[name]) for name in filled)
    body = body.filter(~blank & ~repeated)
    return Cells(path, body.select(pl.col(name).alias(titles[name]) for name in filled), body["line"], dot)


def _header_index(rows: list[list[str]], hints: set[str], options: ReadOptions) -> int | None:
    """The first row of words that is about as wide as the table, preferring one that has the wanted names."""
    if options.header_row:
        return options.header_row - 1 if options.header_row <= len(rows) else None
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widths = sorted(len(cells) for cells in filled if cells)
    if not widths:
        return None
    width = widths[len(widths) * 3 // 4]
    found = [len(hints.intersection(map(fold, cells))) for cells in filled[:30]]
    if max(found):
        return max(range(len(found)), key=lambda index: (found[index], len(filled[index]), -index))
    for index, cells in enumerate(filled[:30]):
        words = sum(not _DATA.fullmatch(cell) for cell in cells)
        if len(cells) >= width - (width > 3) and words > len(cells) / 2 and not cells[0].startswith("# "):
            return index
    return None


def _no_header(path: Path) -> Unmeasurable:
    return unreadable(f"{path}: no header row found. Add one, or set the option `header_row` to its line.")


def _layout(path: Path, text: str, options: ReadOptions, hints: set[str]) -> tuple[str, list[str], int]:
    """The delimiter, the header, and its last line."""
    best: tuple[tuple[int, bool, int], str, list[str], int] | None = None
    for delimiter in options.delimiter or DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        try:
            rows = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
        except csv.Error:
            continue
        if (index := _header_index([row for row, _ in rows], hints, options)) is not None:
            header, line = rows[index]
            fits = sum(len(row) <= len(header) for row, _ in rows[index:]) * 2 > len(rows) - index
            merit = len(hints.intersection(map(fold, header))), fits, len(header)
            if not best or merit > best[0]:
                best = merit, delimiter, header, line
    if not best or not any(best[2]):
        raise _no_header(path)
    return best[1:]


def _bodies(path: Path, start: str, file: TextIO, delimiter: str, line: int, width: int) -> Iterator[pl.DataFrame]:
    """At least one, though it may be empty. `line` is the number of the one before `start`."""
    schema, text = {f"c{index}": pl.String for index in range(width)}, start + file.read(PART) + file.readline()
    # While it is plain and regular, the quick reader cannot differ from the careful one.
    while text and '"' not in text and text.count(delimiter) == (width - 1) * (text.count("\n") + (text[-1] != "\n")):
        try:
            body = pl.read_csv(text.encode(), has_header=False, separator=delimiter, schema=schema, quote_char=None)
        except pl.exceptions.PolarsError:
            break
        yield body.with_row_index("line", line + 1)
        line, text = line + text.count("\n"), file.read(PART) + file.readline()
        if not text:
            return
    reader = csv.reader(
        chain(io.StringIO(text), file), delimiter=delimiter, strict=True, skipinitialspace=f'{delimiter} "' in text
    )
    rows, lines, offset, line = [], [], line, line + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                cause = f"{len(row)} fields, but the header has {width}. Quote a value that holds {delimiter!r}"
                raise unreadable(f"{path}:{line}: {cause}, or set the option `delimiter`.")
            if any(cell.strip() for cell in row) or (width == 1 and row):
                rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
                lines.append(line)
            line = offset + reader.line_num + 1
            if len(rows) * width > PART_CELLS:
                yield pl.DataFrame(rows, schema, orient="row").insert_column(0, pl.Series("line", lines, pl.UInt32))
                rows, lines = [], []
    except csv.Error as error:
        raise unreadable(f"{path}:{line}: a quote is misplaced or never closed ({error}).") from None
    yield pl.DataFrame(rows, schema, orient="row").insert_column(0, pl.Series("line", lines, pl.UInt32))


def _workbook(path: Path, options: ReadOptions, hints: set[str]) -> tuple[list[str], pl.DataFrame, bool]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if options.sheet and options.sheet not in book.sheet_names:
            raise unreadable(f"{path}: no sheet named {options.sheet!r}. {suggest(options.sheet, book.sheet_names)}")
        sheets = {
            name: pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            for name in ([options.sheet] if options.sheet else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise unreadable(f"{path}: not a readable workbook: {str(error).splitlines()[0]}") from None
    tables = {}
    for name, sheet in sheets.items():
        rows = [[cell or "" for cell in row] for row in sheet.head(SAMPLE_ROWS).rows()]
        if (index := _header_index(rows, hints, options)) is not None:
            tables[name] = rows[index], index
    if len(tables) > 1:
        tables = {name: found for name, found in tables.items() if hints.intersection(map(fold, found[0]))} or tables
    if len(tables) > 1:
        raise unreadable(f"{path}: the sheets {', '.join(tables)} each hold a table. Set the option `sheet`.")
    if not tables:
        raise _no_header(path)
    ((name, (header, index)),) = tables.items()
    body = sheets[name].slice(index + 1).select(pl.all().cast(pl.String).replace("", None))
    # A workbook has no date type of its own: a date is a time at midnight.
    dates = [column for column in body.columns if body[column].str.ends_with(" 00:00:00").all()]
    body = body.with_columns(pl.col(dates).str.strip_suffix(" 00:00:00"))
    return header, body.with_row_index("line", index + 2), True
