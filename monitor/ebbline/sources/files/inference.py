"""Infers the types of text files' columns, and marks the cells that do not fit."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ebbline.common.personal import is_private, quoted
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import name_key
from ebbline.sources.engines.columns import MISSING, WRONG_TYPE
from ebbline.sources.files import dates, numbers
from ebbline.sources.files.cells import Cells

SAMPLE = 2_000
ColumnNotes = dict[str, dict[str, str]]  # for each column, the fields of `Column` that its type does not give


class TypedColumn(NamedTuple):
    values: pl.Series
    wrong: pl.Series | None = None  # marks the cells that do not fit the type
    ambiguity: str | None = None


@dataclass
class Settled:
    """What one part of a file has shown about its columns, and so holds for every part."""

    text: set[str] = field(default_factory=set)  # such as codes with leading zeros
    zoned: set[str] = field(default_factory=set)
    mistyped: set[str] = field(default_factory=set)  # with values of a wrong type
    flawed: set[str] = field(default_factory=set)  # with those, or with absent ones
    scales: dict[str, int] = field(default_factory=dict)  # digits after the decimal mark


class SampledTypes(NamedTuple):
    """What a sample of the rows shows about the columns."""

    values: dict[str, pl.Series]
    numeric: set[str]
    decimal_mark: str | None
    declared: dict[str, str]  # the commonest JSON type, or `text`


class TextTable:
    """Parts of text files as one table. `sample` is given where they are only some of the rows."""

    def __init__(
        self, parts: Sequence[Cells], dataset: DatasetSpec, settled: Settled, sample: SampledTypes | None = None
    ) -> None:
        self.parts = parts
        self.dataset = dataset
        self.settled = settled
        self.text = pl.concat([part.frame for part in parts], how="diagonal")
        self.types = pl.concat(map(_declared_types, parts), how="diagonal")
        self.sample = sample or self._take_sample()

    def _take_sample(self) -> SampledTypes:
        values = {column.name: column.drop_nulls().gather_every(len(column) // SAMPLE + 1) for column in self.text}
        numeric = {name for name, sample in values.items() if self._looks_numeric(sample)}
        marks = {numbers.decimal_mark(values[name]) for name in numeric} - {None}
        declared = {
            types.name: min(types.filter(types != "null").mode().to_list(), default="text") for types in self.types
        }
        return SampledTypes(values, numeric, marks.pop() if len(marks) == 1 else None, declared)

    def _looks_numeric(self, sample: pl.Series) -> bool:
        read = numbers.read_numbers(sample, self.dataset.read.decimal, None, dot_is_decimal=True)
        return read.plain.count() >= max(read.wrong.sum(), 1) and not _has_leading_zeros(read.plain)

    def typed(self, names: Sequence[str], rows: int | None = None) -> tuple[pl.DataFrame, ColumnNotes]:
        """Type the columns and return their first `rows`. What any row shows is added to `settled`.

        Beside a column with flaws stand a column that marks them and one with the text behind them.
        """
        frame: list[pl.Series] = []
        notes: ColumnNotes = {}
        for index, name in enumerate(names):
            column = self._typed_column(name)
            flaws = self.types[name].is_null().cast(pl.Int8) * MISSING
            if column.wrong is not None:
                flaws += column.wrong.fill_null(False).cast(pl.Int8) * WRONG_TYPE
            self._settle(name, column, flaws)
            notes[name] = self._notes(name, column, rows)
            frame.append(column.values.alias(name))
            if name in self.settled.mistyped:
                notes[name]["as_written"] = f"ebbline_text_{index}"
                frame.append(self.text[name].alias(notes[name]["as_written"]))
            if name in self.settled.flawed:
                notes[name]["flaw"] = f"ebbline_flaw_{index}"
                frame.append(flaws.alias(notes[name]["flaw"]))
            if name_key(name) != name.lower():  # SQL that was written for `order_id` then also reads "Order ID".
                frame.append(column.values.alias(name_key(name)))
        return pl.DataFrame(frame).slice(0, rows), notes

    def _settle(self, name: str, column: TypedColumn, flaws: pl.Series) -> None:
        dtype = column.values.dtype
        if column.wrong is not None and column.wrong.any():
            self.settled.mistyped.add(name)
        if flaws.sum():
            self.settled.flawed.add(name)
        if dtype == pl.String and not column.ambiguity and column.values.count():
            self.settled.text.add(name)
        elif isinstance(dtype, pl.Datetime) and dtype.time_zone:
            self.settled.zoned.add(name)
        elif isinstance(dtype, pl.Decimal):
            self.settled.scales[name] = dtype.scale

    def _notes(self, name: str, column: TypedColumn, rows: int | None) -> dict[str, str]:
        notes = {"ambiguity": column.ambiguity} if column.ambiguity else {}
        row = None if column.wrong is None else numbers.first_true(column.wrong)
        if row is not None and (rows is None or row < rows):
            dtype = column.values.dtype
            kind = "time" if dtype.is_temporal() else "number" if dtype.is_numeric() else "boolean"
            cell = quoted(self.text[name][row], name, self.dataset.redacted)
            notes["first_flaw"] = f"{self._place(row)}: {cell} in {name} is not a {kind}"
        if column.values.dtype.is_numeric() and (currency := numbers.currency_of(self.sample.values[name])):
            notes["currency"] = currency
        if not self.text[name].count():
            notes["kind"] = "unknown"
        elif self.sample.declared[name] == "nested":
            notes["form"] = "json"
        return notes

    def _typed_column(self, name: str) -> TypedColumn:
        text = self.text[name]
        declared = self.sample.declared[name]
        is_numeric = name in self.sample.numeric
        scale = self.settled.scales.get(name, 0)
        if name in self.settled.text or declared == "nested":
            return TypedColumn(text)
        if declared in ("number", "boolean"):
            fitting = text.set((self.types[name] != declared).fill_null(True), None)
            values = numbers.exact_type(fitting, scale) if declared == "number" else fitting == "true"
            return TypedColumn(values, wrong=text.is_not_null() & fitting.is_null())
        if self._holds_times(name, is_numeric):
            return self._times(name)
        if declared != "text":  # A JSON string is never a number or a boolean.
            return TypedColumn(text)
        if is_numeric:
            dot_is_decimal = all(part.dot_is_decimal for part in self.parts)
            read = numbers.read_numbers(text, self.dataset.read.decimal, self.sample.decimal_mark, dot_is_decimal)
            if read.ambiguous is not None:
                return self._ambiguous(name, read.ambiguous, numbers.ambiguity)
            if not _has_leading_zeros(read.plain):
                return TypedColumn(numbers.exact_type(read.plain, scale), read.wrong)
        lowered = text.str.strip_chars().str.to_lowercase()
        return TypedColumn(lowered == "true" if text.count() and lowered.is_in(["true", "false"]).all() else text)

    def _holds_times(self, name: str, is_numeric: bool) -> bool:
        must_be_time = (
            name_key(name) == name_key(self.dataset.time or "") or self._date_format(name) == dates.SPREADSHEET
        )
        if is_numeric and not must_be_time:
            return False
        sample = dates.read_times(self.sample.values[name], self._date_format(name))
        return sample.wall.count() > sample.wrong.sum() or (must_be_time and not is_numeric)

    def _date_format(self, name: str) -> str | None:
        date_format = self.dataset.read.date_format
        is_time = name_key(name) in (name_key(self.dataset.time or ""), name_key(self.dataset.changed_at or ""))
        # Any number could be a spreadsheet's day, so that format is for the dataset's time columns alone.
        return date_format if is_time or date_format != dates.SPREADSHEET else None

    def _times(self, name: str) -> TypedColumn:
        read = dates.read_times(self.text[name], self._date_format(name))
        if read.ambiguous is not None:
            return self._ambiguous(name, read.ambiguous, dates.ambiguity)
        if read.offset.count() or name in self.settled.zoned:
            instants = read.in_zone("UTC", self.dataset.stored_timezone or self.dataset.timezone)
            return TypedColumn(instants.dt.replace_time_zone("UTC"), read.wrong)
        return TypedColumn(read.wall if read.has_clock else read.wall.dt.date(), read.wrong)

    def _ambiguous(self, name: str, row: int, describe: Callable[[str, str, str], str]) -> TypedColumn:
        """Leave a column as text. Of a private cell, the message shows only the form."""
        cell = self.text[name][row]
        example = re.sub(r"\d", "0", cell) if is_private(name, self.dataset.redacted) else cell
        return TypedColumn(self.text[name], ambiguity=describe(self._place(row), name, example))

    def _place(self, row: int) -> str:
        for part in self.parts:
            if row < len(part.frame):
                break
            row -= len(part.frame)
        return part.at(row)


def _declared_types(part: Cells) -> pl.DataFrame:
    if part.json_types is not None:
        return part.json_types
    return part.frame.select(pl.repeat("text", pl.len()).alias(name) for name in part.frame.columns)


def _has_leading_zeros(plain: pl.Series) -> bool:
    """Say whether digits are a code, such as a postcode, which a number would change."""
    return bool(plain.str.contains(r"^0\d").any())
