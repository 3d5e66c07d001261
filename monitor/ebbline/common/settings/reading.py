"""The options that settle what a text file or workbook leaves ambiguous."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from ebbline.common.settings.values import Model, Text


class ReadOptions(Model):
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    date_format: Text | None = None
    header_row: int | None = Field(None, ge=1)
    sheet: Text | None = None
    encoding: str = "utf-8"

    def stated(self) -> dict[str, object]:
        """For a metric's identity."""
        layout = {"delimiter": self.delimiter, "header_row": self.header_row, "sheet": self.sheet}
        values = {"decimal": self.decimal, "date_format": self.date_format}
        encoding = None if self.encoding == "utf-8" else self.encoding
        return {key: value for key, value in (layout | values | {"encoding": encoding}).items() if value}

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; common ones are utf-8, utf-16 and cp1252") from None
