"""The `distribution` check: a number's quantiles or a category's mix, against matching periods."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.causes import few_valued_columns
from ebbline.checks.metrics.queries import quantile_probe
from ebbline.checks.metrics.ranks import OTHERS, RANK, by_rank
from ebbline.checks.rules.base import Baseline, Evidence, Judgement, Ladder, LearnedShape, Rule
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.observations import DistributionObservation, Observation
from ebbline.common.personal import is_personal_value, is_private
from ebbline.common.readings import Key, Reading, Readings, cause_of, exact
from ebbline.common.settings.values import Amount, Model, Share, Text, parse_amount
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.scanner import AggregateRow, Grouping, Probe
from ebbline_baselines.terms import DistributionDetection

QUANTILES = {"median" if q == 50 else f"{q}th percentile": Fraction(q, 100) for q in (5, 10, 25, 50, 75, 90, 95)}
MAX_CATEGORIES = 50


class DistributionLimits(Model):
    min_effect: Share = parse_amount("15%")


class Distribution(Check, DistributionLimits):
    type: Literal["distribution"]
    column: Text
    categorical: bool = False
    warn: DistributionLimits | None = None

    family = "distribution"
    may_lack_value = True

    @cached_property
    def baseline(self) -> Baseline:
        return LearnedShape(float((self.tighter or self).min_effect.value))

    def build_metric(self) -> Metric:
        return DistributionMetric(self.where, self.by, self.column, self.categorical)

    def build_rule(self) -> Rule:
        return SmallMove(self.column, self.min_effect)

    def subjects(self, scope: Scope, period: int, reading: Reading, evidence: Evidence) -> list[Subject]:
        if not isinstance(evidence, DistributionDetection):
            return []
        table, name = scope.table, scope.table.column(self.column).name
        if "mix" not in reading.details:
            mean = f"AVG({table.quoted(name)})"
            return [Subject(cause_of("mean", name), "mean", mean, where=self.where, left_out=(name,))]
        parts, usual = cast(dict[str, float], reading.details["parts"]), evidence.usual
        moved = max(usual, key=lambda part: (abs(parts.get(part, 0) - usual[part]), usual[part]))
        cause = cause_of("share", name, parts.get(moved, 0), usual[moved])
        if name in few_valued_columns(scope, period) and moved != OTHERS and not moved.startswith(RANK):
            cause["segment"] = {
                name: None
                if moved == "null"
                else table.from_text(name, moved.lower() if moved in ("True", "False") else moved)
            }
        return [Subject(cause, total="", where=self.where)]


@dataclass(frozen=True)
class DistributionMetric(Metric):
    column: str
    categorical: bool

    def stated(self) -> dict[str, object]:
        return {"type": "distribution", "column": self.column, "categorical": self.categorical or None}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, self.column

    def observe(self, reading: Reading) -> Observation:
        parts = cast(dict[str, float], reading.details["parts"])
        return DistributionObservation(super().observe(reading).value, parts, reading.denominator or 0)

    def _is_mix(self, scope: Scope) -> bool:
        return self.categorical or not scope.table.column(self.column).numeric

    def probe(self, scope: Scope) -> Probe:
        table, where = scope.table, scope.table.condition(self.where)
        grouping = self.grouping(scope)
        if self._is_mix(scope):
            by = tuple(dict.fromkeys((*self.by, self.column)))
            return Probe(Grouping(scope.span, by), {"rows": count_if(where)})
        usable = all_of(where, *(f"NOT ({sql})" for sql in table.unusable(table.column(self.column)).values()))
        probe = quantile_probe(Grouping(grouping.span, self.by, usable), table.quoted(self.column), QUANTILES)
        return Probe(probe.grouping, probe.aggregates | {"rows": "COUNT(*)"})

    def measure(self, scope: Scope) -> Readings:
        groups = {key: group for key, group in scope.read().items() if group["rows"]}
        if not self._is_mix(scope):
            return {key: _quantiles(group) for key, group in groups.items()}
        mixes: dict[Key, Counter[str]] = defaultdict(Counter)
        for (period, name), group in groups.items():
            values = json.loads(name)
            own = json.dumps({column: values[column] for column in self.by}, ensure_ascii=False) if self.by else ""
            mixes[period, own]["null" if values[self.column] is None else str(values[self.column])] += group["rows"]
        is_hidden = is_private(self.column, scope.redacted)
        return {key: _mix(_without_personal(counts, is_hidden)) for key, counts in mixes.items()}


@dataclass(frozen=True)
class SmallMove(Rule):
    column: str
    min_effect: Amount

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "min_effect", amounts_above(self.min_effect, widest)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if not isinstance(evidence, DistributionDetection):
            return Judgement("unknown", "learning", f"Still learning how {self.column} is distributed.")
        parts, usual = cast(dict[str, float], reading.details["parts"]), evidence.usual
        is_mix, limit = "mix" in reading.details, max(evidence.noise, float(self.min_effect.value))
        details = {"effect": evidence.distance, "effect_limit": limit, "history": evidence.history}
        expected, subject = (None, "The mix") if is_mix else (usual["median"], "The distribution")
        message = f"{subject} of {self.column} moved by {words.percent(evidence.distance, 2)}; "
        message += f"up to {words.percent(limit, 2)} is normal."
        if evidence.level_changed and (evidence.distance <= limit or evidence.welcomed):
            message += " The baseline has moved to a new shape."
            return Judgement("pass", "level_changed", message, expected, details=details)
        if evidence.distance <= limit:
            return Judgement("pass", "within_band", message, expected, details=details)
        gaps = {name: abs(parts.get(name, 0) - usual[name]) for name in usual}
        named = sorted(gaps, key=lambda name: -gaps[name])[:3]
        if not is_mix and gaps["median"] > limit * abs(usual["median"]):
            named = list(dict.fromkeys(["median", *named]))[:3]
        say = words.percent if is_mix else words.about
        moved = "; ".join(
            f"{name} {say(parts.get(name, 0))}, usually {say(usual[name])}" for name in named if gaps[name]
        )
        return Judgement("fail", "distribution_moved", f"{message} What moved: {moved}.", expected, details=details)


def _quantiles(group: AggregateRow) -> Reading:
    parts = {name: float(exact(group[name])) for name in QUANTILES}
    return Reading(exact(group["median"]), None, group["rows"], {"parts": parts})


def _without_personal(counts: Counter[str], is_hidden: bool) -> Counter[str]:
    personal = {name: rows for name, rows in counts.items() if is_hidden or is_personal_value(name)}
    return Counter({name: rows for name, rows in counts.items() if name not in personal} | by_rank(personal))


def _mix(counts: Counter[str]) -> Reading:
    rows = counts.total()
    common = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_CATEGORIES]
    parts = {name: count / rows for name, count in common}
    if rest := rows - sum(count for _, count in common):
        parts[OTHERS] = rest / rows
    return Reading(None, None, rows, {"parts": parts, "mix": True})
