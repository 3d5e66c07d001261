"""Measures and judges a candidate against its dataset's history, outside any transaction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from ebbline.checks.metrics.base import Scope
from ebbline.common import words
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Readings
from ebbline.common.views import Json
from ebbline.common.words import digest
from ebbline.evaluation import scanning
from ebbline.evaluation.gates import candidates, learning, periods, policy, quarantine
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.inherited import Inherited, inherit
from ebbline.evaluation.investigating import investigate
from ebbline.evaluation.judging import judge_by_baselines, judge_by_limits
from ebbline.evaluation.loading import load_history
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store.context import Context
from ebbline.store.gates import first_offered
from ebbline.store.history import SeriesPeriod
from ebbline_router.terms import Severity

CAN_CHANGE = "The rows live in a source that can change after this check. They are compared again before publishing."
UNUSUAL_DAY = "Nothing shows yet that such a day is normal. If it is, publish it with `ebbline override`."
STILL_LEARNING = (
    "A held snapshot is not learned. To let the baseline start, give the dataset's own table its history, "
    "or set `on_unknown: warn` on the check."
)


@dataclass
class Checked:
    evaluation: Evaluation
    candidate: Candidate
    span: Span
    rows: int | None = None
    rows_outside: int = 0  # of the span
    newest_row: datetime | None = None
    notes: list[str] = field(default_factory=list)
    known: dict[str, dict[SeriesPeriod, learning.Known]] = field(default_factory=dict)  # by check
    inherited: Inherited = field(default_factory=Inherited)
    quarantine: Json | None = None
    kept: Candidate | None = None  # set where the quarantine is within its limits
    set_aside: str | None = None

    def holds_on(self, consumer: str) -> Severity | None:
        return policy.holding_severity(self.evaluation.dataset.measured_checks.values(), consumer)

    def weighed(self, measured: Measured, consumer: str) -> list[policy.GateResult]:
        holds_on = self.holds_on(consumer)
        return [policy.weigh(measured.check, consumer, each.judgement, holds_on) for each in measured.outcomes.values()]

    def judgements(self, consumer: str) -> list[policy.GateResult]:
        own = (result for measured in self.evaluation.checks for result in self.weighed(measured, consumer))
        return [*own, *self.inherited.judgements(consumer, self.holds_on(consumer))]


def check_candidate(
    context: Context,
    name: str,
    consumer: str,
    candidate: Candidate,
    period: int | None,
    upstream: Sequence[str],
    now: datetime,
) -> Checked:
    dataset = context.config.dataset(name)
    with SourceSession(context.config) as session:
        table, error = None, None
        try:
            table = None if dataset.pushed else candidate.open(session, name)
        except Unmeasurable as failure:
            error = failure
        span = periods.span_of(table, period, now) if table and not candidate.own_rows else None
        period = dataset.newest_period(now) if period is None else period
        span = span or Span(period, period, whole=not (candidate.own_rows and dataset.timed))
        with context.store.read() as db:
            evaluation = replace(scanning.begin(db, context, name, now, span.last), consumers=(consumer,))
            load_history(db, evaluation, span.first)
            pushed = scanning.read_pushes(db, evaluation) if dataset.pushed else {}
            first, record = first_offered(db, name, consumer), periods.EarlierPeriods.read(db, evaluation, span)
        evaluation.guarded_from = dataset.period_at(first) if first else span.last
        if candidate.own_rows and dataset.timed and (closes := dataset.closes(span.last)) > now:
            error = Unmeasurable("period_open", f"The period is open until {words.moment(closes)}.")
        learning.backfill(evaluation, session)
        checked = Checked(evaluation, candidate, span)
        scopes = _measure(checked, session, None if error else table, pushed, error)
        _judge(checked, scopes, record)
        if table and not error and not span.whole and not candidate.own_rows:
            _check_rows_outside(checked, session, table)
        with context.store.read() as db:
            checked.inherited = inherit(db, context.config, name, consumer, candidate, span, upstream)
        quarantines = dataset.consumers[consumer].on_failure == "quarantine"
        if table and quarantines and policy.can_quarantine(checked.judgements(consumer)):
            _quarantine(checked, context, consumer, next(iter(scopes.values())))
        checked.notes += [*checked.inherited.notes(name), *_reasons_to_hold(checked, consumer)]
        scanning.note_sources(evaluation, session)
    return checked


def _measure(
    checked: Checked,
    session: SourceSession,
    table: Table | None,
    pushed: dict[str, Readings],
    error: Unmeasurable | None,
) -> dict[str, Scope]:
    evaluation, candidate, span, scopes = checked.evaluation, checked.candidate, checked.span, {}
    in_reach = {m.name: span.last - m.check.metric.reach(evaluation.dataset) + 1 for m in evaluation.checks}
    spans = {name: replace(span, first=max(span.first, first)) for name, first in in_reach.items()}
    if table:
        scopes = scanning.scan(evaluation, session, table, {name: (own, own) for name, own in spans.items()})
        _size_up(checked, table)
    elif evaluation.dataset.pushed:
        values = {c: [(k, r.value) for k, r in sorted(own.items()) if k[0] == span.last] for c, own in pushed.items()}
        checked.candidate = replace(candidate, fingerprint="values:" + digest(values))
    checked.known = {measured.name: learning.known_values(measured, span) for measured in evaluation.checks}
    for measured in evaluation.checks:
        measured.error, measured.readings = error or measured.error, pushed.get(measured.name, measured.readings)
        if measured.error and candidate.original:
            measured.error.args = (str(measured.error).replace(candidate.location, str(candidate.original)),)
        learning.enter(evaluation, measured, spans[measured.name])
    return scopes


def _judge(checked: Checked, scopes: dict[str, Scope], record: periods.EarlierPeriods) -> None:
    evaluation = checked.evaluation
    judge_by_baselines([evaluation])
    for measured in evaluation.checks:
        if not measured.check.learns:
            judge_by_limits(measured)
        unchanged = learning.unchanged_periods(measured, checked.known[measured.name])
        periods.keep_what_matters(evaluation, measured, record, unchanged)
        if measured.name in scopes:
            investigate(evaluation, measured, scopes[measured.name])


def _check_rows_outside(checked: Checked, session: SourceSession, table: Table) -> None:
    """Rows of no judged period would be published too, so the checks on rows read them. A failure joins the newest."""
    evaluation, span = checked.evaluation, Span(checked.span.last, checked.span.last, whole=True)
    own = {m.name: m for m in evaluation.checks if m.check.metric.marks_rows and m.check.metric.extent != "whole_table"}
    if not (checked.rows_outside and own):
        return
    outside = replace(
        evaluation, checks=[Measured(m.name, m.check, m.digest, periods={span.last}) for m in own.values()]
    )
    scopes = scanning.scan(
        outside, session, periods.rows_outside(table, checked.span), dict.fromkeys(own, (span, span))
    )
    for measured in (each for each in outside.checks if each.error):
        scanning.prepare(outside, measured, span, span)
    scanning.judge_while_open(outside, scopes)
    for measured in outside.checks:
        outcomes = own[measured.name].outcomes
        for key, outcome in measured.outcomes.items():
            if periods.is_amiss(outcome) and not (key in outcomes and outcomes[key].judgement.state == "fail"):
                message = f"Among the rows outside the periods judged: {outcome.judgement.message}"
                outcomes[key] = replace(outcome, judgement=replace(outcome.judgement, message=message))


def _reasons_to_hold(checked: Checked, consumer: str) -> list[str]:
    """Those that the results do not show."""
    notes = []
    for measured in checked.evaluation.checks:
        for outcome, weighed in zip(measured.outcomes.values(), checked.weighed(measured, consumer), strict=True):
            if weighed.holds and outcome.judgement.code == "learning":
                notes.append(STILL_LEARNING)
            elif weighed.holds and outcome.judgement.code == "unusual_day":
                notes.append(UNUSUAL_DAY)
            elif weighed.holds and weighed.severity == "warn":
                notes.append(f"No check is critical for {consumer}, so its gate takes a warning as one.")
    return list(dict.fromkeys(notes))


def _size_up(checked: Checked, table: Table) -> None:
    span, now = checked.span, checked.evaluation.now
    try:
        checked.candidate = checked.candidate.identified(table, span.last)
        window = checked.candidate.window(table, span.last)
    except Unmeasurable as error:
        for measured in checked.evaluation.checks:
            measured.error = error
        return
    first, last = map(table.dataset.period.label, (span.first, span.last))
    if span.first < span.last:
        checked.notes.append(f"Each period from {first} to {last} was judged as itself.")
    with suppress(Unmeasurable):
        checked.rows, within = candidates.count_rows(table, window, span)
        newest = candidates.newest_row(table, window, now)
        checked.newest_row, checked.rows_outside = newest and min(newest, now), checked.rows - within
        rows = words.count(checked.rows_outside, "row")
        if checked.rows_outside and span.whole:
            checked.notes.append(f"{rows} of the candidate lie outside {last}, and were judged with it.")
        elif checked.rows_outside:
            checked.notes.append(f"{rows} lie outside the periods judged, and only the checks on rows read them.")
    if checked.candidate.can_change:
        checked.notes.append(CAN_CHANGE)
    elif checked.candidate.own_rows:
        checked.notes.append(f"Read version {checked.candidate.location.rpartition('@')[2]} of the table.")


def _quarantine(checked: Checked, context: Context, consumer: str, scope: Scope) -> None:
    evaluation, limits = checked.evaluation, checked.evaluation.dataset.consumers[consumer].quarantine
    blocking = [m.check for m in evaluation.checks if any(each.holds for each in checked.weighed(m, consumer))]
    try:
        split = quarantine.Split.of(
            scope,
            checked.candidate.window(scope.table, evaluation.newest)
            and scope.table.time().between_for_people(evaluation.newest),
            blocking,
        )
        checked.quarantine = figures = quarantine.measure_split(split, limits)
        if cause := quarantine.beyond(figures, limits):
            checked.notes.append(f"Not quarantined, as that is {cause}: {quarantine.describe(figures)}.")
            return
        checked.set_aside = split.set_aside(context.config)
        checked.kept = split.publishable(context.config, checked.candidate)
        checked.notes.append(f"Quarantined {quarantine.describe(figures)}.")
    except Unmeasurable as error:
        checked.notes.append(f"Nothing could be quarantined. {error}")
