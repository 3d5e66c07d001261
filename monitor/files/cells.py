"""Reads a delimited file or a workbook as text, and finds its header."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from monitor.errors import Unmeasurable, suggest
from monitor.settings.reading import ReadOptions
from router.words import fold

DELIMITERS = (",", ";", "\t", "|")
SAMPLE_ROWS = 200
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


def read_text(path: Path, options: ReadOptions) -> str:
    try:
        return path.read_text(encoding="utf-8-sig" if options.encoding == "utf-8" else options.encoding)
    except UnicodeError as error:
        line = f":{error.object[: error.start].count(10) + 1}" if isinstance(error, UnicodeDecodeError) else ""
        cause = f"not {options.encoding} text. Save it as UTF-8, or set the option `encoding` (cp1252, utf-16, ...)."
        raise unreadable(f"{path}{line}: {cause}") from None
    except OSError as error:
        raise unreadable(f"{path}: {error.strerror}") from None


def read_cells(path: Path, options: ReadOptions, wanted: Iterable[str] = ()) -> Cells:
    """`wanted` names columns that the caller expects, which tells a header from a title that looks like one."""
    hints = {fold(name) for name in wanted}
    header, body, dot = (_workbook if path.suffix.lower() in WORKBOOKS else _delimited)(path, options, hints)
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


def _delimited(path: Path, options: ReadOptions, hints: set[str]) -> tuple[list[str], pl.DataFrame, bool]:
    text = read_text(path, options)
    best: tuple[tuple[bool, int], str, list[str], int] | None = None
    for delimiter in options.delimiter or DELIMITERS:
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter)
        try:
            rows = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
        except csv.Error:
            continue
        if (index := _header_index([row for row, _ in rows], hints, options)) is not None:
            header, line = rows[index]
            fits = sum(len(row) <= len(header) for row, _ in rows[index:]) * 2 > len(rows) - index
            if not best or (fits, len(header)) > best[0]:
                best = (fits, len(header)), delimiter, header, line
    if not best or not any(best[2]):
        raise _no_header(path)
    _, delimiter, header, line = best
    start = 0
    for _ in range(line):
        start = text.find("\n", start) + 1 or len(text)
    schema = {f"c{index}": pl.String for index in range(len(header))}
    rest = text[start:]
    if '"' not in rest and rest.count(delimiter) == (len(header) - 1) * (rest.count("\n") + (rest[-1:] != "\n")):
        try:  # plain and regular, so the quick reader cannot differ from the careful one
            body = pl.read_csv(rest.encode(), has_header=False, separator=delimiter, schema=schema, quote_char=None)
            return header, body.with_row_index("line", line + 1), delimiter == ","
        except pl.exceptions.PolarsError:
            pass
    return header, _careful_rows(path, rest, delimiter, line, len(header)), delimiter == ","


def _careful_rows(path: Path, text: str, delimiter: str, offset: int, width: int) -> pl.DataFrame:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=f'{delimiter} "' in text)
    rows, lines, line = [], [], offset + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                cause = f"{len(row)} fields, but the header has {width}. Quote a value that holds {delimiter!r}"
                raise unreadable(f"{path}:{line}: {cause}, or set the option `delimiter`.")
            if any(cell.strip() for cell in row) or (width == 1 and row):
                rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
                lines.append(line)
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise unreadable(f"{path}:{line}: a quote is misplaced or never closed ({error}).") from None
    body = pl.DataFrame(rows, schema={f"c{index}": pl.String for index in range(width)}, orient="row")
    return body.insert_column(0, pl.Series("line", lines, pl.UInt32))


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
