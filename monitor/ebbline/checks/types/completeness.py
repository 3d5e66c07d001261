"""The `completeness` check: every key of another dataset is here too."""

from typing import Literal

from pydantic import Field

from ebbline.checks.comparison_check import ComparisonCheck, ComparisonMetric, describe_keys
from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.canonical import canonical_key, has_key
from ebbline.checks.metrics.comparing.keys import Differences, find_differences
from ebbline.checks.rules.base import Evidence, Judgement, by_limit, describe_allowance, least_share
from ebbline.common import words
from ebbline.common.readings import Reading, Readings, ratio, share_of
from ebbline.common.settings.values import Names
from ebbline.sources.engines.dialect import all_of, only_if


class Completeness(ComparisonCheck, Allow):
    type: Literal["completeness"]
    key: Names = Field(min_length=1)
    compare: Names = ()
    warn: Allow | None = None

    family = "completeness"
    unit = "share"
    measures_completeness = True

    def build_metric(self) -> Metric:
        return CompletenessMetric(self)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        matched = reading.numerator or 0
        keys = reading.denominator or 1
        failed = keys - matched > self.allow.of(keys)
        share = words.percent(ratio(matched, keys), 4)
        message = f"{matched:,} of {words.count(keys, 'key')} in {self.against} matched ({share})"
        message += f"{describe_allowance(self.allow, failed, 'may be unmatched')}.{describe_keys(reading.details)}"
        return by_limit(failed, "incomplete", message, lower=least_share(self.allow, keys))


class CompletenessMetric(ComparisonMetric):
    check: Completeness

    identity_keys = ("against", "against_where", "key", "against_key", "compare")

    def measure(self, scope: Scope) -> Readings:
        check = self.check
        other = self.other_table(scope)
        other_key = check.against_key or check.key
        key = canonical_key(other, other_key, scope.table, check.key, scope.now)
        key = only_if(key, other.condition(check.against_where))
        totals = self.other_groups(scope, {"keys": f"COUNT(DISTINCT {key})"})
        readings: Readings = {}
        for period in range(scope.recent.first, scope.recent.last + 1):
            expected = {name: group["keys"] for (at, name), group in totals.items() if at == period and group["keys"]}
            if gap := self.gap_while_open(scope, period):
                readings[period, ""] = gap
            elif expected:
                here, there = self.sides(scope, period, check.compare, check.compare)
                there = there._replace(where=all_of(there.where, *has_key(other, other_key)))
                differences = find_differences(here, there, self.by)
                for name, keys in expected.items():
                    readings[period, name] = self._reading(scope, differences, name, keys)
        return readings

    def _reading(self, scope: Scope, differences: Differences, slice_key: str, keys: int) -> Reading:
        listed = self.listed_keys(scope, differences.in_slice(slice_key))
        unmatched = sum(listed[kind]["count"] for kind in ("missing_here", "differing") if kind in listed)
        if "differing" in listed:
            listed["differing"]["columns"] = [column for column, rows in differences.columns.most_common() if rows]
        return share_of(keys - unmatched, keys, listed)
