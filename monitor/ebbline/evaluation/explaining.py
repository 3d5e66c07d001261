"""Looks into the rows behind a failure. A pass costs nothing here."""

import logging
from collections import Counter
from dataclasses import replace

from ebbline.checks.metrics.base import Scope
from ebbline.checks.metrics.causes import find_cause
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Cause, Key
from ebbline.evaluation.model import Evaluation, Measured, scope_of
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import Connections, SourceSession
from ebbline.store.context import Context

# Each costs queries of its own, so only so many failures of a check are looked into, the newest first.
WITH_ROWS, WITH_CAUSES, SLICES_A_PERIOD, SEARCHED = 3, 100, 3, 3
LIKE_PERIODS = 4
log = logging.getLogger(__name__)


def investigate(evaluation: Evaluation, measured: Measured, scope: Scope) -> None:
    failing, taken = sorted(measured.failing(), key=lambda key: -key[0]), Counter[int]()
    for key in failing[:WITH_ROWS]:
        try:
            measured.outcomes[key].investigation = measured.check.metric.investigate(scope, key)
        except Unmeasurable as error:
            measured.outcomes[key].investigation = {"note": f" {error}"}
    for key in failing:
        outcome, taken[key[0]] = measured.outcomes[key], taken[key[0]] + 1
        message = outcome.judgement.message + str(outcome.investigation.pop("note", ""))
        wanted = taken[key[0]] <= SLICES_A_PERIOD and len(taken) <= WITH_CAUSES
        if wanted and (causes := causes_of(evaluation, measured, scope, key)):
            outcome.investigation["causes"], first = causes, causes[0]["message"]
            message = first if first.startswith(message) else f"{message} {first}".strip()
        outcome.judgement = replace(outcome.judgement, message=message)


def causes_of(evaluation: Evaluation, measured: Measured, scope: Scope, key: Key) -> list[Cause]:
    """A search that fails leaves the failure as it is, with what is known of its place."""
    outcome, like, causes = measured.outcomes[key], _like_periods(evaluation, measured, key), []
    try:
        subjects = measured.check.subjects(scope, key[0], outcome.reading, outcome.evidence)
    except Unmeasurable:
        return []
    for place, subject in enumerate(subjects):
        if outcome.reading.value is not None and subject.cause["what"] in ("rows", "value") and not subject.against:
            subject.cause["value"] = float(outcome.reading.value)
            subject.cause["expected"] = outcome.judgement.expected
        try:
            cause = find_cause(scope, key, subject, like, searching=place < SEARCHED)
        except Unmeasurable as error:
            log.info("a cause could not be looked for", extra={"cause": str(error)})
            cause = None if subject.only_with_place else subject.cause
        causes += [cause] if cause else []
    return causes


def _like_periods(evaluation: Evaluation, measured: Measured, key: Key) -> list[int]:
    """The last at the same time of the week that did not fail, or else the last of any kind."""
    dataset, (period, name) = evaluation.dataset, key
    if not dataset.time:
        return []
    step, first = dataset.period.per_week, measured.history.first
    failed = {*measured.failing(), *((p, own) for own, p in measured.history.held)}

    def last(step: int) -> list[int]:
        earlier = (period - step * back for back in range(1, 2 * LIKE_PERIODS))
        return [p for p in earlier if (p, name) not in failed and (first is None or p >= first)][:LIKE_PERIODS]

    return alike if len(alike := last(step)) > 1 else last(1)


def investigate_learned(context: Context, evaluation: Evaluation, shared: Connections | None = None) -> None:
    """Baselines are stepped for many datasets at once, after their sources were let go. So this opens one again."""
    if evaluation.dataset.pushed or not (failed := [m for m in evaluation.checks if m.check.learns and m.failing()]):
        return
    span = Span(evaluation.newest, evaluation.newest, whole=not evaluation.dataset.timed)
    with SourceSession(context.config, shared) as session:
        try:
            scanner = Scanner(session.table(evaluation.name))
        except Unmeasurable:
            return
        for measured in failed:
            investigate(evaluation, measured, scope_of(evaluation, measured, scanner, session, span, span))
        evaluation.costs = [*evaluation.costs, *session.costs]
