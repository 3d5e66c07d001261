"""The `restatement` check: periods that are no longer read again still have the rows that they had."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import groupby
from typing import Literal, TypedDict, cast

from ebbline.checks.base import Check
from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Evidence, Judgement, describe_allowance
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.observations import FingerprintObservation, Observation
from ebbline.common.readings import Reading, Readings
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span
from ebbline_baselines.periods import Grain


class PastCounts(TypedDict):
    """The rows of each past period, as they are stored."""

    of: str  # a digest of what was counted, and how
    period: str | None  # None for a table with no time column, which has one count
    first: int
    settled: int  # the last period that is no longer read again
    rows: str  # of each period from the first, with spaces between


class Restatement(Check, Allow):
    type: Literal["restatement"]
    warn: Allow | None = None

    family = "completeness"
    may_lack_value = True
    accepted_detail = "past"
    refused_keys = {"by": "`restatement` takes no `by`; use `where`"}

    def build_metric(self) -> Metric:
        return RestatementMetric(self)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return True

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        now = reading.detail("past", PastCounts)
        if not isinstance(evidence, Mapping) or evidence.get("of") != now["of"]:
            message = f"Recorded {words.count(reading.denominator or 0, 'row')} to compare with from now on."
            return Judgement("pass", "within_limits", message)
        before = cast(PastCounts, evidence)
        had = _rows_to_compare(before, now, reading.count("reach"))
        has = _rows_by_period(now)
        changes = {period: has.get(period, 0) - rows for period, rows in had.items()}
        # Rows may rightly have come to a period that was still read again when it was last counted.
        changes = {p: change for p, change in changes.items() if change < 0 or (change and p <= before["settled"])}
        moved = sum(map(abs, changes.values()))
        total = sum(had.values())
        if not moved:
            return Judgement("pass", "within_limits", f"The {words.count(total, 'earlier row')} are still there.")
        message = f"{_describe_changes(now['period'], had, changes)}{describe_allowance(self.allow, moved)}."
        if moved <= self.allow.of(total):
            return Judgement("pass", "within_limits", message)
        return Judgement(
            "fail", "restated", message, details={"effect": moved if sum(changes.values()) > 0 else -moved}
        )


def _rows_by_period(past: PastCounts) -> dict[int, int]:
    return dict(enumerate(map(int, past["rows"].split()), past["first"]))


def _rows_to_compare(before: PastCounts, now: PastCounts, reach: int) -> dict[int, int]:
    """Return the rows that each settled period had. The oldest may expire, at the pace at which new ones come."""
    had = _rows_by_period(before)
    if not now["period"]:
        return had
    elapsed = max(now["settled"] - before["settled"], 0)
    expires = len(had) > 4 * (elapsed + 1) and before["first"] <= now["first"] <= before["first"] + elapsed + 1
    first = max(reach, now["first"] + 1 if expires else min(before["first"], now["first"]))
    return {period: had.get(period, 0) for period in range(first, min(now["settled"], max(had)) + 1)}


def _describe_changes(grain: str | None, had: dict[int, int], changes: dict[int, int]) -> str:
    """Name the three runs of periods that changed most."""
    if not grain:
        return f"The table had {words.count(had[0], 'row')}, and has {had[0] + changes[0]:,}"
    label = Grain(grain).label
    periods = (period for period in had if had[period] or period in changes)  # an empty one does not break a run
    runs = [list(run) for sign, run in groupby(periods, lambda p: Decimal(changes.get(p, 0)).compare(0)) if sign]
    described = []
    for run in runs:
        rows = sum(had[period] for period in run)
        change = sum(changes[period] for period in run)
        when = label(run[0]) + (f" to {label(run[-1])}" if len(run) > 1 else "")
        described.append((-abs(change), f"{when} had {words.count(rows, 'row')}, and has {rows + change:,}"))
    more = f"; and {words.count(len(runs) - 3, 'more span')}" if len(runs) > 3 else ""
    return "; ".join(text for _, text in sorted(described)[:3]) + more


class RestatementMetric(Metric):
    extent = "whole_table"

    def measure(self, scope: Scope) -> Readings:
        table = scope.session.table(scope.table.name)  # a gate's candidate has no past
        scanner = scope.scanner if table is scope.table else Scanner(table)
        dataset, newest = table.dataset, scope.span.last
        span = Span(newest - dataset.history_periods + 1, newest) if dataset.time else scope.span
        groups = scanner.read(Probe(Grouping(span), {"rows": self.count_rows(table)}))
        counts = {period if dataset.time else 0: int(group["rows"]) for (period, _), group in groups.items()}
        last = newest if dataset.time else 0
        first = min((period for period, rows in counts.items() if rows), default=last)
        past = PastCounts(
            of=words.digest([self.where, dataset.time, dataset.period, dataset.timezone, dataset.query]),
            period=dataset.period if dataset.time else None,
            first=first,
            settled=newest - dataset.revisit if dataset.time else -1,
            rows=" ".join(str(counts.get(period, 0)) for period in range(first, last + 1)),
        )
        return {(newest, ""): Reading(denominator=sum(counts.values()), details={"past": past, "reach": span.first})}

    def observe(self, reading: Reading) -> Observation:
        return FingerprintObservation.of(words.digest(reading.details["past"]))
