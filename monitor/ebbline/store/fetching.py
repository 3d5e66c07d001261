"""Runs the queries that are asked for each dataset. On SQLite, SQLAlchemy takes five times as long as the query does.

So there it only compiles them, and the driver runs them.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

MAX_BOUND_IDS = 100  # More are written into the SQL, where the drivers' limits on parameters do not apply.
Query = sa.Select[Any]
Converter = Callable[[object], object]
ListSizes = tuple[tuple[str, int], ...]  # by parameter


class Placeholder(NamedTuple):
    name: str  # of its parameter
    place: int | None  # in that parameter's list
    convert: Converter | None


class PreparedQuery(NamedTuple):
    sql: str
    constants: Mapping[str, object]  # the values that are part of the query
    placeholders: list[Placeholder]
    converters: Sequence[tuple[int, Converter]]  # for the columns that need one


def fetch(db: sa.Connection, query: Query, values: Mapping[str, object]) -> Sequence[tuple[Any, ...]]:
    """Return a query's rows. Build the query only once, since what is prepared is cached by it."""
    sizes = tuple((name, len(value)) for name, value in values.items() if isinstance(value, list))
    if db.dialect.name != "sqlite" or any(size > MAX_BOUND_IDS for _, size in sizes):
        return db.execute(query, values).all()
    prepared = _prepare(db.dialect, query, sizes)
    driver = cast(sqlite3.Connection, db.connection.driver_connection)
    try:
        rows = driver.execute(prepared.sql, _arguments(prepared, values)).fetchall()
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(prepared.sql, None, error, sqlite3.Error) from None
    return [_converted(row, prepared.converters) for row in rows] if prepared.converters else rows


def _arguments(prepared: PreparedQuery, values: Mapping[str, object]) -> list[object]:
    arguments = []
    for name, place, convert in prepared.placeholders:
        value = values[name] if name in values else prepared.constants[name]
        if place is not None:
            value = cast(Sequence[object], value)[place]
        arguments.append(convert(value) if convert else value)
    return arguments


def _converted(row: tuple[object, ...], converters: Sequence[tuple[int, Converter]]) -> tuple[object, ...]:
    cells = list(row)
    for place, convert in converters:
        if cells[place] is not None:
            cells[place] = convert(cells[place])
    return tuple(cells)


@lru_cache(maxsize=512)
def _compile(dialect: sa.Dialect, query: Query) -> SQLCompiler:
    return query.compile(dialect=dialect)


@lru_cache(maxsize=2048)
def _prepare(dialect: sa.Dialect, query: Query, sizes: ListSizes) -> PreparedQuery:
    compiled = _compile(dialect, query)
    constants = compiled.params
    expanded = compiled.construct_expanded_state(constants | {name: [None] * size for name, size in sizes})
    in_lists = {
        member: (name, place)
        for name, members in expanded.parameter_expansion.items()
        for place, member in enumerate(members)
    }
    placeholders = []
    for name, place in (in_lists.get(each, (each, None)) for each in expanded.positiontup or ()):
        convert = compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect)
        placeholders.append(Placeholder(name, place, convert))
    readers = (column.type.dialect_impl(dialect).result_processor(dialect, None) for column in query.selected_columns)
    converters = [(place, convert) for place, convert in enumerate(readers) if convert]
    return PreparedQuery(expanded.statement, constants, placeholders, converters)
