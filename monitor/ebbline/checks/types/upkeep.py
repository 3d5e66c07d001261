"""The two checks that Ebbline makes of its own records. Nobody writes them, and the gates judge them."""

from typing import Literal

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric

PUBLISHED_TO, QUARANTINE_FOR = "published_to_", "quarantine_for_"  # their names, before that of the consumer


class UpkeepCheck(Check):
    family = "freshness"

    def build_metric(self) -> Metric:
        return UpkeepMetric(self)


class PublishedAge(UpkeepCheck):
    type: Literal["published_age"]

    unit = "seconds"


class ReviewDeadline(UpkeepCheck):
    type: Literal["quarantine_review"]


class UpkeepMetric(Metric):
    extent = "current_state"
