"""Finds how each period differs from its record, before anything is ruled on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ebbline.checks.metrics.past.ledger import ADDED, NO_PERIOD, REARRANGED, REMOVED, Ledger, PeriodRecord
from ebbline_baselines.ageing.settling import PeriodChange

BEYOND_ROWS = 0.5  # the share by which a total must move further than its rows, to be seen where those changed too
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
    for period in periods:
        was, record = ledger.periods.get(period, NO_PERIOD), now.get(period, NO_PERIOD)
        moved = abs(record.rows - was.rows) / max(was.rows, record.rows, 1)
        if moved:
            by_aspect[ADDED if record.rows > was.rows else REMOVED][period] = PeriodChange(look - period, moved)
        age = min(was.read or look, look) - period
        for aspect, (share, is_measured) in _changed_cells(was, record, moved).items():
            if aspect not in ignored:
                by_aspect[aspect][period] = PeriodChange(age, share, is_measured)
    return by_aspect


def _changed_cells(was: PeriodRecord, now: PeriodRecord, moved: float) -> dict[str, tuple[float, bool]]:
    """Return the share of the rows that changed in each column, and whether more than a hash shows it."""
    # What had changed is so still, if it is not this period's turn or the column is gone.
    unread = (aspect for aspect in was.held if aspect in was.cells and aspect not in now.cells)
    changed = dict.fromkeys(unread if now.rows else (), (1.0, False))
    for aspect in was.cells.keys() & now.cells.keys():
        before, after = was.cells[aspect], now.cells[aspect]
        if before.differs_from(after):
            share = before.share_changed(after, max(was.rows, now.rows))
            # Other rows have other hashes, so only a total can show that the values changed too.
            if not moved or aspect in was.held or (before.total is not None and share > moved + BEYOND_ROWS):
                changed[aspect] = share, before.total is not None or before.filled != after.filled
    if len(changed) > 1:  # A row differs whenever one of its cells does.
        changed.pop(REARRANGED, None)
    return changed
