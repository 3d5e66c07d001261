"""The `volume` check: a period's row count."""

from decimal import Decimal
from typing import Literal

from ebbline.checks.level_check import LevelCheck
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.common import words
from ebbline.common.readings import Reading, Readings, cause_of
from ebbline.sources.scanner import Probe


class Volume(LevelCheck):
    type: Literal["volume"]

    headline = "Volume"
    takes_pushes = True

    def build_metric(self) -> Metric:
        return VolumeMetric(self)

    def describe_value(self, value: Decimal) -> str:
        return words.count(int(value), "row")


class VolumeMetric(Metric):
    kind = "row_count"

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), {"rows": self.count_rows(scope.table)})

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read()
        return {key: Reading(Decimal(group["rows"])) for key, group in groups.items() if group["rows"] or not self.by}

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        return Subject(cause_of("rows"), total="COUNT(*)" if reading.value else "", where=self.where)
