"""Checks against another dataset, and what their metrics share: the two sides, and the keys that differ."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.comparing.keys import KINDS, Side
from ebbline.common import words
from ebbline.common.personal import is_personal_value, is_private
from ebbline.common.readings import Details, Reading, cause_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Names, NonEmptyText
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import AggregateRows, Grouping, Probe, Span
from ebbline.sources.table import Table

LISTED_KEYS, NAMED_KEYS = 50, 3  # in the details, and in the message
ORIGIN_KEYS = ("source", "table", "query", "file", "delta", "iceberg", "time", "timezone", "stored_timezone")


def has_same_rows(first: DatasetSpec, second: DatasetSpec) -> bool:
    return all(getattr(first, key) == getattr(second, key) for key in ORIGIN_KEYS)


class ComparisonCheck(Check):
    against: NonEmptyText
    against_where: NonEmptyText | None = None
    key: Names = ()
    against_key: Names = ()

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if against is None:
            return None
        if against is dataset or (has_same_rows(dataset, against) and not self.sides_differ()):
            return f"{self.against} is the same table, and a table always agrees with itself"
        if dataset.timed != against.timed or (dataset.timed and dataset.period != against.period):
            return f"both datasets need a `time` and the same `period`, or neither; {self.against} differs"
        if self.against_key and len(self.against_key) != len(self.key):
            return "`against_key` must name as many columns as `key`"
        return None

    def sides_differ(self) -> bool:
        """Tell whether the two sides could differ even if they were one table."""
        return self.where != self.against_where


class ListedKeys(TypedDict):
    count: int
    keys: list[str]
    columns: NotRequired[list[str]]  # in which rows differ


class ComparisonMetric(Metric):
    check: ComparisonCheck

    def other_table(self, scope: Scope) -> Table:
        return scope.session.table(self.check.against)

    def other_probe(self, scope: Scope, aggregates: dict[str, str]) -> Probe:
        """Ask for aggregates of the other dataset, for the recent periods and the same slices."""
        span = Span(scope.recent.first, scope.recent.last, whole=not self.other_table(scope).dataset.time)
        return Probe(Grouping(span, self.by), aggregates)

    def other_groups(self, scope: Scope, aggregates: dict[str, str]) -> AggregateRows:
        return scope.scanner.of(self.other_table(scope)).read(self.other_probe(scope, aggregates))

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        return Subject(
            cause_of("rows"),
            where=self.where,
            only_with_place=True,
            against=self.check.against,
            against_where=self.check.against_where,
        )

    def gap_while_open(self, scope: Scope, period: int) -> Reading | None:
        """Return a gap if the period has not yet closed in both datasets."""
        dataset = scope.table.dataset
        closes = max(dataset.closes(period), scope.session.config.datasets[self.check.against].closes(period))
        if closes <= scope.now or not dataset.timed:
            return None
        return Reading(gap=("period_open", f"The period is open on one side until {words.moment(closes)}."))

    def listed_keys(self, scope: Scope, keys_by_kind: dict[str, list[str]]) -> dict[str, ListedKeys]:
        """Count the keys of each kind of difference, and list the first of those that cannot be personal."""
        is_hidden = any(is_private(name, scope.redacted) for name in self.check.key)
        listed = {}
        for kind, keys in keys_by_kind.items():
            harmless = [key for key in keys[:LISTED_KEYS] if key.isdecimal() or not is_personal_value(key)]
            listed[kind] = ListedKeys(count=len(keys), keys=[] if is_hidden else list(map(words.shortened, harmless)))
        return listed

    def sides(
        self, scope: Scope, period: int, values: tuple[str, ...], other_values: tuple[str, ...], slice_key: str = ""
    ) -> tuple[Side, Side]:
        """Return this dataset's rows of a period and the other's, with the values to compare."""

        def side(table: Table, where: str | None, key: tuple[str, ...], compared: tuple[str, ...]) -> Side:
            rows = all_of(scope.window(table, period), table.condition(where), table.in_slice(slice_key))
            return Side(table, rows, key, compared, scope.now)

        check = self.check
        there = side(self.other_table(scope), check.against_where, check.against_key or check.key, other_values)
        return side(scope.table, self.where, check.key, values), there


def describe_keys(details: Details) -> str:
    """Return sentences on the keys that differ, each after a space."""
    listed = cast(Mapping[str, ListedKeys], details)
    kinds = [
        f"{listed[kind]['count']:,} {text}{_examples(listed[kind])}" for kind, text in KINDS.items() if kind in listed
    ]
    message = f" Keys: {'; '.join(kinds)}." if kinds else ""
    if "differing" in listed and (columns := listed["differing"].get("columns")):
        message += f" They differ in {words.listing(columns)}."
    return message


def _examples(listed: ListedKeys) -> str:
    more = ", ..." if listed["count"] > NAMED_KEYS else ""
    return f" ({', '.join(listed['keys'][:NAMED_KEYS])}{more})" if listed["keys"] else ""
