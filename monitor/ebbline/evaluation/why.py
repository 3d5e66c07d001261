"""Gives the causes of any period's change, failing or not. Nothing is stored, and nobody is told."""

import json
from datetime import datetime
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.readings import Cause
from ebbline.common.secrets import scrub
from ebbline.common.views import Json
from ebbline.evaluation import scanning
from ebbline.evaluation.investigating import causes_of
from ebbline.evaluation.judging import judge_by_baselines, judge_by_limits
from ebbline.evaluation.loading import load_history
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.evaluation.results import result_of
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Plain
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline_baselines.watch.terms import LEARNS_FOR
from ebbline_router.terms import WORST_FIRST, State

SLICES = 3  # of a check, the failing ones first


class Answer(NamedTuple):
    check: str
    slice: dict[str, Plain] | None
    state: State
    message: str
    causes: list[Cause]


def why(context: Context, name: str, check: str | None, label: str | None, now: datetime) -> tuple[str, list[Answer]]:
    """Return the period's label, and what each check finds in its rows as they are now. Failures come first."""
    dataset = context.config.dataset(name)
    if check:
        context.config.check(name, check)
    if dataset.pushed:
        raise EbblineError(f"{name} is pushed, so it has no rows in which to look for a cause")
    period = dataset.named_period(label) if label else dataset.newest_period(now)
    label = dataset.period.label(period)
    if period > dataset.newest_period(now):
        raise EbblineError(f"{label} is open until {words.moment(dataset.closes(period))}")
    if not dataset.timed and period < dataset.newest_period(now):
        found = _as_stored(context, name, check, label)
    else:
        found = _measured_anew(context, name, check, period, now)
    return label, sorted(found, key=lambda each: WORST_FIRST[each.state])


def _as_stored(context: Context, name: str, check: str | None, label: str) -> list[Answer]:
    """A table with no time column no longer has the rows of an earlier period."""
    with context.store.read() as db:
        stored = t.results.find(db, dataset=name, period=label, **({"check": check} if check else {}))
    if not (last := {(each.check, each.slice): result_of(each) for each in stored}):
        raise EbblineError(f"{name} has no time column, and nothing was stored of it for {label}")
    return [Answer(r.check, r.slice, r.state, r.message, r.causes) for r in last.values()]


def _measured_anew(context: Context, name: str, check: str | None, period: int, now: datetime) -> list[Answer]:
    with context.store.read() as db:
        evaluation = scanning.begin(db, context, name, now, period)
        # A check on the table as it is says nothing of a period.
        evaluation.checks = [
            m for m in evaluation.checks if m.name == check or not (check or m.check.metric.describes_now)
        ]
        load_history(db, evaluation, period)
    found = []
    spans = {measured.name: _spans(evaluation, measured) for measured in evaluation.checks}
    with SourceSession(context.config) as session:
        scopes = scanning.scan(evaluation, session, None, spans)
        if evaluation.checks and all(measured.error for measured in evaluation.checks):
            raise EbblineError(str(evaluation.checks[0].error))
        for measured in evaluation.checks:
            scanning.prepare(evaluation, measured, *spans[measured.name])
            scanning.add_to_history(measured, period)
            if not measured.check.learns:
                judge_by_limits(measured)
        judge_by_baselines([evaluation])
        for measured in evaluation.checks:
            for key in list(dict.fromkeys([*measured.failing(), *measured.outcomes]))[:SLICES]:
                outcome = measured.outcomes[key]
                causes = [] if outcome.reading.gap else causes_of(evaluation, measured, scopes[measured.name], key)
                said = outcome.judgement.state, scrub(outcome.judgement.message), json.loads(scrub(json.dumps(causes)))
                found.append(Answer(measured.name, json.loads(key[1] or "null"), *said))
    return found


def _spans(evaluation: Evaluation, measured: Measured) -> tuple[Span, Span]:
    """Where the store lacks the history that leads up to the period, it is read from the table."""
    dataset, period, history = evaluation.dataset, evaluation.newest, measured.history
    own = Span(period, period, whole=not dataset.timed)
    stored = history.first is not None and history.first + LEARNS_FOR < period <= (history.last or 0) + 1
    if own.whole or stored:
        return own, own
    return Span(period - measured.check.metric.reach(dataset) + 1, period), own


def causes_in(answers: list[Answer]) -> list[Json]:
    """Each with the check that found it, and that check's slice and state."""
    return [
        {"check": answer.check, "slice": answer.slice, "state": answer.state, **cause}
        for answer in answers
        for cause in answer.causes
    ]
