"""The `not_null` check: a column has a real value in every row."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import model_validator

from ebbline.checks.keys import Allow, RowCheck
from ebbline.checks.row_check import IN_COLUMN, CountedRows
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.sampling import Sample
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.common.settings.values import Names, Text
from ebbline.common.words import fold
from ebbline.sources.engines.columns import MISSING, Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Grouping
from ebbline.sources.table import Table

PLACEHOLDERS = ("", "unknown", "none", "null", "n/a", "(not set)", "0", "-1")


class NotNull(RowCheck):
    type: Literal["not_null"]
    column: Text | None = None
    columns: Names = ()
    placeholders: bool | tuple[Text | Literal[""], ...] = False
    sample: Sample | None = None
    warn: Allow | None = None

    family = "validity"

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        if bool(self.column) == bool(self.columns):
            raise ValueError("give `column`, or `columns`")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,) if self.column else self.columns

    def build_metric(self) -> Metric:
        return Nulls(self.where, self.by, *self.row_keys, self.sample, self.names, self.placeholders)

    def build_rule(self) -> Rule:
        named = " or ".join(self.names)
        return NullsAllowed(self.allow, f"have {'no real' if self.placeholders else 'a null'} {named}", named)


@dataclass(frozen=True)
class Nulls(CountedRows):
    columns: tuple[str, ...]
    placeholders: bool | tuple[str, ...]

    def stated(self) -> dict[str, object]:
        return {
            "type": "not_null",
            "column": self.columns[0] if len(self.columns) == 1 else self.columns,
            "placeholders": None if self.placeholders is False else self.placeholders,
        }

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *self.columns

    def _is_time(self, table: Table) -> bool:
        return fold(table.dataset.time or "") in map(fold, self.columns)

    def grouping(self, scope: Scope) -> Grouping:
        # A row with no time belongs to no period, so this check counts it in the newest.
        return replace(super().grouping(scope), undated=self._is_time(scope.table))

    def window(self, table: Table, window: str | None) -> str | None:
        return window and f"({window}) OR {table.time().column.value} IS NULL" if self._is_time(table) else window

    def counts(self, table: Table) -> dict[str, str | None]:
        each = [self._counts(table, table.column(name)) for name in self.columns]
        if len(each) == 1:
            return each[0]
        by_column = {IN_COLUMN + name: own["bad"] for name, own in zip(self.columns, each, strict=True)}
        joined = {name: [f"({own[name]})" for own in each if own.get(name)] for own in each for name in own}
        counts = {name: (" AND " if name == "rows" else " OR ").join(parts) or None for name, parts in joined.items()}
        return counts | {"bad": all_of(" OR ".join(joined["bad"]), *joined["rows"])} | by_column

    def _counts(self, table: Table, column: Column) -> dict[str, str | None]:
        counts: dict[str, str | None] = {"rows": None, "bad": table.is_null(column)}
        if column.flaw:
            counts |= {"rows": f"{column.flaw} <> {MISSING}", "missing": f"{column.flaw} = {MISSING}"}
        counts |= table.unusable(column)
        if self.placeholders:
            text = table.as_text(column)
            for space in "\t\n\r\u00a0":
                text = f"REPLACE({text}, {table.sql.literal(space)}, ' ')"
            known = PLACEHOLDERS if self.placeholders is True else self.placeholders
            listed = ", ".join(table.sql.literal(word.strip().lower()) for word in known)
            counts["placeholders"] = f"{table.sql('exact', f'LOWER(TRIM({text}))')} IN ({listed})"
            counts |= {"null": counts["bad"], "bad": f"({counts['bad']}) OR {counts['placeholders']}"}
        return counts


@dataclass(frozen=True)
class NullsAllowed(Allowed):
    column: str

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement, missing = super().judge(reading, evidence), reading.count("missing")
        lacking, rows = (reading.numerator or 0) + missing, (reading.denominator or 0) + missing
        if judgement.state == "pass" and lacking > self.allow.of(rows):
            message = f"{missing:,} of {words.count(rows, 'row')} lack the field {self.column}. {judgement.message}"
            return replace(judgement, state="fail", code="missing_field", message=message)
        parts = [name for name in reading.details if name.startswith(IN_COLUMN)]
        if judgement.state == "fail" and parts:
            listed = words.listing(f"{reading.count(name):,} in {name.removeprefix(IN_COLUMN)}" for name in parts)
            return replace(judgement, message=f"{judgement.message} By column: {listed}.")
        return judgement
