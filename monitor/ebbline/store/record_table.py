"""A SQL table that is declared by a NamedTuple, and that reads and writes records of that type."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, cached_property
from itertools import starmap
from types import NoneType, UnionType
from typing import Any, Generic, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import sqlalchemy as sa

from ebbline.store.fetching import MAX_BOUND_IDS, fetch
from ebbline.store.fetching import Query as Query
from ebbline.store.inserting import Insert, insert

Db = sa.Connection
Condition = sa.ColumnElement[bool]
Operator = Literal["=", ">=", "<=", "in", "in literals", "is null", "is not null"]
FilterShape = tuple[tuple[str, Operator], ...]  # of filters, without their values
R = TypeVar("R", bound=NamedTuple)
PageItem = TypeVar("PageItem")

NOT_NULL = object()
INT32_COLUMNS = {"period", "first_period", "last_period", "version", "slices", "passes", "attempts", "failures"}

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


class Between(NamedTuple):
    """A range that includes both of its ends. None leaves an end open."""

    first: datetime | int | None
    last: datetime | int | None = None


class Page(NamedTuple, Generic[PageItem]):
    rows: list[PageItem]
    total: int


class RecordTable(Generic[R]):
    """A table with a column for each field of a record type.

    Methods take filters as keywords. A field can be matched to a value, to None, to any member of a collection, to a
    range (`Between`), or to `NOT_NULL`.
    """

    def __init__(
        self,
        name: str,
        record: type[R],
        *,
        key: str = "id",  # The primary key's fields, separated by spaces.
        refers: Mapping[str, str] = {},  # For each foreign key, the name of its table.
        joined_from: str | None = None,  # This field and those after it are not stored here, and come from `view`.
        **options: Any,
    ) -> None:
        self.record = record
        self.key = key.split()
        self._stored = record._fields[: record._fields.index(joined_from)] if joined_from else record._fields
        types = record.__annotations__
        columns = [_column(field, types[field], field in self.key, refers.get(field)) for field in self._stored]
        self.sql = sa.Table(name, metadata, *columns, **options)
        self.c = self.sql.c
        self.view = self.sql.select()

    def where(self, **filters: object) -> list[Condition]:
        return [condition(self.view.selected_columns[name], value) for name, value in filters.items()]

    def read(self, db: Db, statement: sa.Executable, values: Mapping[str, object] | None = None) -> list[R]:
        return list(starmap(self.record, db.execute(statement, values).all()))

    def fetch(self, db: Db, query: Query, values: Mapping[str, object]) -> list[R]:
        """Like `read`, but quicker, for a query that is built only once."""
        return list(starmap(self.record, fetch(db, query, values)))

    def find(self, db: Db, *where: Condition, **filters: object) -> list[R]:
        """Return the records that match, in the order of the key."""
        query, values = self._filtered(self.view, filters)
        return self.read(db, query.where(*where), values) if where else self.fetch(db, query, values)

    def find_in(self, db: Db, view: Query, **filters: object) -> list[R]:
        """Like `find`, from a narrower view. Build the view only once, since statements are cached by it."""
        return self.fetch(db, *self._filtered(view, filters))

    def cells(self, db: Db, view: Query, **filters: object) -> Sequence[tuple[Any, ...]]:
        """Like `find_in`, but return plain rows, so that the view may leave columns out."""
        return fetch(db, *self._filtered(view, filters))

    def one(self, db: Db, **filters: object) -> R:
        (record,) = self.find(db, **filters)
        return record

    def last(self, db: Db, by: str = "", /, **filters: object) -> R | None:
        """Return the match with the greatest value of the field `by`, which defaults to the key's first."""
        return next(iter(self.fetch(db, *self._filtered(self.view, filters, last_by=by or self.key[0]))), None)

    def last_id(self, db: Db) -> int | None:
        return db.execute(sa.select(sa.func.max(self.c.id))).scalar()

    def page(self, db: Db, query: Query, limit: int | None, offset: int) -> Page[R]:
        total = db.execute(sa.select(sa.func.count()).select_from(query.order_by(None).subquery())).scalar_one()
        return Page(self.read(db, query.limit(limit).offset(offset)), total)

    def newest_first(self, db: Db, limit: int, offset: int = 0, *where: Condition, **filters: object) -> Page[R]:
        return self.page(db, self.view.where(*where, *self.where(**filters)).order_by(self.c.id.desc()), limit, offset)

    def count_by(self, db: Db, name: str, *where: Condition, **filters: object) -> dict[str, int]:
        query = sa.select(self.c[name], sa.func.count()).where(*where, *self.where(**filters))
        return dict(db.execute(query.group_by(self.c[name])).all())

    def add(self, db: Db, record: R) -> R:
        """Insert a record, and return it with its new id."""
        return record._replace(id=self.add_all(db, [record])[0])

    def add_all(self, db: Db, records: Sequence[R]) -> list[int]:
        """Insert records, and return their new ids in the same order."""
        # A new record's id is its first field, and is left to the database.
        return insert(db, Insert(self.sql, self._stored[1:], is_upsert=False), [record[1:] for record in records])

    def put(self, db: Db, records: Sequence[R]) -> None:
        """Insert records, each in place of any that has the same key."""
        insert(db, Insert(self.sql, self._stored, is_upsert=True), records)

    def change(self, db: Db, before: R, after: R) -> R:
        self.change_all(db, [(before, after)])
        return after

    def change_all(self, db: Db, pairs: Sequence[tuple[R, R]]) -> None:
        """Update records from pairs of before and after. Only the fields that differ are written."""
        batches = defaultdict(list)
        for before, after in pairs:
            if changes := {
                name: new for name, old, new in zip(self._stored, before, after, strict=False) if old != new
            }:
                batches[tuple(changes)].append(changes | {f"key_{name}": getattr(before, name) for name in self.key})
        for rows in batches.values():
            db.execute(self._update_by_key, rows)

    def delete(self, db: Db, *where: Condition, **filters: object) -> int:
        shape, values = _shape_and_values(filters)
        statement = _delete_statement(self.view, self.sql, shape)
        return db.execute(statement.where(*where) if where else statement, values).rowcount

    @cached_property
    def _update_by_key(self) -> sa.Update:
        return self.sql.update().where(*(self.c[name] == sa.bindparam(f"key_{name}") for name in self.key))

    def _filtered(
        self, view: Query, filters: Mapping[str, object], last_by: str | None = None
    ) -> tuple[Query, dict[str, object]]:
        """Return a cached statement for these filters, and the values to run it with."""
        shape, values = _shape_and_values(filters)
        return _select_statement(view, self.sql, shape, last_by), values


def is_server(db: Db) -> bool:
    return db.dialect.name == "postgresql"


def condition(column: sa.ColumnElement[Any], value: object) -> Condition:
    """Return the SQL for one filter, of any of the kinds that `RecordTable` takes."""
    return sa.and_(sa.true(), *(_compare(column, operator, None, operand) for operator, operand in _comparisons(value)))


def _comparisons(value: object) -> list[tuple[Operator, object]]:
    if isinstance(value, Between):
        ends: list[tuple[Operator, object]] = [(">=", value.first), ("<=", value.last)]
        return [(operator, end) for operator, end in ends if end is not None]
    if isinstance(value, Collection) and not isinstance(value, str):
        is_many_ids = len(value) > MAX_BOUND_IDS and all(isinstance(member, int) for member in value)
        return [("in literals" if is_many_ids else "in", list(value))]
    if value is None or value is NOT_NULL:
        return [("is null" if value is None else "is not null", None)]
    return [("=", value)]


def _compare(column: sa.ColumnElement[Any], operator: Operator, name: str | None, value: object = None) -> Condition:
    if operator in ("is null", "is not null"):
        return column.is_(None) if operator == "is null" else column.is_not(None)
    if operator in ("in", "in literals"):
        return column.in_(sa.bindparam(name, value, column.type, expanding=True, literal_execute=operator != "in"))
    return column.op(operator, is_comparison=True)(sa.bindparam(name, value, column.type))


def _shape_and_values(filters: Mapping[str, object]) -> tuple[FilterShape, dict[str, object]]:
    comparisons = [(name, *comparison) for name, value in filters.items() for comparison in _comparisons(value)]
    shape = tuple((name, operator) for name, operator, _ in comparisons)
    return shape, {f"wanted_{index}": value for index, (_, _, value) in enumerate(comparisons)}


def _conditions(view: Query, shape: FilterShape) -> list[Condition]:
    columns = view.selected_columns
    return [_compare(columns[name], operator, f"wanted_{index}") for index, (name, operator) in enumerate(shape)]


@cache  # Building a statement takes longer than running it.
def _select_statement(view: Query, table: sa.Table, shape: FilterShape, last_by: str | None) -> Query:
    query = view.where(*_conditions(view, shape))
    return (
        query.order_by(view.selected_columns[last_by].desc()).limit(1)
        if last_by
        else query.order_by(*table.primary_key)
    )


@cache
def _delete_statement(view: Query, table: sa.Table, shape: FilterShape) -> sa.Delete:
    return table.delete().where(*_conditions(view, shape))


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A time in UTC, which comes back with its zone from SQLite too."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        # `combine` is twice as quick as `replace`, and a report reads tens of thousands.
        return value and (value.astimezone(UTC) if value.tzinfo else datetime.combine(value, value.time(), UTC))


class EnumText(sa.TypeDecorator[StrEnum]):
    """Text that comes back as a member of an enum."""

    impl = sa.Text()
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return self.enum(value) if value else None


_SQL_TYPES: dict[type, sa.types.TypeEngine[Any]] = {
    str: sa.Text(),
    int: sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
    float: sa.Double[float](),
    bool: sa.Boolean(),
    bytes: sa.LargeBinary(),
    datetime: UtcDateTime(),
}


def _column(name: str, annotation: type, is_key: bool, refers: str | None) -> sa.Column[Any]:
    """Return the column for a record's field. A type that SQL lacks is stored as JSON."""
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kind: type = str if get_origin(options[0]) is Literal else options[0]
    sql_type = _SQL_TYPES.get(kind, sa.JSON(none_as_null=True))
    if kind is int and name in INT32_COLUMNS:
        sql_type = sa.Integer()
    elif isinstance(kind, type) and issubclass(kind, StrEnum):
        sql_type = EnumText(kind)
    foreign_keys = [sa.ForeignKey(f"{refers}.id")] if refers else []
    is_serial = name == "id" and kind is int
    return sa.Column(
        name, sql_type, *foreign_keys, primary_key=is_key, nullable=NoneType in options, autoincrement=is_serial
    )
