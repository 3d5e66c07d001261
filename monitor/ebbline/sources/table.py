"""A dataset's rows inside an engine: its columns, and SQL that refers to them."""

import json
import re
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any

from ebbline.common import words
from ebbline.common.errors import Unmeasurable, suggest
from ebbline.common.instants import from_micros
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import fold
from ebbline.sources.engines.base import Engine, Relation, Row
from ebbline.sources.engines.columns import WRONG_TYPE, Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.engines.json_text import plain_json
from ebbline.sources.members import member_of
from ebbline.sources.times import TimeColumn

Plain = str | int | None  # a value as JSON holds it


class Table:
    def __init__(self, name: str, dataset: DatasetSpec, engine: Engine, relation: Relation) -> None:
        self.name, self.dataset, self.engine, self.sql = name, dataset, engine, engine.sql
        self.relation, self.columns, self.shown, self.inferred = relation
        self._by_name = {column.name: column for column in self.columns}
        self._beginnings: dict[str, str] = {}  # of the values that go by a shorter name
        self._spellings: dict[tuple[str, str], str] = {}  # the engine's own, of JSON values by column
        self._times: dict[str, TimeColumn] = {}

    def find(self, name: str) -> Column | None:
        if name in self._by_name:
            return self._by_name[name]
        alike = [column for column in self.columns if fold(column.name) == fold(name)]
        if not alike and re.fullmatch(r"[\w -]+(\.[\w -]+)+", name):
            head, *path = name.split(".")
            if (parent := self.find(head)) and (member := member_of(self.engine, self.relation, parent, path)):
                alike = [self._by_name.setdefault(name, replace(member, name=name))]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str) -> Column:
        if not (column := self.find(name)):
            hint = suggest(name, [column.name for column in self.columns])
            raise Unmeasurable("missing_column", f"{self.name} has no column {name!r}. {hint}")
        if column.ambiguity:
            raise Unmeasurable("ambiguous_value", column.ambiguity)
        return column

    def quoted(self, name: str) -> str:
        return self.column(name).value

    def key(self, name: str) -> str:
        """A column for grouping and equality, in which 'a' and 'A' differ on every engine."""
        column = self.column(name)
        if column.as_written:
            return column.as_written
        if self._is_counted(column):
            return self.time(name).raw
        if column.kind == "other" or column.is_json:
            return self.sql("exact", self.as_text(column))
        return self.sql("exact", column.value) if column.kind == "string" else column.value

    def _is_counted(self, column: Column) -> bool:
        """A time passes as microseconds, since drivers differ on zones and fail on infinity."""
        return not column.as_written and (column.zoned or (column.temporal and not self.sql.has("text_micros")))

    def time(self, name: str | None = None) -> TimeColumn:
        column = self.column(name or self.dataset.time or "")
        if column.name not in self._times:
            self._times[column.name] = TimeColumn(column, self.dataset, self.engine, self.relation)
        return self._times[column.name]

    def mentioned(self, text: str) -> list[Column]:
        return [self.column(name) for name in self.sql.columns_in(text) if self.find(name)]

    def expression(self, text: str | None) -> str | None:
        """SQL for what a user wrote: a column's name, however it is spelt, or an expression."""
        if text is None:
            return None
        if self.find(text):
            return self.quoted(text)
        self.mentioned(text)
        return self.sql.embed(text)

    def condition(self, text: str | None) -> str | None:
        """A `where`. It would drop rows silently if a value that it reads could not be read."""
        for column in self.mentioned(text) if text else ():
            if column.first_flaw:
                raise Unmeasurable("wrong_type", f"{column.first_flaw}, so `where` cannot be applied.")
        return self.expression(text)

    def is_null(self, column: Column) -> str:
        """True for a real null, as against a value that is absent or could not be read."""
        return all_of(f"{column.value} IS NULL", column.flaw and f"{column.flaw} = 0")

    def as_text(self, column: Column) -> str:
        return column.as_written or (
            column.fill(column.type.text) if column.type.text else self.sql("text", column.value)
        )

    def unusable(self, column: Column) -> dict[str, str]:
        """Conditions for the values that are there but are no use as numbers."""
        name, found = column.value, {}
        if column.flaw:
            found["wrong_type"] = f"{column.flaw} = {WRONG_TYPE}"
        if column.floating and self.sql.has("finite"):
            usable = f" AND {column.flaw} = 0" if column.flaw else ""
            found["non_finite"] = f"NOT {self.sql('finite', name)}{usable}"
        return found

    def plain(self, name: str, value: Any) -> Plain:
        """A value of `key` as JSON holds it, the same from every engine."""
        column = self.column(name)
        if value is None:
            return None
        if column.kind == "boolean" and not column.as_written:
            return bool(value)
        if self._is_counted(column):
            moment = from_micros(int(value)).replace(tzinfo=None)
            return str(moment.date() if column.kind == "date" else moment)
        if column.is_json:
            own, value = str(plain_value(value)), plain_json(str(plain_value(value)))
            # An engine may keep apart what is one value here, such as 1 and 1.0.
            value = value if self._spellings.setdefault((column.name, words.shortened(value)), own) == own else own
        if isinstance(plain := plain_value(value), str) and (short := words.shortened(plain)) != plain:
            self._beginnings[short] = plain[: words.LONGEST_NAME + 1]
            return short
        return plain

    def from_text(self, name: str, text: str | bytes | None) -> Plain:
        """The same, of a value that came as text."""
        column, plain = self.column(name), plain_value(text)
        if isinstance(plain, str) and column.kind in ("integer", "boolean") and not column.as_written:
            plain = int(plain) if plain.lstrip("-").isdigit() else {"true": 1, "false": 0}.get(plain, plain)
        return self.plain(name, plain)

    def in_slice(self, key: str) -> str | None:
        conditions = []
        for name, value in json.loads(key or "{}").items():
            own, column = self.column(name), self.key(name)
            if self._is_counted(own):
                conditions.append(f"{own.value} = {self.sql.moment(own, value)}" if value else f"{own.value} IS NULL")
                continue
            value = self._spellings.get((own.name, value), value) if own.is_json else value
            if value in self._beginnings:
                start = f"SUBSTR({self.as_text(self.column(name))}, 1, {words.LONGEST_NAME + 1})"
                column, value = self.sql("exact", start), self._beginnings[value]
            conditions.append(f"{column} IS NULL" if value is None else f"{column} = {self.literal(own, value)}")
        return " AND ".join(conditions) or None

    def literal(self, column: Column, value: object) -> str:
        """A plain value, as one that the column's key can be compared with."""
        if column.numeric and not column.as_written and isinstance(value, str) and re.fullmatch(r"-?[\d.]+", value):
            return value
        return self.sql.literal(value)

    def slice_key(self, by: tuple[str, ...], values: Row) -> str:
        if not by:
            return ""
        return json.dumps({name: self.plain(name, v) for name, v in zip(by, values, strict=True)}, ensure_ascii=False)


def plain_value(value: object) -> Plain:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | Decimal):
        exact = Decimal(str(value))
        return int(exact) if exact.is_finite() and exact == int(exact) else f"{exact.normalize():f}"
    if isinstance(value, date):
        return str(value)
    return value if isinstance(value, str | int | None) else str(value)
