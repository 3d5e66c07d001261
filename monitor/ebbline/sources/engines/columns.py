"""A column, and what each of an engine's types means. In a template, {x} stands for the column."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

ColumnKind = Literal["boolean", "integer", "number", "timestamp", "date", "string", "other", "unknown"]
Form = Literal["", "json", "struct", "padded"]
MISSING = 1  # the flaw of a JSON field that is absent
WRONG_TYPE = 2  # the flaw of a value that does not fit its column


class ColumnType(NamedTuple):
    """How to read the columns of one type."""

    pattern: str  # matches the engine's name for it, in lower case
    kind: ColumnKind
    value: str = "{x}"  # SQL for arithmetic and comparison
    text: str = ""  # SQL for a text that is the same on every engine, where a cast would not be
    form: Form = ""  # A struct's text is JSON too.
    zoned: bool = False
    micros: str = ""  # SQL for microseconds since 1970, where the dialect's piece does not fit this type
    moment: str = "{x}"  # a literal of this type, from the quoted text {x}


STANDARD = (
    ColumnType(r".*\]", "other"),
    ColumnType(r"bool(ean)?|tinyint\(1\)|bit\(1\)", "boolean"),
    ColumnType(r"u?(tiny|small|medium|big|huge)?int(eger|\d+)?(\(\d+\))?( unsigned)?|(big|small)?serial", "integer"),
    ColumnType(r"(decimal|numeric|number|double|float|real|money).*", "number"),
    ColumnType(r"timestamp.* with time zone|timestamptz", "timestamp", zoned=True),
    ColumnType(r"(timestamp|datetime).*", "timestamp"),
    ColumnType(r"date", "date"),
    ColumnType(r"(n?var)?char.*|[^(<]*text.*|string|enum.*|uuid|name|clob|bpchar", "string"),
    ColumnType(r".*", "other"),
)


@lru_cache(maxsize=1024)
def type_of(native: str, engine_types: tuple[ColumnType, ...] = ()) -> ColumnType:
    return next(known for known in (*engine_types, *STANDARD) if re.fullmatch(known.pattern, native.lower(), re.DOTALL))


def kind_of(native: str) -> ColumnKind:
    return type_of(native).kind


@dataclass(frozen=True)
class Column:
    name: str
    native: str  # the engine's name for its type
    kind: ColumnKind
    stored: str  # SQL, in the form that an index or a partition serves
    type: ColumnType
    nullable: bool | None = None  # None where the storage does not say
    flaw: str | None = None  # SQL that gives MISSING or WRONG_TYPE, where the storage lets values differ
    first_flaw: str | None = None  # where the first value of a wrong type stands
    as_written: str | None = None  # SQL for the text behind such values
    currency: str | None = None  # the sign that a file's numbers were written with
    ambiguity: str | None = None  # why a file's text could not be given a type

    @property
    def value(self) -> str:
        return self.stored if self.type.value == "{x}" else self.fill(self.type.value)

    def fill(self, template: str) -> str:
        return f"({template.replace('{x}', self.stored)})"

    @property
    def zoned(self) -> bool:
        return self.type.zoned

    @property
    def is_json(self) -> bool:
        return self.type.form in ("json", "struct")

    @property
    def temporal(self) -> bool:
        return self.kind in ("date", "timestamp")

    @property
    def numeric(self) -> bool:
        return self.kind in ("integer", "number")

    @property
    def floating(self) -> bool:
        """Whether it can hold NaN or infinity."""
        return self.kind == "number" and not re.search(r"(?i)decimal|money|number\(|bignumeric", self.native)
