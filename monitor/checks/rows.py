"""Checks that count bad rows: their shared limit, their samples, and the query that shows them."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.outcome import NO_ROWS, Judgement, Reading, Readings, ratio
from monitor.checks.sampling import Sample
from monitor.config.values import Allowance, Amount, Model, Names, parse_amount
from monitor.sources.dialects import all_of, count_if
from monitor.sources.scanner import UNDATED, Grouping, Key, Probe
from monitor.sources.table import Table

APART = {
    "null": "null",
    "missing": "absent",
    "wrong_type": "of the wrong type",
    "non_finite": "not finite",
    "placeholders": "placeholders",
    "pending": "younger orphans pending",
    "null_keys": "with a null key, not counted",
}


class Allow(Model):
    allow: Allowance = parse_amount(0)


class RowCheck(Check, Allow):
    show_rows: int = Field(0, ge=0, le=20)
    redact: Names = ()

    limit_keys = frozenset({"allow", "allow_value", "show_rows", "redact"})

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        """The condition that picks the rows at fault."""
        raise NotImplementedError

    def fault(self) -> str:
        """What is wrong with them, after "3 of 100 rows"."""
        raise NotImplementedError

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        return self.judge_count(reading, reading.numerator or 0)

    def judge_count(self, reading: Reading, bad: int) -> Judgement:
        rows = reading.denominator or 0
        share = f" ({words.percent(ratio(bad, rows))})" if bad else ""
        apart = [f"{reading.details[key]:,} {word}" for key, word in APART.items() if reading.details.get(key)]
        message = f"{bad:,} of {words.count(rows, 'row')}{share} {self.fault()}{allowed(self.allow, bad)}."
        message += f" Counted apart: {', '.join(apart)}." if apart else ""
        message += f" {reading.details['blind_spot']}" if "blind_spot" in reading.details else ""
        failed = bad > self.allow.of(rows)
        upper = float(self.allow.of(rows) / rows) if rows else None
        return Judgement("fail" if failed else "pass", "bad_rows" if failed else "within_limits", message, upper=upper)

    def investigate(self, scope: Scope, key: Key) -> dict[str, Any]:
        table = scope.table
        window = scope.window(table, key[0]) and table.time().between_for_people(key[0])
        in_slice = table.in_slice(key[1])
        condition = all_of(
            self.window(table, window), table.condition(self.where), in_slice, self.bad_rows(scope, window)
        )
        query = f"SELECT * FROM {table.relation} WHERE {condition}"
        for other in (table, *scope.catalogue.tables.values()):
            query = query.replace(f"FROM {other.relation} ", f"FROM {other.shown} ")
        found: dict[str, Any] = {"query": query}
        if self.show_rows:
            hidden = {table.column(name).name for name in self.redact}
            names = [column.name for column in table.columns]
            shown = ", ".join("'[redacted]'" if n in hidden else table.sql("text", table.sql.quote(n)) for n in names)
            rows = table.engine.fetch(f"SELECT {shown} FROM {table.relation} WHERE {condition}", self.show_rows - 1)
            found["rows"] = [{name: cell and cell[:200] for name, cell in zip(names, row, strict=True)} for row in rows]
        return found

    def window(self, table: Table, window: str | None) -> str | None:
        return window


def allowed(limit: Amount, bad: object) -> str:
    return f"; at most {limit} allowed" if limit.value else "; none allowed" if bad else ""


class RowCount(RowCheck):
    """A row check that one pass can count, and so can also be run on a sample."""

    sample: Sample | None = None

    def counts(self, table: Table) -> dict[str, str | None]:
        """Conditions by name: `rows` is the population, `bad` the rows at fault, the rest are counted apart."""
        raise NotImplementedError

    def bad_rows(self, scope: Scope, window: str | None) -> str:
        return self.counts(scope.table)["bad"] or ""

    def grouping(self, scope: Scope) -> Grouping:
        grouping = super().grouping(scope)
        if not self.sample:
            return grouping
        population = 0
        if self.sample.catch:
            sizes = scope.read(Probe(Grouping(scope.recent), {"rows": "COUNT(*)"}))
            population = min((group["rows"] for group in sizes.values()), default=0)
        relation, where = self.sample.rows(scope.table, population)
        return Grouping(scope.recent, self.by, where, relation)

    def probes(self, scope: Scope) -> list[Probe]:
        where = scope.table.condition(self.where)
        return [
            Probe(self.grouping(scope), {name: count_if(where, sql) for name, sql in self.counts(scope.table).items()})
        ]

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read(self.probes(scope)[0])
        for period, name in [key for key in groups if key[0] == UNDATED]:
            undated, dated = groups.pop((period, name)), groups.get((scope.span.last, name), {})
            groups[scope.span.last, name] = {key: count + dated.get(key, 0) for key, count in undated.items()}
        return {key: self._reading(group) for key, group in groups.items() if any(group.values()) or not self.by}

    def _reading(self, group: dict[str, int]) -> Reading:
        rows, bad = group.pop("rows"), group.pop("bad")
        details: dict[str, Any] = {name: count for name, count in group.items() if count}
        if not rows:
            return Reading(None, 0, 0, details) if details else replace(NO_ROWS, numerator=0)
        if self.sample:
            details["blind_spot"] = self.sample.blind_spot(bad, rows)
        return Reading(ratio(bad, rows), bad, rows, details)


class AllowValue(Allow):
    allow_value: Allowance | None = None
