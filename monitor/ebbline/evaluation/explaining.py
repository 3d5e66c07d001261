"""Looks into the rows behind a failure, for examples and for its causes. A pass costs nothing here."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import itemgetter
from typing import cast

from ebbline.checks.metrics.base import Scope, Subject
from ebbline.checks.metrics.causes.breakdowns import BreakdownReader
from ebbline.checks.metrics.causes.cells import SharedCounts
from ebbline.checks.metrics.causes.finding import causes_of
from ebbline.checks.rules.base import Judgement
from ebbline.common.errors import Unmeasurable
from ebbline.common.readings import Cause, ReadingKey
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.evaluation.peers import peers_of

# Each search costs queries of its own, so only so many of a check's failures get one, the newest first.
FAILURES_WITH_ROWS = 3
PERIODS_WITH_CAUSES, SLICES_WITH_CAUSES = 100, 3  # the latter in each period
SUBJECTS_SEARCHED = 3  # of one failure
FAILURES_WITH_QUERY = 200  # That costs only room in the store.
log = logging.getLogger(__name__)


def explain_failures(evaluation: Evaluation, checks: Sequence[MeasuredCheck]) -> None:
    """Add what the rows show to the checks' failing outcomes, and the first causes to their messages."""
    searches = []
    for measured in checks:
        if measured.scope:
            _investigate(measured, measured.scope)
            searches += [(measured, measured.scope, key, _subjects(measured, key)) for key in _searched(measured)]
    shared = SharedCounts(
        (scope, key, subject) for _, scope, key, subjects in searches for subject in subjects[:SUBJECTS_SEARCHED]
    )
    for measured, _, key, subjects in searches:
        if causes := _causes(evaluation, measured, key, subjects, shared):
            outcome = measured.outcomes[key]
            outcome.investigation["causes"] = causes
            outcome.judgement = replace(outcome.judgement, message=_joined(outcome.judgement, causes))


def _investigate(measured: MeasuredCheck, scope: Scope) -> None:
    """Add examples to a check's newest failures, and a query to the others."""
    failing = sorted(measured.failing(), key=lambda key: -key[0])
    for key in failing[:FAILURES_WITH_ROWS]:
        outcome = measured.outcomes[key]
        try:
            outcome.investigation = measured.check.metric.investigate(scope, key)
        except Unmeasurable as error:
            outcome.investigation = {"note": f" {error}"}
        if note := outcome.investigation.pop("note", ""):
            outcome.judgement = replace(outcome.judgement, message=f"{outcome.judgement.message}{note}")
    for key in failing[FAILURES_WITH_ROWS:FAILURES_WITH_QUERY]:
        if query := measured.check.metric.rows_query(scope, key):
            measured.outcomes[key].investigation = {"query": query}


def _searched(measured: MeasuredCheck) -> Iterator[ReadingKey]:
    """Yield the failures whose causes are looked for."""
    slices_by_period = Counter[int]()
    for key in sorted(measured.failing(), key=lambda key: -key[0]):
        slices_by_period[key[0]] += 1
        if slices_by_period[key[0]] <= SLICES_WITH_CAUSES and len(slices_by_period) <= PERIODS_WITH_CAUSES:
            yield key


def _joined(judgement: Judgement, causes: list[Cause]) -> str:
    """Add the first change's causes to a message. Where that names one already, the fuller wording takes its place."""
    subject = itemgetter("column", "what")
    places = " ".join(cause["message"] for cause in takewhile(lambda c: subject(c) == subject(causes[0]), causes))
    for known in cast(list[Cause], judgement.details.get("causes", []))[:1]:
        fuller = places if places.startswith(known["message"]) else f"{known['message']} {places}"
        return judgement.message.replace(known["message"], fuller, 1)
    return f"{judgement.message} {places}".strip()


def find_causes(evaluation: Evaluation, measured: MeasuredCheck, key: ReadingKey) -> list[Cause]:
    """Return where in the rows a period's change lies. A search that fails gives what is known without it."""
    return _causes(evaluation, measured, key, _subjects(measured, key), SharedCounts())


def _subjects(measured: MeasuredCheck, key: ReadingKey) -> list[Subject]:
    outcome = measured.outcomes[key]
    assert measured.scope
    try:
        return measured.check.subjects(measured.scope, key[0], outcome.reading, outcome.evidence)
    except Unmeasurable:
        return []


def _causes(
    evaluation: Evaluation, measured: MeasuredCheck, key: ReadingKey, subjects: list[Subject], shared: SharedCounts
) -> list[Cause]:
    outcome, scope = measured.outcomes[key], measured.scope
    assert scope
    peers, causes, searched = peers_of(evaluation, measured, key), [], 0
    known_places = [_place(subject.cause) for subject in subjects if any(_place(subject.cause))]
    for subject in subjects:
        if outcome.reading.value is not None and subject.cause["what"] in ("rows", "value") and not subject.against:
            subject.cause["value"] = float(outcome.reading.value)
            subject.cause["expected"] = outcome.judgement.expected
        searched += bool(subject.total)
        try:
            found = causes_of(BreakdownReader(scope, key, subject, peers, shared), searched <= SUBJECTS_SEARCHED)
        except Unmeasurable as error:
            log.info("a cause could not be looked for", extra={"cause": str(error)})
            found = [] if subject.only_with_place else [subject.cause]
        if not (subject.only_with_place and found and _place(found[0]) in known_places):
            causes += found
    return causes


def _place(cause: Cause) -> tuple[object, object]:
    return cause["segment"], cause["hours"]
