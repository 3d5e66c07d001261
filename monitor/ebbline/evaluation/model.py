"""The state of an evaluation of one dataset, which the stages of the pipeline fill in."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import MetricState, RepairableColumns, Scope
from ebbline.checks.rules.base import Accepted, Evidence, Judgement, LearnedBand
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Details, Reading, ReadingKey, Readings
from ebbline.common.secrets import scrub
from ebbline.config.model import Dataset
from ebbline.evaluation.ageing import Ageing
from ebbline.sources.engines.base import QueryCost
from ebbline.sources.engines.dialect import ANY_DIALECT, Dialect
from ebbline.sources.scanner import Span
from ebbline.sources.statements.versions import Statement
from ebbline.store.history import History, SeriesPeriod
from ebbline.store.records import StoredResult
from ebbline_baselines.parameters import GRAIN_SETTINGS
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import TableDetection, Youth
from ebbline_router.changes import Change
from ebbline_router.terms import State

NO_PERIODS = Span(0, -1)
log = logging.getLogger(__name__)


@dataclass(slots=True)
class Outcome:
    """A check's judgement of one period and slice, with what it was made from."""

    reading: Reading
    judgement: Judgement
    evidence: Evidence = None
    investigation: dict[str, object] = field(default_factory=dict)  # what was found in the rows of a failure


@dataclass
class MeasuredCheck:
    """One check's part of an evaluation. Its fields stand in the order in which the stages set them."""

    name: str
    check: Check
    digest: str | None  # of its metric; None for a check that Ebbline makes of its own records
    history: History = field(default_factory=History)  # shared by the checks that have the same metric
    accepted: Accepted | None = None  # what its rule compares with
    failing_since: int | None = None  # the first period of its open incident
    memory: Details | None = None  # what it has learned of how its table changes, as it is stored
    ageing: Ageing | None = None  # the same, for a check that learns from periods
    changes: list[Change] = field(default_factory=list)  # of its table's SQL, for a check of those
    statements: Mapping[int | None, Statement] = field(default_factory=dict)
    only_for: str | None = None  # a consumer
    is_relation: bool = False  # It was learned, and nobody has written it out.

    span: Span = NO_PERIODS  # the periods to read
    recent: Span = NO_PERIODS  # those of them that may be judged
    followed_from: int | None = None  # periods from here on are read again and learned, though they are not recent

    scope: Scope | None = None  # where it was read; None if no table was opened for it
    readings: Readings = field(default_factory=dict)
    error: Unmeasurable | None = None
    was_crowded: bool = False  # it has too many slices to read their history in one scan
    is_recalled: bool = False  # its readings come from the store, and not from a scan

    new_memory: Details | None = None  # to be stored

    periods: set[int] = field(default_factory=set)  # to be judged
    failed: set[SeriesPeriod] = field(default_factory=set)  # before, and neither repaired nor accepted
    revisited: set[int] = field(default_factory=set)  # those of them that were measured before

    evidence: dict[ReadingKey, Evidence] = field(default_factory=dict)  # what its detector found
    outcomes: dict[ReadingKey, Outcome] = field(default_factory=dict)

    def for_span(self, span: Span) -> "MeasuredCheck":
        """Return a blank copy with the same history, for a scan of other periods."""
        return MeasuredCheck(self.name, self.check, self.digest, self.history, span=span, recent=span)

    def observed_value(self, reading: Reading) -> float | None:
        """Return the value of a reading's observation, or None for a gap."""
        return None if reading.gap else self.check.metric.observe(reading).value

    @property
    def keeps_rows(self) -> bool:
        """Whether its history needs the number of rows behind each value."""
        baseline = self.check.baseline
        is_mean = isinstance(baseline, LearnedBand) and baseline.is_mean
        return is_mean or (bool(self.check.by) and self.check.metric.kind != "row_count")

    @property
    def needs_whole_history(self) -> bool:
        """Whether its detector replays its history from memory. A band can resume from a cached state."""
        return self.check.learns and not isinstance(self.check.baseline, LearnedBand)

    def metric_state(self) -> MetricState:
        history = self.history
        verdicts = {judged.value: judged.label for judged in history.verdicts.values()}
        state = MetricState(
            history.model, self.accepted, len(history.new_normals()), self.memory, verdicts, history.last
        )
        return replace(state, changes=self.changes, statements=self.statements)

    def verdict_stands(self, key: ReadingKey) -> bool:
        """Whether a period that has a verdict is still as it was when it got it."""
        period, name = key
        if (name, period) not in self.history.verdicts:
            return False
        evidence = self.outcomes[key].evidence
        if isinstance(evidence, TableDetection):  # a profile has no one value to compare
            return not evidence.outdates_verdict
        return self.history.verdict_stands((name, period))

    def outdated_verdicts(self) -> list[ReadingKey]:
        """Return the judged periods that were called the new normal, and have changed too much for that to hold."""
        if not self.check.learns:
            return []
        accepted = [(period, name) for name, period in self.history.new_normals()]
        judged = [key for key in accepted if key in self.outcomes and not self.outcomes[key].reading.gap]
        return [key for key in judged if not self.verdict_stands(key)]

    def learns_from(self, dataset: Dataset, judged: int) -> int:
        """Return the first period behind its band. While a fault lasts, that stays before the fault."""
        return dataset.learns_from(judged if self.failing_since is None else min(judged, self.failing_since))

    def failing(self) -> list[ReadingKey]:
        return [key for key, outcome in self.outcomes.items() if outcome.judgement.state == "fail"]

    def keys_to_judge(self) -> list[ReadingKey]:
        return sorted(key for key in self.readings if key[0] in self.periods)


class CachedResults(NamedTuple):
    """A check's stored results for the newest period."""

    state: State  # the worst
    result_ids: list[int]


@dataclass
class Evaluation:
    """One dataset's checks, evaluated as of one time."""

    name: str
    dataset: Dataset
    now: datetime
    newest: int  # the last period to judge
    consumers: tuple[str, ...]
    checks: list[MeasuredCheck] = field(default_factory=list)
    guarded_from: int | None = None  # from this period on, only a person moves the baseline to a new level
    left_behind: dict[str, int] = field(default_factory=dict)  # periods pushed for checks that are gone, by check
    row_counts: dict[int, int] = field(default_factory=dict)  # by period
    bad_periods: dict[int, RepairableColumns] = field(default_factory=dict)  # that have failed, and so may be repaired
    columns: dict[str, str] | None = None  # the type of each, if its own table was opened
    dialect: Dialect = ANY_DIALECT  # of that table
    costs: list[QueryCost] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)  # sources that answered
    told_with: int | None = None  # another snapshot, whose alert its failures are to share

    # Only a scheduled run sets these.
    digests: dict[int, dict[str, str]] = field(default_factory=dict)  # by period, of each metric's readings
    reused: dict[str, CachedResults] = field(default_factory=dict)  # the checks that need no new judgement
    source_version: str | None = None
    is_untroubled: bool = False  # when it began, it had no open incident and no bad period
    is_read_often: bool = False  # it has no time column, and is seen to change within its periods
    seconds: float = 0.0

    @property
    def fixed_checks(self) -> list[MeasuredCheck]:
        return [measured for measured in self.checks if not measured.check.learns]

    @property
    def learned_checks(self) -> list[MeasuredCheck]:
        return [measured for measured in self.checks if measured.check.learns]

    @property
    def closed(self) -> int:
        """The newest period that has closed, whose age is 0."""
        return self.dataset.newest_period(self.now)

    @property
    def first_revisited(self) -> int:
        """The oldest period that a run reads again."""
        return self.newest - max(self.dataset.revisit, 1) + 1 if self.dataset.timed else self.newest

    @property
    def is_calm(self) -> bool:
        """Whether all is well, and was before."""
        states = (outcome.judgement.state for measured in self.checks for outcome in measured.outcomes.values())
        return self.is_untroubled and all(state == "pass" for state in states)

    @property
    def is_quiet(self) -> bool:
        """Whether it only confirms the last evaluation, and so touches no incident."""
        return bool(self.reused) and self.is_calm

    def first_in_reach(self, measured: MeasuredCheck) -> int:
        """Return the oldest period that a check's metric looks at."""
        return self.newest - measured.check.metric.reach(self.dataset) + 1

    def youth(self, measured: MeasuredCheck, period: int) -> Youth | None:
        """Return what a judged period's youth may explain, if it is not known yet how its check's periods age."""
        doubt = measured.ageing and measured.ageing.doubt
        is_young = period in measured.periods and self.newest - period <= self.dataset.fills_within
        return doubt.youth if doubt and is_young else None

    def feedback(self, measured: MeasuredCheck, slices: Iterable[str]) -> Mapping[SeriesPeriod, FeedbackLabel]:
        """Return the labels for a check's detector: verdicts, holds, and a gate's guard."""
        guarded = range(self.guarded_from, self.newest + 1) if self.guarded_from is not None else ()
        labels = {(name, period): FeedbackLabel.GUARDED for name in slices for period in guarded}
        return labels | measured.history.feedback_labels()

    def adopts_before(self, measured: MeasuredCheck, since: int | None = None) -> int:
        """Return the period before which a large change may become the baseline, as nobody was there to accept it.

        That is the history before the first run, but for its last weeks. Where a baseline begins at `since`, in the
        middle of a series, it may begin on a fault. So it may also correct itself in its own first weeks.
        """
        settings, history = GRAIN_SETTINGS[self.dataset.period], measured.history
        week = max(settings.relevel_after, settings.cycle)
        unwatched = (self.newest if history.watched_from is None else history.watched_from) - 3 * week
        if since is None or history.first is None or since <= history.first:
            return unwatched
        return max(unwatched, since + min(4 * week, self.dataset.history_periods // 2))


class JudgedPeriod(NamedTuple):
    """A check's outcomes and stored results on one period, for one consumer."""

    measured: MeasuredCheck
    period: int
    consumer: str
    outcomes: list[Outcome]
    results: list[StoredResult]


@contextmanager
def contained(*affected: MeasuredCheck) -> Iterator[None]:
    """Turn an error into the `error` of these checks, which makes them unknown and stops no other."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, Unmeasurable):
            log.exception("a check could not be measured")
            error = Unmeasurable("internal_error", scrub(f"Ebbline failed to measure this: {error!r}"))
        for measured in affected:
            measured.error = error


def gap_of(error: Unmeasurable) -> Reading:
    return Reading(gap=(error.code, str(error)))
