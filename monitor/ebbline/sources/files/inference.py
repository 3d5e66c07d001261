"""Gives text files' columns their types on purpose, and counts what does not fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ebbline.common.personal import is_private, quoted
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import fold
from ebbline.sources.engines.columns import MISSING, WRONG_TYPE
from ebbline.sources.files import dates, numbers
from ebbline.sources.files.cells import Cells

SAMPLE = 2_000
BOOLEANS = {"true": True, "false": False}


class Typed(NamedTuple):
    values: pl.Series
    wrong: pl.Series | None = None
    ambiguity: str | None = None


class TextChunk(NamedTuple):
    cells: Cells
    types: pl.DataFrame  # what the format says of each cell's; null where it is absent


@dataclass
class Settled:
    """The columns of which one part has shown what holds for all."""

    text: set[str] = field(default_factory=set)  # such as codes with leading zeros
    zoned: set[str] = field(default_factory=set)
    flawed: set[str] = field(default_factory=set)  # with values of a wrong type
    gappy: set[str] = field(default_factory=set)  # with those, or absent ones
    scales: dict[str, int] = field(default_factory=dict)  # digits after the decimal mark


class Usual(NamedTuple):
    samples: dict[str, pl.Series]
    numeric: set[str]
    mark: str | None
    types: dict[str, str]


class Files:
    """Parts of files as one table, with each row's place."""

    def __init__(
        self, parts: Sequence[TextChunk], dataset: DatasetSpec, settled: Settled, like: Usual | None = None
    ) -> None:
        """`like` is what a sample of all the rows has shown."""
        self.dataset, self.options, self.settled = dataset, dataset.read, settled
        self.parts = [part.cells for part in parts]
        self.text = pl.concat([part.cells.frame for part in parts], how="diagonal")
        self.types = pl.concat([part.types for part in parts], how="diagonal")
        self.usual = like or self._usual()

    def _example(self, name: str, cell: str) -> str:
        """Only its form matters."""
        return re.sub(r"\d", "0", cell) if is_private(name, self.dataset.redacted) else cell

    def _usual(self) -> Usual:
        samples = {column.name: column.drop_nulls().gather_every(len(column) // SAMPLE + 1) for column in self.text}
        numeric = {name for name, sample in samples.items() if self._looks_numeric(sample)}
        marks = {numbers.decimal_mark(samples[name]) for name in numeric} - {None}
        types = {c.name: min(c.filter(c != "null").mode().to_list(), default="text") for c in self.types}
        return Usual(samples, numeric, marks.pop() if len(marks) == 1 else None, types)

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
        text, declared, scale = self.text[name], self.types[name], self.settled.scales.get(name, 0)
        usual, numeric = self.usual.types[name], name in self.usual.numeric
        if name in self.settled.text or usual == "nested":
            return Typed(text)
        if usual in ("number", "boolean"):
            own = text.set((declared != usual).fill_null(True), None)
            values = numbers.exact_type(own, scale) if usual == "number" else own == "true"
            return Typed(values, text.is_not_null() & own.is_null())
        is_time = fold(name) == fold(self.dataset.time or "") or self._date_format(name) == dates.SPREADSHEET
        if is_time or not numeric:
            sample = dates.read_times(self.usual.samples[name], self._date_format(name))
            if sample.wall.count() > sample.wrong.sum() or (is_time and not numeric):
                return self._times(name)
        if usual == "text" and numeric:
            dot = all(cells.dot_is_decimal for cells in self.parts)
            read = numbers.read_numbers(text, self.options.decimal, self.usual.mark, dot)
            if read.ambiguous is not None:
                return Typed(
                    text,
                    None,
                    numbers.ambiguity(self.at(read.ambiguous), name, self._example(name, text[read.ambiguous])),
                )
            if not read.plain.str.contains(r"^0\d").any():
                return Typed(numbers.exact_type(read.plain, scale), read.wrong)
        lowered = text.str.strip_chars().str.to_lowercase()
        if usual == "text" and text.count() and lowered.is_in(list(BOOLEANS)).all():
            return Typed(lowered == "true")
        return Typed(text)

    def _date_format(self, name: str) -> str | None:
        """Any number could be a spreadsheet's day, so that format is for the dataset's times alone."""
        own = fold(name) in (fold(self.dataset.time or ""), fold(self.dataset.changed_at or ""))
        return self.options.date_format if own or self.options.date_format != dates.SPREADSHEET else None

    def _times(self, name: str) -> Typed:
        text = self.text[name]
        read = dates.read_times(text, self._date_format(name))
        if read.ambiguous is not None:
            return Typed(
                text, None, dates.ambiguity(self.at(read.ambiguous), name, self._example(name, text[read.ambiguous]))
            )
        if read.offset.count() or name in self.settled.zoned:
            instants = read.in_zone("UTC", self.dataset.stored_timezone or self.dataset.timezone)
            return Typed(instants.dt.replace_time_zone("UTC"), read.wrong)
        return Typed(read.wall if read.has_clock else read.wall.dt.date(), read.wrong)


Notes = dict[str, dict[str, str]]  # by column, fields of `Column`


def typed_frame(files: Files, names: Sequence[str], rows: int | None = None) -> tuple[pl.DataFrame, Notes]:
    """The first `rows`. Beside a column stand its flaws, and the text behind them.

    What all the rows show is added to `files.settled`.
    """
    series, notes, settled = list[pl.Series](), Notes(), files.settled
    for index, name in enumerate(names):
        values, wrong, ambiguity = files.typed(name)
        series.append(values.alias(name))
        notes[name] = {"ambiguity": ambiguity} if ambiguity else {}
        flaws = files.types[name].is_null().cast(pl.Int8) * MISSING
        if wrong is not None and wrong.any():
            flaws += wrong.cast(pl.Int8) * WRONG_TYPE
            row = wrong.arg_true()[0]
            kind = "time" if values.dtype.is_temporal() else "number" if values.dtype.is_numeric() else "boolean"
            if rows is None or row < rows:
                cell = quoted(files.text[name][row], name, files.dataset.redacted)
                notes[name]["first_flaw"] = f"{files.at(row)}: {cell} in {name} is not a {kind}"
            settled.flawed.add(name)
        settled.gappy |= {name} if flaws.sum() else set()
        settled.text |= {name} if values.dtype == pl.String and not ambiguity and values.count() else set()
        settled.zoned |= {name} if getattr(values.dtype, "time_zone", None) else set()
        if isinstance(values.dtype, pl.Decimal):
            settled.scales[name] = values.dtype.scale
        if name in settled.flawed:
            series.append(files.text[name].alias(f"ebbline_text_{index}"))
            notes[name]["as_written"] = series[-1].name
        if name in settled.gappy:
            series.append(flaws.alias(f"ebbline_flaw_{index}"))
            notes[name]["flaw"] = series[-1].name
        if not files.text[name].count():
            notes[name]["kind"] = "unknown"
        elif files.usual.types[name] == "nested":
            notes[name]["form"] = "json"
        if fold(name) != name.lower():  # so that SQL written for `order_id` also reads "Order ID"
            series.append(values.alias(fold(name)))
    return pl.DataFrame(series).slice(0, rows), notes
