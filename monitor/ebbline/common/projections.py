"""Reshapes stored records into what the commands and the API return."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Json = dict[str, Any]  # an object that a command or a route returns
T = TypeVar("T")
K = TypeVar("K")


def select_fields(record: object, names: str) -> Json:
    """Return the record's fields whose names are listed, with spaces between them."""
    return {name: getattr(record, name) for name in names.split()}


def view_of(view: type[T], record: object, **overrides: object) -> T:
    """Build a view from the record's fields of the same names, apart from those that are given."""
    return view(
        **{name: overrides[name] if name in overrides else getattr(record, name) for name in view.__annotations__}
    )


def grouped(records: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)
