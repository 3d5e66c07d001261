"""The two checks that Ebbline makes of its own records. Nobody writes them, and the gates judge them."""

from typing import Literal

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric
from ebbline.checks.rules.base import Rule


class Upkeep(Check):
    family = "freshness"

    def build_metric(self) -> Metric:
        return OwnRecords(None, ())

    def build_rule(self) -> Rule:
        return Rule()


class PublishedAge(Upkeep):
    type: Literal["published_age"]

    unit = "seconds"


class ReviewDeadline(Upkeep):
    type: Literal["quarantine_review"]


class OwnRecords(Metric):
    extent = "current_state"
