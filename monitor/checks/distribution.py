"""The `distribution` check: a number's quantiles or a category's mix, against matching periods."""

import json
from collections import Counter, defaultdict
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.outcome import Judgement, Reading, Readings, exact
from monitor.checks.quantiles import quantile_probe
from monitor.config.values import Model, Share, Text, parse_amount
from monitor.sources.dialects import all_of, count_if
from monitor.sources.scanner import Grouping, Key, Probe

if TYPE_CHECKING:
    from baselines.distributions import Move

QUANTILES = {"median" if q == 50 else f"{q}th percentile": Fraction(q, 100) for q in (5, 10, 25, 50, 75, 90, 95)}
MAX_CATEGORIES = 50


class Shift(Model):
    min_effect: Share = parse_amount("15%")


class Distribution(Check, Shift):
    type: Literal["distribution"]
    column: Text
    categorical: bool = False
    warn: Shift | None = None

    family = "distribution"
    limit_keys = frozenset({"min_effect"})

    @property
    def learns(self) -> bool:
        return True

    def _is_mix(self, scope: Scope) -> bool:
        return self.categorical or not scope.table.column(self.column).numeric

    def probes(self, scope: Scope) -> list[Probe]:
        table, where = scope.table, scope.table.condition(self.where)
        grouping = self.grouping(scope)
        if self._is_mix(scope):
            return [
                Probe(Grouping(scope.span, tuple(dict.fromkeys((*self.by, self.column)))), {"rows": count_if(where)})
            ]
        usable = all_of(where, *(f"NOT ({sql})" for sql in table.unusable(table.column(self.column)).values()))
        probe = quantile_probe(Grouping(grouping.span, self.by, usable), table.quoted(self.column), QUANTILES)
        return [Probe(probe.grouping, probe.aggregates | {"rows": "COUNT(*)"})]

    def measure(self, scope: Scope) -> Readings:
        groups = {key: group for key, group in scope.read(self.probes(scope)[0]).items() if group["rows"]}
        if not self._is_mix(scope):
            return {
                key: Reading(
                    exact(group["median"]),
                    None,
                    group["rows"],
                    {"parts": {q: float(exact(group[q])) for q in QUANTILES}},
                )
                for key, group in groups.items()
            }
        mixes: dict[Key, Counter[str]] = defaultdict(Counter)
        for (period, name), group in groups.items():
            values = json.loads(name)
            own = json.dumps({column: values[column] for column in self.by}, ensure_ascii=False) if self.by else ""
            mixes[period, own]["null" if values[self.column] is None else str(values[self.column])] += group["rows"]
        return {key: _mix(counts) for key, counts in mixes.items()}

    def judge(self, reading: Reading, evidence: "Move | None") -> Judgement:
        if evidence is None:
            return Judgement("unknown", "learning", f"Still learning how {self.column} is distributed.")
        parts, usual, is_mix = reading.details["parts"], evidence.usual, "mix" in reading.details
        limit = max(evidence.noise, float(self.min_effect.value))
        details = {"effect": evidence.distance, "effect_limit": limit, "history": evidence.history}
        moved = (
            f"{'The mix' if is_mix else 'The distribution'} of "
            f"{self.column} moved by {words.percent(evidence.distance, 2)}"
        )
        message = f"{moved}; up to {words.percent(limit, 2)} is normal."
        if evidence.level_changed and (evidence.distance <= limit or evidence.told):
            return Judgement(
                "pass",
                "level_changed",
                f"{message} The baseline has moved to a new shape.",
                usual.get("median"),
                details=details,
            )
        if evidence.distance <= limit:
            return Judgement("pass", "within_band", message, None if is_mix else usual["median"], details=details)
        gaps = {name: abs(parts.get(name, 0) - usual[name]) for name in usual}
        named = sorted(gaps, key=lambda name: -gaps[name])[:3]
        if not is_mix and gaps["median"] > limit * abs(usual["median"]):
            named = list(dict.fromkeys(["median", *named]))[:3]
        say = words.percent if is_mix else words.about
        changes = "; ".join(
            f"{name} {say(parts.get(name, 0))}, usually {say(usual[name])}" for name in named if gaps[name]
        )
        return Judgement(
            "fail",
            "distribution_moved",
            f"{message} What moved: {changes}.",
            None if is_mix else usual["median"],
            details=details,
        )


def _mix(counts: Counter[str]) -> Reading:
    rows = counts.total()
    common = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_CATEGORIES]
    parts = {name: count / rows for name, count in common}
    if rest := rows - sum(count for _, count in common):
        parts["(all others)"] = rest / rows
    return Reading(None, None, rows, {"parts": parts, "mix": True})
