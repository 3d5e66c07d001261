"""Replays a configured check over its history, and stores nothing."""

from dataclasses import replace
from datetime import datetime

import polars as pl

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.evaluation import scanning
from ebbline.evaluation.judging import judge_by_baselines, judge_by_limits, stored_readings
from ebbline.evaluation.loading import load_history
from ebbline.evaluation.model import Evaluation, Measured, Outcome
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.store.context import Context

COLUMNS = pl.Schema(
    {"series": pl.String(), "wall": pl.Datetime("us"), "timestamp": pl.String()}
    | dict.fromkeys(("value", "expected", "lower", "upper"), pl.Float64())
    | {"state": pl.String(), "reason_code": pl.String(), "score": pl.Float64()}
)
JUST_ABOVE = 1.001


def replay_check(context: Context, title: str, now: datetime) -> tuple[pl.DataFrame, pl.Series]:
    """A row for each slice and period, as `replaying.replay` gives them, and the time of each."""
    evaluation, measured = _history_of(context, *context.config.check_named(title), now)
    measured.periods = {period for period, _ in measured.readings}
    if measured.check.learns:
        judge_by_baselines([evaluation])
    else:
        judge_by_limits(measured)
    if not measured.outcomes:
        raise EbblineError(f"{title} has no history to replay yet")
    grain, rows = evaluation.dataset.period, []
    for (period, name), outcome in sorted(measured.outcomes.items(), key=lambda each: each[0][::-1]):
        said, value = outcome.judgement, None if outcome.reading.value is None else float(outcome.reading.value)
        place = f"{title} {words.slice_name(name)}".strip(), grain.start(period), grain.label(period)
        rows.append((*place, value, said.expected, said.lower, said.upper, said.state, said.code, _score(outcome)))
    frame = pl.DataFrame(rows, COLUMNS, orient="row")
    return frame.drop("wall"), frame["wall"]


def _history_of(context: Context, name: str, key: str, now: datetime) -> tuple[Evaluation, Measured]:
    """From the table where it still holds the past, and otherwise from what was stored."""
    with context.store.read() as db:
        evaluation = scanning.begin(db, context, name, now)
        evaluation = replace(evaluation, checks=[m for m in evaluation.checks if m.name == key])
        (measured,), dataset = evaluation.checks, evaluation.dataset
        measured.accepted = None  # the past is not compared with what came after it
        span = Span(evaluation.newest - measured.check.metric.reach(dataset) + 1, evaluation.newest)
        load_history(db, evaluation, span.first)
        pushed = scanning.read_pushes(db, evaluation)[key] if dataset.pushed else None
    if not dataset.timed or measured.check.metric.describes_now:
        if not measured.check.rule.reads_value_alone:
            raise EbblineError(
                f"{name}.{key} looks at the table as it is now, so there is no past to replay. "
                "`ebbline preview` tries an edit on its stored results."
            )
        measured.readings = stored_readings(measured.history)
        return evaluation, measured
    if pushed is None:
        with SourceSession(context.config) as session:
            scanning.scan(evaluation, session, None, {key: (span, span)})
    else:
        measured.readings = pushed
    if measured.error:
        raise EbblineError(f"{name}.{key}: {measured.error}")
    if measured.readings:
        span = Span(min(period for period, _ in measured.readings), span.last)
        scanning.prepare(evaluation, measured, span, span)
        scanning.add_to_history(measured, span.last)
    return evaluation, measured


def _score(outcome: Outcome) -> float:
    """The way from the expected value, as a multiple of that to the limit. Above 1 for a failure alone."""
    said, value, distance = outcome.judgement, outcome.reading.value, 0.0
    if value is not None and said.expected is not None:
        edge = said.lower if value < said.expected else said.upper
        if edge is not None and edge != said.expected:
            distance = abs((float(value) - said.expected) / (edge - said.expected))
    return max(distance, JUST_ABOVE) if said.state == "fail" else min(distance, 1)
