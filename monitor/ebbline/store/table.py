"""A table that takes and gives one type of record."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from importlib import import_module
from itertools import starmap
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.schema import SchemaItem

from ebbline.common.deadlines import T
from ebbline.store.columns import column

Db = sa.Connection
Condition = sa.ColumnElement[bool]
Query = sa.Select[Any]
Test = Literal["=", ">=", "<=", "in", "ids", "null", "set"]
R = TypeVar("R", bound=NamedTuple)
NOT_NULL = object()
FEW_IDS = 100
metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # in JSON; PostgreSQL refuses it


class Between(NamedTuple):
    """Both ends are included, and None leaves one open."""

    first: datetime | int | None
    last: datetime | int | None = None


class Page(NamedTuple, Generic[T]):
    rows: list[T]
    total: int


class RecordTable(Generic[R]):
    """A field is matched by keyword: to a value or None, to any of a collection, `Between` two, or `NOT_NULL`."""

    def __init__(
        self,
        name: str,
        record: type[R],
        *rules: SchemaItem,
        key: str = "id",
        refers: Mapping[str, str] = {},
        joined_from: str | None = None,  # this field and those after it are not the table's own
        **options: Any,
    ) -> None:
        self.record, self.key, types = record, key.split(), record.__annotations__
        self.own = record._fields[: record._fields.index(joined_from) if joined_from else None]
        columns = [column(own, types[own], own in self.key, refers.get(own)) for own in self.own]
        self.sql = sa.Table(name, metadata, *columns, *rules, **options)
        self.c, self.view = self.sql.c, self.sql.select()

    def where(self, **wanted: object) -> list[Condition]:
        return [condition(self.view.selected_columns[name], value) for name, value in wanted.items()]

    def read(self, db: Db, statement: sa.Executable, values: Mapping[str, object] | None = None) -> list[R]:
        return list(starmap(self.record, db.execute(statement, values).all()))

    def find(self, db: Db, *where: Condition, **wanted: object) -> list[R]:
        """In the order of the key."""
        return self._select(db, None, where, wanted)

    def find_in(self, db: Db, view: Query, **wanted: object) -> list[R]:
        """From a narrower view, which must be built only once."""
        return self.read(db, *_selected(view, self.sql, None, wanted))

    def cells(self, db: Db, view: Query, **wanted: object) -> Sequence[tuple[Any, ...]]:
        """The same, from a view of some of the columns."""
        return db.execute(*_selected(view, self.sql, None, wanted)).all()

    def last(self, db: Db, by: str = "", /, **wanted: object) -> R | None:
        return next(iter(self._select(db, by or self.key[0], (), wanted)), None)

    def _select(self, db: Db, last_by: str | None, where: Sequence[Condition], wanted: Mapping[str, object]) -> list[R]:
        statement, values = _selected(self.view, self.sql, last_by, wanted)
        return self.read(db, statement.where(*where) if where else statement, values)

    def last_id(self, db: Db) -> int | None:
        return db.execute(sa.select(sa.func.max(self.c.id))).scalar()

    def one(self, db: Db, **wanted: object) -> R:
        (found,) = self.find(db, **wanted)
        return found

    def page(self, db: Db, listed: Query, limit: int | None, offset: int) -> Page[R]:
        total = db.execute(sa.select(sa.func.count()).select_from(listed.order_by(None).subquery())).scalar_one()
        return Page(self.read(db, listed.limit(limit).offset(offset)), total)

    def newest_first(self, db: Db, limit: int, offset: int = 0, *where: Condition, **wanted: object) -> Page[R]:
        return self.page(db, self.view.where(*where, *self.where(**wanted)).order_by(self.c.id.desc()), limit, offset)

    def count_by(self, db: Db, name: str, *where: Condition, **wanted: object) -> dict[str, int]:
        counted = sa.select(self.c[name], sa.func.count()).where(*where, *self.where(**wanted))
        return dict(db.execute(counted.group_by(self.c[name])).all())

    def add(self, db: Db, record: R) -> R:
        return record._replace(id=self.add_all(db, [record])[0])

    def add_all(self, db: Db, records: Sequence[R]) -> list[int]:
        """Return the ids that they are given, which rise with the records."""
        return sorted(self._insert(db, records, replacing=False).scalars()) if records else []

    def put(self, db: Db, records: Sequence[R]) -> None:
        """Each takes the place of the one with its key."""
        if records:
            self._insert(db, records, replacing=True)

    def change(self, db: Db, before: R, after: R) -> R:
        self.change_all(db, [(before, after)])
        return after

    def change_all(self, db: Db, pairs: Sequence[tuple[R, R]]) -> None:
        """Only the fields that differ are written."""
        alike = defaultdict(list)
        for before, after in pairs:
            if changes := {name: new for name, old, new in zip(self.own, before, after, strict=False) if old != new}:
                alike[tuple(changes)].append(changes | {f"key_{name}": getattr(before, name) for name in self.key})
        for rows in alike.values():
            db.execute(self._by_key, rows)

    def delete(self, db: Db, *where: Condition, **wanted: object) -> int:
        return db.execute(self.sql.delete().where(*where, *self.where(**wanted))).rowcount

    @cached_property
    def _by_key(self) -> sa.Update:
        return self.sql.update().where(*(self.c[name] == sa.bindparam(f"key_{name}") for name in self.key))

    def _insert(self, db: Db, records: Sequence[R], replacing: bool) -> sa.CursorResult[Any]:
        names, skip = self.own[not replacing :], not replacing  # a new record's id comes first, and is left out
        rows = [dict(zip(names, record[skip:], strict=False)) for record in records]
        statement = _insertion(db.dialect.name, self.sql, names, replacing)
        if not is_server(db):
            return db.execute(statement, rows)
        text = json.dumps(rows, default=_as_text, allow_nan=False, separators=(",", ":"))
        return db.execute(statement, {"json_rows": _NUL.sub(r"\1\\ufffd", text) if "\\u0000" in text else text})


def _as_text(value: datetime | bytes) -> str:
    return "\\x" + value.hex() if isinstance(value, bytes) else value.isoformat()


def is_server(db: Db) -> bool:
    return db.dialect.name == "postgresql"


def _tests(value: object) -> list[tuple[Test, object]]:
    if isinstance(value, Between):
        ends: list[tuple[Test, object]] = [(">=", value.first), ("<=", value.last)]
        return [end for end in ends if end[1] is not None]
    if isinstance(value, Collection) and not isinstance(value, str):
        return [("ids" if len(value) > FEW_IDS and all(isinstance(each, int) for each in value) else "in", list(value))]
    return [("set", None)] if value is NOT_NULL else [("null" if value is None else "=", value)]


def _tested(field: sa.ColumnElement[Any], test: Test, name: str | None, value: object = None) -> Condition:
    if test in ("null", "set"):
        return field.is_(None) if test == "null" else field.is_not(None)
    # Many ids are written into the SQL, where they are free of the drivers' limits on parameters.
    bound = sa.bindparam(name, value, field.type, expanding=test in ("in", "ids"), literal_execute=test == "ids")
    return field.in_(bound) if bound.expanding else field.op(test, is_comparison=True)(bound)


def condition(field: sa.ColumnElement[Any], value: object) -> Condition:
    return sa.and_(sa.true(), *(_tested(field, test, None, each) for test, each in _tests(value)))


def _selected(
    view: Query, table: sa.Table, last_by: str | None, wanted: Mapping[str, object]
) -> tuple[Query, dict[str, object]]:
    tests = [(name, *test) for name, value in wanted.items() for test in _tests(value)]
    values = {f"wanted_{place}": value for place, (_, _, value) in enumerate(tests)}
    return _selection(view, table, last_by, tuple(test[:2] for test in tests)), values


@cache
def _selection(view: Query, table: sa.Table, last_by: str | None, tests: tuple[tuple[str, Test], ...]) -> Query:
    """Building a statement takes longer than running it, so each shape is built once."""
    fields = view.selected_columns
    view = view.where(*(_tested(fields[name], test, f"wanted_{place}") for place, (name, test) in enumerate(tests)))
    return view.order_by(fields[last_by].desc()).limit(1) if last_by else view.order_by(*table.primary_key)


@cache
def _insertion(dialect: str, table: sa.Table, columns: tuple[str, ...], replacing: bool) -> sa.Executable:
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if dialect == "postgresql":  # as one JSON text, rows go in several times faster than as parameters
        text = sa.cast(sa.bindparam("json_rows", type_=sa.Text), sa.JSON)
        rows = sa.func.json_populate_recordset(sa.text(f"NULL::{table.name}"), text)
        statement = statement.from_select(columns, sa.select(rows.table_valued(*columns)))
    keys = table.primary_key.columns.keys()
    if not replacing:
        statement = statement.returning(table.c.id)
    elif changes := {name: statement.excluded[name] for name in columns if name not in keys}:
        statement = statement.on_conflict_do_update(index_elements=keys, set_=changes)
    else:
        statement = statement.on_conflict_do_nothing()
    return cast(sa.Executable, statement)
