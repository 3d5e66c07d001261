"""The `valid` check: every row meets a rule on its own values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, model_validator

from ebbline.checks.keys import Allow, RowCheck
from ebbline.checks.row_check import CountedRows
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.causes import few_valued_columns
from ebbline.checks.metrics.profiling.naming import FEW
from ebbline.checks.metrics.sampling import Sample
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule
from ebbline.common import words
from ebbline.common.personal import may_quote
from ebbline.common.readings import Reading
from ebbline.common.settings.values import Text, parse_amount
from ebbline.common.words import fold
from ebbline.sources.engines.columns import MISSING, Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.table import Table

Bound = int | Decimal | str | None
Literals = bool | int | Decimal | str
NAMED_VALUES = 3
_NOT_PORTABLE = re.compile(r"\\[bBwWdDsSAZzpP1-9]|\(\?[^:]\w*\)?|\[:\w+:\]")


class ValidLimits(Allow):
    min: Bound = None
    max: Bound = None


class Valid(RowCheck, ValidLimits):
    type: Literal["valid"]
    column: Text | None = None
    values: tuple[Literals, ...] | None = Field(None, min_length=1)
    pattern: Text | None = None
    sql: Text | None = None
    nullable: bool = False
    sample: Sample | None = None
    warn: ValidLimits | None = None

    family = "validity"

    @model_validator(mode="after")
    def _has_rule(self) -> Self:
        rules = [rule for rule in (self.min, self.max, self.values, self.pattern) if rule is not None]
        if not (self.sql and not rules) and not (self.column and rules and not self.sql):
            raise ValueError("give `column` with any of `min`, `max`, `values` and `pattern`; or give `sql` alone")
        for limit in (self.min, self.max):
            if isinstance(limit, str) and not re.match(r"\d{4}-\d\d-\d\d", limit):
                parse_amount(limit)
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"`pattern` is not a regular expression: {error}") from None
        return self

    def warnings(self) -> Iterator[str]:
        if found := _NOT_PORTABLE.search((self.pattern or "").replace("\\\\", "")):
            yield f"engines differ on what `{found[0]}` means in a pattern. A class such as [0-9a-z] is safe."

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        return bool(self.sql or self.pattern) or super().may_be_retyped(reading, judgement)

    def _validity(self) -> "Validity":
        return Validity(self.column, self.min, self.max, self.values, self.pattern, self.sql, self.nullable)

    def build_metric(self) -> Metric:
        warn = self.tighter._validity() if self.tighter else None
        bounds = (self.warn.min, self.warn.max) if self.warn else None
        return Invalid(self.where, self.by, *self.row_keys, self.sample, self._validity(), warn, bounds)

    def build_rule(self) -> Rule:
        if self.sql:
            return InvalidAllowed(self.allow, f"break the rule {' '.join(self.sql.split())}")
        limits = (("at least", self.min), ("at most", self.max))
        wanted = [f"{word} {limit}" for word, limit in limits if limit is not None]
        wanted += [f"one of {words.listing(map(str, self.values), 6)}"] if self.values else []
        wanted += [f"like {self.pattern}"] if self.pattern else []
        return InvalidAllowed(self.allow, f"have an invalid {self.column} (it must be {' and '.join(wanted)})")


@dataclass(frozen=True)
class Validity:
    """What a row must meet."""

    column: str | None
    min: Bound
    max: Bound
    values: tuple[Literals, ...] | None
    pattern: str | None
    sql: str | None
    nullable: bool

    def counts(self, table: Table) -> dict[str, str | None]:
        counts: dict[str, str | None] = {"rows": None}
        if self.column and not self.sql:
            column = table.column(self.column)
            counts |= table.unusable(column) if not (column.as_written and self._reads_text) else {}
            counts |= {"null": table.is_null(column)} if not self.nullable else {}
            counts |= {"missing": f"{column.flaw} = {MISSING}"} if column.flaw and not self.nullable else {}
            if column.kind == "string" and self._numeric_bounds:
                counts["wrong_type"] = f"{table.quoted(self.column)} IS NOT NULL"
        return counts | {"bad": self.broken(table)}

    @property
    def _numeric_bounds(self) -> bool:
        return any(limit is not None and not re.match(r"\d{4}-", str(limit)) for limit in (self.min, self.max))

    @property
    def _reads_text(self) -> bool:
        return not self._numeric_bounds and bool(self.pattern or any(isinstance(v, str) for v in self.values or ()))

    def broken(self, table: Table) -> str:
        """Only a rule that is true passes a row: null is no evidence."""
        if self.sql:
            columns = table.mentioned(self.sql)
            rules = [table.expression(self.sql) or ""]
            spared = f"{rules[0]} IS NULL"
        else:
            columns = [table.column(self.column or "")]
            rules = self._rules(table, columns[0])
            spared = f"{columns[0].as_written or columns[0].value} IS NULL"
            columns = [] if columns[0].as_written and self._reads_text else columns
        unusable = "".join(f" WHEN {sql} THEN 1" for column in columns for sql in table.unusable(column).values())
        return f"CASE{unusable} WHEN {all_of(*rules)}{f' OR {spared}' if self.nullable else ''} THEN 0 ELSE 1 END = 1"

    def _rules(self, table: Table, column: Column) -> list[str]:
        sql, name, rules = table.sql, column.value, []
        if self._numeric_bounds and not column.numeric:
            return ["1 = 0"]

        def literal(value: object) -> str:
            return sql.moment(column, str(value)) if column.temporal else sql.literal(value)

        for operator, limit in ((">=", self.min), ("<=", self.max)):
            if limit is not None:
                value = parse_amount(limit).value if self._numeric_bounds else limit
                rules.append(f"{name} {operator} {literal(value)}")
        if self.values and (column.kind in ("string", "unknown", "other") or self._reads_text):
            written = (str(value).lower() if isinstance(value, bool) else str(value) for value in self.values)
            rules.append(f"{sql('exact', table.as_text(column))} IN ({', '.join(map(sql.literal, written))})")
        elif self.values:
            rules.append(f"{name} IN ({', '.join(map(literal, self.values))})")
        if self.pattern:
            rules.append(sql("matches", table.as_text(column), sql.literal(self.pattern)))
        return rules


@dataclass(frozen=True)
class Invalid(CountedRows):
    validity: Validity
    warn: Validity | None
    warn_bounds: tuple[Bound, Bound] | None  # as the `warn` tier states them

    def stated(self) -> dict[str, object]:
        own, bounds = self.validity, zip(("min", "max"), self.warn_bounds or (), strict=False)
        warn = {key: bound for key, bound in bounds if bound is not None}
        rule = {"min": own.min, "max": own.max, "values": own.values, "pattern": own.pattern, "sql": own.sql}
        return {"type": "valid", "column": own.column, **rule, "nullable": own.nullable or None, "warn": warn or None}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *filter(None, [self.validity.column])

    def counts(self, table: Table) -> dict[str, str | None]:
        counts = self.validity.counts(table)
        if self.warn and (tighter := self.warn.broken(table)) != counts["bad"]:
            counts["past_warn"] = tighter
        return counts

    def describe(self, scope: Scope, period: int, condition: str) -> dict[str, object]:
        table, name = scope.table, self.validity.column
        if not name or fold(name) in scope.redacted:
            return {}
        if not self.show_rows and table.column(name).name not in few_valued_columns(scope, period):
            return {}
        key = table.key(name)
        query = f"SELECT {key}, COUNT(*) FROM {table.relation} WHERE {condition} AND {key} IS NOT NULL GROUP BY {key}"
        found = table.engine.fetch(f"{query} ORDER BY 2 DESC, 1", FEW)
        if not found or (len(found) > FEW and not self.show_rows):  # the column has many values after all
            return {}
        quotable = [(value, rows) for value, rows in found if self.show_rows or may_quote(value, rows)]
        named = [f"`{table.plain(name, value)}` ({rows:,})" for value, rows in quotable[:NAMED_VALUES]]
        if unquoted := len(found) - len(quotable):
            named.append(f"{words.count(unquoted, 'value')} that may be personal")
        return {"note": f" {'Commonest' if len(quotable) > NAMED_VALUES else 'Found'}: {', '.join(named)}."}


@dataclass(frozen=True)
class InvalidAllowed(Allowed):
    is_warning: bool = False

    def as_warning(self) -> Self:
        return replace(self, is_warning=True)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        bad = max(reading.numerator or 0, reading.count("past_warn") if self.is_warning else 0)
        return super().judge(replace(reading, numerator=bad), evidence)
