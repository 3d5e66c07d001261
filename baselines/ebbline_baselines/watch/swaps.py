"""Tells when two columns have changed places: each now looks as the other usually does."""

from collections import Counter
from collections.abc import Sequence

from ebbline_baselines import parameters as p
from ebbline_baselines.watch.terms import TableProfile


def swapped_with(name: str, now: TableProfile, earlier: Sequence[TableProfile]) -> str | None:
    """Return the column that has changed places with this one, if any has."""
    if name not in now["columns"]:
        return None
    own_now, own_usual = _shape(name, [now]), _shape(name, earlier)
    for other, column in now["columns"].items():
        if other != name and column["scale"] == now["columns"][name]["scale"]:
            other_now, other_usual = _shape(other, [now]), _shape(other, earlier)
            moved = min(_distance(own_now, own_usual), _distance(other_now, other_usual))
            if max(_distance(own_now, other_usual), _distance(other_now, own_usual)) < p.SWAPPED_WITHIN * moved:
                return other
    return None


def _shape(name: str, profiles: Sequence[TableProfile]) -> dict[object, float]:
    """Return the share of the rows with each size, trait and value of a column."""
    counts, rows = Counter[object](), 0
    for profile in (profile for profile in profiles if name in profile["columns"]):
        column = profile["columns"][name]
        counts.update(column["traits"])
        counts.update({("size", size): count for size, count in column["sizes"]})
        counts.update({("value", value): int(count) for value, count in column.get("values", ())})
        rows += profile["rows"]
    return {key: count / rows for key, count in counts.items() if rows}


def _distance(first: dict[object, float], second: dict[object, float]) -> float:
    return sum(abs(first.get(key, 0) - second.get(key, 0)) for key in first.keys() | second.keys())
