"""The `lag` check: how long rows take to arrive."""

from decimal import Decimal
from fractions import Fraction
from typing import Literal

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.metrics.queries import quantile_probe
from ebbline.checks.rules.base import Evidence, Judgement, by_limit, describe_counted_apart
from ebbline.common import words
from ebbline.common.instants import CLOCK_SKEW, MICROSECOND
from ebbline.common.readings import Reading, Readings, cause_of
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Duration, NonEmptyText, Share, StrictModel
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import Grouping, Probe


class LagLimits(StrictModel):
    max_lag: Duration


class Lag(Check, LagLimits):
    """The time from `since` to `column` in each row: its maximum, or a quantile."""

    type: Literal["lag"]
    column: NonEmptyText
    since: NonEmptyText | None = None
    quantile: Share | None = None
    warn: LagLimits | None = None

    family = "freshness"
    unit = "seconds"
    limit_key = "max_lag"

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return None if self.since or dataset.time else "lag needs `since`, or `time` on the dataset"

    def build_metric(self) -> Metric:
        return LagMetric(self)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        lag = int((reading.value or Decimal(0)).scaleb(6)) * MICROSECOND
        which = f"The {self.quantile} quantile of the lag" if self.quantile else "The longest lag"
        message = f"{which} to {self.column} is {words.duration(lag)}; the limit is {words.duration(self.max_lag)}."
        message += describe_counted_apart(reading, {"null": "with a null time"})
        upper = self.max_lag.total_seconds()
        if lag < -CLOCK_SKEW:
            return by_limit(True, "negative_lag", f"{message} A negative lag means a wrong clock or zone.", upper=upper)
        return by_limit(lag > self.max_lag, "late", message, upper=upper)


class LagMetric(Metric):
    check: Lag

    identity_keys = ("column", "since", "quantile")

    def _lag(self, scope: Scope) -> str:
        """Return the SQL for a row's lag, in microseconds."""
        end, start = (scope.table.time(name).instant(scope.now) for name in (self.check.column, self.check.since))
        return f"({end} - {start})"

    def probe(self, scope: Scope) -> Probe:
        where = scope.table.condition(self.where)
        lag = self._lag(scope)
        extremes = {"lag": f"MAX({only_if(lag, where)})", "least": f"MIN({only_if(lag, where)})"}
        counts = {"rows": count_if(where), "timed": count_if(where, f"{lag} IS NOT NULL")}
        return Probe(self.grouping(scope), extremes | counts)

    def measure(self, scope: Scope) -> Readings:
        groups = scope.read()
        if quantile := self.check.quantile:
            grouping = Grouping(scope.recent, self.by, scope.table.condition(self.where))
            quantiles = scope.read(quantile_probe(grouping, self._lag(scope), {"lag": Fraction(quantile.value)}))
            groups = {key: groups[key] | group for key, group in quantiles.items()}
        readings = {}
        for key, group in groups.items():
            if group["timed"]:
                details = {"null": group["rows"] - group["timed"], "least": int(group["least"]) / 1e6}
                seconds = Decimal(int(group["lag"])).scaleb(-6).normalize() + 0
                readings[key] = Reading(seconds, denominator=group["timed"], details=details)
        return readings

    def subject(self, scope: Scope, period: int, reading: Reading) -> Subject:
        cause = cause_of("lag", scope.table.column(self.check.column).name)
        lag = self._lag(scope)
        return Subject(cause, "mean", f"SUM({lag} / 1e6)", f"COUNT({lag})", where=self.where)
