"""The two checks that Ebbline makes of its own records: a publication's age, and a quarantine's deadline."""

from decimal import Decimal

import sqlalchemy as sa

from monitor import words
from monitor.checks.upkeep import PublishedAge, ReviewDeadline, Upkeep
from monitor.config.model import Config
from monitor.evaluation.model import Evaluation, Measured, Outcome
from monitor.gates import publications
from monitor.readings import Reading
from monitor.rules.base import Judgement
from monitor.store.connection import Db
from monitor.store.tables import publications as pointers
from monitor.store.tables import quarantines
from router.terms import highest


def upkeep_checks(db: Db, config: Config, evaluation: Evaluation) -> list[Measured]:
    name, dataset, now, found = evaluation.name, evaluation.dataset, evaluation.now, []
    owner = config.owner_of(name) or config.owner_of(name, next(iter(dataset.checks), None))

    def add(check_name: str, consumer: str, check: Upkeep, value: int, judgement: Judgement) -> None:
        outcomes = {(evaluation.newest, ""): Outcome(Reading(Decimal(value)), judgement)}
        found.append(
            Measured(check_name, check, None, periods={evaluation.newest}, outcomes=outcomes, only_for=consumer)
        )

    for row in db.execute(publications.PUBLISHED.where(pointers.c.dataset == name)).all():
        if (consumer := row.consumer) not in evaluation.consumers:
            continue
        holding = publications.last_decision(db, name, consumer).decision == "hold"
        age, limit = publications.age_of(dataset, row, now), publications.max_age(dataset, consumer, holding)
        severity = highest(check.severity_for(consumer) for check in dataset.checks.values())
        reason = f"{consumer} reads the last published snapshot, however old it grows."
        check = PublishedAge(type="published_age", reason=reason, owner=owner, severity=severity)
        message = (
            f"{consumer} reads {row.snapshot}, which is {words.duration(age)} old; "
            f"the limit is {words.duration(limit)}."
        )
        state, code = ("fail", "publication_stale") if age > limit else ("pass", "fresh")
        judgement = Judgement(state, code, message, upper=limit.total_seconds())  # type: ignore[arg-type]
        add(f"published_to_{consumer}", consumer, check, round(age.total_seconds()), judgement)

        own = sa.select(quarantines.c.id, quarantines.c.status, quarantines.c.review_by).filter_by(
            dataset=name, consumer=consumer
        )
        if listed := db.execute(own).all():
            late = [str(entry.id) for entry in listed if entry.status == "open" and entry.review_by < now]
            check = ReviewDeadline(
                type="quarantine_review", reason="Rows that are set aside and forgotten are lost.", owner=owner
            )
            overdue = f"Quarantine {words.listing(late)} is past its review deadline. See `ebbline quarantine list`."
            judgement = (
                Judgement("fail", "review_overdue", overdue)
                if late
                else Judgement("pass", "reviewed", "No quarantine is overdue.")
            )
            add(f"quarantine_for_{consumer}", consumer, check, len(late), judgement)
    return found
