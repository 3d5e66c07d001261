"""Shows a stored record in the shape that the commands and the API promise."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

V = TypeVar("V")
Json = dict[str, Any]  # on its way out
Record = TypeVar("Record")
Key = TypeVar("Key")


def pick(record: object, names: str) -> Json:
    return {name: getattr(record, name) for name in names.split()}


def view_of(kind: type[V], record: object, **own: object) -> V:
    """Every field that is not given is the record's of the same name."""
    return kind(**{name: own[name] if name in own else getattr(record, name) for name in kind.__annotations__})


def grouped(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)
