"""A scheduled evaluation: reads what is new or may have changed, and judges what needs no baseline."""

import time
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.metrics.base import Scope
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Readings
from ebbline.common.words import digest
from ebbline.evaluation import cached_results as standing
from ebbline.evaluation.absences import fill_absences, recent_past
from ebbline.evaluation.judging import judge_by_limits
from ebbline.evaluation.loading import load_history
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.evaluation.scanning import (
    add_to_history,
    begin,
    judge_while_open,
    note_sources,
    prepare,
    read_pushes,
    scan,
)
from ebbline.evaluation.spans import bad_periods_beyond_revisit, choose_periods, has_no_new_past, spans_to_read
from ebbline.sources.scanner import Crowded, Span
from ebbline.sources.session import Connections, SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.history import save_histories
from ebbline.store.incidents import open_or_unrepaired
from ebbline.store.locks import dataset_lock
from ebbline.store.table import Between, Db
from ebbline_router.incidents import Incident

MOST_CELLS = 100_000  # periods times slices, in one scan of a history
MOST_PICKED = 100  # periods that a query names one by one


def measure(
    context: Context, name: str, now: datetime, shared: Connections | None = None, is_recheck: bool = False
) -> Evaluation:
    """Read what has closed since the last evaluation, and the newest periods again."""
    started, dataset = time.perf_counter(), context.config.dataset(name)
    with SourceSession(context.config, shared) as session:
        version = session.version(name)  # before any row is read
        with context.store.read() as db:
            evaluation, incidents = begin(db, context, name, now), open_or_unrepaired(db, name)
            evaluation.store = context.store
            evaluation.source_version = version and digest([version, dataset.spec_digest])
            last, evaluation.is_untroubled = standing.last_look(db, evaluation, incidents), not incidents
            unchanged = bool(version and last.state and last.state.source_version == evaluation.source_version)
            if unchanged:
                standing.let_stand(evaluation, last, [m for m in evaluation.checks if m.check.metric.reads_table_alone])
            elif is_recheck:  # a whole table is read on the service's beat only while there is a repair to look for
                whole = (
                    m for m in evaluation.checks if m.check.metric.extent == "whole_table" and m.name in last.results
                )
                standing.let_stand(evaluation, last, [m for m in whole if last.results[m.name].state == "pass"])
                evaluation.source_version = None if evaluation.standing else evaluation.source_version
            work = _load(db, evaluation, incidents)
            if unchanged:
                standing.recall(db, evaluation, last)
        scopes = _read(evaluation, session, work)
        standing.let_stand(evaluation, last, standing.measure_the_same(evaluation, work.known))
        judge_while_open(evaluation, scopes)
        note_sources(evaluation, session)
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


def _read(evaluation: Evaluation, session: SourceSession, work: Work) -> dict[str, Scope]:
    scopes = scan(evaluation, session, None, work.spans, MOST_CELLS) if work.pushed is None else {}
    for span, recent in {work.spans[m.name] for m in evaluation.checks if isinstance(m.error, Crowded)}:
        own = [m for m in evaluation.checks if isinstance(m.error, Crowded) and work.spans[m.name] == (span, recent)]
        work.spans.update(narrowed := {measured.name: (recent, recent) for measured in own})
        stored_from = max(recent.first if m.history.last is None else m.history.first or recent.first for m in own)
        crowded = replace(evaluation, checks=own)
        _save_the_past(crowded, session, Span(span.first, min(stored_from, recent.first) - 1))
        scopes |= scan(crowded, session, None, narrowed)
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
        _read_again(evaluation, session, work.left_behind)
    for measured in evaluation.checks:
        still_bad = work.left_behind.get(measured.name, set())
        choose_periods(evaluation, measured, work.spans[measured.name][1], still_bad, work.known)
    for measured in evaluation.checks:
        add_to_history(measured, evaluation.newest)
    return scopes


def _save_the_past(evaluation: Evaluation, session: SourceSession, past: Span) -> None:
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
        scan(replace(evaluation, checks=dated), session, None, {m.name: (span, Span(last, last)) for m in dated})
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


def _read_again(evaluation: Evaluation, session: SourceSession, wanted: dict[str, set[int]]) -> None:
    if not (checks := [m for m in evaluation.checks if m.name in wanted and not m.error]):
        return
    periods = sorted(set().union(*wanted.values()))
    span = Span(periods[0], periods[-1], only=tuple(periods) if len(periods) <= MOST_PICKED else ())
    earlier = replace(evaluation, checks=[Measured(m.name, m.check, m.digest, m.history) for m in checks])
    scan(earlier, session, None, dict.fromkeys(wanted, (span, span)))
    evaluation.row_counts |= {period: rows for period, rows in earlier.row_counts.items() if period in periods}
    for measured, again in zip(checks, earlier.checks, strict=True):
        if not again.error:
            fill_absences(again, evaluation.dataset, span, span)
            measured.readings |= {key: read for key, read in again.readings.items() if key[0] in wanted[measured.name]}


def _known_digests(db: Db, evaluation: Evaluation, first_judged: int) -> dict[str, dict[str, str]]:
    found = t.snapshots.find(db, dataset=evaluation.name, period_start=Between(evaluation.dataset.starts(first_judged)))
    return {snapshot.period: snapshot.digests for snapshot in found if snapshot.digests is not None}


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
