"""The `dbt` check: a result that dbt reports of a build, a test or a source's freshness. `ebbline dbt` adds it."""

from typing import Literal, TypedDict

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Reading
from ebbline.common.settings.values import NonEmptyText
from ebbline_router.terms import State


class ReportedOutcome(TypedDict):
    state: State
    code: ReasonCode
    message: str
    warns: bool


class DbtCheck(Check):
    type: Literal["dbt"]
    node: NonEmptyText

    is_reported = True
    may_lack_value = True
    refused_keys = dict.fromkeys(("by", "where"), "dbt makes this check, so it takes no `by` or `where`")

    def build_metric(self) -> Metric:
        return DbtMetric(self)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        outcome = reading.detail("dbt", ReportedOutcome)
        upper = 0.0 if outcome["code"] == "test_failed" else None
        return Judgement(
            outcome["state"],
            outcome["code"],
            outcome["message"],
            upper=upper,
            at_most="warn" if outcome["warns"] else "critical",
        )


class DbtMetric(Metric):
    identity_keys = ("node",)
    extent = "current_state"
