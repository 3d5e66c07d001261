"""The `freshness` check: how old the newest row is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Literal, Self

from pydantic import model_validator

from ebbline.checks.base import Check, Definition
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.queries import newest_instant
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.instants import CLOCK_SKEW, DAY, MICROSECOND, from_micros, micros
from ebbline.common.readings import NO_ROWS, Reading, Readings, ratio
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Age, Amount, BusinessDays, NonEmptyText, Share, StrictModel
from ebbline.common.words import Unit, name_key
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import Grouping, Probe, Span

LOAD_TIME = re.compile(r"load|ingest|sync|import|etl|insert|extract|emitted|processed", re.IGNORECASE)
REPLAYED_FROM = 3  # later periods with rows, from which an evaluation time in the past counts as a replay
WARN = "_warn"  # ends the names of the details that are measured for the `warn` tier


class FreshnessLimits(StrictModel):
    max_age: Age | None = None
    on_time: Share | None = None


class Freshness(Check, FreshnessLimits):
    """With `against`, age is measured from the other dataset's newest row instead of from now."""

    type: Literal["freshness"]
    max_age: Age
    column: NonEmptyText | None = None
    against: NonEmptyText | None = None
    against_column: NonEmptyText | None = None
    warn: FreshnessLimits | None = None

    family = "freshness"
    limit_key = "max_age"
    headline = "Freshness"

    @model_validator(mode="after")
    def _share_on_both(self) -> Self:
        if self.warn and self.warn.on_time and not self.on_time:
            raise ValueError("`warn.on_time` needs `on_time` on the check too")
        return self

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if not (self.column or dataset.time):
            return "freshness needs a `column`, or `time` on the dataset"
        if against and not (self.against_column or against.time or self.column):
            return f"freshness needs `against_column`, or `time` on {self.against}"
        return None

    def weak_spots(self, dataset: DatasetSpec) -> Iterator[tuple[str, str]]:
        if LOAD_TIME.search(column := self.column or dataset.time or ""):
            yield "load_time", f"{column} looks like a load time: a reload of old rows would pass as fresh."
        if not (self.by or self.on_time or self.against):
            finding = "It reads one maximum, so one fresh row hides any stale ones. Add `by` or `on_time`."
            yield "single_maximum", finding

    @classmethod
    def unit_for(cls, definition: Definition) -> Unit:
        return "share" if "on_time" in definition else "seconds"

    def build_metric(self) -> Metric:
        return FreshnessMetric(self)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return code == "stale" and sliced  # the slice is retired

    @property
    def age_limit(self) -> timedelta | None:
        return self.max_age if isinstance(self.max_age, timedelta) and not self.against else None

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if self.on_time:
            return self._judge_share(reading, self.on_time, fresh=reading.numerator or 0)
        return self._judge_age(reading, is_stale=reading.detail("stale", bool))

    def judge_warning(self, reading: Reading, evidence: Evidence) -> Judgement:
        if self.on_time:
            return self._judge_share(reading, self.on_time, fresh=reading.count(f"fresh{WARN}"))
        return self._judge_age(reading, is_stale=reading.detail(f"stale{WARN}", bool))

    def _describe_limit(self) -> str:
        limit = self.max_age
        return words.count(limit.days, "business day") if isinstance(limit, BusinessDays) else words.duration(limit)

    def _judge_share(self, reading: Reading, on_time: Amount, fresh: int) -> Judgement:
        total = reading.denominator or 0
        is_late = not total or fresh < on_time.of(total)
        counted = words.count(total, "slice" if self.by else "recent row")
        message = f"{fresh:,} of {counted} are within {self._describe_limit()}; {on_time} must be."
        if late_slices := reading.details["late"]:
            message += f" Late: {late_slices}."
        return Judgement(
            "fail" if is_late else "pass", "late" if is_late else "fresh", message, lower=float(on_time.value)
        )

    def _judge_age(self, reading: Reading, is_stale: bool) -> Judgement:
        newest = words.moment(datetime.fromisoformat(reading.detail("newest", str)))
        if reading.details["future"]:
            message = f"The newest row is dated {newest}, in the future. Check the clock and the time zone."
            return Judgement("fail", "future_timestamp", message)
        age = timedelta(seconds=float(reading.value or 0))
        upper = None
        if isinstance(self.max_age, timedelta):  # so that a stored age can be judged by another limit
            is_stale = age > self.max_age
            upper = self.max_age.total_seconds()
        how_old = words.duration(max(age, timedelta(0))) + (f" behind {self.against}" if self.against else " old")
        message = f"The newest row ({newest}) is {how_old}; the limit is {self._describe_limit()}."
        return Judgement("fail" if is_stale else "pass", "stale" if is_stale else "fresh", message, upper=upper)


def _cutoff(age: timedelta | BusinessDays, dataset: DatasetSpec, now: datetime) -> datetime:
    """Return the oldest time that is still fresh."""
    if not isinstance(age, BusinessDays):
        return now - age
    from ebbline_baselines.calendars import is_business_day

    day = now.astimezone(dataset.zone).date()
    days_left = age.days
    while (days_left := days_left - is_business_day(dataset.calendar, day)) >= 0:
        day -= DAY
    return datetime.combine(day, time(), dataset.zone)


@dataclass
class _SliceTotals:
    newest: int  # in microseconds
    is_replayed: bool = False
    rows: int = 0  # from the newest period on, as are the fresh ones
    fresh: int = 0
    fresh_warn: int = 0


class FreshnessMetric(Metric):
    """The age of each slice's newest row, or with `on_time` the share of the rows or slices that are fresh."""

    check: Freshness

    identity_keys = ("column", "against", "against_column", "on_time")
    kind = "age"
    extent = "current_state"

    @property
    def _max_ages(self) -> dict[str, timedelta | BusinessDays]:
        """Each tier's limit, by the ending of its details' names."""
        warn_tier = self.check.warn_tier
        return {"": self.check.max_age} | ({WARN: warn_tier.max_age} if warn_tier else {})

    def newest_row(self, reading: Reading) -> datetime | None:
        return datetime.fromisoformat(str(newest)) if (newest := reading.details.get("newest")) else None

    def aged(self, reading: Reading, dataset: DatasetSpec, now: datetime) -> Reading | None:
        newest = self.newest_row(reading)
        if not newest or self.check.on_time or reading.details.get("future") or reading.details.get("replayed"):
            return None
        return self._age(dataset, _SliceTotals(micros(newest)), until=now, now=now)

    def probe(self, scope: Scope) -> Probe:
        grouping = self.grouping(scope)
        time_column = scope.table.dataset.time or ""
        if self.check.on_time or name_key(self.check.column or time_column) == name_key(time_column):
            return self._probe(scope, replace(grouping, onward=True))
        return self._probe_whole_table(scope)

    def _probe_whole_table(self, scope: Scope) -> Probe:
        return self._probe(scope, Grouping(Span(scope.span.last, scope.span.last, whole=True), self.by))

    def _probe(self, scope: Scope, grouping: Grouping) -> Probe:
        table = scope.table
        where = table.condition(self.where)
        instant = table.time(self.check.column).instant(scope.now)
        due = f"{instant} <= {micros(scope.now + CLOCK_SKEW)}"
        aggregates = {"newest": f"MAX({only_if(instant, where)})", "rows": count_if(where, f"{instant} IS NOT NULL")}
        if not grouping.span.whole or self.check.on_time:
            aggregates |= {"newest_due": f"MAX({only_if(instant, where, due)})", "rows_due": count_if(where, due)}
        if self.check.on_time:
            for tier, age in self._max_ages.items():
                cutoff = micros(_cutoff(age, table.dataset, scope.now))
                aggregates[f"fresh{tier}"] = count_if(where, due, f"{instant} >= {cutoff}")
        return Probe(grouping, aggregates)

    def measure(self, scope: Scope) -> Readings:
        probe = self.probe(scope)
        slices = _totals_by_slice(scope, probe)
        lacks_slices = not slices or scope.may_lack_slices or scope.known_slices - slices.keys()
        if lacks_slices and not probe.grouping.span.whole:
            # Nothing recent: only now is the whole table read, to say how stale it is.
            older = _totals_by_slice(scope, self._probe_whole_table(scope))
            slices = {name: totals for name, totals in older.items() if totals.newest <= micros(scope.now)} | slices
        until = self._newest_in(scope, self.check.against) if self.check.against else scope.now
        period = scope.span.last
        if not slices or until is None:
            return {(period, ""): NO_ROWS}
        ages = {name: self._age(scope.table.dataset, totals, until, scope.now) for name, totals in slices.items()}
        if not self.check.on_time:
            return {(period, name): reading for name, reading in ages.items()}
        if self.by:
            return {(period, ""): _share_of_slices(ages)}
        return {(period, ""): _share(slices[""].fresh, slices[""].fresh_warn, slices[""].rows, late=[])}

    def _newest_in(self, scope: Scope, dataset: str) -> datetime | None:
        other = scope.session.table(dataset)
        column = self.check.against_column or other.dataset.time or self.check.column
        due = f"{other.time(column).instant(scope.now)} <= {micros(scope.now + CLOCK_SKEW)}"
        newest = newest_instant(other, scope.now, due, column=column)
        return None if newest is None else from_micros(newest)

    def _age(self, dataset: DatasetSpec, totals: _SliceTotals, until: datetime, now: datetime) -> Reading:
        newest = from_micros(totals.newest)
        details = {"newest": newest.isoformat(), "future": newest > now + CLOCK_SKEW}
        if totals.is_replayed:
            details["replayed"] = True
        limits = self._max_ages
        for tier in ("", WARN):
            details[f"stale{tier}"] = tier in limits and newest < _cutoff(limits[tier], dataset, until)
        return Reading(Decimal((until - newest) // MICROSECOND).scaleb(-6).normalize() + 0, details=details)


def _totals_by_slice(scope: Scope, probe: Probe) -> dict[str, _SliceTotals]:
    """Add up each slice's periods. In a replay of the past, rows after the evaluation's time are left out."""
    groups = scope.read(probe)
    later_periods = {period for period, _ in groups if period > scope.table.dataset.period_at(scope.now)}
    latest = max((group["newest"] or 0 for group in groups.values()), default=0)
    is_replayed = len(later_periods) >= REPLAYED_FROM and from_micros(latest) <= datetime.now(UTC)
    slices: dict[str, _SliceTotals] = {}
    for (period, name), group in groups.items():
        if (newest := group["newest_due" if is_replayed else "newest"]) is None:
            continue
        totals = slices.setdefault(name, _SliceTotals(newest, is_replayed))
        totals.newest = max(totals.newest, newest)
        if period >= scope.span.last:
            totals.rows += group["rows_due" if is_replayed else "rows"]
            totals.fresh += group.get("fresh", 0)
            totals.fresh_warn += group.get(f"fresh{WARN}", 0)
    return slices


def _share_of_slices(ages: dict[str, Reading]) -> Reading:
    fresh, fresh_warn = (
        sum(not (age.details[stale] or age.details["future"]) for age in ages.values())
        for stale in ("stale", f"stale{WARN}")
    )
    late = sorted(words.slice_name(name) for name, age in ages.items() if age.details["stale"])
    return _share(fresh, fresh_warn, len(ages), late)


def _share(fresh: int, fresh_warn: int, total: int, late: list[str]) -> Reading:
    details = {f"fresh{WARN}": fresh_warn, "late": words.listing(late)}
    return Reading(ratio(fresh, total or 1), fresh, total, details)
