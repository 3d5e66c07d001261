"""What checks against another dataset share: the two sides, and the words for the keys that differ."""

from typing import TYPE_CHECKING, Any

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.differences import Side
from monitor.checks.outcome import Reading
from monitor.config.values import Names, Text
from monitor.sources.dialects import all_of
from monitor.sources.scanner import Grouping, Groups, Probe, Scanner, Span
from monitor.sources.table import Table

if TYPE_CHECKING:
    from monitor.config.model import Dataset

LISTED = 50
KINDS = {
    "missing_here": "missing here",
    "missing_in_source": "missing in source",
    "differing": "differing",
    "repeated": "repeated",
}


class Comparison(Check):
    against: Text
    against_where: Text | None = None
    key: Names = ()
    against_key: Names = ()

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        if against is None:
            return None
        same_rows = ("source", "table", "query", "file", "time", "timezone", "stored_timezone")
        if against is dataset or (
            all(getattr(against, k) == getattr(dataset, k) for k in same_rows) and not self._reads_differently()
        ):
            return f"{self.against} is the same table, and a table always agrees with itself"
        if dataset.timed != against.timed or (dataset.timed and dataset.period != against.period):
            return f"both datasets need a `time` and the same `period`, or neither; {self.against} differs"
        if self.against_key and len(self.against_key) != len(self.key):
            return "`against_key` must name as many columns as `key`"
        return None

    def _reads_differently(self) -> bool:
        return self.where != self.against_where

    def other_groups(self, scope: Scope, aggregates: dict[str, str]) -> Groups:
        other = scope.catalogue.table(self.against)
        span = Span(scope.recent.first, scope.recent.last, whole=not other.dataset.time)
        return Scanner(other).read(Probe(Grouping(span, self.by), aggregates))

    def still_open(self, scope: Scope, period: int) -> Reading | None:
        datasets = (scope.table.dataset, scope.catalogue.config.datasets[self.against])
        if (closes := max(dataset.closes(period) for dataset in datasets)) <= scope.now or not datasets[0].timed:
            return None
        return Reading(gap=("period_open", f"The period is open on one side until {words.moment(closes)}."))

    def sides(
        self, scope: Scope, period: int, own: tuple[str, ...], other: tuple[str, ...], slice_key: str = ""
    ) -> tuple[Side, Side]:
        def side(table: Table, where: str | None, key: tuple[str, ...], values: tuple[str, ...]) -> Side:
            rows = all_of(scope.window(table, period), table.condition(where), table.in_slice(slice_key))
            return Side(table, rows, key, values, scope.now)

        source = scope.catalogue.table(self.against)
        return side(scope.table, self.where, self.key, own), side(
            source, self.against_where, self.against_key or self.key, other
        )


def listed_keys(found: dict[str, list[str]]) -> dict[str, Any]:
    return {kind: {"count": len(keys), "keys": [*map(words.shortened, keys[:LISTED])]} for kind, keys in found.items()}


def describe(listed: dict[str, Any]) -> str:
    parts = [
        f"{listed[k]['count']:,} {word} ({', '.join(listed[k]['keys'][:3])}{', ...' * (listed[k]['count'] > 3)})"
        for k, word in KINDS.items()
        if k in listed
    ]
    return f" Keys: {'; '.join(parts)}." if parts else ""
