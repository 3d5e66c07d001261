"""The `metric` check: any aggregate, or a pushed value."""

import math
import re
from decimal import Decimal
from typing import Literal, cast

from sqlglot import exp

from ebbline.checks.level_check import LevelCheck
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.causes.aggregates import parts_of
from ebbline.checks.rules.base import LearnedBand
from ebbline.common import words
from ebbline.common.errors import ReasonCode, Unmeasurable
from ebbline.common.readings import NO_ROWS, Reading, Readings, cause_of, exact
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import NonEmptyText
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.scanner import AggregateRow, Grouping, Probe
from ebbline_baselines.terms import Effect

PLAIN_AGGREGATES = exp.Sum | exp.Avg | exp.Min | exp.Max | exp.Count | exp.Stddev | exp.StddevSamp | exp.StddevPop
MEAN = re.compile(r"\b(avg|mean|median)\s*\(|/.*\b(count|sum)\w*\s*\(", re.IGNORECASE | re.DOTALL)
LONGEST_SHOWN_SQL = 40


class MetricCheck(LevelCheck):
    type: Literal["metric"]
    sql: NonEmptyText | None = None

    takes_pushes = True

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if dataset.pushed:
            return "a pushed metric takes no `sql`" if self.sql else None
        return None if self.sql else "the key 'sql' is required: an aggregate, such as avg(amount)"

    def build_metric(self) -> Metric:
        return AggregateMetric(self)

    def band(self, effect: Effect) -> LearnedBand:
        counts = not self.sql or self.sql.lower().lstrip().startswith(("count", "sum"))
        return LearnedBand(effect, self.direction, counts, is_mean=bool(MEAN.search(self.sql or "")))

    def describe_value(self, value: Decimal) -> str:
        subject = " ".join(self.sql.split()) if self.sql and len(self.sql) <= LONGEST_SHOWN_SQL else "The value"
        return f"{subject} is {words.number(value)}"


class AggregateMetric(Metric):
    check: MetricCheck

    identity_keys = ("sql",)

    def probe(self, scope: Scope) -> Probe:
        table, sql = scope.table, self.check.sql
        assert sql  # a pushed value is never measured
        grouping = self.grouping(scope)
        tree = table.sql.parse(sql)
        where = table.condition(self.where)
        if not tree.find(exp.AggFunc, exp.Anonymous, exp.Select):
            raise Unmeasurable("invalid_sql", f"{sql!r} is not an aggregate, such as avg(amount).")
        value = table.sql.embed(sql)
        if where and (filtered := _filtered(tree.copy(), where, table.sql.name)):
            value = filtered
        elif where:  # it needs a scan of its own
            grouping = Grouping(scope.span, self.by, where)
            where = None
        aggregates = {"value": value, "rows": count_if(where)}
        summed = {node.this.name for node in tree.find_all(exp.Sum, exp.Avg) if isinstance(node.this, exp.Column)}
        for column in table.mentioned(sql):
            if column.kind == "string" and column.name in summed and table.sql.refuses_text_sums:
                raise Unmeasurable("wrong_type", f"{column.name} holds text, not numbers. Cast it in `sql`.")
            if column.kind == "unknown" and tree.find(exp.Sum, exp.Avg):  # a text file's empty column has no type
                raise Unmeasurable("no_rows", f"{column.name} has no values to measure.")
            for flaw, condition in table.unusable(column).items():
                aggregates[f"{flaw} {column.name}"] = count_if(where, condition)
        return Probe(grouping, aggregates)

    def measure(self, scope: Scope) -> Readings:
        return {key: self._reading(group) for key, group in scope.read().items() if group["rows"] or not self.by}

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        table, sql = scope.table, self.check.sql
        assert sql
        names = tuple(column.name for column in table.mentioned(sql))
        cause = cause_of("value", names[0] if names else None)
        return Subject(cause, *parts_of(table.sql, sql), where=self.where, left_out=names)

    def _reading(self, group: AggregateRow) -> Reading:
        value = group.pop("value")
        if not (rows := group.pop("rows")):
            return NO_ROWS
        for name, count in group.items():
            if count:
                flaw, _, column = name.partition(" ")
                message = f"{column} has {words.count(count, 'value')} that {'is' if count == 1 else 'are'} not "
                message += f"{'finite' if flaw == 'non_finite' else 'of its type'}, so the metric would mislead."
                return Reading(denominator=rows, details={flaw: count}, gap=(cast(ReasonCode, flaw), message))
        sql = self.check.sql
        if value is None or not (number := exact(value)).is_finite():
            return Reading(denominator=rows, gap=("no_value", f"{sql} gives {'null' if value is None else value}."))
        if math.isinf(float(value)):
            return Reading(denominator=rows, gap=("non_finite", f"{sql} gives a number too large to judge."))
        return Reading(number, denominator=rows)


def _filtered(tree: exp.Expr, where: str, dialect: str) -> str | None:
    """Move a `where` inside each aggregate, so that it can share a scan. Return None if that might change it."""
    aggregates = list(tree.find_all(exp.AggFunc))
    plain = all(isinstance(node, PLAIN_AGGREGATES | exp.Median) for node in aggregates)
    if tree.find(exp.Anonymous, exp.Select, exp.Window) or not plain:
        return None
    for node in aggregates:
        distinct = isinstance(node.this, exp.Distinct)
        if node.this is None or (distinct and len(node.this.expressions) > 1):
            return None
        argument = node.this.expressions[0] if distinct else node.this
        value = exp.Literal.number(1) if isinstance(argument, exp.Star) else argument.copy()
        argument.replace(exp.Case(ifs=[exp.If(this=exp.Var(this=where), true=value)]))
    return f"({tree.sql(dialect, comments=False)})"
