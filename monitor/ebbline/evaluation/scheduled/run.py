"""The pipeline as `run` and the service use it: it reads what is new or may have changed."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache

from ebbline.checks.metrics.load_times import LoadTimes, read_load_times
from ebbline.checks.rules.base import LearnedBand
from ebbline.common.errors import Unmeasurable
from ebbline.common.projections import grouped
from ebbline.common.words import digest
from ebbline.evaluation.explaining import explain_failures
from ebbline.evaluation.gaps import fill_absences, fill_gaps, recent_past
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.pipeline import Pipeline
from ebbline.evaluation.scanning import observe, scan, scope_of
from ebbline.evaluation.scheduled import ages, periods
from ebbline.evaluation.scheduled.cached_results import ResultCache
from ebbline.evaluation.scheduled.recording import snapshot_name
from ebbline.evaluation.upstream import look_upstream
from ebbline.sources.scanner import Scanner, Span, TooManyCells
from ebbline.sources.session import Connections, SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import open_or_unrepaired
from ebbline.store.locks import dataset_lock
from ebbline.store.observations import save_histories
from ebbline.store.record_table import Db

MOST_CELLS = 100_000  # periods times slices, in one scan of a history
MOST_PICKED = 100  # periods that a query names one by one
LOOKS_BACK, CHANGED_WITHIN = 7, 3  # a table is read often if it changed within so many of so many periods


def measure(
    context: Context, name: str, now: datetime, shared: Connections | None = None, is_recheck: bool = False
) -> Evaluation:
    """Take a dataset through the stages that need no baseline, and let its source go."""
    started = time.perf_counter()
    with SourceSession(context.config, shared) as session:
        evaluation = ScheduledRun(context, session, name, now, is_recheck).measure()
    for measured in evaluation.checks:
        measured.scope = None
    evaluation.seconds = time.perf_counter() - started
    return evaluation


def explain_learned(context: Context, evaluation: Evaluation, shared: Connections | None = None) -> None:
    """Open the source again to explain the learned checks that failed.

    A batch cannot keep every dataset's connection and files open while its baselines are stepped together.
    """
    failed = [measured for measured in evaluation.learned_checks if measured.failing()]
    if not failed or evaluation.dataset.pushed:
        return
    with SourceSession(context.config, shared) as session:
        try:
            scanner = Scanner(session.table(evaluation.name))
        except Unmeasurable:
            return
        for measured in failed:
            measured.span = measured.recent = Span(evaluation.newest, evaluation.newest, not evaluation.dataset.timed)
            measured.scope = scope_of(evaluation, measured, scanner, session)
        explain_failures(evaluation, failed)
        look_upstream(context, session, evaluation, failed)
        evaluation.costs = [*evaluation.costs, *session.costs]


class ScheduledRun(Pipeline):
    """Reads the periods that have closed since the last run, the newest ones again, and those that await a repair."""

    resumes_from_cache = looks_upstream = True

    def __init__(self, context: Context, session: SourceSession, name: str, now: datetime, is_recheck: bool) -> None:
        super().__init__(context, session, name, now)
        self.is_recheck = is_recheck  # asked for by the service's beat alone
        dataset, version = context.config.dataset(name), session.version(name)  # before any row is read
        self.source_version = version and digest([version, dataset.spec_digest])
        self.known: dict[int, periods.Digests] = {}

    def plan(self, db: Db) -> None:
        evaluation, incidents = self.evaluation, open_or_unrepaired(db, self.name)
        evaluation.source_version = self.source_version
        evaluation.is_untroubled = not incidents
        self.cache = ResultCache(db, evaluation, incidents)
        if self.cache.source_is_unchanged:
            self.cache.reuse_for_unchanged_table()
        elif self.is_recheck:
            self.cache.reuse_for_passing_table_scans()
        periods.choose_spans(evaluation)
        # In a replay nobody repairs anything.
        self.unrepaired = {} if self.context.config.horizon else periods.unrepaired_periods(evaluation, incidents)

    def first_judged(self) -> int:
        return min([super().first_judged(), *map(min, self.unrepaired.values())])

    def load(self, db: Db) -> None:
        for measured in self.evaluation.checks:
            ages.read_further_back(self.evaluation, measured)
        super().load(db)
        evaluation, dataset = self.evaluation, self.evaluation.dataset
        if evaluation.checks:
            self.known = periods.known_digests(db, evaluation, self.first_judged())
        if not dataset.timed and any(isinstance(m.check.baseline, LearnedBand) for m in evaluation.checks):
            labels = map(dataset.period.label, range(evaluation.newest - LOOKS_BACK, evaluation.newest + 1))
            revised = t.snapshots.find(db, dataset=self.name, name=[snapshot_name(label, 2) for label in labels])
            evaluation.is_read_often = len(revised) >= CHANGED_WITHIN
        if self.cache.source_is_unchanged:
            self.cache.recall_readings(db)

    def read(self) -> None:
        evaluation = self.evaluation
        if evaluation.dataset.pushed:
            super().read()
            return
        unread = [measured for measured in evaluation.checks if not measured.is_recalled]
        evaluation.row_counts |= scan(evaluation, self.session, unread, most_cells=MOST_CELLS)
        crowded = (measured for measured in unread if isinstance(measured.error, TooManyCells))
        for spans, checks in grouped(crowded, lambda measured: (measured.span, measured.recent)).items():
            self._read_in_parts(checks, *spans)
        for measured in evaluation.checks:
            periods.drop_known_past(measured)

    def _read_in_parts(self, checks: Sequence[MeasuredCheck], span: Span, recent: Span) -> None:
        """Read and store a history with too many slices for memory a part at a time, and then its recent periods."""
        step = min(measured.error.periods for measured in checks if isinstance(measured.error, TooManyCells))
        firsts = (None if measured.history.last is None else measured.history.first for measured in checks)
        past_end = min(max(first or recent.first for first in firsts), recent.first)  # the rest is stored already
        for measured in checks:
            measured.error, measured.was_crowded, measured.followed_from = None, True, None
        for first in range(span.first, past_end, step):
            dated = [measured for measured in checks if not measured.error and not measured.check.metric.describes_now]
            self._store_past(dated, Span(first, min(first + step, past_end) - 1), past_end)
        for measured in checks:
            measured.span = measured.recent = recent
        self.evaluation.row_counts |= scan(self.evaluation, self.session, checks)

    def _store_past(self, checks: Sequence[MeasuredCheck], part: Span, past_end: int) -> None:
        """No period is marked as measured, so after a crash this starts again, and judges none of them."""
        evaluation = self.evaluation
        for measured in checks:
            measured.span, measured.recent = part, Span(part.last, part.last)
        scan(evaluation, self.session, checks)
        for measured in checks:
            fill_gaps(evaluation, measured)
            observe(measured, marks_measured=False)
            measured.readings = {}
        with self.context.store.write(dataset_lock(self.name)) as db:
            save_histories(db, self.name, {measured.digest: measured.history for measured in checks if measured.digest})
        for measured in checks:
            measured.history.changed.clear()
            if not measured.needs_whole_history:
                measured.history.forget_before(past_end - recent_past(evaluation.dataset))

    def fill_gaps(self) -> None:
        super().fill_gaps()
        if not self.evaluation.dataset.pushed:
            self._read_unrepaired()

    def _read_unrepaired(self) -> None:
        """Add the readings of the old periods that await a repair, from a scan of their own."""
        evaluation = self.evaluation
        checks = [measured for measured in evaluation.checks if measured.name in self.unrepaired and not measured.error]
        if not checks:
            return
        wanted = sorted(set().union(*self.unrepaired.values()))
        span = Span(wanted[0], wanted[-1], only=tuple(wanted) if len(wanted) <= MOST_PICKED else ())
        copies = [measured.for_span(span) for measured in checks]
        row_counts = scan(evaluation, self.session, copies)
        evaluation.row_counts |= {period: rows for period, rows in row_counts.items() if period in wanted}
        for measured, copy in zip(checks, copies, strict=True):
            if not copy.error:
                fill_absences(evaluation.dataset, copy)
                unrepaired = self.unrepaired[measured.name]
                measured.readings |= {key: reading for key, reading in copy.readings.items() if key[0] in unrepaired}

    def choose_periods(self) -> None:
        for measured in self.evaluation.checks:
            periods.choose_periods(self.evaluation, measured, self.unrepaired.get(measured.name, set()), self.known)

    def learn_ages(self) -> None:
        load_times = cache(self._load_times)
        for measured in self.evaluation.checks:
            ages.learn_ages(self.evaluation, measured, load_times)

    def _load_times(self) -> LoadTimes | None:
        with suppress(Unmeasurable):
            return read_load_times(self.session.table(self.name), self.now)
        return None

    def observe(self) -> None:
        super().observe()
        self.cache.reuse_for_equal_readings(self.known)


class AbandonedRun(Pipeline):
    """Makes every check unknown, for work that dies or runs too long each time. That is routed like any result."""

    def __init__(self, context: Context, name: str, now: datetime, cause: str) -> None:
        super().__init__(context, SourceSession(context.config), name, now)
        self.error = Unmeasurable("evaluation_died", cause)

    def plan(self, db: Db) -> None:
        self.evaluation.seconds = self.context.config.service.time_limit.total_seconds()

    def load(self, db: Db) -> None:
        """Load nothing, since a history may be what the work died of."""

    def read(self) -> None:
        for measured in self.evaluation.checks:
            measured.error = self.error
