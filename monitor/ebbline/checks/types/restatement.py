"""The `restatement` check: periods that are no longer read again still have the rows that they had."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Literal, Self, TypedDict, cast

from pydantic import model_validator

from ebbline.checks.base import Check
from ebbline.checks.keys import Allow
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Accepted, Evidence, Judgement, Ladder, Rule, allowed
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.observations import FingerprintObservation, Observation
from ebbline.common.readings import Reading, Readings
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Amount
from ebbline.sources.engines.dialect import count_if
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span
from ebbline_baselines.periods import Grain


class Restatement(Check, Allow):
    type: Literal["restatement"]
    warn: Allow | None = None

    family = "completeness"
    may_lack_value = True

    @model_validator(mode="after")
    def _whole_table(self) -> Self:
        if self.by:
            raise ValueError("`restatement` takes no `by`; use `where`")
        return self

    def build_metric(self) -> Metric:
        return PastRows(self.where, ())

    def build_rule(self) -> Rule:
        return SamePast(self.allow)


class Past(TypedDict):
    of: str  # a digest of what was counted, and how
    period: str | None  # None for a table with no time column, which has one count
    first: int
    settled: int  # the last period that is no longer read again
    rows: str  # of each period from the first, with spaces between


def _rows(past: Past) -> dict[int, int]:
    return dict(enumerate(map(int, past["rows"].split()), past["first"]))


class PastRows(Metric):
    extent = "whole_table"

    def stated(self) -> dict[str, object]:
        return {"type": "restatement"}

    def measure(self, scope: Scope) -> Readings:
        table, newest = scope.session.table(scope.table.name), scope.span.last  # a gate's candidate has no past
        dataset, scanner = table.dataset, scope.scanner if table is scope.table else Scanner(table)
        span = Span(newest - dataset.history_periods + 1, newest) if dataset.time else scope.span
        groups = scanner.read(Probe(Grouping(span), {"rows": count_if(table.condition(self.where))}))
        counts = {period if dataset.time else 0: int(group["rows"]) for (period, _), group in groups.items()}
        last = newest if dataset.time else 0
        first = min((period for period, rows in counts.items() if rows), default=last)
        past = Past(
            of=words.digest([self.where, dataset.time, dataset.period, dataset.timezone, dataset.query]),
            period=dataset.period if dataset.time else None,
            first=first,
            settled=newest - dataset.revisit if dataset.time else -1,
            rows=" ".join(str(counts.get(period, 0)) for period in range(first, last + 1)),
        )
        return {(newest, ""): Reading(None, None, sum(counts.values()), {"past": past, "reach": span.first})}

    def observe(self, reading: Reading) -> Observation:
        return FingerprintObservation.of(words.digest(reading.details["past"]))


@dataclass(frozen=True)
class SamePast(Rule):
    allow: Amount

    compares_with_accepted = True

    def accepts(self, reading: Reading) -> Accepted | None:
        return cast(Accepted | None, reading.details.get("past"))

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return True

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "allow", amounts_above(self.allow, widest)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        now, before = cast(Past, reading.details["past"]), cast(Past, evidence if isinstance(evidence, Mapping) else {})
        if before.get("of") != now["of"]:
            said = f"Recorded {words.count(reading.denominator or 0, 'row')} to compare with from now on."
            return Judgement("pass", "within_limits", said)
        had = _compared(before, now, reading.count("reach"))
        has = _rows(now)
        # Rows may rightly have come to a period that was still read again when it was last counted.
        changes = {p: has.get(p, 0) - rows for p, rows in had.items()}
        changes = {p: change for p, change in changes.items() if change < 0 or (change and p <= before["settled"])}
        moved, total = sum(map(abs, changes.values())), sum(had.values())
        if not moved:
            return Judgement("pass", "within_limits", f"The {words.count(total, 'earlier row')} are still there.")
        message = f"{_describe(now, had, changes)}{allowed(self.allow, moved)}."
        if moved <= self.allow.of(total):
            return Judgement("pass", "within_limits", message)
        effect = moved if sum(changes.values()) > 0 else -moved
        return Judgement("fail", "restated", message, details={"effect": effect})


def _compared(before: Past, now: Past, reach: int) -> dict[int, int]:
    """The rows that each period had. The oldest may expire, at the pace at which new ones come."""
    had = _rows(before)
    if not now["period"]:
        return had
    elapsed = max(now["settled"] - before["settled"], 0)
    expires = len(had) > 4 * (elapsed + 1) and before["first"] <= now["first"] <= before["first"] + elapsed + 1
    first = max(reach, now["first"] + 1 if expires else min(before["first"], now["first"]))
    return {period: had.get(period, 0) for period in range(first, min(now["settled"], max(had)) + 1)}


def _describe(past: Past, had: dict[int, int], changes: dict[int, int]) -> str:
    if not past["period"]:
        return f"The table had {words.count(had[0], 'row')}, and has {had[0] + changes[0]:,}"
    label, said = Grain(past["period"]).label, []
    # An empty period does not break a run.
    for sign, group in groupby(
        (p for p in had if had[p] or p in changes), lambda p: Decimal(changes.get(p, 0)).compare(0)
    ):
        if sign and (run := list(group)):
            before, change = sum(had[p] for p in run), sum(changes[p] for p in run)
            when = label(run[0]) + (f" to {label(run[-1])}" if len(run) > 1 else "")
            said.append((-abs(change), f"{when} had {words.count(before, 'row')}, and has {before + change:,}"))
    more = f"; and {words.count(len(said) - 3, 'more span')}" if len(said) > 3 else ""
    return "; ".join(text for _, text in sorted(said)[:3]) + more
