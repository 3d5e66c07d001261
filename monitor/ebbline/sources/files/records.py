"""Reads the columns of a small, fixed-purpose file strictly: any value that does not fit is an error."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.sources.files import dates, numbers
from ebbline.sources.files.cells import Cells
from ebbline.sources.files.opening import unreadable
from ebbline.sources.files.reading import read_cells


class Records:
    def __init__(self, path: Path, options: ReadOptions, wanted: Iterable[str]) -> None:
        self.options = options
        if path.suffix.lower() == ".parquet":
            try:
                frame = pl.read_parquet(path, glob=False).select(pl.all().cast(pl.String))
            except (OSError, pl.exceptions.PolarsError) as error:
                raise unreadable(f"{path}: {error}") from None
            self.cells = Cells(path, frame, pl.int_range(1, len(frame) + 1, eager=True), dot_is_decimal=True)
        else:
            self.cells = read_cells(path, options, wanted)

    def __len__(self) -> int:
        return len(self.cells.frame)

    def has(self, name: str) -> bool:
        return self.cells.find(name) is not None

    def refuse(self, where: pl.Series, name: str, cause: str) -> None:
        """Raise an error about the first row in which `where` is true, if there is one."""
        if (row := numbers.first_true(where)) is not None:
            value = self.cells.column(name)[row]
            cell = "an empty cell" if value is None else repr(value[:40])
            raise unreadable(f"{self.cells.at(row)}: {cell} in {name} {cause}.")

    def text(self, name: str) -> pl.Series:
        """Return a column without surrounding space, or nulls if the file has no such column."""
        column = self.cells.find(name)
        return pl.repeat(None, len(self), dtype=pl.String, eager=True) if column is None else column.str.strip_chars()

    def numbers(self, name: str) -> pl.Series:
        """Return plain digits, still as text, so that the caller can choose between decimals and floats."""
        text = self.cells.column(name)
        read = numbers.read_numbers(text, self.options.decimal, None, self.cells.dot_is_decimal)
        self.refuse(read.wrong, name, "is not a number")
        if read.ambiguous is not None:
            raise unreadable(numbers.ambiguity(self.cells.at(read.ambiguous), name, text[read.ambiguous]))
        return read.plain

    def finite_numbers(self, name: str) -> pl.Series:
        plain = self.numbers(name)
        self.refuse(~plain.cast(pl.Float64).is_finite(), name, "is not a finite number")
        return plain

    def times(self, name: str) -> dates.Times:
        text = self.cells.column(name)
        read = dates.read_times(text, self.options.date_format)
        self.refuse(read.wrong, name, "is not a date or time. If it should be, set the option `date_format`")
        if read.ambiguous is not None:
            raise unreadable(dates.ambiguity(self.cells.at(read.ambiguous), name, text[read.ambiguous]))
        return read
