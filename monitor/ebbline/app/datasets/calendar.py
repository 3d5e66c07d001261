"""A dataset's periods, each with its state."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.config.model import Dataset
from ebbline.store import tables as t
from ebbline.store.gates import held_periods
from ebbline.store.record_table import Between, Db
from ebbline.store.records import GateDecision
from ebbline.store.results import periods_that_failed, states_by_period
from ebbline_router.terms import WORST_FIRST, State

PERIODS = 92
PAST_TENSE = {"fail": "failed", "unknown": "unknown", "pass": "passed"}


class CalendarCell(NamedTuple):
    label: str
    short: str  # its hour, day or month
    state: str  # a result's, or `held`, `withheld` (once), `unrepaired`, `repaired` or `unjudged`
    summary: str


class CalendarPage(NamedTuple):
    rows: dict[str, list[CalendarCell]]  # by day, month or year
    earlier: str | None  # the label of the period with which the page before this one ends


def calendar_page(
    db: Db, name: str, dataset: Dataset, last: int, unrepaired: Collection[str], holds: Sequence[GateDecision]
) -> CalendarPage:
    """Return the periods up to `last`. `unrepaired` holds the labels of those that are still bad."""
    first = last - PERIODS + 1
    counts: dict[int, Counter[State]] = defaultdict(Counter)
    starts = Between(dataset.starts(first), dataset.starts(last))
    for start, state, count in states_by_period(db, name, dataset.checks.keys(), starts):
        counts[dataset.period_at(start)][state] += count
    has_earlier = t.period_results.last(db, dataset=name, period_start=Between(None, dataset.starts(first - 1)))
    failed = periods_that_failed(db, name, Between(first, last))
    once_held = grouped(held_periods(db, name, starts), lambda hold: dataset.period_at(hold.period_start))
    heading_format, cell_format = _time_formats(dataset)
    rows = defaultdict(list)
    for period in range(first if has_earlier else min(counts, default=last), last + 1):
        start, label = dataset.period.start(period), dataset.period.label(period)
        shown, summary = _summarise(counts[period], label in unrepaired, period in failed)
        if held := [hold.consumer for hold in holds if dataset.period_at(hold.period_start) == period]:
            shown, summary = "held", f"held from {words.listing(held)}; last judgement: {summary}"
        elif (held := [hold.consumer for hold in once_held.get(period, ())]) and shown in ("pass", "repaired"):
            shown, summary = "withheld", f"was held from {words.listing(held)}, and not offered again; {summary}"
        rows[start.strftime(heading_format)].append(CalendarCell(label, start.strftime(cell_format), shown, summary))
    return CalendarPage(dict(rows), dataset.period.label(first - 1) if has_earlier else None)


def _time_formats(dataset: Dataset) -> tuple[str, str]:
    """Return the format of a row's heading, and that of a cell."""
    grain = dataset.period
    if grain.per_day > 1:
        return ("%a %d %b", "%H") if grain.per_day == 24 else ("%d %b %H:00", "%M")
    return ("%b %Y", "%d") if grain.per_week > 1 else ("%Y", "%m" if grain.months else "%V")


def _summarise(counts: Counter[State], is_unrepaired: bool, once_failed: bool) -> tuple[str, str]:
    """Return a cell's state and its summary."""
    states = sorted(counts, key=WORST_FIRST.__getitem__)
    summary = ", ".join(f"{words.count(counts[state], 'check')} {PAST_TENSE[state]}" for state in states)
    if is_unrepaired:
        return "unrepaired", f"still bad; {summary}" if summary else "still bad"
    if not states:
        return "unjudged", "not judged"
    if states[0] == "pass" and once_failed:
        return "repaired", f"failed at first; now {summary}"
    return states[0], summary
