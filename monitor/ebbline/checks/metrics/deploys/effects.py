"""Says what a comparison of two versions found: in a sentence, and as damage."""

from collections.abc import Sequence
from typing import NamedTuple

from ebbline.checks.metrics.comparing.totals import UNDATED, WHOLE_ROWS
from ebbline.checks.metrics.deploys.versions import SqlComparison
from ebbline.common import words
from ebbline.common.words import name_key
from ebbline_router.changes import Change
from ebbline_router.damage import NEAR_TOTAL_LOSS, Damage

SHOWN_COLUMNS = 3
SAME_TOTAL = 1e-9
TELLING_SHARE = 0.001  # A total that moves less may hide changes that cancel out, as rounding does.


class ColumnTotals(NamedTuple):
    before: float
    after: float

    @property
    def share(self) -> float | None:
        return (self.after - self.before) / abs(self.before) if self.before else None


def with_effect(change: Change, comparison: SqlComparison, noun: str) -> Change:
    """Return a change with what it was measured to do. `noun` names the dataset's periods."""
    if comparison.differs:
        columns = [*filter(None, comparison.changed), *comparison.removed, *comparison.retyped]
        summary = _describe(comparison, noun, f"since its SQL changed at {words.moment(change.at)}")
        summary += "" if comparison.is_built else " The table has yet to be built with it."
        listed = [] if comparison.with_other_rows else columns
        return change._replace(effect="changed", summary=summary, columns=listed, damage=_damage(change, comparison))
    if comparison.doubts:
        return change.unmeasured(comparison.doubts[0])
    rows = words.count(sum(output.rows for output in comparison.after.values()), "row")
    where = f" of the last {words.count(len(comparison.periods), noun)}" if comparison.is_recent else ""
    adds = f" It adds {_names(comparison.added)}." if comparison.added else ""
    return change._replace(effect="none", summary=f"It changes none of {rows}{where}.{adds}", columns=comparison.added)


def _names(columns: Sequence[str]) -> str:
    return words.listing((f"`{name}`" for name in columns), 6)


def _describe(comparison: SqlComparison, noun: str, since: str) -> str:
    """Lead with the rows or the first column, and give the figures after it."""
    clauses, figures = [], []
    if removed := comparison.removed:
        clauses.append(f"{_names(removed)} {'is' if len(removed) == 1 else 'are'} gone")
    if periods := comparison.with_other_rows:
        before, after = (sum(side) for side in zip(*map(comparison.rows, comparison.periods), strict=True))
        what = "Rows have moved" if before == after else f"It has {_rows_share(before, after)} rows"
        clauses.append(what + _on(periods, comparison, noun))
        figures += [f"There were {before:,}, and are now {after:,}."] * (before != after)
    named = [name for name in comparison.changed if name]
    for name in named[:SHOWN_COLUMNS]:
        totals = _totals(comparison, name, comparison.changed[name])
        clauses.append(f"`{name}` {_how(comparison, name, totals)}{_on(comparison.changed[name], comparison, noun)}")
        if totals and len(named) == 1 and not periods and totals.before != totals.after:
            figures.append("Its total there was {}, and is now {}.".format(*words.numbers_apart(*totals)))
    if WHOLE_ROWS in comparison.changed:
        clauses.append(f"Values have moved between rows{_on(comparison.changed[WHOLE_ROWS], comparison, noun)}")
    clauses += [f"`{name}` has another type" for name in comparison.retyped[:SHOWN_COLUMNS]]
    if more := named[SHOWN_COLUMNS:]:
        clauses.append(f"Also changed: {_names(more)}")
    first, *others = clauses
    return " ".join([f"{first} {since}.", *figures, *(f"{clause}." for clause in others)])


def _rows_share(before: int, after: int) -> str:
    if not (before and after):
        return f"{after:,}" if after else "no"
    return f"{words.percent(abs(after - before) / before, 2)} {'more' if after > before else 'fewer'}"


def _on(periods: Sequence[int], comparison: SqlComparison, noun: str) -> str:
    some, every = (sum(period != UNDATED for period in listed) for listed in (periods, comparison.periods))
    if not some:
        return ""
    counted = f"{'the last ' if comparison.is_recent else ''}{words.count(every, noun)}"
    return f" on all {'of ' * comparison.is_recent}{counted}" if some == every > 1 else f" on {some:,} of {counted}"


def _totals(comparison: SqlComparison, name: str, periods: Sequence[int]) -> ColumnTotals | None:
    sums = [[side[period].sums.get(name) for period in periods] for side in (comparison.before, comparison.after)]
    if any(None in side for side in sums):
        return None
    return ColumnTotals(*(float(sum(filter(None, side))) for side in sums))


def _how(comparison: SqlComparison, name: str, totals: ColumnTotals | None) -> str:
    share = totals and totals.share
    if totals and totals.before * totals.after < 0:
        return "has the opposite sign"
    if share and abs(share) > SAME_TOTAL:
        moved = f"{words.percent(abs(share), 2)} {'higher' if share > 0 else 'lower'}"
        return f"is {moved}" if abs(share) >= TELLING_SHARE else f"has other values ({moved} in total)"
    periods = comparison.changed[name]
    before, after = (
        sum(side[period].prints[name].filled for period in periods) for side in (comparison.before, comparison.after)
    )
    if before != after:
        return f"is null in {abs(after - before):,} {'more' if after < before else 'fewer'} rows"
    return "has other values"


def _damage(change: Change, comparison: SqlComparison) -> list[Damage]:
    at = change.seen_at.timestamp()
    redefined = Damage(kind="redefined", at=at)
    if not comparison.with_other_rows and WHOLE_ROWS not in comparison.changed:
        redefined["columns"] = [
            name_key(name) for name in (*comparison.changed, *comparison.removed, *comparison.retyped)
        ]
    if (size := largest_share(comparison)) is not None:
        redefined["size"] = size
    damage = [redefined]
    before, after = (sum(output.rows for output in side.values()) for side in (comparison.before, comparison.after))
    if after <= (1 - NEAR_TOTAL_LOSS) * before and before:
        damage.append(Damage(kind="fewer", size=1 - after / before, at=at))
    if comparison.removed or comparison.retyped:
        damage.append(Damage(kind="schema", at=at))
    return damage


def largest_share(comparison: SqlComparison) -> float | None:
    """Return how far a count or a total has moved in any period. Other changes have no size."""
    moved = [ColumnTotals(*comparison.rows(period)) for period in comparison.with_other_rows]
    for period in comparison.before.keys() & comparison.after.keys():
        before, after = comparison.before[period], comparison.after[period]
        names = (name for name in after.sums if before.rows != after.rows or period in comparison.changed.get(name, ()))
        moved += [ColumnTotals(float(before.sums[name]), float(after.sums[name])) for name in names]
    shares = [abs(each.share) for each in moved if each.share]
    return max(shares, default=None)
