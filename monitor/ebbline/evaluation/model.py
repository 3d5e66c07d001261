"""An evaluation of one dataset, as it passes from measuring through judging to recording."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import MetricState, Scope
from ebbline.checks.rules.base import Accepted, Evidence, Judgement, LearnedBand, LearnedTable
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Key, Reading, Readings
from ebbline.common.secrets import scrub
from ebbline.config.model import Dataset
from ebbline.sources.engines.base import Cost
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.store.connection import Store
from ebbline.store.history import History, SeriesPeriod
from ebbline.store.records import StoredResult
from ebbline_baselines.grain_settings import PROFILES
from ebbline_baselines.terms import FeedbackLabel
from ebbline_router.terms import State

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Outcome:
    reading: Reading
    judgement: Judgement
    evidence: Evidence = None
    investigation: dict[str, object] = field(default_factory=dict)  # what was found in the rows of a failure


@dataclass
class Measured:
    name: str
    check: Check
    digest: str | None  # of its metric; None for a check that Ebbline makes of its own records
    history: History = field(default_factory=History)
    readings: Readings = field(default_factory=dict)
    periods: set[int] = field(default_factory=set)  # to be judged
    revisited: set[int] = field(default_factory=set)  # those of them that were measured before
    error: Unmeasurable | None = None
    outcomes: dict[Key, Outcome] = field(default_factory=dict)
    accepted: Accepted | None = None  # what its rule compares with
    only_for: str | None = None  # a consumer
    failing_since: int | None = None  # the first period of its open incident
    was_crowded: bool = False  # it has too many slices to read their history in one scan
    is_recalled: bool = False  # its readings come from the store, and not from a scan

    def point(self, reading: Reading) -> float | None:
        return None if reading.gap else self.check.metric.observe(reading).value

    @property
    def keeps_rows(self) -> bool:
        """Whether its history needs the number of rows behind each value."""
        baseline, sliced = self.check.baseline, bool(self.check.by) and not self.check.metric.counts_rows
        return sliced or (isinstance(baseline, LearnedBand) and baseline.is_mean)

    @property
    def needs_whole_history(self) -> bool:
        """In memory. A band needs only the latest periods, and reads earlier ones when it has to replay."""
        return self.check.learns and not isinstance(self.check.baseline, LearnedBand)

    def memory(self) -> MetricState:
        new_normals = len(self.history.new_normals())
        return MetricState(self.history.model, self.accepted, new_normals)

    def outdated_verdicts(self) -> list[Key]:
        """Where a period that was called the new normal has changed too much for that to hold."""
        accepted = [(period, name) for name, period in self.history.new_normals()]
        judged = [key for key in accepted if key in self.outcomes and not self.outcomes[key].reading.gap]
        if isinstance(self.check.baseline, LearnedTable):
            return [key for key in judged if getattr(self.outcomes[key].evidence, "outdates_verdict", False)]
        return [key for key in judged if self.check.learns and not self.history.verdict_stands(key[::-1])]

    def learns_from(self, dataset: Dataset, judged: int) -> int:
        """While a fault lasts, the baseline keeps reaching back to before it."""
        return dataset.learns_from(judged if self.failing_since is None else min(judged, self.failing_since))

    def failing(self) -> list[Key]:
        return [key for key, outcome in self.outcomes.items() if outcome.judgement.state == "fail"]

    def keys_to_judge(self) -> list[Key]:
        return sorted(key for key in self.readings if key[0] in self.periods)


class CachedResults(NamedTuple):
    """A check's stored results for the newest period."""

    state: State  # the worst
    result_ids: list[int]


@dataclass
class Evaluation:
    name: str
    dataset: Dataset
    now: datetime
    newest: int
    consumers: tuple[str, ...]
    checks: list[Measured] = field(default_factory=list)
    digests: dict[int, dict[str, str]] = field(default_factory=dict)  # by period, of each metric's readings
    row_counts: dict[int, int] = field(default_factory=dict)
    costs: list[Cost] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)  # sources that answered
    standing: dict[str, CachedResults] = field(default_factory=dict)  # the checks that need no new judgement
    source_version: str | None = None
    is_untroubled: bool = False  # when it began, it had no open incident and no bad period
    left_behind: dict[str, int] = field(default_factory=dict)  # periods pushed for checks that are gone, by check
    seconds: float = 0.0
    guarded_from: int | None = None  # from this period on, only a person moves the baseline to a new level
    store: Store | None = None  # holds fitted states, and the values that were not loaded

    def lessons(self, measured: Measured, names: Iterable[str]) -> dict[SeriesPeriod, FeedbackLabel]:
        guarded = range(self.guarded_from, self.newest + 1) if self.guarded_from is not None else ()
        return {
            (name, period): FeedbackLabel.GUARDED for name in names for period in guarded
        } | measured.history.lessons()

    def adopts_before(self, measured: Measured, since: int | None = None) -> int:
        """The period before which a large change may become the baseline, since nobody was there to accept it.

        That is the history before the first run, but for its last weeks. Where a baseline begins at `since`, in the
        middle of a series, it may begin on a fault. So it may also correct itself in its own first weeks.
        """
        profile, history = PROFILES[self.dataset.period], measured.history
        week = max(profile.relevel_after, profile.cycle)
        unwatched = (self.newest if history.watched_from is None else history.watched_from) - 3 * week
        if since is None or history.first is None or since <= history.first:
            return unwatched
        return max(unwatched, since + min(4 * week, self.dataset.history_periods // 2))

    @property
    def is_quiet(self) -> bool:
        """Whether it only confirms the last one, and so touches no incident."""
        passing = (o.judgement.state == "pass" for m in self.checks for o in m.outcomes.values())
        return bool(self.standing) and self.is_untroubled and all(passing)

    @property
    def first_revisited(self) -> int:
        return self.newest - max(self.dataset.revisit, 1) + 1 if self.dataset.timed else self.newest


class Judged(NamedTuple):
    """A check's results on one period, for one consumer."""

    measured: Measured
    period: int
    consumer: str
    outcomes: list[Outcome]
    results: list[StoredResult]


def scope_of(
    evaluation: Evaluation, measured: Measured, scanner: Scanner, session: SourceSession, span: Span, recent: Span
) -> Scope:
    history, metric = measured.history, measured.check.metric
    if metric.extent == "whole_table":
        span = recent = Span(span.last, span.last, whole=True)
    elif metric.marks_rows and evaluation.dataset.changed_at and not span.whole:
        span, recent = replace(span, with_changes=True), replace(recent, with_changes=True)
    slices = set(history.series_ids) - history.retired().keys() - {""}
    shapes = [history.profiles[place] for place in sorted(history.profiles)]
    known = slices, shapes, evaluation.dataset.redacted, measured.was_crowded
    return Scope(scanner, session, span, recent, evaluation.now, *known, measured.memory())


@contextmanager
def contained(*affected: Measured) -> Iterator[None]:
    """One check's error makes it unknown, and stops no other."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, Unmeasurable):
            log.exception("a check could not be measured")
            error = Unmeasurable("internal_error", scrub(f"Ebbline failed to measure this: {error!r}"))
        for measured in affected:
            measured.error = error
