"""Gives text files' columns their types on purpose, counts what does not fit, and loads them into an engine."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from monitor.engines.base import MISSING, WRONG_TYPE, Column, FileEngine, Relation
from monitor.files import dates, json_lines, numbers
from monitor.files.cells import Cells, read_cells, unreadable
from monitor.settings.layout import Layout
from router.words import fold

SAMPLE = 2_000
BOOLEANS = {"true": True, "false": False}


class Typed(NamedTuple):
    values: pl.Series
    wrong: pl.Series | None = None
    ambiguity: str | None = None


class Files:
    """One or more files' cells as one table, with each row's place."""

    def __init__(self, paths: list[Path], dataset: Layout) -> None:
        self.dataset, self.options = dataset, dataset.read
        self.parts: list[Cells] = []
        texts, types, spelling = [], [], dict[str, str]()
        for path in paths:
            if path.suffix.lower() in json_lines.SUFFIXES:
                cells, kinds = json_lines.read_json_lines(path, self.options)
            else:
                cells = read_cells(path, self.options, dataset.expected_columns())
                kinds = cells.frame.select(pl.repeat("text", pl.len()).alias(name) for name in cells.frame.columns)
            names = {name: spelling.setdefault(fold(name), name) for name in cells.frame.columns}
            if len(set(names.values())) < len(names):
                raise unreadable(f"{path}: two fields differ only in case or spacing.")
            self.parts.append(cells)
            texts.append(cells.frame.rename(names))
            types.append(kinds.rename(names))
        self.text, self.types = pl.concat(texts, how="diagonal"), pl.concat(types, how="diagonal")
        self.samples = {c.name: c.drop_nulls().gather_every(len(c) // SAMPLE + 1) for c in self.text}
        self.numeric = {name for name, sample in self.samples.items() if self._looks_numeric(sample)}
        marks = {numbers.decimal_mark(self.samples[name]) for name in self.numeric} - {None}
        self.usual_mark = marks.pop() if len(marks) == 1 else None

    def at(self, row: int) -> str:
        for cells in self.parts:
            if row < len(cells.frame):
                break
            row -= len(cells.frame)
        return cells.at(row)

    def _looks_numeric(self, sample: pl.Series) -> bool:
        read = numbers.read_numbers(sample, self.options.decimal, None, True)
        # Leading zeros mark a code, such as a postcode, which a number would change.
        return read.plain.count() >= max(read.wrong.sum(), 1) and not read.plain.str.contains(r"^0\d").any()

    def typed(self, name: str) -> Typed:
        text, declared = self.text[name], self.types[name]
        present = declared.filter(declared != "null")
        usual = min(present.mode().to_list(), default="text")
        if usual in ("number", "boolean"):
            own = text.set((declared != usual).fill_null(True), None)
            values = numbers.exact_type(own) if usual == "number" else own == "true"
            return Typed(values, text.is_not_null() & own.is_null())
        is_time = fold(name) == fold(self.dataset.time or "")
        if is_time or name not in self.numeric:
            sample = dates.read_times(self.samples[name], self.options.date_format)
            if sample.wall.count() > sample.wrong.sum() or (is_time and name not in self.numeric):
                return self._times(name)
        if usual == "text" and name in self.numeric:
            dot = all(cells.dot_is_decimal for cells in self.parts)
            read = numbers.read_numbers(text, self.options.decimal, self.usual_mark, dot)
            if read.ambiguous is not None:
                return Typed(text, None, numbers.ambiguity(self.at(read.ambiguous), name, text[read.ambiguous]))
            if not read.plain.str.contains(r"^0\d").any():
                return Typed(numbers.exact_type(read.plain), read.wrong)
        lowered = text.str.strip_chars().str.to_lowercase()
        if usual == "text" and text.count() and lowered.is_in(list(BOOLEANS)).all():
            return Typed(lowered == "true")
        return Typed(text)

    def _times(self, name: str) -> Typed:
        text = self.text[name]
        read = dates.read_times(text, self.options.date_format)
        if read.ambiguous is not None:
            return Typed(text, None, dates.ambiguity(self.at(read.ambiguous), name, text[read.ambiguous]))
        if read.offset.count():
            instants = read.in_zone("UTC", self.dataset.stored_timezone or self.dataset.timezone)
            return Typed(instants.dt.replace_time_zone("UTC"), read.wrong)
        return Typed(read.wall if read.has_clock else read.wall.dt.date(), read.wrong)


def load_files(engine: FileEngine, paths: list[Path], dataset: Layout, shown: str) -> Relation:
    files = Files(paths, dataset)
    if not files.text.width:
        raise unreadable(f"{paths[0]}: the file is empty.")
    series: list[pl.Series] = []
    notes: dict[str, dict[str, str]] = {}
    for index, name in enumerate(files.text.columns):
        values, wrong, ambiguity = files.typed(name)
        series.append(values.alias(name))
        notes[name] = {"ambiguity": ambiguity} if ambiguity else {}
        flaws = files.types[name].is_null().cast(pl.Int8) * MISSING
        if wrong is not None and wrong.any():
            flaws += wrong.cast(pl.Int8) * WRONG_TYPE
            row = wrong.arg_true()[0]
            kind = "time" if values.dtype.is_temporal() else "number" if values.dtype.is_numeric() else "boolean"
            series.append(files.text[name].alias(f"ebbline_text_{index}"))
            cause = f"{files.at(row)}: {files.text[name][row][:40]!r} in {name} is not a {kind}"
            notes[name] |= {"first_flaw": cause, "as_written": series[-1].name}
        if flaws.sum():
            series.append(flaws.alias(f"ebbline_flaw_{index}"))
            notes[name]["flaw"] = series[-1].name
        if fold(name) != name.lower():  # so that SQL written for `order_id` also reads "Order ID"
            series.append(values.alias(fold(name)))
    loaded = engine.load(pl.DataFrame(series))
    columns: list[Column] = []
    for column in engine.describe(loaded, None):
        if column.name in notes:
            blank = not files.text[column.name].count()
            columns.append(replace(column, **notes[column.name], **({"kind": "unknown"} if blank else {})))  # type: ignore[arg-type]
    return Relation(loaded, columns, shown, inferred=True)
