"""Reads the checks' metrics from a table in shared scans, and enters the readings in their histories."""

from collections.abc import Sequence
from dataclasses import replace

from ebbline.checks.metrics.base import Scope
from ebbline.common.errors import SourceDown
from ebbline.evaluation.model import Evaluation, MeasuredCheck, contained
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table


def scan(
    evaluation: Evaluation,
    session: SourceSession,
    checks: Sequence[MeasuredCheck],
    table: Table | None = None,
    most_cells: int | None = None,
) -> dict[int, int]:
    """Give each check the readings of its span, or an error. Return the rows in each period, where they were counted.

    `table` takes the place of the dataset's own. A scan of more than `most_cells` periods and slices is refused.
    """
    if not checks:
        return {}
    scanner = None
    with contained(*checks):
        scanner = Scanner(table or session.table(evaluation.name), most_cells)
    if not scanner:
        return {}
    evaluation.dialect = scanner.table.sql
    if not table:
        own = scanner.table
        # What fits a text file's values today is no type of its own.
        evaluation.columns = {column.name: "" if own.inferred else column.native.lower() for column in own.columns}
    # Every probe is planned before the first is read, so that they share scans.
    for measured in checks:
        with contained(measured):
            measured.scope = scope = scope_of(evaluation, measured, scanner, session)
            if probe := measured.check.metric.probe(scope):
                scope.probe = scanner.plan(probe)
    for measured in checks:
        if measured.scope and not measured.error:
            with contained(measured):
                measured.readings = measured.check.metric.measure(measured.scope)
            measured.history.model = measured.scope.state.model
            if measured.scope.state.memory is not measured.memory and not measured.error:
                measured.new_memory = measured.scope.state.memory
    return dict(scanner.row_counts)


def scope_of(evaluation: Evaluation, measured: MeasuredCheck, scanner: Scanner, session: SourceSession) -> Scope:
    """Return where and when a check's metric is to measure."""
    history, metric = measured.history, measured.check.metric
    span, recent = measured.span, measured.recent
    if metric.extent == "whole_table":
        span = recent = Span(span.last, span.last, whole=True)
    elif metric.kind == "bad_rows" and evaluation.dataset.changed_at and not span.whole:
        span, recent = replace(span, with_changes=True), replace(recent, with_changes=True)
    return Scope(
        scanner,
        session,
        span,
        recent,
        evaluation.now,
        known_slices=set(history.series_ids) - history.retired().keys() - {""},
        profiles=[history.profiles[place] for place in sorted(history.profiles)],
        redacted=evaluation.dataset.redacted,
        may_lack_slices=measured.was_crowded,
        bad_periods=evaluation.bad_periods,
        state=measured.metric_state(),
        is_final=evaluation.guarded_from is not None,
    )


def observe(measured: MeasuredCheck, marks_measured: bool = True) -> None:
    """Enter a check's readings in its history. Unless `marks_measured`, a run will still read these periods."""
    history, check, keeps_rows = measured.history, measured.check, measured.keeps_rows
    if measured.error:
        return
    if marks_measured and (history.last is None or history.last < measured.span.last):
        history.last = measured.span.last
    if (first := history.first) is None:
        return
    observation_of = check.metric.observe
    has_placeholders = bool(check.by) and check.learns  # an unsliced reading stands for a period with no slices at all
    for (period, name), reading in measured.readings.items():
        if period >= first and (name or not has_placeholders) and not reading.gap:
            history.put((name, period), observation_of(reading), reading.denominator if keeps_rows else None)


def note_sources(evaluation: Evaluation, session: SourceSession) -> None:
    """Note what the session's queries have cost, and which of its sources answered."""
    evaluation.costs = session.costs
    failed = {measured.error.source for measured in evaluation.checks if isinstance(measured.error, SourceDown)}
    evaluation.reached = session.engines.keys() - failed
