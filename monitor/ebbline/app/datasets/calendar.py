"""A dataset's periods, each with its state."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ebbline.common import words
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.periods import periods_that_failed, states_by_period
from ebbline.store.table import Between, Db
from ebbline_router.terms import WORST_FIRST, State

PERIODS = 92
SAID = {"fail": "failed", "unknown": "unknown", "pass": "passed"}


@dataclass(frozen=True)
class CalendarCell:
    label: str
    short: str  # its hour, day or month
    state: str  # a result's, or `unrepaired`, `repaired` or `unjudged`
    said: str


@dataclass(frozen=True)
class Strip:
    rows: dict[str, list[CalendarCell]]  # by day, month or year
    earlier: str | None  # the label of the period with which the strip before this one ends


def strip(db: Db, name: str, dataset: Dataset, last: int, unrepaired: Collection[str]) -> Strip:
    grain, first = dataset.period, last - PERIODS + 1
    counts: dict[int, Counter[State]] = defaultdict(Counter)
    starts = Between(dataset.starts(first), dataset.starts(last))
    for start, state, count in states_by_period(db, name, dataset.checks.keys(), starts):
        counts[dataset.period_at(start)][state] += count
    goes_on = t.period_results.last(db, dataset=name, period_start=Between(None, dataset.starts(first - 1)))
    failed = periods_that_failed(db, name, Between(first, last))
    row, short = _layouts(dataset)
    rows = defaultdict(list)
    for period in range(first if goes_on else min(counts, default=last), last + 1):
        start, label = grain.start(period), grain.label(period)
        said = _state(counts[period], label in unrepaired, period in failed)
        rows[f"{start:{row}}"].append(CalendarCell(label, f"{start:{short}}", *said))
    return Strip(dict(rows), grain.label(first - 1) if goes_on else None)


def _layouts(dataset: Dataset) -> tuple[str, str]:
    """Of a row's heading, and of a cell."""
    grain = dataset.period
    if grain.per_day > 1:
        return ("%a %d %b", "%H") if grain.per_day == 24 else ("%d %b %H:00", "%M")
    return ("%b %Y", "%d") if grain.per_week > 1 else ("%Y", "%m" if grain.months else "%V")


def _state(counts: Counter[State], is_unrepaired: bool, once_failed: bool) -> tuple[str, str]:
    states = sorted(counts, key=WORST_FIRST.__getitem__)
    said = ", ".join(f"{words.count(counts[state], 'check')} {SAID[state]}" for state in states)
    if is_unrepaired:
        return "unrepaired", f"still bad; {said}" if said else "still bad"
    if not states:
        return "unjudged", "not judged"
    return ("repaired", f"failed at first; now {said}") if states[0] == "pass" and once_failed else (states[0], said)
