"""The `freshness` check: how old the newest row is."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from monitor import words
from monitor.checks.base import Check, Scope
from monitor.checks.outcome import NO_ROWS, Judgement, Reading, Readings, ratio
from monitor.config.values import Age, BusinessDays, Model, Share, Text
from monitor.sources.dialects import count_if, only_if
from monitor.sources.scanner import Grouping, Probe, Scanner, Span
from monitor.sources.times import DAY, MICROSECOND, from_micros, micros
from monitor.words import fold

if TYPE_CHECKING:
    from monitor.config.model import Dataset

CLOCK_SKEW = timedelta(minutes=1)
REPLAYED_FROM = 3  # later periods with rows, from which an evaluation time in the past counts as a replay


class FreshnessLimits(Model):
    max_age: Age | None = None
    on_time: Share | None = None


class Freshness(Check, FreshnessLimits):
    """With `against`, age is measured from the other dataset's newest row instead of from now."""

    type: Literal["freshness"]
    max_age: Age
    column: Text | None = None
    against: Text | None = None
    against_column: Text | None = None
    warn: FreshnessLimits | None = None

    family = "freshness"
    limit_keys = frozenset({"max_age"})
    describes_now = True

    @model_validator(mode="after")
    def _share_on_both(self) -> Self:
        if self.warn and self.warn.on_time and not self.on_time:
            raise ValueError("`warn.on_time` needs `on_time` on the check too")
        return self

    def misfit(self, dataset: "Dataset", against: "Dataset | None") -> str | None:
        if not (self.column or dataset.time):
            return "freshness needs a `column`, or `time` on the dataset"
        if against and not (self.against_column or against.time or self.column):
            return f"freshness needs `against_column`, or `time` on {self.against}"
        return None

    def _cutoff(self, dataset: "Dataset", now: datetime) -> datetime:
        """The oldest time that is still fresh."""
        if not isinstance(self.max_age, BusinessDays):
            return now - self.max_age
        from baselines.calendars import is_business_day

        day, left = now.astimezone(dataset.zone).date(), self.max_age.days
        while (left := left - is_business_day(dataset.holidays, day)) >= 0:
            day -= DAY
        return datetime.combine(day, time(), dataset.zone)

    def _probe(self, scope: Scope, grouping: Grouping) -> Probe:
        table, where = scope.table, scope.table.condition(self.where)
        instant = table.time(self.column).instant(scope.now)
        due = f"{instant} <= {micros(scope.now + CLOCK_SKEW)}"
        sums = {"newest": f"MAX({only_if(instant, where)})", "rows": count_if(where, f"{instant} IS NOT NULL")}
        if not grouping.span.whole or self.on_time:
            sums |= {"newest_due": f"MAX({only_if(instant, where, due)})", "rows_due": count_if(where, due)}
        for name, rule in (("fresh", self), ("fresh_warn", self.tighter)):
            if rule and self.on_time:
                sums[name] = count_if(where, due, f"{instant} >= {micros(rule._cutoff(table.dataset, scope.now))}")
        return Probe(grouping, sums)

    def probes(self, scope: Scope) -> list[Probe]:
        grouping, time_column = self.grouping(scope), scope.table.dataset.time or ""
        if self.on_time or fold(self.column or time_column) == fold(time_column):
            return [self._probe(scope, replace(grouping, onward=True))]
        return [self._probe(scope, self._whole(scope))]

    def _whole(self, scope: Scope) -> Grouping:
        return Grouping(Span(scope.span.last, scope.span.last, whole=True), self.by)

    def _slices(self, scope: Scope, probe: Probe) -> dict[str, dict[str, int]]:
        groups = scope.read(probe)
        later = {period for period, _ in groups if period > scope.table.dataset.period_at(scope.now)}
        latest = max((group["newest"] or 0 for group in groups.values()), default=0)
        replayed = len(later) >= REPLAYED_FROM and from_micros(latest) <= datetime.now(UTC)
        slices: dict[str, dict[str, int]] = {}
        for (period, name), group in groups.items():
            if (newest := group["newest_due" if replayed else "newest"]) is not None:
                total = slices.setdefault(name, {"newest": newest, "rows": 0, "fresh": 0, "fresh_warn": 0})
                total["newest"] = max(total["newest"], newest)
                if period >= scope.span.last:
                    total["rows"] += group["rows_due" if replayed else "rows"]
                    total["fresh"] += group.get("fresh", 0)
                    total["fresh_warn"] += group.get("fresh_warn", 0)
        return slices

    def measure(self, scope: Scope) -> Readings:
        probe = self.probes(scope)[0]
        slices = self._slices(scope, probe)
        if not probe.grouping.span.whole and (not slices or scope.known_slices - slices.keys()):
            # Nothing recent: only now is the whole table read, to say how stale it is.
            older = self._slices(scope, self._probe(scope, self._whole(scope)))
            slices = {name: total for name, total in older.items() if total["newest"] <= micros(scope.now)} | slices
        now = self._other_newest(scope) if self.against else scope.now
        if not slices or now is None:
            return {(scope.span.last, ""): NO_ROWS}
        ages = {name: self._age(scope, total, now) for name, total in slices.items()}
        if self.on_time:
            return {(scope.span.last, ""): self._share(slices, ages)}
        return {(scope.span.last, name): reading for name, reading in ages.items()}

    def _other_newest(self, scope: Scope) -> datetime | None:
        other = scope.catalogue.table(self.against or "")
        instant = other.time(self.against_column or other.dataset.time or self.column).instant(scope.now)
        newest = f"MAX({only_if(instant, f'{instant} <= {micros(scope.now + CLOCK_SKEW)}')})"
        found = Scanner(other).read(Probe(Grouping(Span(0, 0, whole=True)), {"newest": newest}))
        return next((from_micros(group["newest"]) for group in found.values() if group["newest"] is not None), None)

    def _age(self, scope: Scope, total: dict[str, int], now: datetime) -> Reading:
        newest, dataset = from_micros(total["newest"]), scope.table.dataset
        details = {"newest": newest.isoformat(), "future": newest > scope.now + CLOCK_SKEW}
        for name, rule in (("stale", self), ("stale_warn", self.tighter)):
            details[name] = bool(rule and newest < rule._cutoff(dataset, now))
        return Reading(Decimal((now - newest) // MICROSECOND).scaleb(-6).normalize() + 0, details=details)

    def _share(self, slices: dict[str, dict[str, int]], ages: dict[str, Reading]) -> Reading:
        if self.by:
            fresh, fresh_warn = (
                sum(not (r.details[key] or r.details["future"]) for r in ages.values())
                for key in ("stale", "stale_warn")
            )
            total, late = len(ages), sorted(words.slice_name(name) for name, r in ages.items() if r.details["stale"])
        else:
            fresh, fresh_warn, total, late = slices[""]["fresh"], slices[""]["fresh_warn"], slices[""]["rows"], []
        if not total:
            return Reading(Decimal(0), 0, 0, {"fresh_warn": 0, "late": ""})
        return Reading(ratio(fresh, total), fresh, total, {"fresh_warn": fresh_warn, "late": words.listing(late)})

    def conclude(self, reading: Reading, evidence: Any = None) -> Judgement:
        judgement = self.judge(reading, False) if not reading.gap else super().conclude(reading)
        if judgement.state == "pass" and self.tighter and (second := self.tighter.judge(reading, True)).state == "fail":
            return replace(second, at_most_warn=True)
        return judgement

    def judge(self, reading: Reading, evidence: bool) -> Judgement:
        """`evidence` says whether to read the figures measured for the `warn` limits."""
        details = reading.details
        limit = (
            words.count(self.max_age.days, "business day")
            if isinstance(self.max_age, BusinessDays)
            else words.duration(self.max_age)
        )
        if self.on_time:
            fresh, total = details["fresh_warn"] if evidence else reading.numerator or 0, reading.denominator or 0
            late = not total or fresh < self.on_time.of(total)
            message = (
                f"{fresh:,} of {words.count(total, 'slice' if self.by else 'recent row')} are within {limit}; "
                f"{self.on_time} must be."
            )
            message += f" Late: {details['late']}." if details["late"] else ""
            return Judgement(
                "fail" if late else "pass", "late" if late else "fresh", message, lower=float(self.on_time.value)
            )
        age, newest = (
            timedelta(seconds=float(reading.value or 0)),
            words.moment(datetime.fromisoformat(details["newest"])),
        )
        if details["future"]:
            message = f"The newest row is dated {newest}, in the future. Check the clock and the time zone."
            return Judgement("fail", "future_timestamp", message)
        stale = details["stale_warn" if evidence else "stale"]
        if isinstance(self.max_age, timedelta):  # so that a stored age can be judged by another limit
            stale = age > self.max_age
        how = f"behind {self.against}" if self.against else "old"
        message = f"The newest row ({newest}) is {words.duration(max(age, timedelta(0)))} {how}; the limit is {limit}."
        upper = None if isinstance(self.max_age, BusinessDays) else self.max_age.total_seconds()
        return Judgement("fail" if stale else "pass", "stale" if stale else "fresh", message, upper=upper)
