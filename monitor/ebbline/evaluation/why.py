"""Gives the causes of any period's change, failing or not. Nothing is stored, and nobody is told."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.common.readings import Cause, ReadingKey
from ebbline.common.secrets import scrub
from ebbline.evaluation.explaining import find_causes
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.pipeline import Pipeline
from ebbline.evaluation.results import result_of
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession
from ebbline.sources.table import JsonScalar
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.record_table import Db
from ebbline_baselines.parameters import LEARNS_FOR
from ebbline_router.terms import WORST_FIRST, State

SLICES = 3  # of a check, the failing ones first


class Answer(NamedTuple):
    """What one check finds in one slice of the period."""

    check: str
    slice: dict[str, JsonScalar] | None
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
        answers = _as_stored(context, name, check, label)
    else:
        with SourceSession(context.config) as session:
            inquiry = WhyRun(context, session, name, now, period, check)
            answers = [answer for measured in inquiry.run().checks for answer in inquiry.answers[measured.name]]
    return label, sorted(answers, key=lambda answer: WORST_FIRST[answer.state])


def _as_stored(context: Context, name: str, check: str | None, label: str) -> list[Answer]:
    """Answer from the stored results, since a table with no time column no longer has an earlier period's rows."""
    with context.store.read() as db:
        stored = t.results.find(db, dataset=name, period=label, **({"check": check} if check else {}))
    if not (last := {(each.check, each.slice): result_of(each) for each in stored}):
        raise EbblineError(f"{name} has no time column, and nothing was stored of it for {label}")
    return [Answer(r.check, r.slice, r.state, r.message, r.causes) for r in last.values()]


def span_with_history(evaluation: Evaluation, measured: MeasuredCheck) -> Span:
    """Return the periods to read: the recent ones, and those before them unless the store has enough of those."""
    history, recent = measured.history, measured.recent
    has_history = history.first is not None and history.first + LEARNS_FOR < recent.first <= (history.last or 0) + 1
    if has_history or not evaluation.dataset.timed:
        return recent
    return Span(min(evaluation.first_in_reach(measured), recent.first), recent.last)


class WhyRun(Pipeline):
    """Judges one period from its rows as they are now, and finds the causes of passes too."""

    def __init__(
        self, context: Context, session: SourceSession, name: str, now: datetime, period: int, check: str | None
    ) -> None:
        super().__init__(context, session, name, now, period)
        self.check = check
        self.answers: dict[str, list[Answer]] = {}  # by check

    def plan(self, db: Db) -> None:
        evaluation, period = self.evaluation, self.evaluation.newest
        if self.check:
            evaluation.checks = [measured for measured in evaluation.checks if measured.name == self.check]
        else:  # a check on the table as it is says nothing of a period
            evaluation.checks = [measured for measured in evaluation.checks if not measured.check.metric.describes_now]
        for measured in evaluation.checks:
            measured.recent = Span(period, period, whole=not evaluation.dataset.timed)
            measured.span = span_with_history(evaluation, measured)

    def read(self) -> None:
        super().read()
        if (checks := self.evaluation.checks) and all(measured.error for measured in checks):
            raise EbblineError(str(checks[0].error))

    def explain(self, checks: Sequence[MeasuredCheck]) -> None:
        for measured in checks:
            failing_first = list(dict.fromkeys([*measured.failing(), *measured.outcomes]))
            self.answers[measured.name] = [self._answer(measured, key) for key in failing_first[:SLICES]]

    def _answer(self, measured: MeasuredCheck, key: ReadingKey) -> Answer:
        outcome = measured.outcomes[key]
        causes = [] if outcome.reading.gap else find_causes(self.evaluation, measured, key)
        return Answer(
            check=measured.name,
            slice=json.loads(key[1] or "null"),
            state=outcome.judgement.state,
            message=scrub(outcome.judgement.message),
            causes=json.loads(scrub(json.dumps(causes))),
        )


def causes_in(answers: list[Answer]) -> list[Json]:
    """Return the causes, each with the check that found it, and that check's slice and state."""
    return [
        {"check": answer.check, "slice": answer.slice, "state": answer.state, **cause}
        for answer in answers
        for cause in answer.causes
    ]
