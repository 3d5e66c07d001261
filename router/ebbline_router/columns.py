"""Follows columns from a dataset to those below it. Where SQL is not known, every column may reach every column."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from ebbline_router.lineage import Lineage, reachable

Columns = frozenset[str] | None  # None stands for the rows, and so for every column
ANY = "*"  # in place of a column's name: every column of a table whose columns are not known
FOLLOWED_DATASETS = 40  # the nearest below a fault. Each takes a reading of its SQL.


class Feed(NamedTuple):
    """How a parent's columns enter its child, by the child's SQL."""

    targets: Mapping[str, Collection[str]]  # by the parent's column. `ANY` as a target keeps the column's name
    decisive: Collection[str]  # the parent's columns that decide which rows the child has, or in which period

    def carry(self, columns: Columns) -> Columns:
        if columns is None or ANY in self.decisive or not columns.isdisjoint(self.decisive):
            return None
        targets = ((name, target) for name in columns for key in (name, ANY) for target in self.targets.get(key, ()))
        return frozenset(name if target == ANY else target for name, target in targets)


class ColumnReach(NamedTuple):
    """What a fault in one dataset can touch in another."""

    columns: Columns
    is_traced: bool  # through SQL. Otherwise nothing is known but that one dataset feeds the other

    @property
    def is_empty(self) -> bool:
        return self.columns is not None and not self.columns


UNTRACED = ColumnReach(None, is_traced=False)
NO_REACH = ColumnReach(frozenset(), is_traced=True)


class ColumnLineage:
    def __init__(self, tables: Lineage, feed_of: Callable[[str, str], Feed | None] = lambda parent, child: None):
        self.tables = tables
        self.feed_of = feed_of  # It parses SQL, so it is asked only of the edges that matter.
        self._reached: dict[tuple[str, Columns], dict[str, ColumnReach]] = {}
        self._descendants = cache(lambda name: set(tables.descendants(name)))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.tables.order())}

    def reach(self, start: str, columns: Columns, target: str) -> ColumnReach:
        """Return what these columns of one dataset reach in another."""
        known = self._reached.setdefault((start, columns), {start: ColumnReach(columns, is_traced=True)})
        if target not in known and target in (below := self._descendants(start)):
            parents = self.tables.parents
            between = reachable(target, lambda name: (p for p in parents[name] if p in below and p not in known))
            for name in sorted([*between, target], key=self._places.__getitem__):
                known[name] = self._step(known, name)
        return known.setdefault(target, NO_REACH)

    def below(self, start: str, columns: Columns) -> dict[str, Columns]:
        """Return what these columns reach in each dataset downstream, the nearest first. Far ones are taken whole."""
        below = self.tables.descendants(start)
        if columns is None:
            return dict.fromkeys(below)
        near = {name: self.reach(start, columns, name) for name in below[:FOLLOWED_DATASETS]}
        reached = {name: reach.columns for name, reach in near.items() if not reach.is_empty}
        if far := below[FOLLOWED_DATASETS:]:
            fed = {*self.tables.children[start]}.difference(near)
            fed.update(*map(self.tables.descendants, [*reached, *fed]))
            reached |= dict.fromkeys(name for name in far if name in fed)
        return reached

    def _step(self, known: Mapping[str, ColumnReach], child: str) -> ColumnReach:
        arriving = []
        for parent in self.tables.parents[child]:
            if not (above := known.get(parent, NO_REACH)).is_empty:
                feed = self.feed_of(parent, child)
                arriving.append(ColumnReach(feed.carry(above.columns), above.is_traced) if feed else UNTRACED)
        if not (arriving := [reach for reach in arriving if not reach.is_empty]):
            return NO_REACH
        named = [reach.columns for reach in arriving if reach.columns is not None]
        columns = frozenset[str]().union(*named) if len(named) == len(arriving) else None
        return ColumnReach(columns, any(reach.is_traced for reach in arriving))
