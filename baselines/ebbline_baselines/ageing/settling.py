"""Tells a rewrite of the past from the way in which a table's periods, or its keys, have always changed."""

from collections.abc import Sequence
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


class ChangeExtent(NamedTuple):
    """How far one look found a column to have changed. A column's usual extents are its habit."""

    age: int  # the oldest
    size: float  # the shares of the periods that are no longer read again, added up
    spread: float  # the share of those periods that changed

    def with_furthest(self, other: "ChangeExtent") -> "ChangeExtent":
        return ChangeExtent(max(self.age, other.age), max(self.size, other.size), max(self.spread, other.spread))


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
        return self.looks < p.LEARNS_AGES_FOR


def extent_of(changes: Sequence[PeriodChange], table: Comparison) -> ChangeExtent:
    old = [change for change in changes if change.age >= table.floor]
    spread = len(old) / max(sum(age >= table.floor for age in table.ages), 1)
    size = sum(change.share for change in old) / max(table.gap, 1)
    return ChangeExtent(max(change.age for change in changes), round(size, 4), round(spread, 2))


def usual_extent(habit: Sequence[ChangeExtent], is_learning: bool) -> ChangeExtent | None:
    """Return the furthest that two looks have shown, since one may have been a repair. At first, one is enough."""
    place = 0 if is_learning else 1
    if len(habit) <= place:
        return None
    age, size, spread = (sorted(part, reverse=True)[place] for part in zip(*habit, strict=True))
    return ChangeExtent(age, size, spread)


def always_changes(usual: ChangeExtent | None) -> bool:
    return usual is not None and usual.spread >= p.ALL_PERIODS


def rule_on_periods(
    changes: Sequence[PeriodChange], usual: ChangeExtent | None, table: Comparison, is_column: bool
) -> tuple[ChangeRuling, int]:
    """Return the ruling on the changes to a column or to the rows, and the youngest age to which it applies."""
    old = [change for change in changes if change.age >= table.floor]
    if not old:
        return "usual", table.floor
    found, settled_from = extent_of(changes, table), table.floor
    # A column that changes in every period, such as a stamp or a count of days, does so slightly.
    is_slight = is_column and median(change.share * change.is_measured for change in old) <= p.SLIGHT_CHANGE
    if is_slight and always_changes(usual):
        return "usual", settled_from
    least_mass = p.LEAST_MASS_CHANGE if min(change.age for change in old) <= table.horizon else 0
    if usual and found.size <= max(p.USUAL_SIZE_MARGIN * usual.size, least_mass):
        settled_from = max(p.SETTLING_MARGIN * (usual.age + 1), table.floor)
        beyond = [change for change in old if change.age >= settled_from]
        has_tail = usual.age >= table.floor - 1 and found.age <= p.TAIL_MARGIN * settled_from
        if not beyond or (has_tail and _are_stragglers(beyond)):
            return "usual", settled_from
    if not table.is_learning:
        return "restated", settled_from
    if found.age <= table.late_until + 1 and all(change.share <= p.STRAGGLER_SHARE for change in old):
        return "usual", settled_from
    is_new_everywhere = is_slight and table.looks == 0 and found.spread >= p.ALL_PERIODS
    return "doubtful" if is_new_everywhere or _fades_with_age(changes, table) else "restated", settled_from


def _are_stragglers(changes: Sequence[PeriodChange]) -> bool:
    return len(changes) <= p.STRAGGLERS and all(change.share <= p.STRAGGLER_SHARE for change in changes)


def _fades_with_age(changes: Sequence[PeriodChange], table: Comparison) -> bool:
    """Whether changes look like filling: they lie in several young periods, and leave the oldest third alone."""
    edge = min(table.horizon, 2 * max(table.ages, default=0) // 3)
    young = [change.age for change in changes if change.age <= edge]
    old = [change for change in changes if change.age > edge]
    starts_early = len(young) >= p.STRAGGLERS and min(young) <= table.horizon * p.FILLING_STARTS_BY
    return starts_early and _are_stragglers(old) and not any(change.age >= max(table.ages) for change in old)


def rule_on_keys(changed: int, keys: int, habit: Sequence[float], looks: int, least: float) -> ChangeRuling:
    """Rule on the keys that changed in a column, or vanished. `habit` has their usual shares; `least` always pass."""
    usual = max(habit, default=0) * keys
    if changed <= max(least, p.USUAL_KEYS_MARGIN * usual + p.STRAGGLERS * bool(usual)):
        return "usual"
    is_early = looks == 0 or (looks < p.LEARNS_AGES_FOR and changed < p.FEW_KEYS * keys)
    return "doubtful" if is_early else "restated"
