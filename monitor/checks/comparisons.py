"""Checks against another dataset that should hold the same: `completeness` by key, `reconciliation` by totals."""

from decimal import Context, Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.differences import Side, canonical, differences, joined
from monitor.checks.outcome import NO_ROWS, Judgement, Key, Reading, Readings, exact, ratio
from monitor.checks.rows import Allow, allowed
from monitor.config.values import Allowance, Amount, Model, Names, Text, parse_amount
from monitor.errors import Unmeasurable
from monitor.sources.dialects import all_of, count_if, only_if
from monitor.sources.scanner import Grouping, Groups, Probe, Scanner, Span
from monitor.sources.table import Table

if TYPE_CHECKING:
    from monitor.config.model import Dataset

LISTED = 50
_EXACT = Context(prec=100)
KINDS = {
    "missing_here": "missing here",
    "missing_in_source": "missing in source",
    "differing": "differing",
    "repeated": "repeated",
}


class Comparison(Check):
    against: Text
    against_where: Text | None = None
    key: Names = ()
    against_key: Names = ()

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        if against is None:
            return None
        same_rows = ("source", "table", "query", "file", "time", "timezone", "stored_timezone")
        if against is dataset or (
            all(getattr(against, k) == getattr(dataset, k) for k in same_rows) and not self._reads_differently()
        ):
            return f"{self.against} is the same table, and a table always agrees with itself"
        if dataset.timed != against.timed or (dataset.timed and dataset.period != against.period):
            return f"both datasets need a `time` and the same `period`, or neither; {self.against} differs"
        if self.against_key and len(self.against_key) != len(self.key):
            return "`against_key` must name as many columns as `key`"
        return None

    def _reads_differently(self) -> bool:
        return self.where != self.against_where

    def other_groups(self, scope: Scope, aggregates: dict[str, str]) -> Groups:
        other = scope.catalogue.table(self.against)
        span = Span(scope.recent.first, scope.recent.last, whole=not other.dataset.time)
        return Scanner(other).read(Probe(Grouping(span, self.by), aggregates))

    def still_open(self, scope: Scope, period: int) -> Reading | None:
        datasets = (scope.table.dataset, scope.catalogue.config.datasets[self.against])
        if (closes := max(dataset.closes(period) for dataset in datasets)) <= scope.now or not datasets[0].timed:
            return None
        return Reading(gap=("period_open", f"The period is open on one side until {words.moment(closes)}."))

    def sides(
        self, scope: Scope, period: int, own: tuple[str, ...], other: tuple[str, ...], slice_key: str = ""
    ) -> tuple[Side, Side]:
        def side(table: Table, where: str | None, key: tuple[str, ...], values: tuple[str, ...]) -> Side:
            rows = all_of(scope.window(table, period), table.condition(where), table.in_slice(slice_key))
            return Side(table, rows, key, values, scope.now)

        source = scope.catalogue.table(self.against)
        return side(scope.table, self.where, self.key, own), side(
            source, self.against_where, self.against_key or self.key, other
        )


def _listed(found: dict[str, list[str]]) -> dict[str, Any]:
    return {kind: {"count": len(keys), "keys": keys[:LISTED]} for kind, keys in found.items()}


def describe(listed: dict[str, Any]) -> str:
    parts = [
        f"{listed[k]['count']:,} {word} ({', '.join(listed[k]['keys'][:3])}{', ...' * (listed[k]['count'] > 3)})"
        for k, word in KINDS.items()
        if k in listed
    ]
    return f" Keys: {'; '.join(parts)}." if parts else ""


class Completeness(Comparison, Allow):
    type: Literal["completeness"]
    key: Names = Field(min_length=1)
    compare: Names = ()
    warn: Allow | None = None

    family = "completeness"
    limit_keys = frozenset({"allow"})

    def measure(self, scope: Scope) -> Readings:
        table, other, readings = scope.table, scope.catalogue.table(self.against), {}
        pairs = zip(self.against_key or self.key, self.key, strict=True)
        key = other.sql(
            "exact", joined(other, [canonical(other, name, table, twin, scope.now) for name, twin in pairs])
        )
        complete = [f"{other.key(name)} IS NOT NULL" for name in self.against_key or self.key]
        totals = self.other_groups(
            scope, {"keys": f"COUNT(DISTINCT {only_if(key, other.condition(self.against_where), *complete)})"}
        )
        for period in range(scope.recent.first, scope.recent.last + 1):
            if waiting := self.still_open(scope, period):
                readings[period, ""] = waiting
            elif slices := {
                name: total["keys"] for (index, name), total in totals.items() if index == period and total["keys"]
            }:
                here, source = self.sides(scope, period, self.compare, self.compare)
                found = differences(here, source._replace(where=all_of(source.where, *complete)), self.by)
                for name, keys in slices.items():
                    listed = _listed(found.of(name))
                    matched = keys - sum(
                        listed.get(kind, {"count": 0})["count"] for kind in ("missing_here", "differing")
                    )
                    readings[period, name] = Reading(ratio(matched, keys), matched, keys, listed)
        return readings

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        matched, keys = reading.numerator or 0, reading.denominator or 1
        failed = keys - matched > self.allow.of(keys)
        message = (
            f"{matched:,} of {words.count(keys, 'key')} in {self.against} "
            f"matched ({words.percent(ratio(matched, keys), 4)})"
        )
        message += allowed(self.allow, failed).replace("allowed", "may be unmatched") + "." + describe(reading.details)
        return Judgement(
            "fail" if failed else "pass",
            "incomplete" if failed else "within_limits",
            message,
            lower=float(1 - self.allow.of(keys) / keys),
        )


class Tolerance(Model):
    tolerance: Allowance = parse_amount(0)
    count_tolerance: Allowance | None = None


class Reconciliation(Comparison, Tolerance):
    type: Literal["reconciliation"]
    sum: Text | None = None
    against_sum: Text | None = None
    count: bool = True
    warn: Tolerance | None = None

    family = "reconciliation"
    limit_keys = frozenset({"tolerance", "count_tolerance", "count", "key", "against_key"})

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        if not self.sum and (self.against_sum or not self.count):
            return "`against_sum` and `count: false` need `sum`"
        return super().misfit(dataset, against)

    def _reads_differently(self) -> bool:
        return super()._reads_differently() or self.against_sum not in (None, self.sum)

    def _totals(self, table: Table, where: str | None, amount: str | None) -> dict[str, str]:
        where = table.condition(where)
        totals = {"rows": count_if(where)}
        if amount:
            columns = [table.column(amount)] if table.find(amount) else table.mentioned(amount)
            flaws = " OR ".join(f"({sql})" for column in columns for sql in table.unusable(column).values())
            totals |= {"sum": f"SUM({only_if(table.expression(amount) or '', where)})"}
            totals |= {"unusable": count_if(where, flaws)} if flaws else {}
        return totals

    def probes(self, scope: Scope) -> list[Probe]:
        return [Probe(self.grouping(scope), self._totals(scope.table, self.where, self.sum))]

    def measure(self, scope: Scope) -> Readings:
        own = {key: group for key, group in scope.read(self.probes(scope)[0]).items() if key[0] >= scope.recent.first}
        totals = self._totals(scope.catalogue.table(self.against), self.against_where, self.against_sum or self.sum)
        other = self.other_groups(scope, totals)
        keys = {key for groups in (own, other) for key, group in groups.items() if group["rows"]}
        keys |= {(period, "") for period in range(scope.recent.first, scope.recent.last + 1) if not self.by}
        return {
            key: self.still_open(scope, key[0]) or self._reading(own.get(key, {}), other.get(key, {})) for key in keys
        }

    def _reading(self, here: dict[str, Any], there: dict[str, Any]) -> Reading:
        rows, source_rows = here.get("rows", 0), there.get("rows", 0)
        if not rows and not source_rows:
            return NO_ROWS
        if here.get("unusable") and not there.get("unusable"):
            return Reading(None, rows, source_rows, {"wrong_type": here["unusable"]})
        if unusable := here.get("unusable", 0) + there.get("unusable", 0):
            return Reading(
                gap=(
                    "wrong_type",
                    f"{self.sum} cannot be summed: {words.count(unusable, 'value')} are not finite numbers.",
                )
            )
        if not self.sum:
            return Reading(Decimal(rows - source_rows), rows, source_rows)
        own, source = exact(here.get("sum") or 0), exact(there.get("sum") or 0)
        return Reading(
            _EXACT.subtract(own, source), rows, source_rows, {"sum": f"{own:f}", "source_sum": f"{source:f}"}
        )

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        if unusable := reading.details.get("wrong_type"):
            cause = (
                f"{self.sum} is not a finite number in {words.count(unusable, 'row')} here, "
                f"and in none of {self.against}."
            )
            return Judgement("fail", "wrong_type", cause)
        by_count = self.count_tolerance or (
            self.tolerance if self.tolerance.is_share or not self.sum else parse_amount(0)
        )
        compared: list[tuple[str, str, Decimal, Decimal, Amount]] = []
        if self.sum:
            sums = Decimal(reading.details["sum"]), Decimal(reading.details["source_sum"])
            compared.append(("sum_differs", f"The sum of {self.sum}", *sums, self.tolerance))
        if self.count:
            compared.append(
                (
                    "count_differs",
                    "The row count",
                    Decimal(reading.numerator or 0),
                    Decimal(reading.denominator or 0),
                    by_count,
                )
            )
        failed, sentences = [], []
        for code, subject, own, source, limit in compared:
            drift = _EXACT.subtract(own, source)
            share = f", {'+' * (drift > 0)}{words.percent(drift / abs(source), 2)}" if source else ""
            differs = (
                f"{words.number(own)} here and {words.number(source)} in {self.against} "
                f"({'+' * (drift > 0)}{words.number(drift)}{share}{allowed(limit, drift)})"
            )
            sentences.append(f"{subject} is {differs if drift else f'{words.number(own)} on both sides'}.")
            failed += [code] if abs(Fraction(drift)) > limit.of(source) else []
        _, _, own, source, limit = compared[0]
        margin, details = float(limit.of(source)), {"effect": float((own - source) / abs(source))} if source else {}
        return Judgement(
            "fail" if failed else "pass",
            next(iter(failed), "within_limits"),
            " ".join(sentences),
            0,
            -margin,
            margin,
            details=details,
        )

    def investigate(self, scope: Scope, key: Key) -> dict[str, Any]:
        if not self.key:
            return {}
        own, other = ((amount,) if amount else () for amount in (self.sum, self.against_sum or self.sum))
        try:
            listed = _listed(differences(*self.sides(scope, key[0], own, other, key[1])).of(""))
        except Unmeasurable as error:
            return {"note": f" {error}"}
        return listed | {"note": describe(listed)}
