"""The `unique` check: no key is repeated."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from ebbline.checks.keys import Allow, RowCheck
from ebbline.checks.row_check import BadRows
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule
from ebbline.common import words
from ebbline.common.readings import NO_ROWS, Reading, Readings, ratio
from ebbline.common.settings.values import Names, Text
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.scanner import Grouping, Probe
from ebbline.sources.table import Table


class Unique(RowCheck):
    """With `up_to` a key may repeat so often. With `of` it may repeat, but only with the same value of that column."""

    type: Literal["unique"]
    columns: Names = Field(min_length=1)
    up_to: int = Field(1, ge=1)
    of: Text | None = None
    warn: Allow | None = None

    family = "uniqueness"
    headline = "Uniqueness"

    def build_metric(self) -> Metric:
        return Repeats(self.where, self.by, *self.row_keys, self.columns, self.up_to, self.of)

    def build_rule(self) -> Rule:
        key = " and ".join(self.columns)
        fault = f"repeat an earlier {key}" if self.up_to == 1 else f"are beyond {self.up_to} for one {key}"
        shared = f"share their {key} with more than {self.up_to} {self.of}"
        return RepeatsAllowed(self.allow, shared if self.of else fault)


@dataclass(frozen=True)
class Repeats(BadRows):
    columns: tuple[str, ...]
    up_to: int
    of: str | None

    def stated(self) -> dict[str, object]:
        return {
            "type": "unique",
            "columns": self.columns,
            "up_to": self.up_to if self.up_to > 1 else None,
            "of": self.of,
        }

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *self.columns

    def _complete(self, table: Table) -> str:
        return all_of(*(f"{table.key(name)} IS NOT NULL" for name in self.columns))

    def _size(self, table: Table) -> str:
        return f"COUNT(DISTINCT {table.key(self.of)})" if self.of else "COUNT(*)"

    def probe(self, scope: Scope) -> Probe:
        where = scope.table.condition(self.where)
        counts = {"rows": count_if(where), "keyed": count_if(where, self._complete(scope.table))}
        return Probe(self.grouping(scope), counts)

    def _follows_its_like(self, table: Table, partition: str = "") -> str | None:
        """A clause that keeps a key's second and later rows, where a sort finds them sooner than a grouping."""
        whole_numbers = all(table.column(name).kind == "integer" for name in self.columns)
        if not (table.sql.has("qualify") and whole_numbers and self.up_to == 1 and not self.of):
            return None
        keys = [table.key(name) for name in self.columns]
        same = (f"{key} = LAG({key}) OVER ({partition} ORDER BY {', '.join(keys)})" for key in keys)
        return table.sql.clause("qualify", all_of(*same))

    def _repeats(self, scope: Scope) -> Probe:
        table = scope.table
        keys = [table.key(name) for name in self.columns]
        where = all_of(table.condition(self.where), self._complete(table))
        if after_its_like := self._follows_its_like(table, "{partition}"):
            stage = f"SELECT {{keys}}({', '.join(keys)}) AS repeated {{rows}} {after_its_like}"
            repeated = "COUNT(DISTINCT repeated)"
            sums = {"excess": "COUNT(*)", "keys": repeated, "rows": f"COUNT(*) + {repeated}"}
        else:
            having = f"HAVING {self._size(table)} > {self.up_to}"
            stage = f"SELECT {{keys}}COUNT(*) AS n {{rows}} GROUP BY {{groups}}{', '.join(keys)} {having}"
            sums = {"excess": "SUM(n)" if self.of else f"SUM(n - {self.up_to})", "keys": "COUNT(*)", "rows": "SUM(n)"}
        return Probe(Grouping(scope.recent, self.by, where, stage=stage), sums)

    def measure(self, scope: Scope) -> Readings:
        repeats, readings = scope.read(self._repeats(scope)), {}
        for key, total in scope.read().items():
            if key[0] < scope.recent.first or (self.by and not total["rows"]):
                continue
            found = {name: int(count or 0) for name, count in repeats.get(key, {}).items()}
            excess, keyed = found.get("excess", 0), total["keyed"]
            counts = {"repeated_keys": found.get("keys"), "rows_in_groups": found.get("rows")}
            details = {name: n for name, n in (counts | {"null_keys": total["rows"] - keyed}).items() if n}
            readings[key] = Reading(ratio(excess, keyed), excess, keyed, details) if keyed else NO_ROWS
        return readings

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table = scope.table
        keys = ", ".join(table.key(name) for name in self.columns)
        where = all_of(window, table.condition(self.where))
        repeated = self._follows_its_like(table) or f"GROUP BY {keys} HAVING {self._size(table)} > {self.up_to}"
        rows = f"FROM {table.relation} WHERE {where} {repeated}"
        if len(self.columns) == 1:
            return f"({keys}) IN (SELECT {keys} {rows})"
        # BigQuery does not see that a tuple is made of the expressions that are grouped by.
        named = {f"key_{place}": table.key(name) for place, name in enumerate(self.columns)}
        listed = ", ".join(f"{key} AS {alias}" for alias, key in named.items())
        return f"({keys}) IN (SELECT {table.sql.clause('tuple', ', '.join(named))} FROM (SELECT {listed} {rows}) AS k)"


class RepeatsAllowed(Allowed):
    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = super().judge(reading, evidence)
        if not (keys := reading.count("repeated_keys")):
            return judgement
        groups = f"In all, {words.count(reading.count('rows_in_groups'), 'row')} share {words.count(keys, 'key')}."
        return replace(judgement, message=f"{judgement.message} {groups}")
