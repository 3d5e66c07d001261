"""The two checks that Ebbline makes of its own records: a publication's age, and a quarantine's deadline."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Judgement
from ebbline.checks.types.upkeep import PUBLISHED_TO, QUARANTINE_FOR, PublishedAge, ReviewDeadline
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import publications
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome
from ebbline.store import tables as t
from ebbline.store.gates import last_offer, published_decisions
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, QuarantinedRows
from ebbline_router.terms import highest


def upkeep_checks(db: Db, config: Config, evaluation: Evaluation) -> list[MeasuredCheck]:
    """Return these checks, already judged, for each consumer that has a publication."""
    name, dataset, checks = evaluation.name, evaluation.dataset, []
    owner = config.owner_of(name) or config.owner_of(name, next(iter(dataset.checks), None))

    def add(prefix: str, consumer: str, check: Check, outcome: Outcome) -> None:
        measured = MeasuredCheck(prefix + consumer, check, None, only_for=consumer, periods={evaluation.newest})
        measured.outcomes[evaluation.newest, ""] = outcome
        checks.append(measured)

    for published in published_decisions(db, dataset=name, consumer=evaluation.consumers):
        consumer = published.consumer
        severity = highest(check.severity_for(consumer) for check in dataset.checks.values())
        reason = f"{consumer} reads the last published snapshot, however old it grows."
        age = PublishedAge(type="published_age", reason=reason, owner=owner, severity=severity)
        add(PUBLISHED_TO, consumer, age, judge_age(dataset, published, last_offer(db, name, consumer), evaluation.now))
        if quarantines := t.quarantines.find(db, dataset=name, consumer=consumer):
            reason = "Rows that are set aside and forgotten are lost."
            deadline = ReviewDeadline(type="quarantine_review", reason=reason, owner=owner)
            add(QUARANTINE_FOR, consumer, deadline, judge_deadlines(quarantines, evaluation.now))
    return checks


def judge_age(dataset: Dataset, published: GateDecision, last: GateDecision | None, now: datetime) -> Outcome:
    consumer = published.consumer
    age = publications.age_of(dataset, published, now)
    limit = publications.max_age(dataset, consumer, (last or published).decision == "hold")
    message = f"{consumer} reads {published.snapshot}, which is {words.duration(age)} old; "
    judgement = Judgement(
        "pass", "fresh", f"{message}the limit is {words.duration(limit)}.", upper=limit.total_seconds()
    )
    if age > limit:
        judgement = replace(judgement, state="fail", code="publication_stale")
    return Outcome(Reading(Decimal(round(age.total_seconds()))), judgement)


def judge_deadlines(quarantines: list[QuarantinedRows], now: datetime) -> Outcome:
    waiting = [entry for entry in quarantines if entry.status == "open"]
    if late := [str(entry.id) for entry in waiting if entry.review_by < now]:
        message = f"Quarantine {words.listing(late)} is past its review deadline. See `ebbline quarantine list`."
        return Outcome(Reading(Decimal(len(late))), Judgement("fail", "review_overdue", message))
    message = "No rows are in quarantine."
    if waiting:
        rows, deadline = sum(entry.rows for entry in waiting), min(entry.review_by for entry in waiting)
        message = f"{words.count(rows, 'row')} in quarantine, to review by {words.moment(deadline)}."
    return Outcome(Reading(Decimal(0)), Judgement("pass", "reviewed", message))
