"""The `completeness` check: every key of another dataset is here too."""

from typing import Any, Literal

from pydantic import Field

from monitor import words
from monitor.checks.base import Scope
from monitor.checks.comparison import Comparison, describe, listed_keys
from monitor.checks.differences import canonical, differences, joined
from monitor.checks.outcome import Judgement, Reading, Readings, ratio
from monitor.checks.rows import Allow, allowed
from monitor.config.values import Names
from monitor.sources.dialects import all_of, only_if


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
                    listed = listed_keys(found.of(name))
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
