"""The `reconciliation` check: a sum and a row count equal those of another dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Literal

from ebbline.checks.keys import Comparison
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.comparison_check import Compared, describe
from ebbline.checks.metrics.differences import differences
from ebbline.checks.rules.base import Evidence, Judgement, Ladder, Rule, allowed, by_limit
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import NO_ROWS, Key, Reading, Readings, cause_of, exact
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Amount, Model, Text, parse_amount
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import AggregateRow, Probe
from ebbline.sources.table import Table

NOTHING = parse_amount(0)
_EXACT = Context(prec=100)


class Tolerance(Model):
    tolerance: Allowance = NOTHING
    count_tolerance: Allowance | None = None


class Reconciliation(Comparison, Tolerance):
    type: Literal["reconciliation"]
    sum: Text | None = None
    against_sum: Text | None = None
    count: bool = True
    warn: Tolerance | None = None

    family = "reconciliation"
    headline = "Reconciliation"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if not self.sum and (self.against_sum or not self.count):
            return "`against_sum` and `count: false` need `sum`"
        return super().problem_with(dataset, against)

    def _reads_differently(self) -> bool:
        return super()._reads_differently() or self.against_sum not in (None, self.sum)

    def build_metric(self) -> Metric:
        sides = self.against, self.against_where, self.key, self.against_key
        return ComparedTotals(self.where, self.by, *sides, self.sum, self.against_sum)

    def build_rule(self) -> Rule:
        by_count = self.count_tolerance or (self.tolerance if self.tolerance.is_share or not self.sum else NOTHING)
        return EqualTotals(self.against, self.sum, self.tolerance, by_count if self.count else None)


@dataclass(frozen=True)
class ComparedTotals(Compared):
    sum: str | None
    against_sum: str | None

    def stated(self) -> dict[str, object]:
        sums = {"sum": self.sum, "against_sum": self.against_sum}
        return {"type": "reconciliation", "against": self.against, "against_where": self.against_where, **sums}

    def _totals(self, table: Table, where: str | None, amount: str | None) -> dict[str, str]:
        where = table.condition(where)
        totals = {"rows": count_if(where)}
        if amount:
            columns = [table.column(amount)] if table.find(amount) else table.mentioned(amount)
            flaws = " OR ".join(f"({sql})" for column in columns for sql in table.unusable(column).values())
            totals |= {"sum": f"SUM({only_if(table.expression(amount) or '', where)})"}
            totals |= {"unusable": count_if(where, flaws)} if flaws else {}
        return totals

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), self._totals(scope.table, self.where, self.sum))

    def measure(self, scope: Scope) -> Readings:
        own = {key: group for key, group in scope.read().items() if key[0] >= scope.recent.first}
        totals = self._totals(scope.session.table(self.against), self.against_where, self.against_sum or self.sum)
        other = self.other_groups(scope, totals)
        keys = {key for groups in (own, other) for key, group in groups.items() if group["rows"]}
        keys |= {(period, "") for period in range(scope.recent.first, scope.recent.last + 1) if not self.by}
        return {
            key: self.still_open(scope, key[0]) or self._reading(own.get(key, {}), other.get(key, {})) for key in keys
        }

    def _reading(self, here: AggregateRow, there: AggregateRow) -> Reading:
        rows, source_rows = here.get("rows", 0), there.get("rows", 0)
        if not rows and not source_rows:
            return NO_ROWS
        if here.get("unusable") and not there.get("unusable"):
            return Reading(None, rows, source_rows, {"wrong_type": here["unusable"]})
        if unusable := here.get("unusable", 0) + there.get("unusable", 0):
            cause = f"{self.sum} cannot be summed: {words.count(unusable, 'value')} are not finite numbers."
            return Reading(gap=("wrong_type", cause))
        if not self.sum:
            return Reading(Decimal(rows - source_rows), rows, source_rows)
        own, source = exact(here.get("sum") or 0), exact(there.get("sum") or 0)
        sums = {"sum": f"{own:f}", "source_sum": f"{source:f}"}
        return Reading(_EXACT.subtract(own, source), rows, source_rows, sums)

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        by_rows, table = super().subject(scope, period, reading), scope.table
        if not self.sum or reading.numerator != reading.denominator:
            return by_rows
        own = f"SUM({table.expression(self.sum)})"
        other = f"SUM({scope.session.table(self.against).expression(self.against_sum or self.sum)})"
        cause = cause_of("sum", column.name if (column := table.find(self.sum)) else None)
        return replace(by_rows, cause=cause, kind="sum", total=own, against_total=other, left_out=(self.sum,))

    def investigate(self, scope: Scope, key: Key) -> dict[str, object]:
        if not self.key:
            return {}
        own, other = ((amount,) if amount else () for amount in (self.sum, self.against_sum or self.sum))
        try:
            listed = self.listed_keys(scope, differences(*self.sides(scope, key[0], own, other, key[1])).of(""))
        except Unmeasurable as error:
            return {"note": f" {error}"}
        return {**listed, "note": describe(listed)}


@dataclass(frozen=True)
class EqualTotals(Rule):
    against: str
    sum: str | None
    tolerance: Amount
    count_tolerance: Amount | None  # None where rows are not counted

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "tolerance", amounts_above(self.tolerance, widest)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if unusable := reading.count("wrong_type"):
            rows = words.count(unusable, "row")
            cause = f"{self.sum} is not a finite number in {rows} here, and in none of {self.against}."
            return Judgement("fail", "wrong_type", cause)
        compared: list[tuple[ReasonCode, str, Decimal, Decimal, Amount]] = []
        if self.sum:
            sums = Decimal(str(reading.details["sum"])), Decimal(str(reading.details["source_sum"]))
            compared.append(("sum_differs", f"The sum of {self.sum}", *sums, self.tolerance))
        if self.count_tolerance:
            counts = Decimal(reading.numerator or 0), Decimal(reading.denominator or 0)
            compared.append(("count_differs", "The row count", *counts, self.count_tolerance))
        failed, sentences = list[ReasonCode](), []
        for code, subject, own, source, limit in compared:
            drift = _EXACT.subtract(own, source)
            share = f", {'+' * (drift > 0)}{words.percent(drift / abs(source), 2)}" if source else ""
            differs = f"{words.number(own)} here and {words.number(source)} in {self.against} "
            differs += f"({'+' * (drift > 0)}{words.number(drift)}{share}{allowed(limit, drift)})"
            sentences.append(f"{subject} is {differs if drift else f'{words.number(own)} on both sides'}.")
            failed += [code] if abs(Fraction(drift)) > limit.of(source) else []
        _, _, own, source, limit = compared[0]
        margin, details = float(limit.of(source)), {"effect": float((own - source) / abs(source))} if source else {}
        judgement = by_limit(bool(failed), next(iter(failed), "within_limits"), " ".join(sentences), -margin, margin)
        return replace(judgement, expected=0, details=details)
