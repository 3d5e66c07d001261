"""The two checks that Ebbline makes of its own records: a publication's age, and a quarantine's deadline."""

from dataclasses import replace
from decimal import Decimal

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Judgement
from ebbline.checks.types.upkeep import PublishedAge, ReviewDeadline
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.config.model import Config
from ebbline.evaluation.gates import publications
from ebbline.evaluation.model import Evaluation, MeasuredCheck, Outcome
from ebbline.store import tables as t
from ebbline.store.gates import last_offer, published_decisions
from ebbline.store.record_table import Db
from ebbline.store.records import QuarantinedRows
from ebbline_router.terms import highest


def _none_overdue(listed: list[QuarantinedRows]) -> Judgement:
    if not (waiting := [entry for entry in listed if entry.status == "open"]):
        return Judgement("pass", "reviewed", "No rows are in quarantine.")
    rows, deadline = sum(entry.rows for entry in waiting), min(entry.review_by for entry in waiting)
    return Judgement(
        "pass", "reviewed", f"{words.count(rows, 'row')} in quarantine, to review by {words.moment(deadline)}."
    )


def upkeep_checks(db: Db, config: Config, evaluation: Evaluation) -> list[MeasuredCheck]:
    name, dataset, now, found = evaluation.name, evaluation.dataset, evaluation.now, []
    owner = config.owner_of(name) or config.owner_of(name, next(iter(dataset.checks), None))

    def add(key: str, consumer: str, check: Check, value: int, judgement: Judgement) -> None:
        outcomes = {(evaluation.newest, ""): Outcome(Reading(Decimal(value)), judgement)}
        found.append(MeasuredCheck(key, check, None, periods={evaluation.newest}, outcomes=outcomes, only_for=consumer))

    for published in published_decisions(db, dataset=name, consumer=evaluation.consumers):
        last = last_offer(db, name, consumer := published.consumer) or published
        age = publications.age_of(dataset, published, now)
        limit = publications.max_age(dataset, consumer, last.decision == "hold")
        severity = highest(check.severity_for(consumer) for check in dataset.checks.values())
        reason = f"{consumer} reads the last published snapshot, however old it grows."
        aging = PublishedAge(type="published_age", reason=reason, owner=owner, severity=severity)
        message = f"{consumer} reads {published.snapshot}, which is {words.duration(age)} old; "
        judgement = Judgement(
            "pass", "fresh", f"{message}the limit is {words.duration(limit)}.", upper=limit.total_seconds()
        )
        stale = replace(judgement, state="fail", code="publication_stale")
        add(
            f"published_to_{consumer}", consumer, aging, round(age.total_seconds()), stale if age > limit else judgement
        )

        if listed := t.quarantines.find(db, dataset=name, consumer=consumer):
            late = [str(entry.id) for entry in listed if entry.status == "open" and entry.review_by < now]
            reason = "Rows that are set aside and forgotten are lost."
            deadline = ReviewDeadline(type="quarantine_review", reason=reason, owner=owner)
            overdue = f"Quarantine {words.listing(late)} is past its review deadline. See `ebbline quarantine list`."
            judgement = Judgement("fail", "review_overdue", overdue) if late else _none_overdue(listed)
            add(f"quarantine_for_{consumer}", consumer, deadline, len(late), judgement)
    return found
