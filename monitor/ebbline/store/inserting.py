"""Inserts many rows at once. Either way here is several times quicker than SQLAlchemy's own, which goes row by row."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple, cast

import sqlalchemy as sa

from ebbline.store.fetching import fetch

InsertedRow = Sequence[object]
_LAST_ID = sa.select(sa.func.last_insert_rowid())
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # PostgreSQL refuses it in JSON.


class Insert(NamedTuple):
    table: sa.Table
    columns: tuple[str, ...]  # in the table's order
    is_upsert: bool  # A row takes the place of any with its key. Otherwise the database numbers it.


def insert(db: sa.Connection, target: Insert, rows: Sequence[InsertedRow]) -> list[int]:
    """Store rows, and return their new ids in the same order. An upsert has none."""
    if not rows:
        return []
    return _as_json(db, target, rows) if db.dialect.name == "postgresql" else _as_tuples(db, target, rows)


def _as_json(db: sa.Connection, target: Insert, rows: Sequence[InsertedRow]) -> list[int]:
    def encode(value: datetime | bytes) -> str:
        return "\\x" + value.hex() if isinstance(value, bytes) else value.isoformat()

    named = [dict(zip(target.columns, row, strict=False)) for row in rows]
    text = json.dumps(named, default=encode, allow_nan=False, separators=(",", ":"))
    text = _ESCAPED_NUL.sub(r"\1\\ufffd", text) if "\\u0000" in text else text
    result = db.execute(_statement("postgresql", target), {"json_rows": text})
    return [] if target.is_upsert else sorted(result.scalars())


def _as_tuples(db: sa.Connection, target: Insert, rows: Sequence[InsertedRow]) -> list[int]:
    sql, converters = _compiled(db.dialect, target)
    columns = []
    for values, convert in zip(zip(*rows, strict=True), converters, strict=False):
        columns.append([None if value is None else convert(value) for value in values] if convert else values)
    db.exec_driver_sql(sql, list(zip(*columns, strict=True)))
    if target.is_upsert:
        return []
    # SQLite has one writer at a time, so the ids follow each other.
    last = fetch(db, _LAST_ID, {})[0][0]
    return list(range(last - len(rows) + 1, last + 1))


@lru_cache(maxsize=256)  # Each store has a dialect of its own.
def _compiled(dialect: sa.Dialect, target: Insert) -> tuple[str, list[Callable[[object], object] | None]]:
    """Return the SQL, and for each column the function that turns a value into what the driver takes."""
    sql = _statement(dialect.name, target).compile(dialect=dialect, column_keys=list(target.columns))
    types = (target.table.c[name].type.dialect_impl(dialect) for name in target.columns)
    return str(sql), [each.bind_processor(dialect) for each in types]


@cache
def _statement(dialect: str, target: Insert) -> sa.Insert:
    table, columns, is_upsert = target
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if dialect == "postgresql":
        text = sa.cast(sa.bindparam("json_rows", type_=sa.Text), sa.JSON)
        rows = sa.func.json_populate_recordset(sa.text(f"NULL::{table.name}"), text)
        statement = statement.from_select(columns, sa.select(rows.table_valued(*columns)))
    keys = table.primary_key.columns.keys()
    if not is_upsert:
        statement = statement.returning(table.c.id) if dialect == "postgresql" else statement.inline()
    elif changes := {name: statement.excluded[name] for name in columns if name not in keys}:
        statement = statement.on_conflict_do_update(index_elements=keys, set_=changes)
    else:
        statement = statement.on_conflict_do_nothing()
    return cast(sa.Insert, statement)
