"""The `watch` check: learns a whole table, and says what in it has changed."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.profiling.metric import WholeTable
from ebbline.checks.metrics.profiling.traits import Watched, level, traits, watched
from ebbline.checks.rules.base import Baseline, Evidence, LearnedTable, Rule
from ebbline.checks.rules.shifts import NoShift, cause_from, unit_hint
from ebbline.common.readings import Reading
from ebbline.common.settings.values import Model, Names, Share, parse_amount
from ebbline.common.words import fold
from ebbline_baselines.watch.terms import Shift, TableDetection, least_of_size


class LeastShare(Model):
    min_effect: Share = parse_amount("0.5%")


class Watch(Check, LeastShare):
    type: Literal["watch"]
    ignore: Names = ()
    segments: Names | None = None
    warn: LeastShare | None = None

    family = "distribution"
    may_lack_value = True

    @model_validator(mode="after")
    def _whole_table(self) -> Self:
        if self.by:
            raise ValueError("`watch` gives one result for the table, so it takes no `by`; use `segments`")
        return self

    @cached_property
    def baseline(self) -> Baseline:
        return LearnedTable(float((self.tighter or self).min_effect.value))

    def build_metric(self) -> Metric:
        return WholeTable(self.where, (), self.ignore, self.segments)

    def build_rule(self) -> Rule:
        return NoShift(self.min_effect)

    def subjects(self, scope: Scope, period: int, reading: Reading, evidence: Evidence) -> list[Subject]:
        shifts = evidence.shifts if isinstance(evidence, TableDetection) else []
        least = (self.tighter or self).min_effect.value
        return [self._subject(scope, shift) for shift in shifts if shift.leads and shift.effect > least]

    def _subject(self, scope: Scope, shift: Shift) -> Subject:
        cause, name, table = cause_from(shift), shift.signal.column, scope.table
        known = Subject(cause, total="", where=self.where, left_out=(*self.ignore, *filter(None, [name])))
        known = replace(known, clearest_in=shift.clearest_in, least_explained=0.97 * (cause["what"] == "new_value"))
        asked_for = (table.column(each).name for each in self.segments or () if fold(each) not in scope.redacted)
        known = replace(known, hint=unit_hint(shift.factor), asked_for=tuple(asked_for))
        if not name or cause["what"] == "share":
            return known
        column, placed = (
            watched(table, table.column(name), scope.now),
            bool(cause["segment"]) or shift.replaces is not None,
        )
        if shift.signal.what == "level":
            return (
                known if placed else replace(known, kind="mean", total=f"AVG({level(table.sql, column, column.value)})")
            )
        if shift.signal.what == "repeats":
            return replace(known, kind="share", total=f"COUNT({column.value}) - COUNT(DISTINCT {table.key(name)})")
        if not (condition := _condition(scope, column, shift)):
            return known
        return replace(known, shown=condition) if placed else replace(known, kind="share", total=condition, marks=True)


def _condition(scope: Scope, column: Watched, shift: Shift) -> str | None:
    """For the rows that a signal counts."""
    sql, signal = scope.table.sql, shift.signal
    value = scope.table.quoted(column.name) if column.scale == "number" else column.value
    if signal.what == "value":
        return scope.table.in_slice(json.dumps({column.name: signal.of}))
    if signal.what == "size":
        size = sql("length", value) if column.scale == "text" else f"ABS({value})"
        least = f"{least_of_size(int(signal.of or 0), column.scale):.6g}"
        return f"{size} >= {least}" if shift.value > shift.expected else f"{size} > 0 AND {size} < {least}"
    own = {"null": scope.table.is_null(scope.table.column(column.name)), "unreadable": column.unreadable}
    return (own | traits(sql, column, value)).get(signal.what)
