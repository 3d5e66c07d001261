"""The `lag` check: how long rows take to arrive."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.freshness import CLOCK_SKEW
from monitor.checks.outcome import Judgement, Reading, Readings
from monitor.checks.quantiles import quantile_probe
from monitor.config.values import Duration, Model, Share, Text
from monitor.sources.dialects import count_if, only_if
from monitor.sources.scanner import Grouping, Probe
from monitor.sources.table import Table
from monitor.sources.times import MICROSECOND

if TYPE_CHECKING:
    from monitor.config.model import Dataset


class LagLimits(Model):
    max_lag: Duration


class Lag(Check, LagLimits):
    """The time from `since` to `column` in each row: its maximum, or a quantile."""

    type: Literal["lag"]
    column: Text
    since: Text | None = None
    quantile: Share | None = None
    warn: LagLimits | None = None

    family = "freshness"
    limit_keys = frozenset({"max_lag"})

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        return None if self.since or dataset.time else "lag needs `since`, or `time` on the dataset"

    def _lag(self, table: Table, now: datetime) -> str:
        return f"({table.time(self.column).instant(now)} - {table.time(self.since).instant(now)})"

    def probes(self, scope: Scope) -> list[Probe]:
        where, lag = scope.table.condition(self.where), self._lag(scope.table, scope.now)
        sums = {"lag": f"MAX({only_if(lag, where)})", "least": f"MIN({only_if(lag, where)})"}
        return [
            Probe(
                self.grouping(scope), sums | {"rows": count_if(where), "timed": count_if(where, f"{lag} IS NOT NULL")}
            )
        ]

    def measure(self, scope: Scope) -> Readings:
        groups, readings = scope.read(self.probes(scope)[0]), {}
        if self.quantile:
            grouping = Grouping(scope.recent, self.by, scope.table.condition(self.where))
            probe = quantile_probe(grouping, self._lag(scope.table, scope.now), {"lag": Fraction(self.quantile.value)})
            groups = {key: groups[key] | found for key, found in scope.read(probe).items()}
        for key, group in groups.items():
            if group["timed"]:
                details = {"null": group["rows"] - group["timed"], "least": int(group["least"]) / 1e6}
                readings[key] = Reading(
                    Decimal(int(group["lag"])).scaleb(-6).normalize() + 0, None, group["timed"], details
                )
        return readings

    def judge(self, reading: Reading, evidence: Any) -> Judgement:
        lag = int((reading.value or Decimal(0)).scaleb(6)) * MICROSECOND
        which = f"The {self.quantile} quantile of the lag" if self.quantile else "The longest lag"
        message = f"{which} to {self.column} is {words.duration(lag)}; the limit is {words.duration(self.max_lag)}."
        message += f" Counted apart: {reading.details['null']:,} with a null time." if reading.details["null"] else ""
        upper = self.max_lag.total_seconds()
        if lag < -CLOCK_SKEW:
            return Judgement(
                "fail", "negative_lag", f"{message} A negative lag means a wrong clock or zone.", upper=upper
            )
        late = lag > self.max_lag
        return Judgement("fail" if late else "pass", "late" if late else "within_limits", message, upper=upper)
