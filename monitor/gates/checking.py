"""Measures and judges a candidate against its dataset's history, outside any transaction."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from monitor.context import Context
from monitor.errors import Unmeasurable
from monitor.evaluation import scanning
from monitor.evaluation.investigating import investigate
from monitor.evaluation.judging import judge_by_baselines
from monitor.evaluation.loading import load_history
from monitor.evaluation.model import Evaluation, Measured
from monitor.gates import candidates, policy, quarantine
from monitor.gates.candidates import Candidate
from monitor.metrics.base import Scope
from monitor.sources.catalogue import Catalogue
from monitor.sources.scanner import Span
from monitor.sources.table import Table
from monitor.store.gates import first_offered
from monitor.views import Json
from router import words
from router.terms import holds
from router.words import digest

CAN_CHANGE = "The rows live in a source that can change after this check. They were the same just before publication."
STILL_LEARNING = (
    "A held snapshot is not learned. To let the baseline start, give the dataset's own table its history, "
    "or set `on_unknown: warn` on the check."
)


@dataclass
class Checked:
    evaluation: Evaluation
    candidate: Candidate
    rows: int | None = None
    newest_row: datetime | None = None
    notes: list[str] = field(default_factory=list)
    replaced: dict[tuple[str | None, str], float] = field(default_factory=dict)  # good values of the same period
    quarantine: Json | None = None
    kept: Candidate | None = None  # set where the quarantine is within its limits
    set_aside: str | None = None

    def judgements(self, consumer: str) -> list[policy.GateResult]:
        return [
            policy.GateResult(
                m.check.metric.marks_rows, outcome.judgement.state, m.check.severity_for(consumer, outcome.judgement)
            )
            for m in self.evaluation.checks
            for outcome in m.outcomes.values()
        ]


def check_candidate(
    context: Context, name: str, consumer: str, candidate: Candidate, period: int | None, now: datetime
) -> Checked:
    dataset = context.config.dataset(name)
    with Catalogue(context.config) as catalogue:
        table, error = None, None
        try:
            table = None if dataset.pushed else candidate.open(catalogue, name)
        except Unmeasurable as failure:
            error = failure
        if period is None:
            period = _period_of(table, candidate, now) or dataset.newest_period(now)
        with context.store.read() as db:
            evaluation = replace(scanning.begin(db, context, name, now, period), consumers=(consumer,))
            load_history(db, evaluation, period)
            pushed = scanning.read_pushes(db, evaluation) if dataset.pushed else {}
            first = first_offered(db, name, consumer)
        evaluation.guarded_from = dataset.period_at(first) if first else period
        if candidate.own_rows and dataset.timed and dataset.closes(period) > now:
            error = Unmeasurable("period_open", f"The period is open until {words.moment(dataset.closes(period))}.")
        _backfill(evaluation, catalogue)
        checked = Checked(evaluation, candidate)
        span = Span(period, period, whole=not (candidate.own_rows and dataset.timed))
        scopes = {}
        if table and not error:
            scopes = scanning.scan(evaluation, catalogue, table, {m.name: (span, span) for m in evaluation.checks})
            _size_up(checked, table)
        elif dataset.pushed:
            values = {c: [(k, r.value) for k, r in sorted(own.items()) if k[0] == period] for c, own in pushed.items()}
            checked.candidate = replace(candidate, fingerprint="values:" + digest(values))
        for measured in evaluation.checks:
            measured.error, measured.readings = error or measured.error, pushed.get(measured.name, measured.readings)
            if measured.error and candidate.original:
                said = str(measured.error).replace(candidate.location, str(candidate.original))
                measured.error.args = (said,)
            _add_to_history(checked, measured, span)
        scanning.judge_while_open(evaluation, scopes)
        judge_by_baselines([evaluation])
        for measured in (m for m in evaluation.checks if m.check.learns and m.name in scopes):
            investigate(evaluation, measured, scopes[measured.name])
        judgements = checked.judgements(consumer)
        if table and dataset.consumers[consumer].on_failure == "quarantine" and policy.can_quarantine(judgements):
            _quarantine(checked, context, consumer, next(iter(scopes.values())))
        judged = ((m.check, outcome.judgement) for m in evaluation.checks for outcome in m.outcomes.values())
        if any(j.code == "learning" and check.severity_for(consumer, j) == "critical" for check, j in judged):
            checked.notes.append(STILL_LEARNING)
        scanning.note_sources(evaluation, catalogue)
    return checked


def _period_of(table: Table | None, candidate: Candidate, now: datetime) -> int | None:
    with suppress(Unmeasurable):  # the checks on the time column will say what is wrong with it
        if table and not candidate.own_rows and (newest := candidates.newest_row(table, None, now)):
            return table.dataset.period_at(min(newest, now))
    return None


def _size_up(checked: Checked, table: Table) -> None:
    period, now = checked.evaluation.newest, checked.evaluation.now
    try:
        checked.candidate = checked.candidate.identified(table, period)
        window = checked.candidate.window(table, period)
    except Unmeasurable as error:
        for measured in checked.evaluation.checks:
            measured.error = error
        return
    with suppress(Unmeasurable):
        checked.rows, within = candidates.count_rows(table, window, period)
        newest = candidates.newest_row(table, window, now)
        checked.newest_row = newest and min(newest, now)
        if outside := checked.rows - within:
            label = table.dataset.period.label(period)
            rows = words.count(outside, "row")
            checked.notes.append(f"{rows} of the candidate lie outside {label}, and were judged with it.")
    if checked.candidate.can_change:
        checked.notes.append(CAN_CHANGE)
    elif checked.candidate.own_rows:
        checked.notes.append(f"Read version {checked.candidate.location.rpartition('@')[2]} of the table.")


def _backfill(evaluation: Evaluation, catalogue: Catalogue) -> None:
    """With no history on record, read it from the dataset's own table, if that has any."""
    dataset, last = evaluation.dataset, evaluation.newest - 1
    unread = (m for m in evaluation.checks if m.check.learns and m.history.last is None)
    lacking = [Measured(m.name, m.check, m.digest, m.history) for m in unread]
    if not lacking or not dataset.time:
        return
    earlier = replace(evaluation, checks=lacking)
    spans = {m.name: Span(last - m.check.metric.reach(dataset) + 1, last) for m in lacking}
    scanning.scan(earlier, catalogue, None, {name: (span, Span(last, last)) for name, span in spans.items()})
    for measured in lacking:
        if measured.readings:
            # The table may be where snapshots go once published, so its end is no evidence of empty periods.
            until = Span(spans[measured.name].first, max(period for period, _ in measured.readings))
            scanning.prepare(replace(earlier, newest=until.last), measured, until, Span(until.last, until.last))
            known = measured.history.values
            measured.readings = {key: r for key, r in measured.readings.items() if key[0] not in known[key[1]]}
            scanning.add_to_history(measured, until.last)


def _add_to_history(checked: Checked, measured: Measured, span: Span) -> None:
    history, period = measured.history, span.last
    for name, values in history.values.items():
        if period in values and (name, period) not in history.held | history.changed:
            checked.replaced[measured.digest, name] = values[period]
    scanning.prepare(checked.evaluation, measured, span, span)
    last = history.last
    scanning.add_to_history(measured, period)
    history.last = last  # `run` still owes the periods up to this one


def withhold_from_baseline(checked: Checked, held: bool) -> None:
    """A held value is kept for a verdict to refer to, unless the period already has a good one."""
    period = checked.evaluation.newest
    for measured in checked.evaluation.checks:
        history = measured.history
        for place in [(name, period) for _, name in measured.outcomes if period in history.values[name]]:
            value = history.values[place[0]][period]
            if held and checked.replaced.get((measured.digest, place[0]), value) != value:
                history.changed.discard(place)
            elif held != (place in history.held):
                history.held ^= {place}
                history.changed.add(place)


def _quarantine(checked: Checked, context: Context, consumer: str, scope: Scope) -> None:
    evaluation, limits = checked.evaluation, checked.evaluation.dataset.consumers[consumer].quarantine
    blocking = [
        m.check
        for m in evaluation.checks
        if any(holds(o.judgement.state, m.check.severity_for(consumer, o.judgement)) for o in m.outcomes.values())
    ]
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
