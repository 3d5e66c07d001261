"""The steps of any evaluation, whether a run, a gate, `why` or a backtest makes it."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from ebbline.checks.metrics.base import Scope
from ebbline.common.errors import SourceDown
from ebbline.common.readings import Reading, Readings
from ebbline.evaluation.absences import fill_absences
from ebbline.evaluation.investigating import investigate
from ebbline.evaluation.judging import judge_by_limits
from ebbline.evaluation.model import Evaluation, Measured, contained, scope_of
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.history import load_outlines
from ebbline.store.incidents import lasting_failures
from ebbline.store.table import Between, Db


def begin(db: Db, context: Context, name: str, now: datetime, newest: int | None = None) -> Evaluation:
    dataset, histories = context.config.dataset(name), load_outlines(db, name)
    newest = dataset.newest_period(now) if newest is None else newest
    evaluation = Evaluation(name, dataset, now, newest, tuple(dataset.consumers))
    for key, check in dataset.measured_checks.items():
        evaluation.checks.append(Measured(key, check, metric := dataset.metric_digests[key], histories[metric]))
        if histories[metric].watched_from is None:
            histories[metric].watched_from = dataset.newest_period(now)
    if any(measured.check.learns for measured in evaluation.checks):
        failing_since = lasting_failures(db, name)
        for measured in (each for each in evaluation.checks if each.name in failing_since):
            measured.failing_since = dataset.period_at(failing_since[measured.name])
    if any(measured.check.rule.compares_with_accepted for measured in evaluation.checks):
        accepted = {rule.check: rule.accepted_schema for rule in t.rules.find(db, dataset=name)}
        for measured in evaluation.checks:
            measured.accepted = accepted.get(measured.name)
    return evaluation


def read_pushes(db: Db, evaluation: Evaluation) -> dict[str, Readings]:
    dataset, found = evaluation.dataset, defaultdict[str, Readings](dict)
    first, last = (dataset.starts(evaluation.newest - back) for back in (dataset.history_periods - 1, 0))
    now_named = {check.renamed_from: name for name, check in dataset.checks.items() if check.renamed_from}
    pushes = t.pushes.find(db, dataset=evaluation.name, period_start=Between(first, last))
    for row in sorted(pushes, key=lambda each: each.check not in now_named):  # a value under the new name wins
        found[now_named.get(row.check, row.check)][dataset.period_at(row.period_start), row.slice] = Reading(
            Decimal(row.value)
        )
    evaluation.left_behind = {
        name: len({period for period, _ in own}) for name, own in found.items() if name not in dataset.checks
    }
    return found


def plan(
    evaluation: Evaluation,
    session: SourceSession,
    table: Table | None,
    spans: dict[str, tuple[Span, Span]],
    most_cells: int | None = None,
) -> dict[str, Scope]:
    """Open the table, or take a candidate in its place, and gather what each check wants of it."""
    scopes: dict[str, Scope] = {}
    with contained(*evaluation.checks):
        scanner = Scanner(table or session.table(evaluation.name), most_cells)
        for measured in evaluation.checks:
            scopes[measured.name] = scope = scope_of(evaluation, measured, scanner, session, *spans[measured.name])
            with contained(measured):
                if probe := measured.check.metric.probe(scope):
                    scope.probe = scanner.plan(probe)
    return scopes


def scan(
    evaluation: Evaluation,
    session: SourceSession,
    table: Table | None,
    spans: dict[str, tuple[Span, Span]],
    most_cells: int | None = None,
) -> dict[str, Scope]:
    unread = [measured for measured in evaluation.checks if not measured.is_recalled]
    scopes = plan(replace(evaluation, checks=unread), session, table, spans, most_cells) if unread else {}
    for measured in unread:
        if not measured.error:
            with contained(measured):
                measured.readings = measured.check.metric.measure(scopes[measured.name])
            measured.history.model = scopes[measured.name].memory.model
            evaluation.row_counts = evaluation.row_counts | scopes[measured.name].scanner.row_counts
    return scopes


def prepare(evaluation: Evaluation, measured: Measured, span: Span, recent: Span) -> None:
    """Complete a check's readings, and judge the newest period at least."""
    history, newest = measured.history, evaluation.newest
    measured.periods = {newest}
    if measured.error:
        measured.readings = {(newest, ""): Reading(gap=(measured.error.code, str(measured.error)))}
        return
    unseen_for_long = history.last is not None and history.last < span.first
    if measured.check.learns and unseen_for_long and not any(history.values.values()):
        history.first = None  # all it knew is out of reach, so history starts again at the next row
    if measured.readings:
        first = min(period for period, _ in measured.readings)
        history.first = first if history.first is None else min(first, history.first)
    fill_absences(measured, evaluation.dataset, span, recent)


def add_to_history(measured: Measured, newest: int) -> None:
    """Enter a check's readings in its history."""
    history, keeps_rows = measured.history, measured.keeps_rows
    if measured.error:
        return
    history.last = newest if history.last is None else max(history.last, newest)
    for (period, name), reading in measured.readings.items():
        started = history.first is not None and period >= history.first
        stands_in = measured.check.by and measured.check.learns and not name  # for a period with no slices at all
        if started and not stands_in and not reading.gap:
            history.put(
                (name, period), measured.check.metric.observe(reading), reading.denominator if keeps_rows else None
            )


def judge_while_open(evaluation: Evaluation, scopes: dict[str, Scope]) -> None:
    """Judge the checks that need no baseline now, while the source is open to look into their failures."""
    for measured in evaluation.checks:
        if not measured.check.learns:
            judge_by_limits(measured)
            if measured.name in scopes:
                investigate(evaluation, measured, scopes[measured.name])


def note_sources(evaluation: Evaluation, session: SourceSession) -> None:
    evaluation.costs = session.costs
    failed = {m.error.source for m in evaluation.checks if isinstance(m.error, SourceDown)}
    evaluation.reached = session.engines.keys() - failed
