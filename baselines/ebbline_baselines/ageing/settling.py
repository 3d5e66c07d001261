"""Tells a rewrite of the past from the way in which a table's periods, or its keys, have always changed."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

from ebbline_baselines import parameters as p

# `doubtful` is what would be usual if it came again.
ChangeRuling = Literal["usual", "doubtful", "restated"]


class PeriodChange(NamedTuple):
    """A change of one column, or of the number of rows, in one period."""

    age: int  # at the look before
    share: float  # of the period's rows, at the least
    is_measured: bool = True  # by a count or a total. A hash says little of the share
    is_of_few_rows: bool = False  # as far as can be told; and the period has many
    is_filling: bool = False  # nulls or zeros got values, in a column that young periods are short of


class ChangeExtent(NamedTuple):
    """How far one look found a column to have changed. A column's usual extents are its habit."""

    age: int  # the oldest
    size: float  # the periods' shares, added up
    spread: float  # the share of the periods that changed, among those that are no longer read again
    peaks: list[tuple[int, float]] = []  # each age whose share is larger than any older one's, with that share

    def with_furthest(self, other: "ChangeExtent") -> "ChangeExtent":
        furthest = max(self.age, other.age), max(self.size, other.size), max(self.spread, other.spread)
        return ChangeExtent(*furthest, _peaks([*self.peaks, *other.peaks]))

    def allows(self, change: PeriodChange) -> bool:
        """Whether a period's share is like those seen at about its age. A weekend may put work off for some days."""
        youngest = (change.age - p.IDLE_LOOKS) / p.AGE_LEEWAY
        usual = max((share for age, share in self.peaks if age >= youngest), default=0)
        return change.is_of_few_rows or change.share <= max(p.USUAL_SIZE_MARGIN * usual, p.SMALL_SHARE)


def _peaks(shares: Iterable[tuple[int, float]]) -> list[tuple[int, float]]:
    peaks: list[tuple[int, float]] = []
    for age, share in sorted(shares, reverse=True):
        if not peaks or share > peaks[-1][1]:
            peaks.append((age, share))
    return peaks


class Comparison(NamedTuple):
    """What is known of a table at a look."""

    floor: int  # younger periods are read again, and judged by the other checks
    horizon: int  # the age up to which any table may still be filling
    ages: Sequence[int]  # of the periods with rows that were compared
    gap: int  # periods since the look before
    looks: int  # that had a period between them, so far
    late_until: int  # the age up to which something in the table is known to change; -1 if nothing is

    @property
    def is_learning(self) -> bool:
        return self.looks < p.LEARNS_HABITS_FOR


def extent_of(changes: Sequence[PeriodChange], table: Comparison) -> ChangeExtent:
    old = [change for change in changes if change.age >= table.floor]
    spread = len(old) / max(sum(age >= table.floor for age in table.ages), 1)
    size = sum(change.share for change in changes) / max(table.gap, 1)
    peaks = _peaks((change.age, round(change.share, 4)) for change in changes)
    return ChangeExtent(max(change.age for change in changes), round(size, 4), round(spread, 2), peaks)


def usual_extent(habit: Sequence[ChangeExtent], is_learning: bool) -> ChangeExtent | None:
    """Return the furthest that two looks have shown, since one may have been a repair. At first, one is enough."""
    place = 0 if is_learning else 1
    if len(habit) <= place:
        return None
    ages, sizes, spreads, peaks = zip(*habit, strict=True)
    age, size, spread = (sorted(part, reverse=True)[place] for part in (ages, sizes, spreads))
    return ChangeExtent(age, size, spread, _peaks(peak for of_look in peaks for peak in of_look))


def always_changes(usual: ChangeExtent | None) -> bool:
    return usual is not None and usual.spread >= p.ALL_PERIODS


def rule_on_periods(
    changes: Sequence[PeriodChange], usual: ChangeExtent | None, table: Comparison, is_column: bool
) -> tuple[ChangeRuling, list[PeriodChange]]:
    """Return the ruling on the changes to a column or to the rows, and those of them that are not usual."""
    old = [change for change in changes if change.age >= table.floor]
    # A column that changes in every period, such as a stamp or a count of days, does so slightly.
    is_slight = is_column and median([c.share * c.is_measured for c in old] or [0]) <= p.SLIGHT_CHANGE
    if not old or (is_slight and always_changes(usual)):
        return "usual", []
    found = extent_of(changes, table)
    unusual = beyond_habit(changes, usual, table)
    unusual = [change for change in unusual if not (change.is_filling and change.age <= table.horizon)]
    if not unusual or not table.is_learning:
        return "restated" if unusual else "usual", unusual

    # The column's habit is not known yet, so it is given the benefit of what the table shows.
    reach = p.SETTLING_MARGIN * (table.late_until + 1)
    if all(change.age < reach and change.is_of_few_rows for change in unusual):
        return "usual", []
    # One more age is a small step from what is known, where other changes have hidden the column's own.
    near = min(reach, table.floor + p.LEARNS_AGES_FOR) if table.looks < p.LEARNS_AGES_FOR and is_column else 0
    is_next_step = all(change.age < near and change.share * change.is_measured <= p.SLIGHT_CHANGE for change in unusual)
    is_new_everywhere = is_slight and table.looks == 0 and found.spread >= p.ALL_PERIODS
    is_filling = (
        _looks_like_filling(unusual if usual else changes, table, is_slight) and table.looks < p.LEARNS_AGES_FOR
    )
    may_be_usual = is_next_step or is_new_everywhere or is_filling
    return "doubtful" if may_be_usual else "restated", unusual


def beyond_habit(changes: Sequence[PeriodChange], usual: ChangeExtent | None, table: Comparison) -> list[PeriodChange]:
    """Return the changes that are older or larger than usual, and that no other check judges."""
    old = [change for change in changes if change.age >= table.floor]
    if not (old and usual):
        return old
    least_mass = p.LEAST_MASS_CHANGE if min(change.age for change in old) <= table.horizon else 0
    if sum(change.share for change in old) / max(table.gap, 1) > max(p.USUAL_SIZE_MARGIN * usual.size, least_mass):
        return list(old)
    settled_from = p.SETTLING_MARGIN * (usual.age + 1)
    settled = [change for change in old if change.age >= settled_from]
    has_tail = usual.age >= table.floor - 1 and max(change.age for change in old) <= p.TAIL_MARGIN * settled_from
    too_large = [change for change in old if change.age < settled_from and not usual.allows(change)]
    return too_large + ([] if has_tail and _are_stragglers(settled) else settled)


def has_outgrown(size: float, doubted: ChangeExtent | None, least: float) -> bool:
    """Whether a change is far larger than the one in doubt before it, and so is not that one coming again."""
    return doubted is not None and size > max(p.USUAL_SIZE_MARGIN**2 * doubted.size, least)


def _are_stragglers(changes: Sequence[PeriodChange]) -> bool:
    return len(changes) <= p.STRAGGLERS and all(c.is_of_few_rows or c.share <= p.SMALL_SHARE for c in changes)


def _looks_like_filling(changes: Sequence[PeriodChange], table: Comparison, is_slight: bool) -> bool:
    """Whether changes begin in young periods, and fade with age or else touch few rows of each."""
    ages = [change.age for change in changes]
    if all(change.is_of_few_rows for change in changes) and len(changes) > 1 and max(ages) <= table.horizon:
        return is_slight
    if len(changes) < p.STRAGGLERS or min(ages) > table.horizon * p.FILLING_STARTS_BY:
        return False
    edge = min(table.horizon, 2 * max(table.ages, default=0) // 3)
    fades = _are_stragglers([change for change in changes if change.age > edge]) and max(ages) < max(table.ages)
    is_everywhere = extent_of(changes, table).spread >= p.ALL_PERIODS
    return fades or (is_slight and not is_everywhere and median(change.share for change in changes) <= p.SMALL_SHARE)


def rule_on_keys(changed: int, keys: int, habit: Sequence[float], looks: int, least: float) -> ChangeRuling:
    """Rule on the keys that changed in a column, or vanished. `habit` has their usual shares; `least` always pass."""
    usual = max(habit, default=0) * keys
    if changed <= max(least, p.USUAL_KEYS_MARGIN * usual + p.STRAGGLERS * bool(usual)):
        return "usual"
    is_early = looks == 0 or (looks < p.LEARNS_AGES_FOR and changed < p.FEW_KEYS * keys)
    return "doubtful" if is_early else "restated"
