"""The `volume` check: a period's row count."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from ebbline.checks.keys import Level
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.rules.base import Rule
from ebbline.common.readings import Reading, Readings, cause_of
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.scanner import Probe


class Volume(Level):
    type: Literal["volume"]

    headline = "Volume"
    takes_pushes = True

    def build_metric(self) -> Metric:
        return RowTotal(self.where, self.by)

    def build_rule(self) -> Rule:
        return self.level_rule(None)


@dataclass(frozen=True)
class RowTotal(Metric):
    kind = "row_count"

    def stated(self) -> dict[str, object]:
        return {"type": "volume"}

    def probe(self, scope: Scope) -> Probe:
        return Probe(self.grouping(scope), {"rows": count_if(scope.table.condition(self.where))})

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read()
        return {key: Reading(Decimal(group["rows"])) for key, group in groups.items() if group["rows"] or not self.by}

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        return Subject(cause_of("rows"), total="COUNT(*)" if reading.value else "", where=self.where)
