"""The `not_null` check: a column has a real value in every row."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.sampling import Sample
from ebbline.checks.placeholders import SURE_PLACEHOLDERS
from ebbline.checks.row_check import Conditions, CountedRows, RowCheck, under_one_key
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.common.settings.values import Names, NonEmptyText
from ebbline.common.words import name_key
from ebbline.sources.engines.columns import MISSING, Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.scanner import Grouping
from ebbline.sources.table import Table

IN_COLUMN = "bad in "  # begins the stored name of one column's count, where a check has several


class NotNull(RowCheck):
    type: Literal["not_null"]
    column: NonEmptyText | None = None
    columns: Names = ()
    placeholders: bool | tuple[NonEmptyText | Literal[""], ...] = False
    sample: Sample | None = None
    warn: Allow | None = None

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        if bool(self.column) == bool(self.columns):
            raise ValueError("give `column`, or `columns`")
        return self

    def build_metric(self) -> Metric:
        return NotNullMetric(self, self.sample)

    def describe_fault(self) -> str:
        return f"have {'no real' if self.placeholders else 'a null'} {' or '.join(self.metric.columns)}"

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = super().judge(reading, evidence)
        if judgement.state == "pass":
            return self._with_absent_fields(reading, judgement)
        by_column = [
            f"{count:,} in {name.removeprefix(IN_COLUMN)}"
            for name, count in reading.details.items()
            if name.startswith(IN_COLUMN)
        ]
        if not by_column:
            return judgement
        return replace(judgement, message=f"{judgement.message} By column: {words.listing(by_column)}.")

    def _with_absent_fields(self, reading: Reading, judgement: Judgement) -> Judgement:
        """Fail a pass if the allowance is exceeded once the rows that lack the field are counted too."""
        missing = reading.count("missing")
        rows = (reading.denominator or 0) + missing
        if (reading.numerator or 0) + missing <= self.allow.of(rows):
            return judgement
        message = f"{missing:,} of {words.count(rows, 'row')} lack the field {' or '.join(self.metric.columns)}."
        return replace(judgement, state="fail", code="missing_field", message=f"{message} {judgement.message}")


class NotNullMetric(CountedRows):
    check: NotNull

    identity_keys = ("column", "columns", "placeholders")

    def identity(self) -> dict[str, object]:
        return under_one_key(super().identity(), "column")

    def _checks_time(self, table: Table) -> bool:
        return name_key(table.dataset.time or "") in map(name_key, self.columns)

    def grouping(self, scope: Scope) -> Grouping:
        # A row with no time belongs to no period, so this check counts it in the newest.
        return replace(super().grouping(scope), undated=self._checks_time(scope.table))

    def widen(self, table: Table, window: str | None) -> str | None:
        return f"({window}) OR {table.time().column.value} IS NULL" if window and self._checks_time(table) else window

    def conditions(self, table: Table) -> Conditions:
        """With several columns, a row counts if it has all their fields, and is bad if any of them is."""
        by_column = [self._conditions(table, table.column(name)) for name in self.columns]
        if len(by_column) == 1:
            return by_column[0]
        parts = {name: [f"({c[name]})" for c in by_column if c.get(name)] for one in by_column for name in one}
        joined = {name: (" AND " if name == "rows" else " OR ").join(sqls) or None for name, sqls in parts.items()}
        joined["bad"] = all_of(joined["bad"], *parts["rows"])
        return joined | {IN_COLUMN + name: one["bad"] for name, one in zip(self.columns, by_column, strict=True)}

    def _conditions(self, table: Table, column: Column) -> Conditions:
        is_null = table.is_null(column)
        conditions: Conditions = {"rows": None, "bad": is_null}
        if column.flaw:
            conditions |= {"rows": f"{column.flaw} <> {MISSING}", "missing": f"{column.flaw} = {MISSING}"}
        conditions |= table.unusable(column)
        if placeholders := self.check.placeholders:
            is_placeholder = _is_one_of(table, column, SURE_PLACEHOLDERS if placeholders is True else placeholders)
            conditions |= {"placeholders": is_placeholder, "null": is_null, "bad": f"({is_null}) OR {is_placeholder}"}
        return conditions


def _is_one_of(table: Table, column: Column, texts: tuple[str, ...]) -> str:
    """Return the condition that a value is one of the texts, whatever its case and the space around it."""
    value = table.as_text(column)
    for space in "\t\n\r\u00a0":
        value = f"REPLACE({value}, {table.sql.literal(space)}, ' ')"
    listed = ", ".join(table.sql.literal(text.strip().lower()) for text in texts)
    return f"{table.sql('exact', f'LOWER(TRIM({value}))')} IN ({listed})"
