"""A check's slices in one period, the worst first."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ebbline.app.datasets.search import matches
from ebbline.common import words
from ebbline.store import tables as t
from ebbline.store.periods import SliceRow, slices_beside
from ebbline.store.records import PeriodResult, StoredResult
from ebbline.store.table import Db
from ebbline_router.terms import WORST_FIRST, State


@dataclass(frozen=True)
class Slices:
    worst: StoredResult
    results: list[SliceRow]

    @property
    def counts(self) -> Counter[State]:
        return Counter(each.state for each in self.results)

    def named(self, terms: Sequence[str]) -> list[SliceRow]:
        return (
            [each for each in self.results if matches(terms, words.slice_name(each.slice))] if terms else self.results
        )


def is_slice(key: str) -> bool:
    """One in an address may have been cut short."""
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(key), dict)
    return False


def _distance(result: SliceRow) -> float:
    """From the expected value or the limit that was crossed, as a share of it."""
    if result.value_exact is None:
        return 0
    value, mark = float(result.value_exact), result.expected
    if mark is None:
        mark = max(value, result.lower) if result.lower is not None else value
        mark = min(mark, result.upper) if result.upper is not None else mark
    return abs(value - mark) / (abs(mark) or 1)


def slices_in(db: Db, period: PeriodResult) -> Slices:
    worst = t.results.one(db, id=period.result_id)
    found = slices_beside(db, worst)
    # A snapshot also keeps what was said of it while it could not be measured, or before it could no longer be.
    if period.slices == 1:
        found = {worst.slice: found[worst.slice]}
    elif len(found) > period.slices:
        found.pop("", None)
    return Slices(
        worst, sorted(found.values(), key=lambda each: (WORST_FIRST[each.state], -_distance(each), each.slice))
    )
