"""The way of a value from its source to its judgement, for `run`, `gate`, `why` and `backtest` alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import ClassVar

from ebbline.checks.base import Check
from ebbline.checks.rules.base import LearnedBand, LearnedDistribution, LearnedProfile
from ebbline.common.readings import Reading, ReadingKey, Readings
from ebbline.evaluation.coincidences import excuse_coincidences
from ebbline.evaluation.detection.distributions import detect_distribution
from ebbline.evaluation.detection.holds import hold_faults
from ebbline.evaluation.detection.profiles import detect_table
from ebbline.evaluation.detection.series_loading import detect_series
from ebbline.evaluation.explaining import explain_failures
from ebbline.evaluation.gaps import fill_gaps
from ebbline.evaluation.judging import judge
from ebbline.evaluation.loading import load_history, load_memory, load_pushes, start_evaluation
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome, contained
from ebbline.evaluation.scanning import note_sources, observe, scan
from ebbline.evaluation.upstream import look_upstream
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store.connection import Store
from ebbline.store.context import Context
from ebbline.store.history import History
from ebbline.store.record_table import Db

# The detectors that take one check at a time. Series are stepped together, as one array.
DETECTORS: dict[type, Callable[[Evaluation, MeasuredCheck], None]] = {
    LearnedDistribution: detect_distribution,
    LearnedProfile: detect_table,
}


class Pipeline:
    """Evaluates one dataset, and stores no result. A subclass gives `plan`, and overrides the stages that differ."""

    evaluation: Evaluation
    resumes_from_cache: ClassVar[bool] = False  # so a band's earlier values are left in the store
    looks_upstream: ClassVar[bool] = False  # for the origin of a failure, which only an incident needs

    def __init__(
        self, context: Context, session: SourceSession, name: str, now: datetime, period: int | None = None
    ) -> None:
        self.context, self.session, self.name, self.now = context, session, name, now
        self.period = period  # the last to judge; by default the newest that has closed
        self.table: Table | None = None  # to read in place of the dataset's own
        self.pushes: dict[str, Readings] = {}  # by check

    def run(self) -> Evaluation:
        """Go through every stage. The service takes these steps apart, to judge many datasets at once."""
        self.measure()
        judge_learned([self.evaluation], self.context.store if self.resumes_from_cache else None)
        excuse_coincidences(self.context, [self.evaluation])
        self.explain(self.evaluation.learned_checks)
        return self.evaluation

    def measure(self) -> Evaluation:
        """Go through the stages that need no baseline."""
        with self.context.store.read() as db:
            self.evaluation = start_evaluation(db, self.context.config, self.name, self.now, self.period)
            self.plan(db)
            load_memory(db, self.evaluation)
            self.load(db)
        self.read()
        self.fill_gaps()
        self.choose_periods()
        self.learn_ages()
        self.observe()
        self.judge_fixed()
        self.explain(self.evaluation.fixed_checks)
        note_sources(self.evaluation, self.session)
        return self.evaluation

    def plan(self, db: Db) -> None:
        """Choose the checks to evaluate, and set each one's `span` and `recent`."""
        raise NotImplementedError

    def first_judged(self) -> int:
        """Return the oldest period that may be judged, which decides how much history is loaded."""
        return min(measured.recent.first for measured in self.evaluation.checks)

    def load(self, db: Db) -> None:
        """Load the checks' histories, and the values that were pushed."""
        if self.evaluation.checks:
            load_history(db, self.evaluation, self.first_judged(), self.resumes_from_cache)
            self.pushes = load_pushes(db, self.evaluation) if self.evaluation.dataset.pushed else {}

    def read(self) -> None:
        """Give each check its readings, or its error."""
        evaluation = self.evaluation
        if evaluation.dataset.pushed:
            for measured in evaluation.checks:
                measured.readings = self.pushes.get(measured.name, {})
        else:
            evaluation.row_counts |= scan(evaluation, self.session, evaluation.checks, self.table)

    def fill_gaps(self) -> None:
        """Give a reading to each period and slice that should have had rows, and had none."""
        for measured in self.evaluation.checks:
            fill_gaps(self.evaluation, measured)

    def choose_periods(self) -> None:
        """Set the periods that each check judges."""
        for measured in self.evaluation.checks:
            measured.periods = {self.evaluation.newest}

    def learn_ages(self) -> None:
        """Learn how periods change as they age. Only a scheduled run looks regularly enough for that."""
        for measured in self.evaluation.checks:
            if measured.ageing:
                measured.ageing.doubt = None

    def observe(self) -> None:
        """Enter the readings in the histories, in memory."""
        for measured in self.evaluation.checks:
            observe(measured)

    def judge_fixed(self) -> None:
        """Judge the checks that learn nothing."""
        for measured in self.evaluation.fixed_checks:
            judge(self.evaluation, measured)

    def explain(self, checks: Sequence[MeasuredCheck]) -> None:
        """Look into the rows behind these checks' failures, here and upstream."""
        explain_failures(self.evaluation, checks)
        if self.looks_upstream and not self.table:
            look_upstream(self.context, self.session, self.evaluation, checks)


def judge_learned(evaluations: Iterable[Evaluation], cache: Store | None = None) -> None:
    """Judge the checks that learn. Series resume from the states in `cache`, and load there what they lack."""
    learned = [(evaluation, measured) for evaluation in evaluations for measured in evaluation.learned_checks]
    readable = [(evaluation, measured) for evaluation, measured in learned if not measured.error]
    detect_series([pair for pair in readable if isinstance(pair[1].check.baseline, LearnedBand)], cache)
    for evaluation, measured in readable:
        if detect := DETECTORS.get(type(measured.check.baseline)):
            with contained(measured):
                detect(evaluation, measured)
    for evaluation, measured in learned:
        judge(evaluation, measured)
        hold_faults(evaluation.dataset, measured)


def stored_readings(history: History) -> Readings:
    """Return a history's values as readings, for a rule that reads the value alone."""
    series = history.values.items()
    return {(period, name): Reading(Decimal(repr(values[period]))) for name, values in series for period in values}


def judge_stored(evaluation: Evaluation, check: Check, history: History) -> dict[ReadingKey, Outcome]:
    """Judge every value of a history that is in memory, by any check of its metric."""
    readings = stored_readings(history)
    measured = MeasuredCheck("", check, "", history, readings=readings, periods={period for period, _ in readings})
    if check.learns:
        judge_learned([replace(evaluation, checks=[measured])])
    else:
        judge(evaluation, measured)
    return measured.outcomes
