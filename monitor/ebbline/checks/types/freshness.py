"""The `freshness` check: how old the newest row is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Literal, Self

from pydantic import model_validator

from ebbline.checks.base import Check, Definition
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Evidence, Judgement, Ladder, Rule
from ebbline.checks.rules.ladders import spans_above
from ebbline.common import words
from ebbline.common.instants import CLOCK_SKEW, DAY, MICROSECOND, from_micros, micros
from ebbline.common.readings import NO_ROWS, Reading, Readings, ratio
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Age, Amount, BusinessDays, Model, Share, Text
from ebbline.common.words import Unit, fold
from ebbline.sources.engines.dialect import count_if, only_if
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span

LOAD_TIME = re.compile(r"load|ingest|sync|import|etl|insert|extract|emitted|processed", re.IGNORECASE)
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
            yield (
                "single_maximum",
                "It reads one maximum, so one fresh row hides any stale ones. Add `by` or `on_time`.",
            )

    @classmethod
    def unit_for(cls, definition: Definition) -> Unit:
        return "share" if "on_time" in definition else "seconds"

    def build_metric(self) -> Metric:
        ages = {"": self.max_age} | ({"_warn": self.tighter.max_age} if self.tighter else {})
        return Newest(self.where, self.by, self.column, self.against, self.against_column, self.on_time, ages)

    def build_rule(self) -> Rule:
        return MaxAge(self.max_age, self.on_time, self.against, bool(self.by))


def _cutoff(age: timedelta | BusinessDays, dataset: DatasetSpec, now: datetime) -> datetime:
    """The oldest time that is still fresh."""
    if not isinstance(age, BusinessDays):
        return now - age
    from ebbline_baselines.calendars import is_business_day

    day, left = now.astimezone(dataset.zone).date(), age.days
    while (left := left - is_business_day(dataset.calendar, day)) >= 0:
        day -= DAY
    return datetime.combine(day, time(), dataset.zone)


@dataclass(frozen=True)
class Newest(Metric):
    column: str | None
    against: str | None
    against_column: str | None
    on_time: Amount | None
    ages: Mapping[str, timedelta | BusinessDays]  # within which rows are counted, by the suffix of each tier

    kind = "age"
    extent = "current_state"

    def stated(self) -> dict[str, object]:
        other = {"against": self.against, "against_column": self.against_column}
        return {"type": "freshness", "column": self.column, **other, "on_time": self.on_time}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *filter(None, [self.column])

    @property
    def other_dataset(self) -> str | None:
        return self.against

    def newest_row(self, reading: Reading) -> datetime | None:
        return datetime.fromisoformat(str(newest)) if (newest := reading.details.get("newest")) else None

    def aged(self, reading: Reading, dataset: DatasetSpec, now: datetime) -> Reading | None:
        newest = self.newest_row(reading)
        if not newest or self.on_time or reading.details.get("future") or reading.details.get("replayed"):
            return None
        return self._age(dataset, {"newest": micros(newest)}, now, now)

    def _probe(self, scope: Scope, grouping: Grouping) -> Probe:
        table, where = scope.table, scope.table.condition(self.where)
        instant = table.time(self.column).instant(scope.now)
        due = f"{instant} <= {micros(scope.now + CLOCK_SKEW)}"
        sums = {"newest": f"MAX({only_if(instant, where)})", "rows": count_if(where, f"{instant} IS NOT NULL")}
        if not grouping.span.whole or self.on_time:
            sums |= {"newest_due": f"MAX({only_if(instant, where, due)})", "rows_due": count_if(where, due)}
        for tier, age in self.ages.items() if self.on_time else ():
            sums[f"fresh{tier}"] = count_if(
                where, due, f"{instant} >= {micros(_cutoff(age, table.dataset, scope.now))}"
            )
        return Probe(grouping, sums)

    def probe(self, scope: Scope) -> Probe:
        grouping, time_column = self.grouping(scope), scope.table.dataset.time or ""
        if self.on_time or fold(self.column or time_column) == fold(time_column):
            return self._probe(scope, replace(grouping, onward=True))
        return self._probe(scope, self._whole(scope))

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
                total["newest"], total["replayed"] = max(total["newest"], newest), replayed
                if period >= scope.span.last:
                    total["rows"] += group["rows_due" if replayed else "rows"]
                    total["fresh"] += group.get("fresh", 0)
                    total["fresh_warn"] += group.get("fresh_warn", 0)
        return slices

    def measure(self, scope: Scope) -> Readings:
        probe = self.probe(scope)
        slices = self._slices(scope, probe)
        if not probe.grouping.span.whole and (
            not slices or scope.may_lack_slices or scope.known_slices - slices.keys()
        ):
            # Nothing recent: only now is the whole table read, to say how stale it is.
            older = self._slices(scope, self._probe(scope, self._whole(scope)))
            slices = {name: total for name, total in older.items() if total["newest"] <= micros(scope.now)} | slices
        now = self._other_newest(scope) if self.against else scope.now
        if not slices or now is None:
            return {(scope.span.last, ""): NO_ROWS}
        ages = {name: self._age(scope.table.dataset, total, now, scope.now) for name, total in slices.items()}
        if self.on_time:
            return {(scope.span.last, ""): self._share(slices, ages)}
        return {(scope.span.last, name): reading for name, reading in ages.items()}

    def _other_newest(self, scope: Scope) -> datetime | None:
        other = scope.session.table(self.against or "")
        instant = other.time(self.against_column or other.dataset.time or self.column).instant(scope.now)
        newest = f"MAX({only_if(instant, f'{instant} <= {micros(scope.now + CLOCK_SKEW)}')})"
        found = Scanner(other).read(Probe(Grouping(Span(0, 0, whole=True)), {"newest": newest}))
        return next((from_micros(group["newest"]) for group in found.values() if group["newest"] is not None), None)

    def _age(self, dataset: DatasetSpec, total: dict[str, int], now: datetime, clock: datetime) -> Reading:
        newest = from_micros(total["newest"])
        details = {"newest": newest.isoformat(), "future": newest > clock + CLOCK_SKEW}
        details |= {"replayed": True} if total.get("replayed") else {}
        for tier in ("", "_warn"):
            details[f"stale{tier}"] = tier in self.ages and newest < _cutoff(self.ages[tier], dataset, now)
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


@dataclass(frozen=True)
class MaxAge(Rule):
    max_age: timedelta | BusinessDays
    on_time: Amount | None
    against: str | None
    sliced: bool
    tier: str = ""

    def as_warning(self) -> Self:
        return replace(self, tier="_warn")

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        if isinstance(self.max_age, timedelta):
            yield "max_age", spans_above(self.max_age)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return code == "stale" and sliced  # the slice is retired

    @property
    def age_limit(self) -> timedelta | None:
        return self.max_age if isinstance(self.max_age, timedelta) and not self.against else None

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        details, most = reading.details, self.max_age
        limit = words.count(most.days, "business day") if isinstance(most, BusinessDays) else words.duration(most)
        if self.on_time:
            fresh, total = (
                reading.count("fresh_warn") if self.tier else reading.numerator or 0,
                reading.denominator or 0,
            )
            late, lower = not total or fresh < self.on_time.of(total), float(self.on_time.value)
            message = (
                f"{fresh:,} of {words.count(total, 'slice' if self.sliced else 'recent row')} are within {limit}; "
            )
            message += f"{self.on_time} must be." + (f" Late: {details['late']}." if details["late"] else "")
            return Judgement("fail" if late else "pass", "late" if late else "fresh", message, lower=lower)
        age = timedelta(seconds=float(reading.value or 0))
        newest = words.moment(datetime.fromisoformat(str(details["newest"])))
        if details["future"]:
            message = f"The newest row is dated {newest}, in the future. Check the clock and the time zone."
            return Judgement("fail", "future_timestamp", message)
        stale, upper = details[f"stale{self.tier}"], None
        if isinstance(most, timedelta):  # so that a stored age can be judged by another limit
            stale, upper = age > most, most.total_seconds()
        how = f"behind {self.against}" if self.against else "old"
        message = f"The newest row ({newest}) is {words.duration(max(age, timedelta(0)))} {how}; the limit is {limit}."
        return Judgement("fail" if stale else "pass", "stale" if stale else "fresh", message, upper=upper)
