"""The `lag` check: how long rows take to arrive."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.queries import quantile_probe
from ebbline.checks.rules.base import Evidence, Judgement, Ladder, Rule, by_limit
from ebbline.checks.rules.ladders import spans_above
from ebbline.common import words
from ebbline.common.instants import CLOCK_SKEW, MICROSECOND
from ebbline.common.readings import Reading, Readings, cause_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount, Duration, Model, Share, Text
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import Grouping, Probe
from ebbline.sources.table import Table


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
    unit = "seconds"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return None if self.since or dataset.time else "lag needs `since`, or `time` on the dataset"

    def build_metric(self) -> Metric:
        return Delay(self.where, self.by, self.column, self.since, self.quantile)

    def build_rule(self) -> Rule:
        return MaxLag(self.max_lag, self.column, self.quantile)


@dataclass(frozen=True)
class Delay(Metric):
    column: str
    since: str | None
    quantile: Amount | None

    def stated(self) -> dict[str, object]:
        return {"type": "lag", "column": self.column, "since": self.since, "quantile": self.quantile}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, self.column

    def _lag(self, table: Table, now: datetime) -> str:
        return f"({table.time(self.column).instant(now)} - {table.time(self.since).instant(now)})"

    def probe(self, scope: Scope) -> Probe:
        where, lag = scope.table.condition(self.where), self._lag(scope.table, scope.now)
        sums = {"lag": f"MAX({only_if(lag, where)})", "least": f"MIN({only_if(lag, where)})"}
        counts = {"rows": count_if(where), "timed": count_if(where, f"{lag} IS NOT NULL")}
        return Probe(self.grouping(scope), sums | counts)

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        mean = f"AVG({self._lag(scope.table, scope.now)} / 1e6)"
        return Subject(cause_of("lag", scope.table.column(self.column).name), "mean", mean, where=self.where)

    def measure(self, scope: Scope) -> Readings:
        groups, readings = scope.read(), {}
        if self.quantile:
            grouping = Grouping(scope.recent, self.by, scope.table.condition(self.where))
            probe = quantile_probe(grouping, self._lag(scope.table, scope.now), {"lag": Fraction(self.quantile.value)})
            groups = {key: groups[key] | found for key, found in scope.read(probe).items()}
        for key, group in groups.items():
            if group["timed"]:
                details = {"null": group["rows"] - group["timed"], "least": int(group["least"]) / 1e6}
                seconds = Decimal(int(group["lag"])).scaleb(-6).normalize() + 0
                readings[key] = Reading(seconds, None, group["timed"], details)
        return readings


@dataclass(frozen=True)
class MaxLag(Rule):
    max_lag: timedelta
    column: str
    quantile: Amount | None

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "max_lag", spans_above(self.max_lag)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        lag = int((reading.value or Decimal(0)).scaleb(6)) * MICROSECOND
        which = f"The {self.quantile} quantile of the lag" if self.quantile else "The longest lag"
        message = f"{which} to {self.column} is {words.duration(lag)}; the limit is {words.duration(self.max_lag)}."
        message += f" Counted apart: {reading.count('null'):,} with a null time." if reading.count("null") else ""
        upper = self.max_lag.total_seconds()
        if lag < -CLOCK_SKEW:
            return by_limit(True, "negative_lag", f"{message} A negative lag means a wrong clock or zone.", upper=upper)
        return by_limit(lag > self.max_lag, "late", message, upper=upper)
