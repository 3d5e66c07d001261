"""The `valid` check: every row meets a rule on its own values."""

import re
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from monitor import words
from monitor.checks.outcome import Judgement, Reading
from monitor.checks.rows import Allow, RowCount
from monitor.config.values import Text, parse_amount
from monitor.sources.base import MISSING, Column
from monitor.sources.dialects import all_of
from monitor.sources.table import Table

Literals = bool | int | Decimal | str


class ValidLimits(Allow):
    min: int | Decimal | str | None = None
    max: int | Decimal | str | None = None


class Valid(RowCount, ValidLimits):
    type: Literal["valid"]
    column: Text | None = None
    values: tuple[Literals, ...] | None = Field(None, min_length=1)
    pattern: Text | None = None
    sql: Text | None = None
    nullable: bool = False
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

    def measured_by(self) -> dict[str, Any]:
        bounds = {key: value for key, value in self.definition.get("warn", {}).items() if key != "allow"}
        return super().measured_by() | ({"warn": bounds} if bounds else {})

    def fault(self) -> str:
        if self.sql:
            return f"break the rule {' '.join(self.sql.split())}"
        wanted = [
            f"{word} {limit}" for word, limit in (("at least", self.min), ("at most", self.max)) if limit is not None
        ]
        wanted += [f"one of {words.listing(map(str, self.values), 6)}"] if self.values else []
        wanted += [f"like {self.pattern}"] if self.pattern else []
        return f"have an invalid {self.column} (it must be {' and '.join(wanted)})"

    def counts(self, table: Table) -> dict[str, str | None]:
        counts: dict[str, str | None] = {"rows": None}
        if self.column and not self.sql:
            column = table.column(self.column)
            counts |= table.unusable(column) if not (column.as_written and self._reads_text) else {}
            counts |= {"null": table.is_null(column)} if not self.nullable else {}
            counts |= {"missing": f"{column.flaw} = {MISSING}"} if column.flaw and not self.nullable else {}
            if column.kind == "string" and self._numeric_bounds:
                counts["wrong_type"] = f"{table.quoted(self.column)} IS NOT NULL"
        counts["bad"] = self._broken(table)
        if self.tighter and (tighter := self.tighter._broken(table)) != counts["bad"]:
            counts["past_warn"] = tighter
        return counts

    @property
    def _numeric_bounds(self) -> bool:
        return any(limit is not None and not re.match(r"\d{4}-", str(limit)) for limit in (self.min, self.max))

    @property
    def _reads_text(self) -> bool:
        return not self._numeric_bounds and bool(self.pattern or any(isinstance(v, str) for v in self.values or ()))

    def _broken(self, table: Table) -> str:
        """Only a rule that is true passes a row: null is no evidence."""
        if self.sql:
            columns = table.mentioned(self.sql)
            rules = [table.expression(self.sql) or ""]
            spared = f"{rules[0]} IS NULL"
        else:
            columns = [table.column(self.column or "")]
            rules = self._rules(table, columns[0])
            spared = f"{columns[0].as_written or table.sql.quote(columns[0].name)} IS NULL"
            columns = [] if columns[0].as_written and self._reads_text else columns
        unusable = "".join(f" WHEN {sql} THEN 1" for column in columns for sql in table.unusable(column).values())
        return f"CASE{unusable} WHEN {all_of(*rules)}{f' OR {spared}' if self.nullable else ''} THEN 0 ELSE 1 END = 1"

    def _rules(self, table: Table, column: Column) -> list[str]:
        sql, name, rules = table.sql, table.sql.quote(column.name), []
        if self._numeric_bounds and not column.numeric:
            return ["1 = 0"]
        for operator, limit in ((">=", self.min), ("<=", self.max)):
            if limit is not None:
                rules.append(
                    f"{name} {operator} {sql.literal(parse_amount(limit).value if self._numeric_bounds else limit)}"
                )
        if self.values and (column.kind in ("string", "unknown", "other") or self._reads_text):
            written = (str(value).lower() if isinstance(value, bool) else str(value) for value in self.values)
            rules.append(f"{sql('exact', table.as_text(column))} IN ({', '.join(map(sql.literal, written))})")
        elif self.values:
            rules.append(f"{name} IN ({', '.join(map(sql.literal, self.values))})")
        if self.pattern:
            rules.append(sql("matches", table.as_text(column), sql.literal(self.pattern)))
        return rules

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        bad = reading.numerator or 0
        # The copy under the `warn` limits has no `warn` of its own, and reads its own count.
        return self.judge_count(reading, bad if self.warn else max(bad, reading.details.get("past_warn", 0)))
