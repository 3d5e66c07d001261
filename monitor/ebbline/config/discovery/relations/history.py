"""The periods from which a table's relations are learned, and the trial of a check on them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.queries import summarize
from ebbline.checks.registry import CHECK_TYPES
from ebbline.checks.rules.base import Judgement
from ebbline.common import words
from ebbline.common.errors import ReasonCode, Unmeasurable
from ebbline.common.readings import Reading
from ebbline.config.discovered import Keys
from ebbline.sources.scanner import Grouping, Probe, Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table

LEAST_PERIODS, MOST_PERIODS = 14, 120  # with rows
LEAST_ROWS = 28
CELLS_A_ROW = 4  # that a relation reads, about


class Past(NamedTuple):
    """What the store says against a table's periods."""

    failed: Collection[datetime] = ()  # their starts
    changed_from: datetime | None = None  # A relation was retired then, so what held before is no guide.


class TrialResult(NamedTuple):
    reading: Reading
    judgement: Judgement

    @property
    def state(self) -> str:
        return self.judgement.state


Trial = dict[int, TrialResult]  # by period


@dataclass
class ProvenHistory:
    """A table's recent periods. A table with no time column has one."""

    session: SourceSession
    table: Table
    now: datetime
    span: Span  # up to the newest closed period
    rows: dict[int, int]  # of the periods that have any, and did not fail
    failed: set[int]
    lacks: int = 0  # the periods until there are enough since a relation was retired

    def since(self, first: int) -> "ProvenHistory":
        """Return the history from a period on. Until that is enough, return all of it."""
        rows = {period: count for period, count in self.rows.items() if period >= first}
        later = replace(self, span=Span(min(rows, default=self.span.last), self.span.last), rows=rows)
        return later if later.is_enough else replace(self, lacks=LEAST_PERIODS - len(later.evidence))

    @property
    def evidence(self) -> list[int]:
        """The periods to learn from. The newest is left out, since nothing has judged it yet."""
        return sorted(period for period in self.rows if period < self.span.last or self.span.whole)

    @property
    def is_enough(self) -> bool:
        return sum(self.rows.values()) >= LEAST_ROWS if self.span.whole else len(self.evidence) >= LEAST_PERIODS

    @property
    def is_affordable(self) -> bool:
        """Whether a check may read it on each run. One with a time column reads only a few periods."""
        return not self.span.whole or sum(self.rows.values()) * CELLS_A_ROW <= self.table.engine.cells_a_run

    def are_young(self, periods: Collection[int]) -> bool:
        """Say whether all these periods are still read again, and so may yet be filled."""
        return all(period > self.span.last - self.table.dataset.revisit for period in periods)

    def describe(self, periods: Collection[int]) -> str:
        """Name some periods, as in "all 70 days up to 2026-03-02"."""
        grain = self.table.dataset.period
        return f"all {words.count(len(periods), grain.noun)} up to {grain.label(max(periods))}"

    def try_checks(self, checks: Mapping[str, Keys], first: int | None = None) -> dict[str, Trial]:
        """Judge these periods as a run would. A check that cannot be measured has no trial."""
        span = self.span if first is None else Span(max(first, self.span.first), self.span.last)
        results, _ = self.judge(checks, span)
        return {name: {p: r for p, r in trial.items() if p not in self.failed} for name, trial in results.items()}

    def judge(self, checks: Mapping[str, Keys], span: Span) -> tuple[dict[str, Trial], dict[str, ReasonCode]]:
        """Measure checks in shared scans. Return their results, failed periods too, and the errors of the others."""
        scanner, planned, trials, errors = Scanner(self.table), [], {}, {}
        for name, keys in checks.items():
            check = CHECK_TYPES[str(keys["type"])].model_validate(keys | {"reason": name})
            scope = Scope(scanner, self.session, span, span, self.now, bad_periods=dict.fromkeys(self.failed))
            try:
                if probe := check.metric.probe(scope):
                    scope.probe = scanner.plan(probe)
                planned.append((name, check, scope))
            except Unmeasurable as error:
                errors[name] = error.code
        for name, check, scope in planned:
            try:
                readings = {period: reading for (period, _), reading in check.metric.measure(scope).items()}
                trials[name] = {p: TrialResult(readings[p], check.conclude(readings[p])) for p in sorted(readings)}
            except Unmeasurable as error:
                errors[name] = error.code
        return trials, errors


def read_history(session: SourceSession, name: str, now: datetime, past: Past) -> ProvenHistory:
    """Count the rows of the recent periods, and keep as many periods as a run's budget allows."""
    table = session.table(name)
    dataset = table.dataset
    newest, failed = dataset.newest_period(now), set(map(dataset.period_at, past.failed))
    if not dataset.time:
        is_sound = failed.isdisjoint((newest - 1, newest))
        rows = {newest: summarize(table, table.relation)[0]} if is_sound else {}
        return ProvenHistory(session, table, now, Span(newest, newest, whole=True), rows, set())

    reach = min(max(MOST_PERIODS, 2 * dataset.period.per_week), dataset.history_periods - 1)
    first = newest - max(reach, 2 * LEAST_PERIODS)
    counts = Scanner(table).read(Probe(Grouping(Span(first, newest)), {"rows": "COUNT(*)"}))
    rows, budget = {}, table.engine.cells_a_run // CELLS_A_ROW
    for (period, _), group in sorted(counts.items(), reverse=True):
        budget -= group["rows"]
        if budget < 0 and len(rows) > 2 * LEAST_PERIODS:
            break
        if period not in failed:
            rows[period] = int(group["rows"])
    history = ProvenHistory(session, table, now, Span(min(rows, default=newest), newest), rows, failed)
    return history.since(dataset.period_at(past.changed_from)) if past.changed_from else history
