"""Finds how each period differs from its record, before anything is ruled on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial

from ebbline.checks.metrics.past.fingerprints import Fingerprint
from ebbline.checks.metrics.past.ledger import ADDED, NO_PERIOD, REARRANGED, REMOVED, Ledger, PeriodRecord
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.settling import PeriodChange

ROWS_EXPLAIN = 20  # times their own share of a total, since a row that came or went may be a large one
Changes = dict[int, PeriodChange]  # by period


def comparable_periods(before: Ledger, now: Mapping[int, PeriodRecord], first: int, newest: int) -> range:
    """Return the periods from `first` on that were there to be read, without those that have expired."""
    last = min(before.newest, newest)
    had, has = (min(periods, default=last) for periods in (before.periods, now))
    if newest < before.newest:  # A replay reaches further back than the ledger does.
        return range(max(first, had), last + 1)
    # A table may drop its oldest periods at the pace at which new ones come, and cut through the one that is left.
    most_expired = newest - before.newest + 1
    oldest = before.periods.get(had, NO_PERIOD)
    has_shrunk = now.get(had, NO_PERIOD).rows < oldest.rows and not oldest.held
    expires = has_shrunk and had <= has <= had + most_expired and last - had >= 4 * most_expired
    return range(max(first, has + 1 if expires else min(had, has)), last + 1)


def changes_since(
    ledger: Ledger, now: Mapping[int, PeriodRecord], periods: Iterable[int], newest: int, ignored: Collection[str]
) -> dict[str, Changes]:
    """Return the changes by aspect."""
    by_aspect = defaultdict[str, Changes](dict)
    look = min(ledger.newest, newest)
    is_short_when_young = cache(partial(_is_short_when_young, ledger.periods))
    for period in periods:
        was, record = ledger.periods.get(period, NO_PERIOD), now.get(period, NO_PERIOD)
        rows = max(was.rows, record.rows, 1)
        if moved := abs(record.rows - was.rows) / rows:
            change = PeriodChange(look - period, moved, is_of_few_rows=_are_few(moved, rows))
            by_aspect[ADDED if record.rows > was.rows else REMOVED][period] = change
        for aspect, share in _changed_cells(was, record, moved).items():
            if aspect not in ignored:
                before, after = was.cells[aspect], record.cells.get(aspect)
                by_aspect[aspect][period] = PeriodChange(
                    age=min(was.read or look, look) - period,
                    share=share,
                    is_measured=bool(after and (before.total is not None or before.filled != after.filled)),
                    is_of_few_rows=_are_few(share, rows),
                    is_filling=bool(after and _has_filled(before, after, rows) and is_short_when_young(aspect)),
                )
    return by_aspect


def _are_few(share: float, rows: int) -> bool:
    return share * rows <= p.STRAGGLERS and share <= p.SLIGHT_CHANGE / 2


def _has_filled(before: Fingerprint, after: Fingerprint, rows: int) -> bool:
    """Whether nulls have got values, or a total has grown as it does when a few rows are added to."""
    if before.filled != after.filled or before.total is None or after.total is None:
        return after.filled > before.filled
    is_sparse = (before.nonzero or 0) < rows
    return abs(after.total) > abs(before.total) and (is_sparse or abs(after.total) < p.LARGE * abs(before.total))


def _is_short_when_young(periods: Mapping[int, PeriodRecord], aspect: str) -> bool:
    """Whether a column has far fewer values, or a far smaller total, in each row of the youngest periods."""
    records = [periods[period] for period in sorted(periods) if aspect in periods[period].cells]
    young, older = records[-p.STRAGGLERS :], records[: len(records) // 2]

    def per_row(some: list[PeriodRecord]) -> tuple[float, float]:
        cells, rows = [record.cells[aspect] for record in some], sum(record.rows for record in some) or 1
        return sum(cell.filled for cell in cells) / rows, abs(sum(cell.total or 0 for cell in cells)) / rows

    return any(now < p.YOUNG_ARE_SHORT * usual for now, usual in zip(per_row(young), per_row(older), strict=True))


def _changed_cells(was: PeriodRecord, now: PeriodRecord, moved: float) -> dict[str, float]:
    """Return the share of the rows that changed in each column."""
    # What had changed is so still, if it is not this period's turn or the column is gone.
    unread = (aspect for aspect in was.held if aspect in was.cells and aspect not in now.cells)
    changed = dict.fromkeys(unread if now.rows else (), 1.0)
    # Other rows have other hashes, so only a total can show that the values changed too.
    explained = min(ROWS_EXPLAIN * moved + 2 * p.SMALL_SHARE, moved + 1 / p.LARGE)
    for aspect in was.cells.keys() & now.cells.keys():
        before, after = was.cells[aspect], now.cells[aspect]
        if before.differs_from(after):
            share = before.share_changed(after, max(was.rows, now.rows))
            if not moved or aspect in was.held or (before.total is not None and share > explained):
                changed[aspect] = share
    if len(changed) > 1:  # A row differs whenever one of its cells does.
        changed.pop(REARRANGED, None)
    return changed
