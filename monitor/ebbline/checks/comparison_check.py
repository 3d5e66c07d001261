"""What metrics against another dataset share: the two sides, and the words for the keys that differ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict, cast

from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.differences import Side
from ebbline.common import words
from ebbline.common.personal import is_personal_value, is_private
from ebbline.common.readings import Details, Reading, cause_of
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import AggregateRows, Grouping, Probe, Scanner, Span
from ebbline.sources.table import Table

LISTED = 50
KINDS = {
    "missing_here": "missing here",
    "missing_in_source": "missing in source",
    "differing": "differing",
    "repeated": "repeated",
}


class ListedKeys(TypedDict):
    count: int
    keys: list[str]
    columns: NotRequired[list[str]]  # in which rows differ


@dataclass(frozen=True)
class Compared(Metric):
    against: str
    against_where: str | None
    key: tuple[str, ...]
    against_key: tuple[str, ...]

    @property
    def other_dataset(self) -> str:
        return self.against

    def other_groups(self, scope: Scope, aggregates: dict[str, str]) -> AggregateRows:
        other = scope.session.table(self.against)
        span = Span(scope.recent.first, scope.recent.last, whole=not other.dataset.time)
        return Scanner(other).read(Probe(Grouping(span, self.by), aggregates))

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        own = Subject(cause_of("rows"), where=self.where, only_with_place=True)
        return replace(own, against=self.against, against_where=self.against_where)

    def still_open(self, scope: Scope, period: int) -> Reading | None:
        datasets = (scope.table.dataset, scope.session.config.datasets[self.against])
        if (closes := max(dataset.closes(period) for dataset in datasets)) <= scope.now or not datasets[0].timed:
            return None
        return Reading(gap=("period_open", f"The period is open on one side until {words.moment(closes)}."))

    def listed_keys(self, scope: Scope, found: dict[str, list[str]]) -> dict[str, ListedKeys]:
        """Keys that may be personal are counted, and not listed."""
        is_hidden = any(is_private(name, scope.redacted) for name in self.key)

        def shown(keys: list[str]) -> list[str]:
            return [
                words.shortened(key)
                for key in keys[:LISTED]
                if not is_hidden and (key.isdecimal() or not is_personal_value(key))
            ]

        return {kind: {"count": len(keys), "keys": shown(keys)} for kind, keys in found.items()}

    def sides(
        self, scope: Scope, period: int, own: tuple[str, ...], other: tuple[str, ...], slice_key: str = ""
    ) -> tuple[Side, Side]:
        def side(table: Table, where: str | None, key: tuple[str, ...], values: tuple[str, ...]) -> Side:
            rows = all_of(scope.window(table, period), table.condition(where), table.in_slice(slice_key))
            return Side(table, rows, key, values, scope.now)

        source = scope.session.table(self.against)
        there = side(source, self.against_where, self.against_key or self.key, other)
        return side(scope.table, self.where, self.key, own), there


def _examples(listed: ListedKeys) -> str:
    return f" ({', '.join(listed['keys'][:3])}{', ...' * (listed['count'] > 3)})" if listed["keys"] else ""


def describe(details: Details) -> str:
    listed = cast(Mapping[str, ListedKeys], details)
    parts = [f"{listed[k]['count']:,} {word}{_examples(listed[k])}" for k, word in KINDS.items() if k in listed]
    columns = listed["differing"].get("columns") if "differing" in listed else None
    return (f" Keys: {'; '.join(parts)}." if parts else "") + (
        f" They differ in {words.listing(columns)}." if columns else ""
    )
