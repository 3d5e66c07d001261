"""The `unique` check: no key is repeated."""

from dataclasses import replace
from datetime import timedelta
from typing import Literal

from pydantic import Field

from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.canonical import has_key
from ebbline.checks.row_check import BadRows, RowCheck
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.checks.usual_values import DependencyMetric
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Reading, Readings, share_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Duration, Names, NonEmptyText
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import AggregateRows, Grouping, Probe
from ebbline.sources.table import Table

BITS_A_ROW = 64  # With no more, a bitmap is smaller than the keys themselves.
MOST_LISTED = 1000  # repeats


class Unique(RowCheck):
    """With `up_to` a key may repeat so often. With `of` it may repeat, but only with the same value of that column.

    With `look_back` too, that must be the value which the key has usually had.
    """

    type: Literal["unique"]
    columns: Names = Field(min_length=1)
    up_to: int = Field(1, ge=1)
    of: NonEmptyText | None = None
    look_back: Duration = timedelta(0)
    warn: Allow | None = None

    family = "uniqueness"
    headline = "Uniqueness"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if self.look_back and (not (self.of and dataset.time) or self.by or self.up_to > 1 or self.scope == "table"):
            return "`look_back` needs `of` and the dataset's `time`, and takes no `by`, `up_to` or `scope`"
        return None

    def build_metric(self) -> Metric:
        return DependencyMetric(self, self.of, self.look_back) if self.of and self.look_back else UniqueMetric(self)

    def describe_fault(self) -> str:
        key = " and ".join(self.columns)
        if self.look_back:
            return f"have another {self.of} than is usual for their {key}"
        if self.of:
            return f"share their {key} with more than {self.up_to} {self.of}"
        return f"repeat an earlier {key}" if self.up_to == 1 else f"are beyond {self.up_to} for one {key}"

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = super().judge(reading, evidence)
        if not (keys := reading.count("repeated_keys")):
            return judgement
        groups = f"In all, {words.count(reading.count('rows_in_groups'), 'row')} share {words.count(keys, 'key')}."
        return replace(judgement, message=f"{judgement.message} {groups}")


class UniqueMetric(BadRows):
    check: Unique

    identity_keys = ("columns", "up_to", "of")

    def _key(self, table: Table) -> str:
        return ", ".join(map(table.key, self.columns))

    def _having_too_many(self, table: Table) -> str:
        size = f"COUNT(DISTINCT {table.key(self.check.of)})" if self.check.of else "COUNT(*)"
        return f"HAVING {size} > {self.check.up_to}"

    def _qualify_repeats(self, table: Table, partition: str = "") -> str | None:
        """Return a clause that keeps a key's second and later rows, if a sort finds them sooner than a grouping."""
        whole_numbers = all(table.column(name).kind == "integer" for name in self.columns)
        if not (table.sql.has("qualify") and whole_numbers and self.check.up_to == 1 and not self.check.of):
            return None
        window = f"{partition} ORDER BY {self._key(table)}"
        same = (f"{part} = LAG({part}) OVER ({window})" for part in map(table.key, self.columns))
        return table.sql.clause("qualify", all_of(*same))

    def _whole_key(self, table: Table) -> str | None:
        """Return the key, if it is one whole number that must not repeat. Some engines have quicker ways for those."""
        column = table.column(self.columns[0])
        is_plain = len(self.columns) == 1 and self.check.up_to == 1 and not self.check.of
        return column.value if is_plain and column.kind == "integer" and not column.as_written else None

    def probe(self, scope: Scope) -> Probe:
        table = scope.table
        aggregates = {"rows": self.count_rows(table), "keyed": self.count_rows(table, *has_key(table, self.columns))}
        if table.sql.has("count_whole") and (key := self._whole_key(table)):
            aggregates |= {"low": f"MIN({key})", "high": f"MAX({key})"}
        return Probe(self.grouping(scope), aggregates)

    def _bitmap_shows_no_repeats(self, scope: Scope, groups: AggregateRows) -> bool:
        """Count keys that lie close together in a bitmap, which is many times quicker than sorting them."""
        table, keyed = scope.table, [group for group in groups.values() if group.get("low") is not None]
        if not keyed:
            return False
        low, high = min(group["low"] for group in keyed), max(group["high"] for group in keyed)
        if (high - low) * len(keyed) > BITS_A_ROW * sum(group["keyed"] for group in keyed):
            return False
        distinct = table.sql("count_whole", self._key(table), f"{low}, {high}")
        grouping = Grouping(scope.recent, self.by, table.condition(self.where))
        try:
            counted = scope.read(Probe(grouping, {"keyed": f"COUNT({self._key(table)})", "distinct": distinct}))
        except Unmeasurable:  # A file may have got a key beyond those bounds since.
            return False
        return all(group["keyed"] == (group["distinct"] or 0) for group in counted.values())

    def _probe_repeats(self, scope: Scope) -> Probe:
        """Ask for the excess rows, the keys that have any, and all the rows of those keys."""
        table = scope.table
        key = self._key(table)
        if qualify := self._qualify_repeats(table, "{partition}"):
            stage = f"SELECT {{keys}}({key}) AS repeated {{rows}} {qualify}"
            keys = "COUNT(DISTINCT repeated)"
            counts = {"excess": "COUNT(*)", "repeated_keys": keys, "rows_in_groups": f"COUNT(*) + {keys}"}
            if table.sql.has("smallest") and self._whole_key(table):
                counts["listed"] = table.sql("smallest", "repeated", MOST_LISTED)
        else:
            stage = f"SELECT {{keys}}COUNT(*) AS n {{rows}} GROUP BY {{groups}}{key} {self._having_too_many(table)}"
            excess = "SUM(n)" if self.check.of else f"SUM(n - {self.check.up_to})"
            counts = {"excess": excess, "repeated_keys": "COUNT(*)", "rows_in_groups": "SUM(n)"}
        where = all_of(table.condition(self.where), *has_key(table, self.columns))
        return Probe(Grouping(scope.recent, self.by, where, stage=stage), counts)

    def measure(self, scope: Scope) -> Readings:
        groups = scope.recent_groups()
        repeats = {} if self._bitmap_shows_no_repeats(scope, groups) else scope.read(self._probe_repeats(scope))
        readings = {}
        for key, group in groups.items():
            if group["rows"] or not self.by:
                counts = repeats.get(key, {}) | {"null_keys": group["rows"] - group["keyed"]}
                details = {name: int(count) for name, count in counts.items() if count and name != "listed"}
                excess = details.pop("excess", 0)
                readings[key] = share_of(excess, group["keyed"], details)
        return readings

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        """Name the repeated keys that the scan has listed, so that they are not searched for again."""
        subject = super().subject(scope, period, reading)
        probe = self._probe_repeats(scope)
        if not (subject and "listed" in probe.aggregates) or self.by or not scope.scanner.has_read(probe):
            return subject
        repeats = scope.read(probe).get((period, ""))
        if not repeats or repeats["excess"] > MOST_LISTED:
            return subject
        keys = ", ".join(map(scope.table.sql.literal, dict.fromkeys(repeats["listed"])))
        return replace(subject, total=f"{self._key(scope.table)} IN ({keys})", query_condition=subject.total)

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table = scope.table
        key = self._key(table)
        repeated = self._qualify_repeats(table) or f"GROUP BY {key} {self._having_too_many(table)}"
        rows = f"FROM {table.relation} WHERE {all_of(window, table.condition(self.where))} {repeated}"
        if len(self.columns) == 1:
            return f"({key}) IN (SELECT {key} {rows})"
        # BigQuery does not see that a tuple is made of the expressions that are grouped by.
        parts = {f"key_{n}": table.key(name) for n, name in enumerate(self.columns)}
        listed = ", ".join(f"{sql} AS {alias}" for alias, sql in parts.items())
        return f"({key}) IN (SELECT {table.sql.clause('tuple', ', '.join(parts))} FROM (SELECT {listed} {rows}) AS k)"
