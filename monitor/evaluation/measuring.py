"""Reads each check's periods in shared scans, and judges what needs no baseline."""

import time
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from monitor.context import Context
from monitor.errors import SourceDown, Unmeasurable
from monitor.evaluation import standing
from monitor.evaluation.absences import fill_absences, recent_past
from monitor.evaluation.investigating import investigate
from monitor.evaluation.judging import judge_by_limits
from monitor.evaluation.loading import load_history
from monitor.evaluation.model import Evaluation, Measured, contained, scope_of
from monitor.evaluation.spans import bad_periods_beyond_revisit, choose_periods, has_no_new_past, spans_to_read
from monitor.metrics.base import Scope
from monitor.readings import Reading, Readings
from monitor.sources.catalogue import Catalogue, Connections
from monitor.sources.scanner import Crowded, Scanner, Span
from monitor.sources.table import Table
from monitor.store import tables as t
from monitor.store.history import load_outlines, save_histories
from monitor.store.incidents import open_or_unrepaired
from monitor.store.locks import dataset_lock
from monitor.store.table import Between, Db
from router.incidents import Incident
from router.words import digest

MOST_CELLS = 100_000  # periods times slices, in one scan of a history
MOST_PICKED = 100  # periods that a query names one by one


def begin(db: Db, context: Context, name: str, now: datetime, newest: int | None = None) -> Evaluation:
    dataset, histories = context.config.dataset(name), load_outlines(db, name)
    newest = dataset.newest_period(now) if newest is None else newest
    evaluation = Evaluation(name, dataset, now, newest, tuple(dataset.consumers))
    for key, check in dataset.measured_checks.items():
        evaluation.checks.append(Measured(key, check, metric := dataset.metric_digests[key], histories[metric]))
    if any(measured.check.rule.compares_with_accepted for measured in evaluation.checks):
        accepted = {rule.check: rule.accepted_schema for rule in t.rules.find(db, dataset=name)}
        for measured in evaluation.checks:
            measured.accepted = accepted.get(measured.name)
    return evaluation


def measure(
    context: Context, name: str, now: datetime, shared: Connections | None = None, is_recheck: bool = False
) -> Evaluation:
    """Read what has closed since the last evaluation, and the newest periods again."""
    started, dataset = time.perf_counter(), context.config.dataset(name)
    with Catalogue(context.config, shared) as catalogue:
        version = catalogue.version(name)  # before any row is read
        with context.store.read() as db:
            evaluation, incidents = begin(db, context, name, now), open_or_unrepaired(db, name)
            evaluation.store = context.store
            evaluation.source_version = version and digest([version, dataset.layout_digest])
            last, evaluation.is_untroubled = standing.last_look(db, evaluation, incidents), not incidents
            unchanged = bool(version and last.state and last.state.source_version == evaluation.source_version)
            if unchanged:
                standing.let_stand(evaluation, last, [m for m in evaluation.checks if m.check.metric.reads_table_alone])
            elif is_recheck:  # a whole table is read on the service's beat only while there is a repair to look for
                whole = (m for m in evaluation.checks if m.check.metric.reads_whole_table and m.name in last.results)
                standing.let_stand(evaluation, last, [m for m in whole if last.results[m.name].state == "pass"])
                evaluation.source_version = None if evaluation.standing else evaluation.source_version
            work = _load(db, evaluation, incidents)
            if unchanged:
                standing.recall(db, evaluation, last)
        scopes = _read(evaluation, catalogue, work)
        standing.let_stand(evaluation, last, standing.measure_the_same(evaluation, work.known))
        judge_while_open(evaluation, scopes)
        note_sources(evaluation, catalogue)
    evaluation.seconds = time.perf_counter() - started
    return evaluation


class Work(NamedTuple):
    """What is to be read, and what the store knows of it."""

    spans: dict[str, tuple[Span, Span]]
    left_behind: dict[str, set[int]]
    known: dict[str, dict[str, str]]
    pushed: dict[str, Readings] | None


def _load(db: Db, evaluation: Evaluation, incidents: list[Incident]) -> Work:
    if not (spans := spans_to_read(evaluation)):
        return Work({}, {}, {}, None)
    left_behind = bad_periods_beyond_revisit(incidents, evaluation, spans)
    first_judged = min([*(recent.first for _, recent in spans.values()), *map(min, left_behind.values())])
    load_history(db, evaluation, first_judged, {name: span.first for name, (span, _) in spans.items()})
    known, pushed = _known_digests(db, evaluation, first_judged), evaluation.dataset.pushed
    return Work(spans, left_behind, known, read_pushes(db, evaluation) if pushed else None)


def _read(evaluation: Evaluation, catalogue: Catalogue, work: Work) -> dict[str, Scope]:
    scopes = scan(evaluation, catalogue, None, work.spans, MOST_CELLS) if work.pushed is None else {}
    for span, recent in {work.spans[m.name] for m in evaluation.checks if isinstance(m.error, Crowded)}:
        own = [m for m in evaluation.checks if isinstance(m.error, Crowded) and work.spans[m.name] == (span, recent)]
        work.spans.update(narrowed := {measured.name: (recent, recent) for measured in own})
        stored_from = max(recent.first if m.history.last is None else m.history.first or recent.first for m in own)
        crowded = replace(evaluation, checks=own)
        _save_the_past(crowded, catalogue, Span(span.first, min(stored_from, recent.first) - 1))
        scopes |= scan(crowded, catalogue, None, narrowed)
        evaluation.row_counts |= crowded.row_counts
    for measured in evaluation.checks:
        span, recent = work.spans[measured.name]
        if work.pushed is not None:
            measured.readings = work.pushed[measured.name]
        elif has_no_new_past(measured, recent):
            span = recent
            measured.readings = {key: read for key, read in measured.readings.items() if key[0] >= recent.first}
        prepare(evaluation, measured, span, recent)
    if work.pushed is None:
        _read_again(evaluation, catalogue, work.left_behind)
    for measured in evaluation.checks:
        still_bad = work.left_behind.get(measured.name, set())
        choose_periods(evaluation, measured, work.spans[measured.name][1], still_bad, work.known)
    for measured in evaluation.checks:
        add_to_history(measured, evaluation.newest)
    return scopes


def _save_the_past(evaluation: Evaluation, catalogue: Catalogue, past: Span) -> None:
    """Too many slices to hold their history in memory: read and store it a part at a time.

    No period is marked as measured, so after a crash this starts again, and judges none of them.
    """
    assert evaluation.store
    step = min(m.error.periods for m in evaluation.checks if isinstance(m.error, Crowded))
    for measured in evaluation.checks:
        measured.error, measured.was_crowded = None, True
    for first in range(past.first, past.last + 1, step):
        span = Span(first, last := min(first + step - 1, past.last))
        dated = [m for m in evaluation.checks if not m.error and not m.check.metric.describes_now]
        scan(replace(evaluation, checks=dated), catalogue, None, {m.name: (span, Span(last, last)) for m in dated})
        measured_until = [measured.history.last for measured in dated]
        for measured in dated:
            prepare(evaluation, measured, span, Span(last, last))
            add_to_history(measured, last)
        for measured, until in zip(dated, measured_until, strict=True):
            measured.readings, measured.history.last = {}, until
        with evaluation.store.write(dataset_lock(evaluation.name)) as db:
            save_histories(db, evaluation.name, {m.digest: m.history for m in dated if m.digest})
        for measured in dated:
            measured.history.changed.clear()
            if not measured.needs_whole_history:
                measured.history.forget_before(past.last + 1 - recent_past(evaluation.dataset))


def note_sources(evaluation: Evaluation, catalogue: Catalogue) -> None:
    evaluation.costs = catalogue.costs
    failed = {m.error.source for m in evaluation.checks if isinstance(m.error, SourceDown)}
    evaluation.reached = catalogue.engines.keys() - failed


def _read_again(evaluation: Evaluation, catalogue: Catalogue, wanted: dict[str, set[int]]) -> None:
    if not (checks := [m for m in evaluation.checks if m.name in wanted and not m.error]):
        return
    periods = sorted(set().union(*wanted.values()))
    span = Span(periods[0], periods[-1], only=tuple(periods) if len(periods) <= MOST_PICKED else ())
    earlier = replace(evaluation, checks=[Measured(m.name, m.check, m.digest, m.history) for m in checks])
    scan(earlier, catalogue, None, dict.fromkeys(wanted, (span, span)))
    evaluation.row_counts |= {period: rows for period, rows in earlier.row_counts.items() if period in periods}
    for measured, again in zip(checks, earlier.checks, strict=True):
        if not again.error:
            fill_absences(again, evaluation.dataset, span, span)
            measured.readings |= {key: read for key, read in again.readings.items() if key[0] in wanted[measured.name]}


def read_pushes(db: Db, evaluation: Evaluation) -> dict[str, Readings]:
    dataset, found = evaluation.dataset, defaultdict[str, Readings](dict)
    first, last = (dataset.starts(evaluation.newest - back) for back in (dataset.history_periods - 1, 0))
    for row in t.pushes.find(db, dataset=evaluation.name, period_start=Between(first, last)):
        found[row.check][dataset.period_at(row.period_start), row.slice] = Reading(Decimal(row.value))
    return found


def _known_digests(db: Db, evaluation: Evaluation, first_judged: int) -> dict[str, dict[str, str]]:
    found = t.snapshots.find(db, dataset=evaluation.name, period_start=Between(evaluation.dataset.starts(first_judged)))
    return {snapshot.period: snapshot.digests for snapshot in found if snapshot.digests is not None}


def plan(
    evaluation: Evaluation,
    catalogue: Catalogue,
    table: Table | None,
    spans: dict[str, tuple[Span, Span]],
    most_cells: int | None = None,
) -> dict[str, Scope]:
    """Open the table, or take a candidate in its place, and gather what each check wants of it."""
    scopes: dict[str, Scope] = {}
    with contained(*evaluation.checks):
        scanner = Scanner(table or catalogue.table(evaluation.name), most_cells)
        for measured in evaluation.checks:
            scopes[measured.name] = scope = scope_of(evaluation, measured, scanner, catalogue, *spans[measured.name])
            with contained(measured):
                if probe := measured.check.metric.probe(scope):
                    scope.probe = scanner.plan(probe)
    return scopes


def scan(
    evaluation: Evaluation,
    catalogue: Catalogue,
    table: Table | None,
    spans: dict[str, tuple[Span, Span]],
    most_cells: int | None = None,
) -> dict[str, Scope]:
    unread = [measured for measured in evaluation.checks if not measured.is_recalled]
    scopes = plan(replace(evaluation, checks=unread), catalogue, table, spans, most_cells) if unread else {}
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
        if started and not stands_in and (value := measured.point(reading)) is not None:
            history.put((name, period), value, reading.shape, reading.denominator if keeps_rows else None)


def judge_while_open(evaluation: Evaluation, scopes: dict[str, Scope]) -> None:
    """Judge the checks that need no baseline now, while the source is open to look into their failures."""
    for measured in evaluation.checks:
        if not measured.check.learns:
            judge_by_limits(measured)
            if measured.name in scopes:
                investigate(evaluation, measured, scopes[measured.name])


def give_up(context: Context, name: str, now: datetime, cause: str) -> Evaluation:
    """Work that dies every time becomes unknown, and is routed like any other."""
    with context.store.read() as db:
        evaluation = begin(db, context, name, now)
    span = Span(evaluation.newest, evaluation.newest)
    for measured in evaluation.checks:
        measured.error = Unmeasurable("evaluation_died", cause)
        prepare(evaluation, measured, span, span)
        judge_by_limits(measured)
    evaluation.seconds = context.config.service.time_limit.total_seconds()
    return evaluation
