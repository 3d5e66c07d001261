"""The `unique` check: no key is repeated."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from monitor import words
from monitor.checks.base import Scope
from monitor.checks.outcome import NO_ROWS, Judgement, Reading, Readings, ratio
from monitor.checks.rows import Allow, RowCheck
from monitor.config.values import Names, Text
from monitor.sources.dialects import all_of, count_if
from monitor.sources.scanner import Grouping, Probe
from monitor.sources.table import Table


class Unique(RowCheck):
    """With `up_to` a key may repeat so often. With `of` it may repeat, but only with the same value of that column."""

    type: Literal["unique"]
    columns: Names = Field(min_length=1)
    up_to: int = Field(1, ge=1)
    of: Text | None = None
    warn: Allow | None = None
    family = "uniqueness"

    def fault(self) -> str:
        key = " and ".join(self.columns)
        if self.of:
            return f"share their {key} with more than {self.up_to} {self.of}"
        return f"repeat an earlier {key}" if self.up_to == 1 else f"are beyond {self.up_to} for one {key}"

    def _complete(self, table: Table) -> str:
        return all_of(*(f"{table.key(name)} IS NOT NULL" for name in self.columns))

    def _size(self, table: Table) -> str:
        return f"COUNT(DISTINCT {table.key(self.of)})" if self.of else "COUNT(*)"

    def probes(self, scope: Scope) -> list[Probe]:
        where = scope.table.condition(self.where)
        return [
            Probe(
                self.grouping(scope), {"rows": count_if(where), "keyed": count_if(where, self._complete(scope.table))}
            )
        ]

    def _repeats(self, scope: Scope) -> Probe:
        table = scope.table
        keys = [table.key(name) for name in self.columns]
        where = all_of(table.condition(self.where), self._complete(table))
        if (
            table.sql.name == "duckdb"
            and self.up_to == 1
            and not self.of
            and all(table.column(n).kind == "integer" for n in self.columns)
        ):
            # DuckDB sorts whole numbers faster, and in less memory, than it counts a group for each.
            order = ", ".join(keys)
            same = all_of(*(f"{key} = LAG({key}) OVER ({{partition}} ORDER BY {order})" for key in keys))
            stage = f"SELECT {{keys}}({order}) AS repeated {{rows}} QUALIFY {same}"
            sums = {
                "excess": "COUNT(*)",
                "keys": "COUNT(DISTINCT repeated)",
                "rows": "COUNT(*) + COUNT(DISTINCT repeated)",
            }
        else:
            size = self._size(table)
            stage = (
                f"SELECT {{keys}}COUNT(*) AS n {{rows}} GROUP BY "
                f"{{groups}}{', '.join(keys)} HAVING {size} > {self.up_to}"
            )
            sums = {"excess": "SUM(n)" if self.of else f"SUM(n - {self.up_to})", "keys": "COUNT(*)", "rows": "SUM(n)"}
        return Probe(Grouping(scope.recent, self.by, where, stage=stage), sums)

    def measure(self, scope: Scope) -> Readings:
        repeats, readings = scope.read(self._repeats(scope)), {}
        for key, total in scope.read(self.probes(scope)[0]).items():
            if key[0] < scope.recent.first or (self.by and not total["rows"]):
                continue
            found = {name: int(count or 0) for name, count in repeats.get(key, {}).items()}
            details = {
                "repeated_keys": found.get("keys"),
                "rows_in_groups": found.get("rows"),
                "null_keys": total["rows"] - total["keyed"],
            }
            excess, details = found.get("excess", 0), {name: count for name, count in details.items() if count}
            readings[key] = (
                Reading(ratio(excess, total["keyed"]), excess, total["keyed"], details) if total["keyed"] else NO_ROWS
            )
        return readings

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        judgement = super().judge(reading, evidence)
        if not (keys := reading.details.get("repeated_keys")):
            return judgement
        groups = f"In all, {words.count(reading.details['rows_in_groups'], 'row')} share {words.count(keys, 'key')}."
        return replace(judgement, message=f"{judgement.message} {groups}")

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        table = scope.table
        keys = ", ".join(table.key(name) for name in self.columns)
        where = all_of(window, table.condition(self.where))
        return (
            f"({keys}) IN (SELECT {keys} FROM {table.relation} WHERE {where} "
            f"GROUP BY {keys} HAVING {self._size(table)} > {self.up_to})"
        )
