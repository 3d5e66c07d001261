"""Measures and judges a candidate against its dataset's history, outside any transaction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ebbline.checks.metrics.queries import summarize
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import DAY
from ebbline.common.projections import Json
from ebbline.evaluation.explaining import explain_failures
from ebbline.evaluation.gaps import fill_gaps
from ebbline.evaluation.gates import candidates, learning, periods, policy, quarantine
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.inherited import Inherited, inherit
from ebbline.evaluation.judging import judge
from ebbline.evaluation.model import MeasuredCheck
from ebbline.evaluation.pipeline import Pipeline
from ebbline.evaluation.scanning import note_sources, observe, scan
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store.context import Context
from ebbline.store.gates import first_offered
from ebbline.store.record_table import Db
from ebbline_router.terms import Severity

CAN_CHANGE = "The rows live in a source that can change after this check. They are compared again before publishing."
HOLD_NOTES = {
    "unusual_day": "Nothing shows yet that such a day is normal. If it is, publish it with `ebbline override`.",
    "learning": (
        "A held snapshot is not learned. To let the baseline start, give the dataset's own table its history, "
        "or set `on_unknown: warn` on the check."
    ),
}


class GateRun(Pipeline):
    """The pipeline as a gate uses it: it reads a candidate in place of the dataset's own table."""

    def __init__(
        self,
        context: Context,
        session: SourceSession,
        name: str,
        now: datetime,
        consumer: str,
        candidate: Candidate,
        period: int | None,
    ) -> None:
        super().__init__(context, session, name, now)
        self.consumer, self.candidate = consumer, candidate
        self.error: Unmeasurable | None = None  # why no check can be measured
        self.rows: int | None = None
        self.rows_outside = 0  # of the span
        self.newest_row: datetime | None = None
        self.notes: list[str] = []
        self.known: dict[str, learning.KnownValues] = {}  # by check
        self.inherited = Inherited()
        self.quarantine: Json | None = None
        self.kept: Candidate | None = None  # set where the quarantine is within its limits
        self.set_aside: str | None = None
        self.span = self._open_candidate(period)
        self.period = self.span.last

    def _open_candidate(self, period: int | None) -> Span:
        """Return the periods that the candidate holds."""
        dataset, candidate = self.context.config.dataset(self.name), self.candidate
        try:
            self.table = None if dataset.pushed else candidate.open(self.session, self.name)
        except Unmeasurable as error:
            self.error = error
        if self.table and not candidate.own_rows and (span := periods.span_of(self.table, period, self.now)):
            return span
        period = dataset.newest_period(self.now) if period is None else period
        is_one_period = candidate.own_rows and dataset.timed
        if is_one_period and (closes := dataset.closes(period)) > self.now:
            self.table = None
            self.error = Unmeasurable("period_open", f"The period is open until {words.moment(closes)}.")
        return Span(period, period, whole=not is_one_period)

    def plan(self, db: Db) -> None:
        evaluation, span = self.evaluation, self.span
        evaluation.consumers = (self.consumer,)
        first = first_offered(db, self.name, self.consumer)
        evaluation.guarded_from = evaluation.dataset.period_at(first) if first else span.last
        self.earlier = periods.EarlierPeriods.read(db, evaluation, span)
        for measured in evaluation.checks:
            measured.span = measured.recent = replace(span, first=max(span.first, evaluation.first_in_reach(measured)))

    def first_judged(self) -> int:
        return self.span.first

    def read(self) -> None:
        evaluation, candidate = self.evaluation, self.candidate
        learning.backfill(evaluation, self.session)
        if evaluation.dataset.pushed:
            self.candidate = replace(candidate, fingerprint=self._fingerprint_of_pushes())
        if not self.error:
            super().read()
        if self.table:
            self._size_up(self.table)
        for measured in evaluation.checks:
            self.known[measured.name] = learning.known_values(measured, self.span)
            measured.error = self.error or measured.error
            if measured.error and candidate.original:  # name the user's file, and not our copy of it
                measured.error.args = (str(measured.error).replace(candidate.location, str(candidate.original)),)

    def _fingerprint_of_pushes(self) -> str:
        values = {
            check: [(key, reading.value) for key, reading in sorted(readings.items()) if key[0] == self.span.last]
            for check, readings in self.pushes.items()
        }
        return f"values:{words.digest(values)}"

    def _size_up(self, table: Table) -> None:
        """Take the candidate's fingerprint, count its rows, and note how they were judged."""
        span = self.span
        try:
            self.candidate = self.candidate.with_fingerprint(table, span.last)
            window = self.candidate.window(table, span.last)
        except Unmeasurable as error:
            self.error = error
            return
        first, last = map(table.dataset.period.label, (span.first, span.last))
        if span.first < span.last:
            self.notes.append(f"Each period from {first} to {last} was judged as itself.")
        with suppress(Unmeasurable):
            in_span = count_if(span.window(table.time()) if table.dataset.time else None)
            self.rows, within = summarize(table, f"{table.relation} WHERE {all_of(window)}", [in_span])
            newest = candidates.newest_row(table, window, self.now)
            if newest and table.time().dates_only:  # A date stands for its whole day.
                newest = newest.astimezone(table.dataset.zone) + DAY
            self.newest_row, self.rows_outside = newest and min(newest, self.now), self.rows - within
        rows = words.count(self.rows_outside, "row")
        if self.rows_outside and span.whole:
            self.notes.append(f"{rows} of the candidate lie outside {last}, and were judged with it.")
        elif self.rows_outside:
            self.notes.append(f"{rows} lie outside the periods judged, and only the checks on rows read them.")
        if self.candidate.can_change:
            self.notes.append(CAN_CHANGE)
        elif self.candidate.own_rows:
            self.notes.append(f"Read version {self.candidate.location.rpartition('@')[2]} of the table.")

    def choose_periods(self) -> None:
        super().choose_periods()
        for measured in self.evaluation.checks:
            if not (measured.error or measured.check.metric.describes_now):
                span = measured.span
                measured.periods |= {period for period, _ in measured.readings if span.first <= period <= span.last}

    def observe(self) -> None:
        for measured in self.evaluation.checks:
            observe(measured, marks_measured=False)

    def explain(self, checks: Sequence[MeasuredCheck]) -> None:
        for measured in checks:
            unchanged = learning.unchanged_periods(measured, self.known[measured.name])
            periods.keep_what_matters(self.evaluation, measured, self.earlier, unchanged)
        super().explain(checks)

    def check_rows_outside(self) -> None:
        """Run the checks on rows on those of no judged period, which would be published too."""
        evaluation, span = self.evaluation, Span(self.span.last, self.span.last, whole=True)
        metrics = ((measured, measured.check.metric) for measured in evaluation.checks)
        checks = [measured for measured, metric in metrics if metric.kind == "bad_rows" and metric.extent == "period"]
        if not (self.table and self.rows_outside and checks) or self.span.whole or self.candidate.own_rows:
            return
        copies = [MeasuredCheck(m.name, m.check, m.digest, span=span, recent=span, periods={span.last}) for m in checks]
        scan(evaluation, self.session, copies, periods.rows_outside(self.table, self.span))
        for measured, outside in zip(checks, copies, strict=True):
            if outside.error:
                fill_gaps(evaluation, outside)
            judge(evaluation, outside)
            explain_failures(evaluation, [outside])
            failing = set(measured.failing())
            for key, outcome in outside.outcomes.items():
                # It takes the place of the newest period's outcome, unless that fails itself.
                if policy.is_amiss(outcome.judgement) and key not in failing:
                    message = f"Among the rows outside the periods judged: {outcome.judgement.message}"
                    measured.outcomes[key] = replace(outcome, judgement=replace(outcome.judgement, message=message))

    def try_quarantine(self) -> None:
        """Set the bad rows aside, if the consumer asks for that and they are within its limits."""
        evaluation, config = self.evaluation, self.context.config
        consumer = evaluation.dataset.consumers[self.consumer]
        scope = next((measured.scope for measured in evaluation.checks if measured.scope), None)
        if not scope or consumer.on_failure != "quarantine":
            return
        if not policy.can_quarantine(self.judgements(self.consumer)):
            return
        blocking = [m.check for m in evaluation.checks if any(each.holds for each in self.weighed(m, self.consumer))]
        try:
            has_window = self.candidate.window(scope.table, evaluation.newest)
            window = has_window and scope.table.time().between_for_people(evaluation.newest)
            split = quarantine.Split.of(scope, window, blocking)
            self.quarantine = figures = quarantine.measure_split(split, consumer.quarantine)
            if cause := quarantine.exceeded_limit(figures, consumer.quarantine):
                self.notes.append(f"Not quarantined, as that is {cause}: {quarantine.describe(figures)}.")
                return
            self.set_aside = split.set_aside(config)
            self.kept = split.publishable(config, self.candidate)
            self.notes.append(f"Quarantined {quarantine.describe(figures)}.")
        except Unmeasurable as error:
            self.notes.append(f"Nothing could be quarantined. {error}")

    def holds_on(self, consumer: str) -> Severity | None:
        return policy.holding_severity(self.evaluation.dataset.measured_checks.values(), consumer)

    def weighed(self, measured: MeasuredCheck, consumer: str) -> list[policy.GateResult]:
        holds_on = self.holds_on(consumer)
        return [policy.weigh(measured.check, consumer, each.judgement, holds_on) for each in measured.outcomes.values()]

    def judgements(self, consumer: str) -> list[policy.GateResult]:
        """Return all that a consumer's gate rules on: the candidate's results, and those that it inherits."""
        results = [result for measured in self.evaluation.checks for result in self.weighed(measured, consumer)]
        return [*results, *self.inherited.judgements(consumer, self.holds_on(consumer))]

    def reasons_to_hold(self) -> list[str]:
        """Return the reasons that the results do not show."""
        notes = []
        for measured in self.evaluation.checks:
            for outcome, result in zip(measured.outcomes.values(), self.weighed(measured, self.consumer), strict=True):
                if result.holds and outcome.judgement.code in HOLD_NOTES:
                    notes.append(HOLD_NOTES[outcome.judgement.code])
                elif result.holds and result.severity == "warn":
                    notes.append(f"No check is critical for {self.consumer}, so its gate takes a warning as one.")
        return list(dict.fromkeys(notes))


def check_candidate(
    context: Context,
    name: str,
    consumer: str,
    candidate: Candidate,
    period: int | None,
    upstream: Sequence[str],
    now: datetime,
) -> GateRun:
    """Gather all that a gate needs to decide, with the source open and no lock held."""
    with SourceSession(context.config) as session:
        run = GateRun(context, session, name, now, consumer, candidate, period)
        run.run()
        run.check_rows_outside()
        with context.store.read() as db:
            run.inherited = inherit(db, context.config, name, consumer, candidate, run.span, upstream)
        run.try_quarantine()
        run.notes += [*run.inherited.notes(name), *run.reasons_to_hold()]
        note_sources(run.evaluation, session)
    return run
