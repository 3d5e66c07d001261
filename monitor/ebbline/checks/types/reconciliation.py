"""The `reconciliation` check: a sum and a row count equal those of another dataset."""

from dataclasses import replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Literal

from ebbline.checks.comparison_check import ComparisonCheck, ComparisonMetric, describe_keys
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.differences import find_differences
from ebbline.checks.rules.base import Evidence, Judgement, by_limit, describe_allowance
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import NO_ROWS, Reading, ReadingKey, Readings, cause_of, exact
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Amount, NonEmptyText, StrictModel, parse_amount
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import AggregateRow, Probe
from ebbline.sources.table import Table

NOTHING = parse_amount(0)
_EXACT = Context(prec=100)


class Tolerance(StrictModel):
    tolerance: Allowance = NOTHING
    count_tolerance: Allowance | None = None


class Reconciliation(ComparisonCheck, Tolerance):
    type: Literal["reconciliation"]
    sum: NonEmptyText | None = None
    against_sum: NonEmptyText | None = None
    count: bool = True
    warn: Tolerance | None = None

    family = "reconciliation"
    limit_key = "tolerance"
    headline = "Reconciliation"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if not self.sum and (self.against_sum or not self.count):
            return "`against_sum` and `count: false` need `sum`"
        return super().problem_with(dataset, against)

    def sides_differ(self) -> bool:
        return super().sides_differ() or self.against_sum not in (None, self.sum)

    def build_metric(self) -> Metric:
        return ReconciliationMetric(self)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if unusable := reading.count("wrong_type"):
            rows = words.count(unusable, "row")
            message = f"{self.sum} is not a finite number in {rows} here, and in none of {self.against}."
            return Judgement("fail", "wrong_type", message)
        judgements = []
        if self.sum:
            here, there = (Decimal(reading.detail(name, str)) for name in ("sum", "source_sum"))
            judgements.append(self._compare("sum_differs", f"The sum of {self.sum}", here, there, self.tolerance))
        if self.count:
            # An absolute tolerance is in the sum's unit, and says nothing of rows.
            tolerance = self.count_tolerance or (self.tolerance if self.tolerance.is_share or not self.sum else NOTHING)
            here, there = (Decimal(rows or 0) for rows in (reading.numerator, reading.denominator))
            judgements.append(self._compare("count_differs", "The row count", here, there, tolerance))
        # The value is the first one's drift, so the limits are the first one's too.
        worst = max(judgements, key=lambda judgement: judgement.state == "fail")
        message = " ".join(judgement.message for judgement in judgements)
        return replace(judgements[0], state=worst.state, code=worst.code, message=message)

    def _compare(self, code: ReasonCode, subject: str, here: Decimal, there: Decimal, tolerance: Amount) -> Judgement:
        message = f"{subject} is {words.number(here)} on both sides."
        if drift := _EXACT.subtract(here, there):
            sign = "+" if drift > 0 else ""
            share = f", {sign}{words.percent(drift / abs(there), 2)}" if there else ""
            message = f"{subject} is {words.number(here)} here and {words.number(there)} in {self.against} "
            message += f"({sign}{words.number(drift)}{share}{describe_allowance(tolerance, drift)})."
        margin = tolerance.of(there)
        judgement = by_limit(abs(Fraction(drift)) > margin, code, message, lower=-float(margin), upper=float(margin))
        return replace(judgement, expected=0, details={"effect": float((here - there) / abs(there))} if there else {})


class ReconciliationMetric(ComparisonMetric):
    check: Reconciliation

    identity_keys = ("against", "against_where", "sum", "against_sum")

    @property
    def _other_sum(self) -> str | None:
        return self.check.against_sum or self.check.sum

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), _aggregates(scope.table, self.where, self.check.sum))

    def measure(self, scope: Scope) -> Readings:
        here = scope.recent_groups()
        there = self.other_groups(
            scope, _aggregates(self.other_table(scope), self.check.against_where, self._other_sum)
        )
        keys = {key for groups in (here, there) for key, group in groups.items() if group["rows"]}
        keys |= {(period, "") for period in range(scope.recent.first, scope.recent.last + 1) if not self.by}
        return {
            key: self.gap_while_open(scope, key[0]) or self._reading(here.get(key, {}), there.get(key, {}))
            for key in keys
        }

    def _reading(self, here: AggregateRow, there: AggregateRow) -> Reading:
        rows, other_rows = (side.get("rows", 0) for side in (here, there))
        if not rows and not other_rows:
            return NO_ROWS
        if here.get("unusable") and not there.get("unusable"):
            return Reading(None, rows, other_rows, {"wrong_type": here["unusable"]})
        if unusable := here.get("unusable", 0) + there.get("unusable", 0):
            message = f"{self.check.sum} cannot be summed: {words.count(unusable, 'value')} are not finite numbers."
            return Reading(gap=("wrong_type", message))
        if not self.check.sum:
            return Reading(Decimal(rows - other_rows), rows, other_rows)
        total, other_total = (exact(side.get("sum") or 0) for side in (here, there))
        sums = {"sum": f"{total:f}", "source_sum": f"{other_total:f}"}
        return Reading(_EXACT.subtract(total, other_total), rows, other_rows, sums)

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        by_rows = super().subject(scope, period, reading)
        if not (amount := self.check.sum) or reading.numerator != reading.denominator:
            return by_rows
        column = scope.table.find(amount)
        return replace(
            by_rows,
            cause=cause_of("sum", column.name if column else None),
            kind="sum",
            total=f"SUM({scope.table.expression(amount)})",
            against_total=f"SUM({self.other_table(scope).expression(self._other_sum)})",
            left_out=(amount,),
        )

    def investigate(self, scope: Scope, key: ReadingKey) -> dict[str, object]:
        if not self.check.key:
            return {}
        period, slice_key = key
        values, other_values = ((amount,) if amount else () for amount in (self.check.sum, self._other_sum))
        differences = find_differences(*self.sides(scope, period, values, other_values, slice_key))
        listed = self.listed_keys(scope, differences.in_slice(""))
        return {**listed, "note": describe_keys(listed)}


def _aggregates(table: Table, where: str | None, amount: str | None) -> dict[str, str]:
    where = table.condition(where)
    aggregates = {"rows": count_if(where)}
    if amount:
        columns = [table.column(amount)] if table.find(amount) else table.mentioned(amount)
        aggregates["sum"] = f"SUM({only_if(table.expression(amount) or '', where)})"
        if flaws := [f"({sql})" for column in columns for sql in table.unusable(column).values()]:
            aggregates["unusable"] = count_if(where, " OR ".join(flaws))
    return aggregates
