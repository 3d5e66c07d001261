"""The `reconciliation` check: a sum and a row count equal those of another dataset."""

import math
from dataclasses import replace
from datetime import timedelta
from decimal import Context, Decimal
from fractions import Fraction
from typing import Literal

from pydantic import Field

from ebbline.checks.comparison_check import ComparisonCheck, ComparisonMetric, describe_keys
from ebbline.checks.metrics.base import Metric, Scope, Subject, names_in
from ebbline.checks.metrics.comparing.keys import find_differences
from ebbline.checks.metrics.queries import summarize
from ebbline.checks.metrics.summed_rows import SummedRows, SummedSides, Total
from ebbline.checks.metrics.swaps import LEAST_ROWS, describe_swap
from ebbline.checks.rules.base import Evidence, Judgement, by_limit, describe_allowance
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import NO_ROWS, Reading, ReadingKey, Readings, cause_of, exact
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import (
    Allowance,
    Amount,
    Duration,
    NonEmptyText,
    Number,
    StrictModel,
    parse_amount,
    write_duration,
)
from ebbline.sources.engines.dialect import Dialect, count_if, only_if
from ebbline.sources.scanner import AggregateRow, Probe

NOTHING, ONE = parse_amount(0), parse_amount(1)
EACH_ROW = "1"  # as `sum`, it counts the rows
_EXACT = Context(prec=100)


class Tolerance(StrictModel):
    tolerance: Allowance = NOTHING
    count_tolerance: Allowance | None = None


class Reconciliation(ComparisonCheck, Tolerance):
    type: Literal["reconciliation"]
    sum: NonEmptyText | None = None
    against_sum: NonEmptyText | None = None
    count: bool = True
    ratio: Number = ONE
    usual_rows: int | None = Field(None, ge=1)
    lateness: Duration = timedelta(0)
    fills_late: bool = False
    warn: Tolerance | None = None

    family = "reconciliation"
    limit_key = "tolerance"
    headline = "Reconciliation"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if not self.sum and (self.against_sum or not self.count):
            return "`against_sum` and `count: false` need `sum`"
        if (self.lateness and not dataset.time) or (self.fills_late and not self.lateness):
            return "`fills_late` needs `lateness`, which needs the dataset's `time`"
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
        judgements, other_rows = [], reading.denominator or 0
        if self.sum:
            here, there = (Decimal(reading.detail(name, str)) for name in ("sum", "source_sum"))
            judgements.append(self._compare("sum_differs", here, there, self.tolerance, other_rows))
        if self.count:
            # An absolute tolerance is in the sum's unit, and says nothing of rows.
            tolerance = self.count_tolerance or (self.tolerance if self.tolerance.is_share or not self.sum else NOTHING)
            here, there = Decimal(reading.numerator or 0), Decimal(other_rows)
            judgements.append(self._compare("count_differs", here, there, tolerance, other_rows))
        # The value is the first one's drift, so the limits are the first one's too.
        worst = max(judgements, key=lambda judgement: judgement.state == "fail")
        message = " ".join(judgement.message for judgement in judgements)
        if awaited := reading.count("awaited_keys"):
            message += f" That leaves out {words.count(awaited, 'key')} on one side only, which may yet come."
        return replace(judgements[0], state=worst.state, code=worst.code, message=message)

    def _compare(self, code: ReasonCode, here: Decimal, there: Decimal, tolerance: Amount, rows: int) -> Judgement:
        expected = _EXACT.multiply(there, self.ratio.value)
        drift, margin = _EXACT.subtract(here, expected), tolerance.of(expected)
        if self.usual_rows and 0 < rows < self.usual_rows:  # A share of fewer rows varies more.
            margin *= Fraction(math.sqrt(self.usual_rows / rows))
        failed = abs(Fraction(drift)) > margin
        message = self._describe(code, here, there, drift, tolerance, failed)
        judgement = by_limit(failed, code, message, lower=-float(margin), upper=float(margin))
        return replace(judgement, expected=0, details={"effect": float(drift / abs(expected))} if expected else {})

    def _describe(
        self, code: ReasonCode, here: Decimal, there: Decimal, drift: Decimal, tolerance: Amount, failed: bool
    ) -> str:
        ours, theirs = (self.sum, self.against_sum or self.sum) if code == "sum_differs" else (EACH_ROW, EACH_ROW)
        subject = "The row count" if ours == EACH_ROW else f"The sum of {ours}"
        other = self.against + (f" where {' '.join(self.against_where.split())}" if self.against_where else "")
        if here == there and not drift:
            return f"{subject} is {words.number(here)} on both sides."
        if ours == theirs:
            message = f"{subject} is {words.number(here)} here and {words.number(there)} in {other}"
        else:
            measure = "the row count" if theirs == EACH_ROW else f"the sum of {theirs}"
            message = f"{subject} is {words.number(here)} here, and {measure} is {words.number(there)} in {other}"
        if self.ratio != ONE:
            found = f"a ratio of {words.about(float(here / there))}; " if there else ""
            within = f", with the total off by at most {tolerance}" if tolerance.value else ""
            return f"{message} ({found}expected {self.ratio}{within})."
        sign = "+" if drift > 0 else ""
        share = f", {sign}{words.percent(drift / abs(there), 2)}" if there else ""
        message += f" ({sign}{words.number(drift)}{share}{describe_allowance(tolerance, drift)})."
        if failed and code == "count_differs" and 0 < here < there:
            return f"It has {words.percent(here / there)} of the rows of {other}. {message}"
        return message


class ReconciliationMetric(ComparisonMetric):
    check: Reconciliation

    identity_keys = ("against", "against_where", "sum", "against_sum", "fills_late")

    def identity(self) -> dict[str, object]:
        check, identity = self.check, super().identity()
        identity |= {"ratio": str(check.ratio)} if check.ratio != ONE else {}
        identity |= {"lateness": write_duration(check.lateness)} if check.lateness else {}
        return identity | ({"key": (check.key, check.against_key)} if check.fills_late else {})

    def other_columns(self, sql: Dialect) -> list[str]:
        return names_in(sql, self.check.against_sum or self.check.sum, self.check.against_where)

    def _summed(self, scope: Scope) -> tuple[SummedRows, SummedRows]:
        check = self.check
        there = check.against_where, check.against_sum or check.sum, check.against_key or check.key
        return SummedRows(scope.table, self.where, check.sum, check.key), SummedRows(self.other_table(scope), *there)

    def probe(self, scope: Scope) -> Probe:
        here, there = self._summed(scope)
        scope.scanner.of(there.table).plan(self.other_probe(scope, _aggregates(there)))
        return Probe(self.grouping(scope), _aggregates(here))

    def measure(self, scope: Scope) -> Readings:
        here = scope.recent_groups()
        there = self.other_groups(scope, _aggregates(self._summed(scope)[1]))
        keys = {key for groups in (here, there) for key, group in groups.items() if group["rows"]}
        keys |= {(period, "") for period in range(scope.recent.first, scope.recent.last + 1) if not self.by}
        readings = {
            key: self.gap_while_open(scope, key[0]) or self._read_groups(here.get(key, {}), there.get(key, {}))
            for key in keys
        }
        if not self.check.lateness:
            return readings
        sides = SummedSides(scope, *self._summed(scope))
        return {key: self._allow_for_lateness(scope, sides, key, reading) for key, reading in readings.items()}

    def _read_groups(self, here: AggregateRow, there: AggregateRow) -> Reading:
        rows, other_rows = (side.get("rows", 0) for side in (here, there))
        if not rows and not other_rows:
            return NO_ROWS
        if here.get("unusable") and not there.get("unusable"):
            return Reading(None, rows, other_rows, {"wrong_type": here["unusable"]})
        if unusable := here.get("unusable", 0) + there.get("unusable", 0):
            message = f"{self.check.sum} cannot be summed: {words.count(unusable, 'value')} are not finite numbers."
            return Reading(gap=("wrong_type", message))
        return self._reading(Total(rows, exact(here.get("sum") or 0)), Total(other_rows, exact(there.get("sum") or 0)))

    def _reading(self, here: Total, there: Total) -> Reading:
        ratio = self.check.ratio.value
        if not self.check.sum:
            return Reading(here.rows - ratio * there.rows, here.rows, there.rows)
        sums = {"sum": f"{here.amount:f}", "source_sum": f"{there.amount:f}"}
        return Reading(_EXACT.subtract(here.amount, _EXACT.multiply(ratio, there.amount)), here.rows, there.rows, sums)

    def _differs(self, reading: Reading) -> bool:
        return reading.value is not None and self.check.conclude(reading).state == "fail"

    def _allow_for_lateness(self, scope: Scope, sides: SummedSides, key: ReadingKey, reading: Reading) -> Reading:
        """Return another reading for a young period whose difference may be only a matter of time."""
        dataset = scope.table.dataset
        until = dataset.starts(key[0] + 1) + self.check.lateness
        is_read_again = dataset.newest_period(scope.now) - key[0] < dataset.revisit
        if scope.now >= until or not is_read_again or not self._differs(reading):
            return reading
        lagging = sides.lagging(key, lambda here, there: not self._differs(self._reading(here, there)))
        if lagging and not (scope.is_final and lagging == scope.table.name):
            cause = f"{lagging} has not caught up yet."
        elif not self.check.fills_late:
            return reading
        elif (keys := sides.by_key(key)) and len(keys.shared) > keys.on_one_side:
            shared = self._reading(*keys.shared_totals())
            return replace(shared, details={**shared.details, "awaited_keys": keys.on_one_side})
        else:
            cause = "Rows may still be on their way."
        message = f"{self.check.conclude(reading).message} {cause}"
        return Reading(gap=("pending", f"{message} It fails if they still differ at {words.moment(until)}."))

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        by_rows, (here, there) = super().subject(scope, period, reading), self._summed(scope)
        if not here.amount or (self.check.count and reading.numerator != reading.denominator):
            subject = by_rows
        else:
            column = scope.table.find(here.amount)
            subject = replace(
                by_rows,
                cause=cause_of("sum", column.name if column else None),
                kind="sum",
                total=f"SUM({scope.table.expression(here.amount)})",
                against_total=f"SUM({there.table.expression(there.amount)})",
                left_out=(here.amount,),
            )
        # Segments have ratios of their own, and late keys would be taken for the fault.
        return replace(subject, total="") if self.check.ratio != ONE or reading.count("awaited_keys") else subject

    def investigate(self, scope: Scope, key: ReadingKey) -> dict[str, object]:
        here, there = self._summed(scope)
        listed = self.listed_keys(scope, self._keys_that_differ(scope, key)) if self.check.key else {}
        rows = here.in_period(scope, *key)
        query = scope.for_people(rows)
        if listed.keys() == {"missing_here"} and len(here.key) == 1 and here.table.engine is there.table.engine:
            query = there.lacking_in(here, scope, *key)
        return {"query": query, **listed, "note": self._describe_swap(scope, key, rows) + describe_keys(listed)}

    def _describe_swap(self, scope: Scope, key: ReadingKey, rows: str) -> str:
        """Name the column whose sum is what this one's should be, if there is one."""
        table, (here, there) = scope.table, self._summed(scope)
        own = table.find(here.amount or "")
        others = [column for column in table.columns if column.numeric and column != own and not column.ambiguity]
        wanted = exact(self.other_groups(scope, _aggregates(there)).get(key, {}).get("sum") or 0)
        if not (own and others and wanted):
            return ""
        count, *sums = summarize(table, f"{table.relation} WHERE {rows}", (f"SUM({c.value})" for c in (own, *others)))
        fits = [math.isclose(total or 0, self.check.ratio.value * wanted, rel_tol=1e-6) for total in sums]
        if fits[0] or not any(fits) or count < LEAST_ROWS:
            return ""
        return describe_swap((own.name, others[fits.index(True) - 1].name))

    def _keys_that_differ(self, scope: Scope, key: ReadingKey) -> dict[str, list[str]]:
        """Compare the rows, or each key's total if the sides need not have as many rows."""
        (period, slice_key), (here, there) = key, self._summed(scope)
        if not self.check.count and (keys := SummedSides(scope, here, there).by_key(key)):
            return keys.differences(self.check.ratio.value)
        values, other_values = ((side.amount,) if side.amount else () for side in (here, there))
        return find_differences(*self.sides(scope, period, values, other_values, slice_key)).in_slice("")


def _aggregates(side: SummedRows) -> dict[str, str]:
    table, amount, where = side.table, side.amount, side.table.condition(side.where)
    aggregates = {"rows": count_if(where)}
    if amount:
        columns = [table.column(amount)] if table.find(amount) else table.mentioned(amount)
        aggregates["sum"] = f"SUM({only_if(table.expression(amount) or '', where)})"
        if flaws := [f"({sql})" for column in columns for sql in table.unusable(column).values()]:
            aggregates["unusable"] = count_if(where, " OR ".join(flaws))
    return aggregates
