"""Metrics that count bad rows: their samples, and the query that shows them."""

from dataclasses import dataclass, replace

from ebbline.checks.metrics.base import Extent, Metric, Scope, Subject
from ebbline.checks.metrics.sampling import Sample
from ebbline.common.personal import REDACTED
from ebbline.common.readings import NO_ROWS, Key, Reading, Readings, cause_of, ratio
from ebbline.common.words import fold
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.scanner import UNDATED, Grouping, Probe
from ebbline.sources.table import Table

IN_COLUMN = "bad in "  # begins the name of one column's count, where a check has several


@dataclass(frozen=True)
class BadRows(Metric):
    show_rows: int
    redact: tuple[str, ...]
    whole_table: bool

    kind = "bad_rows"

    def identity(self) -> dict[str, object]:
        return super().identity() | ({"scope": "table"} if self.whole_table else {})

    @property
    def extent(self) -> Extent:
        return "whole_table" if self.whole_table else "period"

    @property
    def hidden(self) -> tuple[str, ...]:
        return self.redact

    def investigate(self, scope: Scope, key: Key) -> dict[str, object]:
        table = scope.table
        window = scope.window_for_people(key[0])
        in_slice = table.in_slice(key[1])
        condition = all_of(
            self.window(table, window), table.condition(self.where), in_slice, self.bad_rows(scope, window)
        )
        found: dict[str, object] = {"query": scope.for_people(condition)}
        if self.show_rows:
            hidden = {name.partition(".")[0] for name in scope.redacted}
            for name in self.redact:
                table.column(name)  # a misspelt name would hide nothing
            names = [column.name for column in table.columns]
            shown = ", ".join(
                f"'{REDACTED}'" if fold(n) in hidden else table.as_text(replace(c, as_written=None))
                for n, c in zip(names, table.columns, strict=True)
            )
            rows = table.engine.fetch(f"SELECT {shown} FROM {table.relation} WHERE {condition}", self.show_rows - 1)
            found["rows"] = [{name: cell and cell[:200] for name, cell in zip(names, row, strict=True)} for row in rows]
        return found | self.describe(scope, key[0], condition)

    def describe(self, scope: Scope, period: int, condition: str) -> dict[str, object]:
        """What else helps, of the rows that meet the condition."""
        return {}

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject | None:
        if not reading.numerator:
            return None
        own, marked = self.named[len(self.by) :], self.bad_rows(scope, scope.window_for_people(period))
        cause = cause_of("bad_rows", scope.table.column(own[0]).name if own else None, float(reading.value or 0), 0)
        return Subject(cause, "share", marked, True, self.where, self.whole_table, has_usual=False, left_out=own)

    def window(self, table: Table, window: str | None) -> str | None:
        return window


@dataclass(frozen=True)
class CountedRows(BadRows):
    """Bad rows that one pass can count, in all of a table or in a sample."""

    sample: Sample | None

    def identity(self) -> dict[str, object]:
        return super().identity() | ({"sample": self.sample.identity()} if self.sample else {})

    @property
    def repeatable(self) -> bool:
        return not self.sample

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

    def probe(self, scope: Scope) -> Probe:
        where, counts = scope.table.condition(self.where), self.counts(scope.table)
        return Probe(self.grouping(scope), {name: count_if(where, sql) for name, sql in counts.items()})

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read()
        for period, name in [key for key in groups if key[0] == UNDATED]:
            undated, dated = groups.pop((period, name)), groups.get((scope.span.last, name), {})
            groups[scope.span.last, name] = {key: count + dated.get(key, 0) for key, count in undated.items()}
        return {key: self._reading(group) for key, group in groups.items() if any(group.values()) or not self.by}

    def _reading(self, group: dict[str, int]) -> Reading:
        rows, bad = group.pop("rows"), group.pop("bad")
        details: dict[str, object] = {name: count for name, count in group.items() if count}
        if not rows:
            return Reading(None, 0, 0, details) if details else replace(NO_ROWS, numerator=0)
        if self.sample:
            details["blind_spot"] = self.sample.blind_spot(bad, rows)
        return Reading(ratio(bad, rows), bad, rows, details)
