"""The `volume` check: a period's row count."""

from decimal import Decimal
from typing import Literal

from monitor import words
from monitor.checks.base import Scope
from monitor.checks.levels import Level
from monitor.checks.outcome import Reading, Readings
from monitor.sources.dialects import count_if
from monitor.sources.scanner import Probe


class Volume(Level):
    type: Literal["volume"]
    family = "distribution"

    def say(self, value: Decimal) -> str:
        return words.count(int(value), "row")

    def probes(self, scope: Scope) -> list[Probe]:
        return [Probe(self.grouping(scope), {"rows": count_if(scope.table.condition(self.where))})]

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read(self.probes(scope)[0])
        return {key: Reading(Decimal(group["rows"])) for key, group in groups.items() if group["rows"] or not self.by}
