"""A check broken down by slice, in one period."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ebbline.store.record_table import Db
from ebbline.store.records import StoredResult
from ebbline.store.results import SliceRow, sibling_slices
from ebbline_router.terms import WORST_FIRST, State


class SliceResults(NamedTuple):
    rows: Sequence[SliceRow] = ()  # the worst first
    is_sliced: bool = False

    @property
    def counts(self) -> Counter[State]:
        return Counter(row.state for row in self.rows)


def slices_of(db: Db, result: StoredResult, count: int | None) -> SliceResults:
    """Return the slices that were judged with a result. `count` is their number, if they are its period's last."""
    rows = sibling_slices(db, result)
    rows[result.slice] = SliceRow._make(getattr(result, name) for name in SliceRow._fields)
    # A snapshot also keeps the results from while it could not be measured, or from before it could no longer be.
    if count == 1 or not result.slice:
        rows = {result.slice: rows[result.slice]}
    else:
        rows.pop("", None)
    if count and len(rows) > count:  # A slice that vanished was accepted, and is judged no more.
        rows = {key: row for key, row in rows.items() if row.state != "fail" or result.state == "fail"}
    worst_first = sorted(rows.values(), key=lambda row: (WORST_FIRST[row.state], -_deviation(row), row.slice))
    return SliceResults(worst_first, is_sliced=bool(result.slice))


def _deviation(row: SliceRow) -> float:
    """Return the distance from the expected value, or from the limit that was crossed, as a share of it."""
    if row.value_exact is None:
        return 0
    value = float(row.value_exact)
    mark = row.expected
    if mark is None:
        mark = value if row.lower is None else max(value, row.lower)
        mark = mark if row.upper is None else min(mark, row.upper)
    return abs(value - mark) / (abs(mark) or 1)
