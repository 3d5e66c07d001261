"""Looks closer at the two sides of a reconciliation: which has not caught up, and which keys have arrived."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.canonical import canonical_key
from ebbline.checks.metrics.comparing.keys import Differences
from ebbline.checks.metrics.queries import newest_instant
from ebbline.common.instants import from_micros
from ebbline.common.readings import ReadingKey, exact
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table, plain_value

MOST_KEYS = 200_000  # that are fetched from each side


class Total(NamedTuple):
    rows: int = 0
    amount: Decimal = Decimal(0)


class SummedRows(NamedTuple):
    """One side of a reconciliation."""

    table: Table
    where: str | None  # as it was written, like the next two
    amount: str | None
    key: Sequence[str]

    def _select(self, cells: Sequence[str], *conditions: str | None) -> str:
        where = all_of(*conditions, self.table.condition(self.where))
        return f"SELECT {', '.join(cells)} FROM {self.table.relation} WHERE {where}"

    @property
    def _aggregates(self) -> list[str]:
        return ["COUNT(*)", f"SUM({self.table.expression(self.amount or '0')})"]

    def in_period(self, scope: Scope, period: int, slice_key: str) -> str:
        """Return the condition for its rows of a period and slice, as a person would write it."""
        table = self.table
        window = table.time().between_for_people(period) if scope.window(table, period) else None
        return all_of(window, table.condition(self.where), table.in_slice(slice_key))

    def lacking_in(self, other: "SummedRows", scope: Scope, period: int, slice_key: str) -> str:
        """Return a query for its rows whose key the other side does not have."""
        ours, theirs = (side.table.quoted(side.key[0]) for side in (self, other))
        known = f"FROM {other.table.shown} WHERE {other.in_period(scope, period, slice_key)} AND {theirs} IS NOT NULL"
        rows = f"FROM {self.table.shown} WHERE {self.in_period(scope, period, slice_key)}"
        return f"SELECT * {rows} AND {ours} NOT IN (SELECT {theirs} {known})"

    def newest(self, scope: Scope) -> int | None:
        """Return the time of the newest row in the recent periods, in microseconds."""
        table = self.table
        return newest_instant(table, scope.now, scope.recent.window(table.time()), table.condition(self.where))

    def total_up_to(self, scope: Scope, period: int, slice_key: str, instant: int) -> Total:
        is_older = f"{self.table.time().instant(scope.now)} <= {instant}"
        query = self._select(
            self._aggregates, scope.window(self.table, period), self.table.in_slice(slice_key), is_older
        )
        return next((Total(rows, exact(amount or 0)) for rows, amount in self.table.engine.fetch(query)), Total())

    def totals_by_key(self, scope: Scope, period: int, slice_key: str, other: "SummedRows") -> dict[str, Total] | None:
        """Return each key's total, unless there are too many keys."""
        table = self.table
        key = canonical_key(table, self.key, other.table, other.key, scope.now)
        query = self._select([key, *self._aggregates], scope.window(table, period), table.in_slice(slice_key))
        groups = table.engine.fetch(f"{query} GROUP BY {key}", MOST_KEYS)
        if len(groups) > MOST_KEYS:
            return None
        return {str(plain_value(name)): Total(rows, exact(amount or 0)) for name, rows, amount in groups}


class KeyTotals(NamedTuple):
    here: dict[str, Total]
    there: dict[str, Total]

    @property
    def shared(self) -> set[str]:
        return self.here.keys() & self.there.keys()

    @property
    def on_one_side(self) -> int:
        return len(self.here.keys() ^ self.there.keys())

    def shared_totals(self) -> tuple[Total, Total]:
        """Add up each side's totals of the keys that both have."""
        here, there = ([side[name] for name in self.shared] for side in self)
        return _added(here), _added(there)

    def differences(self, ratio: Decimal) -> dict[str, list[str]]:
        """Return the keys by their kind of difference, with numbers in their natural order."""
        amounts = ((name, self.here[name].amount, ratio * self.there[name].amount) for name in self.shared)
        kinds = {
            "missing_here": self.there.keys() - self.here.keys(),
            "missing_in_source": self.here.keys() - self.there.keys(),
            "differing": {name for name, ours, theirs in amounts if not math.isclose(ours, theirs, rel_tol=1e-6)},
        }
        return Differences({("", kind): list(names) for kind, names in kinds.items() if names}).in_slice("")


def _added(totals: Sequence[Total]) -> Total:
    return Total(sum(total.rows for total in totals), sum((total.amount for total in totals), Decimal(0)))


@dataclass
class SummedSides:
    scope: Scope
    here: SummedRows
    there: SummedRows

    @cached_property
    def _newest(self) -> tuple[int | None, int | None]:
        return self.here.newest(self.scope), self.there.newest(self.scope)

    def lagging(self, key: ReadingKey, agree: Callable[[Total, Total], bool]) -> str | None:
        """Name the side whose rows end before the other's: in an earlier period, or in this one, agreeing so far."""
        (ours, theirs), sides, dataset = self._newest, (self.here, self.there), self.here.table.dataset
        if ours is None or theirs is None:
            return (self.here if ours is None else self.there).table.name
        name = (self.here if ours < theirs else self.there).table.name
        if dataset.period_at(from_micros(ours)) != dataset.period_at(from_micros(theirs)):
            return name
        if ours == theirs or any(side.table.time().dates_only for side in sides):
            return None
        return name if agree(*(side.total_up_to(self.scope, *key, min(ours, theirs)) for side in sides)) else None

    def by_key(self, key: ReadingKey) -> KeyTotals | None:
        """Return a period's totals for each key, unless there is no key or there are too many."""
        ours = self.here.totals_by_key(self.scope, *key, self.there) if self.here.key else None
        theirs = self.there.totals_by_key(self.scope, *key, self.here) if ours is not None else None
        return None if ours is None or theirs is None else KeyTotals(ours, theirs)
