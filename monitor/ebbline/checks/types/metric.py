"""The `metric` check: any aggregate, or a pushed value."""

import math
import re
from dataclasses import dataclass
from typing import Literal, cast

from sqlglot import exp

from ebbline.checks.keys import Level
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.rules.base import Rule
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import NO_ROWS, Reading, Readings, cause_of, exact
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Text
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.scanner import AggregateRow, Grouping, Probe

PLAIN_AGGREGATES = exp.Sum | exp.Avg | exp.Min | exp.Max | exp.Count | exp.Stddev | exp.StddevSamp | exp.StddevPop
MEAN = re.compile(r"\b(avg|mean|median)\s*\(|/.*\b(count|sum)\w*\s*\(", re.IGNORECASE | re.DOTALL)


class MetricCheck(Level):
    type: Literal["metric"]
    sql: Text | None = None

    takes_pushes = True

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if dataset.pushed:
            return "a pushed metric takes no `sql`" if self.sql else None
        return None if self.sql else "the key 'sql' is required: an aggregate, such as avg(amount)"

    def is_count(self) -> bool:
        return not self.sql or self.sql.lower().lstrip().startswith(("count", "sum"))

    def is_mean(self) -> bool:
        return bool(MEAN.search(self.sql or ""))

    def build_metric(self) -> Metric:
        return Aggregate(self.where, self.by, self.sql)

    def build_rule(self) -> Rule:
        return self.level_rule(" ".join(self.sql.split()) if self.sql and len(self.sql) <= 40 else "The value")


@dataclass(frozen=True)
class Aggregate(Metric):
    sql: str | None  # None for a pushed value

    def stated(self) -> dict[str, object]:
        return {"type": "metric", "sql": self.sql}

    def probe(self, scope: Scope) -> Probe:
        assert self.sql
        table, grouping = scope.table, self.grouping(scope)
        tree, where = table.sql.parse(self.sql), table.condition(self.where)
        if not tree.find(exp.AggFunc, exp.Anonymous, exp.Select):
            raise Unmeasurable("invalid_sql", f"{self.sql!r} is not an aggregate, such as avg(amount).")
        value = table.sql.embed(self.sql)
        if where and (filtered := _filtered(tree.copy(), where, table.sql.name)):
            value = filtered
        elif where:
            grouping, where = Grouping(scope.span, self.by, where), None
        aggregates = {"value": value, "rows": count_if(where)}
        summed = {node.this.name for node in tree.find_all(exp.Sum, exp.Avg) if isinstance(node.this, exp.Column)}
        for column in table.mentioned(self.sql):
            if column.kind == "string" and column.name in summed and table.sql.refuses_text_sums:
                raise Unmeasurable("wrong_type", f"{column.name} holds text, not numbers. Cast it in `sql`.")
            if column.kind == "unknown" and tree.find(exp.Sum, exp.Avg):  # a text file's empty column has no type
                raise Unmeasurable("no_rows", f"{column.name} has no values to measure.")
            aggregates |= {
                f"{flaw} {column.name}": count_if(where, sql) for flaw, sql in table.unusable(column).items()
            }
        return Probe(grouping, aggregates)

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read()
        return {key: self._reading(group) for key, group in groups.items() if group["rows"] or not self.by}

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        assert self.sql
        tree, names = scope.table.sql.parse(self.sql), tuple(column.name for column in scope.table.mentioned(self.sql))
        adds_up = isinstance(tree, exp.Sum | exp.Count)
        total, cause = scope.table.sql.embed(self.sql), cause_of("value", next(iter(names), None))
        return Subject(cause, "sum" if adds_up else "mean", total, where=self.where, left_out=names)

    def _reading(self, group: AggregateRow) -> Reading:
        value, rows = group.pop("value"), group.pop("rows")
        if not rows:
            return NO_ROWS
        for name, count in group.items():
            if count:
                flaw, _, column = name.partition(" ")
                cause = f"{column} has {words.count(count, 'value')} that {'is' if count == 1 else 'are'} not "
                cause += "finite" if flaw == "non_finite" else "of its type"
                return Reading(
                    None, None, rows, {flaw: count}, (cast(ReasonCode, flaw), f"{cause}, so the metric would mislead.")
                )
        if value is None or not exact(value).is_finite():
            said = f"{self.sql} gives {'null' if value is None else value}."
            return Reading(denominator=rows, gap=("no_value", said))
        if math.isinf(float(value)):
            return Reading(denominator=rows, gap=("non_finite", f"{self.sql} gives a number too large to judge."))
        return Reading(exact(value), denominator=rows)


def _filtered(tree: exp.Expr, where: str, dialect: str) -> str | None:
    """Move a `where` inside each aggregate, so that the metric can share a scan. None if that might change it."""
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
