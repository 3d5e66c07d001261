"""Gives each field of a record its column."""

from datetime import UTC, datetime
from enum import StrEnum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import sqlalchemy as sa

# Every other whole number has 64 bits.
SMALL = {"period", "first_period", "last_period", "version", "slices", "passes", "attempts", "failures"}


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC, which comes back with its zone from SQLite too."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        # `combine` is twice as quick as `replace`, and a report reads tens of thousands.
        return value and (value.astimezone(UTC) if value.tzinfo else datetime.combine(value, value.time(), UTC))


class Word(sa.TypeDecorator[StrEnum]):
    impl = sa.Text()
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return self.kind(value) if value else None


def column(name: str, annotation: type, is_key: bool, refers: str | None) -> sa.Column[Any]:
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kind: type = str if get_origin(options[0]) is Literal else options[0]
    whole = sa.Integer() if name in SMALL else sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    plain: dict[type, Any] = {
        str: sa.Text(),
        int: whole,
        float: sa.Double[float](),
        bool: sa.Boolean(),
        bytes: sa.LargeBinary(),
        datetime: Moment(),
    }
    if isinstance(kind, type) and issubclass(kind, StrEnum):
        plain[kind] = Word(kind)
    stored = plain.get(kind, sa.JSON(none_as_null=True))
    links = [sa.ForeignKey(f"{refers}.id")] if refers else []
    counts = name == "id" and kind is int
    return sa.Column(name, stored, *links, primary_key=is_key, nullable=NoneType in options, autoincrement=counts)
