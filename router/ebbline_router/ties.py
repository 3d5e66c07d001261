"""Tells which side of a broken tie moved, from the other ties of both."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ebbline_router.lineage import Lineage


class TieSide(NamedTuple):
    dataset: str
    columns: frozenset[str]  # none for the row count


class KnownTie(NamedTuple):
    """A check that two datasets have the same total."""

    sides: tuple[TieSide, TieSide]
    holds: bool

    def partner_of(self, side: TieSide) -> TieSide | None:
        first, second = self.sides
        return second if side == first else first if side == second else None


def moved_side(
    here: TieSide, there: TieSide, ties: Collection[KnownTie], lineage: Lineage
) -> tuple[TieSide, str] | None:
    """Return the side that the other ties speak against, with the evidence. With no such tie, return None."""
    ours, theirs = _witnesses(here, there, ties, lineage), _witnesses(there, here, ties, lineage)
    against_here, against_there = (len(broken) - len(holding) for broken, holding in (ours, theirs))
    if against_here == against_there:
        return None
    moved, still = (here, there) if against_here > against_there else (there, here)
    (broken, _), (_, holding) = (ours, theirs) if moved is here else (theirs, ours)
    reasons = [f"{moved.dataset} differs from {name} too" for name in broken[:1]]
    reasons += [f"{still.dataset} still agrees with {name}" for name in holding[:1]]
    return (moved, f"{', and '.join(reasons)}.") if reasons else None


def _witnesses(
    side: TieSide, other: TieSide, ties: Collection[KnownTie], lineage: Lineage
) -> tuple[Sequence[str], Sequence[str]]:
    """Return the third tables that differ from a side, and those that agree with it and would not have followed it."""
    of_other = {other.dataset, *lineage.ancestors(other.dataset)}
    followers = {*lineage.descendants(side.dataset), *lineage.ancestors(side.dataset)} - of_other
    derived_from_other = set(lineage.descendants(other.dataset))
    broken, holding = [], []
    for tie in ties:
        if not (third := tie.partner_of(side)) or third.dataset in (side.dataset, other.dataset):
            continue
        if tie.holds and third.dataset not in followers:
            holding.append(third.dataset)
        elif not tie.holds and third.dataset not in derived_from_other:
            broken.append(third.dataset)
    return sorted(set(broken)), sorted(set(holding))


def first_with_same_total(side: TieSide, ties: Collection[KnownTie], lineage: Lineage) -> TieSide:
    """Walk upstream for as long as a table still agrees with this one, since it must have moved too."""
    above = lineage.ancestors(side.dataset)
    agreeing = (tie.partner_of(side) for tie in ties if tie.holds)
    parent = next((third for third in agreeing if third and third.dataset in above), None)
    return first_with_same_total(parent, ties, lineage) if parent else side
