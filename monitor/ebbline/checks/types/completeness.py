"""The `completeness` check: every key of another dataset is here too."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from ebbline.checks.keys import Allow, Comparison
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.canonical import canonical, joined
from ebbline.checks.comparison_check import Compared, describe
from ebbline.checks.metrics.differences import differences
from ebbline.checks.rules.allowance import Allowed
from ebbline.checks.rules.base import Evidence, Judgement, Rule, allowed, by_limit
from ebbline.common import words
from ebbline.common.readings import Reading, Readings, ratio
from ebbline.common.settings.values import Names
from ebbline.sources.engines.dialect import all_of, only_if


class Completeness(Comparison, Allow):
    type: Literal["completeness"]
    key: Names = Field(min_length=1)
    compare: Names = ()
    warn: Allow | None = None

    family = "completeness"
    unit = "share"
    measures_completeness = True

    def build_metric(self) -> Metric:
        return KeysMatched(
            self.where, self.by, self.against, self.against_where, self.key, self.against_key, self.compare
        )

    def build_rule(self) -> Rule:
        return UnmatchedAllowed(self.allow, self.against)


@dataclass(frozen=True)
class KeysMatched(Compared):
    compare: tuple[str, ...]

    def stated(self) -> dict[str, object]:
        keys = {"key": self.key, "against_key": self.against_key or None, "compare": self.compare or None}
        return {"type": "completeness", "against": self.against, "against_where": self.against_where, **keys}

    def measure(self, scope: Scope) -> Readings:
        table, other, readings = scope.table, scope.session.table(self.against), {}
        pairs = zip(self.against_key or self.key, self.key, strict=True)
        parts = [canonical(other, name, table, twin, scope.now) for name, twin in pairs]
        complete = [f"{other.key(name)} IS NOT NULL" for name in self.against_key or self.key]
        key = only_if(other.sql("exact", joined(other, parts)), other.condition(self.against_where), *complete)
        totals = self.other_groups(scope, {"keys": f"COUNT(DISTINCT {key})"})
        for period in range(scope.recent.first, scope.recent.last + 1):
            if waiting := self.still_open(scope, period):
                readings[period, ""] = waiting
            elif slices := {
                name: own["keys"] for (index, name), own in totals.items() if index == period and own["keys"]
            }:
                here, source = self.sides(scope, period, self.compare, self.compare)
                found = differences(here, source._replace(where=all_of(source.where, *complete)), self.by)
                for name, keys in slices.items():
                    listed = self.listed_keys(scope, found.of(name))
                    matched = keys - sum(listed[k]["count"] for k in ("missing_here", "differing") if k in listed)
                    if "differing" in listed:
                        listed["differing"]["columns"] = [column for column, _ in (+found.columns).most_common()]
                    readings[period, name] = Reading(ratio(matched, keys), matched, keys, listed)
        return readings


class UnmatchedAllowed(Allowed):
    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        matched, keys = reading.numerator or 0, reading.denominator or 1
        failed, share = keys - matched > self.allow.of(keys), words.percent(ratio(matched, keys), 4)
        message = f"{matched:,} of {words.count(keys, 'key')} in {self.subject} matched ({share})"
        message += allowed(self.allow, failed).replace("allowed", "may be unmatched") + "." + describe(reading.details)
        return by_limit(failed, "incomplete", message, lower=float(1 - self.allow.of(keys) / keys))
