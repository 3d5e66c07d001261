"""The checks that dbt makes: a build, a test, or a source's freshness. `ebbline dbt` adds them."""

from dataclasses import dataclass
from typing import Literal, Self, TypedDict, cast

from pydantic import model_validator

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric
from ebbline.checks.rules.base import Evidence, Judgement, Rule
from ebbline.common.readings import Reading
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Text
from ebbline_router.terms import State


class ReportedOutcome(TypedDict):
    state: State
    code: ReasonCode
    message: str
    warns: bool


class DbtCheck(Check):
    type: Literal["dbt"]
    node: Text

    is_reported = True
    may_lack_value = True

    @model_validator(mode="after")
    def _as_dbt_made_it(self) -> Self:
        if self.by or self.where:
            raise ValueError("dbt makes this check, so it takes no `by` or `where`")
        return self

    def build_metric(self) -> Metric:
        return ReportedMetric(None, (), self.node)

    def build_rule(self) -> Rule:
        return AsReported()


@dataclass(frozen=True)
class ReportedMetric(Metric):
    node: str

    extent = "current_state"

    def stated(self) -> dict[str, object]:
        return {"type": "dbt", "node": self.node}


class AsReported(Rule):
    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        said = cast(ReportedOutcome, reading.details["dbt"])
        return Judgement(
            said["state"],
            said["code"],
            said["message"],
            upper=0.0 if said["code"] == "test_failed" else None,
            at_most_warn=said["warns"],
        )
