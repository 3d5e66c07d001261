"""Tells whether one of two tables that should agree has only not caught up with the other."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.canonical import canonical_key
from ebbline.common.readings import exact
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

    def newest(self, scope: Scope) -> int | None:
        """Return the time of the newest row in the recent periods, in microseconds."""
        time = self.table.time()
        query = self._select([f"MAX({time.instant(scope.now)})"], scope.recent.window(time))
        newest = next((cell for (cell,) in self.table.engine.fetch(query)), None)
        return None if newest is None else int(newest)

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


def total_of(totals: Sequence[Total]) -> Total:
    return Total(sum(total.rows for total in totals), sum((total.amount for total in totals), Decimal(0)))
