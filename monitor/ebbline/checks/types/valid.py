"""The `valid` check: every row meets a rule on its own values."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Literal, Self

from pydantic import Field, model_validator

from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.profiling.naming import FEW
from ebbline.checks.metrics.queries import count_values, few_valued_columns, summarize
from ebbline.checks.metrics.sampling import Sample
from ebbline.checks.metrics.swaps import Pair, describe_swap, find_swap, swapped
from ebbline.checks.row_check import Conditions, CountedRows, RowCheck
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common import words
from ebbline.common.personal import is_private, may_quote
from ebbline.common.readings import Reading, ReadingKey, exact
from ebbline.common.settings.values import Allowance, NonEmptyText, parse_amount
from ebbline.common.words import name_key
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
    column: NonEmptyText | None = None
    values: tuple[Literals, ...] | None = Field(None, min_length=1)
    pattern: NonEmptyText | None = None
    equals: NonEmptyText | None = None
    tolerance: Allowance = parse_amount(0)
    sql: NonEmptyText | None = None
    nullable: bool = False
    sample: Sample | None = None
    warn: ValidLimits | None = None

    @model_validator(mode="after")
    def _has_rule(self) -> Self:
        rules = [rule for rule in (self.min, self.max, self.values, self.pattern, self.equals) if rule is not None]
        if not (self.sql and not rules) and not (self.column and rules and not self.sql):
            raise ValueError("give `column` with any of `min`, `max`, `values` and `pattern`; or give `sql` alone")
        if (self.equals and len(rules) > 1) or (self.tolerance.value and not self.equals):
            raise ValueError("`equals` takes no other rule, and `tolerance` needs `equals`")
        for limit in (self.min, self.max):
            if isinstance(limit, str) and not re.match(r"\d{4}-\d\d-\d\d", limit):
                parse_amount(limit)
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"`pattern` is not a regular expression: {error}") from None
        return self

    def warnings(self) -> Iterator[str]:
        if match := _NOT_PORTABLE.search((self.pattern or "").replace("\\\\", "")):
            yield f"engines differ on what `{match[0]}` means in a pattern. A class such as [0-9a-z] is safe."

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        return bool(self.sql or self.pattern) or super().may_be_retyped(reading, judgement)

    def build_metric(self) -> Metric:
        return ValidMetric(self, self.sample)

    def describe_fault(self) -> str:
        if self.sql:
            return f"break the rule {' '.join(self.sql.split())}"
        if self.equals:
            return f"break the rule {self.column} = {' '.join(self.equals.split())}"
        limits = (("at least", self.min), ("at most", self.max))
        wanted = [f"{word} {limit}" for word, limit in limits if limit is not None]
        wanted += [f"one of {words.listing(map(str, self.values), 6)}"] if self.values else []
        wanted += [f"like {self.pattern}"] if self.pattern else []
        return f"have an invalid {self.column} (it must be {' and '.join(wanted)})"

    def judge_warning(self, reading: Reading, evidence: Evidence) -> Judgement:
        bad = max(reading.numerator or 0, reading.count("past_warn"))
        return self.judge(replace(reading, numerator=bad), evidence)

    @property
    def has_numeric_bounds(self) -> bool:
        return any(limit is not None and not re.match(r"\d{4}-", str(limit)) for limit in (self.min, self.max))

    @property
    def reads_text(self) -> bool:
        """Whether it judges a value by how it was written, whatever type its column has."""
        return not self.has_numeric_bounds and bool(self.pattern or any(isinstance(v, str) for v in self.values or ()))


class ValidMetric(CountedRows):
    check: Valid

    identity_keys = ("column", "min", "max", "values", "pattern", "equals", "sql", "nullable")

    def identity(self) -> dict[str, object]:
        warn = self.check.warn
        bounds = {key: vars(warn)[key] for key in ("min", "max") if warn and vars(warn)[key] is not None}
        tolerance = {"tolerance": str(self.check.tolerance)} if self.check.tolerance.value else {}
        return super().identity() | tolerance | ({"warn": bounds} if bounds else {})

    def conditions(self, table: Table) -> Conditions:
        check = self.check
        conditions: Conditions = {}
        if check.column:
            column = table.column(check.column)
            conditions |= _unusable(check, table, column)
            if not check.nullable:
                conditions["null"] = table.is_null(column)
                if column.flaw:
                    conditions["missing"] = f"{column.flaw} = {MISSING}"
            if column.kind == "string" and check.has_numeric_bounds:
                conditions["wrong_type"] = f"{column.value} IS NOT NULL"
        conditions["bad"] = _is_invalid(check, table)
        if check.warn_tier and (past_warn := _is_invalid(check.warn_tier, table)) != conditions["bad"]:
            conditions["past_warn"] = past_warn
        return conditions

    def investigate(self, scope: Scope, key: ReadingKey) -> dict[str, object]:
        check, details = self.check, super().investigate(scope, key)
        if not (check.equals or check.sql):
            return details | {"note": self._describe_bad_values(scope, key)}
        note = ""
        if excess := self._total_excess(scope, key):
            amount = words.number(round(abs(excess), 2) or abs(excess))
            note = f" In all, `{check.column}` is {amount} too {'high' if excess > 0 else 'low'}."
            details["excess"] = float(excess)
        if pair := self._swapped_columns(scope, key):
            note += describe_swap(pair)
            details["swapped"] = list(pair)
        return details | {"note": note}

    def _total_excess(self, scope: Scope, key: ReadingKey) -> Decimal | None:
        """Return how far a column is above what it `equals`, over all the bad rows."""
        check, table = self.check, scope.table
        if not check.column or is_private(check.column, scope.redacted):
            return None
        rows = f"{table.relation} WHERE {self.failing_rows(scope, key)}"
        _, excess = summarize(table, rows, [f"SUM({_excess(check, table)})"])
        return exact(excess) if excess and math.isfinite(excess) else None

    def _swapped_columns(self, scope: Scope, key: ReadingKey) -> Pair | None:
        check, table, counts = self.check, scope.table, scope.read().get(key, {})
        # Any row that breaks an order would keep it the other way round, so only most of the rows show a swap.
        if not check.equals and 2 * counts.get("bad", 0) <= counts.get("rows", 0):
            return None
        mentioned = table.mentioned(check.equals or check.sql or "")
        names = [*filter(None, [check.column]), *(column.name for column in mentioned)]
        return find_swap(table, self.failing_rows(scope, key), names, partial(_is_invalid_swapped, check, table))

    def _describe_bad_values(self, scope: Scope, key: ReadingKey) -> str:
        """Name the commonest bad values, if the column has few or the user has asked to see rows."""
        table, name = scope.table, self.check.column
        shows_rows = self.check.show_rows
        if not name or name_key(name) in scope.redacted:
            return ""
        if not shows_rows and table.column(name).name not in few_valued_columns(scope, key[0]):
            return ""
        counts = count_values(table, name, self.failing_rows(scope, key), FEW)
        if not counts or (len(counts) > FEW and not shows_rows):  # the column has many values after all
            return ""
        quotable = [(value, rows) for value, rows in counts if shows_rows or may_quote(value, rows)]
        named = [f"`{table.plain(name, value)}` ({rows:,})" for value, rows in quotable[:NAMED_VALUES]]
        if unquoted := len(counts) - len(quotable):
            named.append(f"{words.count(unquoted, 'value')} that may be personal")
        return f" {'Commonest' if len(quotable) > NAMED_VALUES else 'Found'}: {', '.join(named)}."


def _unusable(check: Valid, table: Table, column: Column) -> dict[str, str]:
    return {} if column.as_written and check.reads_text else table.unusable(column)


def _is_invalid(check: Valid, table: Table) -> str:
    """Return the condition for a bad row. Only a rule that is true passes a row: null is no evidence."""
    if check.sql:
        columns = table.mentioned(check.sql)
        subject = table.expression(check.sql)
        is_valid = all_of(subject)
    elif check.equals:
        columns = [table.column(check.column or ""), *table.mentioned(check.equals)]
        subject = _excess(check, table)
        most = table.sql.literal(check.tolerance.value)
        is_valid = f"ABS({subject}) <= {most}" + (f" * ABS({columns[0].value})" if check.tolerance.is_share else "")
    else:
        column = table.column(check.column or "")
        columns = [column]
        subject = column.as_written or column.value
        is_valid = all_of(*_requirements(check, table, column))
    if check.nullable:
        is_valid += f" OR {subject} IS NULL"
    unusable = "".join(f" WHEN {sql} THEN 1" for c in columns for sql in _unusable(check, table, c).values())
    return f"CASE{unusable} WHEN {is_valid} THEN 0 ELSE 1 END = 1"


def _excess(check: Valid, table: Table) -> str:
    column = table.column(check.column or "")
    # A whole number may be unsigned, or too narrow for the difference.
    value = table.sql("decimal", column.value) if column.kind == "integer" else column.value
    return f"({value} - {table.expression(check.equals)})"


def _is_invalid_swapped(check: Valid, table: Table, pair: Pair) -> str:
    """Return the condition for a row that is not shown to be good, had these columns each other's values."""
    keys = {key: swapped(table, text, pair) for key in ("column", "equals", "sql") if (text := getattr(check, key))}
    return _is_invalid(check.model_copy(update=keys | {"nullable": False}), table)


def _requirements(check: Valid, table: Table, column: Column) -> Iterator[str]:
    sql = table.sql
    if check.has_numeric_bounds and not column.numeric:
        yield "1 = 0"
        return

    def literal(value: object) -> str:
        return sql.moment(column, str(value)) if column.temporal else sql.literal(value)

    for operator, limit in ((">=", check.min), ("<=", check.max)):
        if limit is not None:
            bound = parse_amount(limit).value if check.has_numeric_bounds else limit
            yield f"{column.value} {operator} {literal(bound)}"
    if check.values and (column.kind in ("string", "unknown", "other") or check.reads_text):
        texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in check.values)
        yield f"{sql('exact', table.as_text(column))} IN ({', '.join(map(sql.literal, texts))})"
    elif check.values:
        yield f"{column.value} IN ({', '.join(map(literal, check.values))})"
    if check.pattern:
        yield sql("matches", table.as_text(column), sql.literal(check.pattern))
