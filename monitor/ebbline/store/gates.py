"""Finds what the gates have published, and what they decided last."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.record_table import Between, Db
from ebbline.store.records import GateDecision

ByConsumer = dict[tuple[str, str], GateDecision]  # by dataset and consumer


def published_decisions(db: Db, **filters: object) -> list[GateDecision]:
    """Return the decision behind each current publication."""
    query = t.decisions.view.join(t.pointers.sql, t.pointers.c.decision_id == t.decisions.c.id)
    return t.decisions.read(db, query.where(*t.pointers.where(**filters)))


def last_offers(db: Db, names: Collection[str]) -> list[GateDecision]:
    """Return the last decision for each consumer. A rollback answers no offer, so a hold outlasts it."""
    c = t.decisions.c
    newest = sa.select(sa.func.max(c.id)).where(c.dataset.in_(names), c.response != "rollback")
    return t.decisions.find(db, c.id.in_(newest.group_by(c.dataset, c.consumer).correlate(None)))


def offers_and_publications(db: Db, names: Collection[str]) -> tuple[ByConsumer, ByConsumer]:
    """Return each consumer's last offer, and the decision whose snapshot it reads."""
    offers = last_offers(db, names)
    published = published_decisions(db, dataset=names) if offers else []
    return {(row.dataset, row.consumer): row for row in offers}, {(row.dataset, row.consumer): row for row in published}


def held_periods(db: Db, dataset: str, starts: Between) -> list[GateDecision]:
    """Return the holds that were the last answer to a consumer's offer of their period."""
    c = t.decisions.c
    wanted = t.decisions.where(dataset=dataset, period_start=starts)
    newest = sa.select(sa.func.max(c.id)).join(t.snapshots.sql).where(c.response != "rollback", *wanted)
    by_period = newest.group_by(c.consumer, t.snapshots.c.period_start).correlate(None)
    return t.decisions.find(db, c.id.in_(by_period), decision="hold")


def last_offer(db: Db, dataset: str, consumer: str) -> GateDecision | None:
    return next((decision for decision in last_offers(db, [dataset]) if decision.consumer == consumer), None)


def first_offered(db: Db, dataset: str, consumer: str) -> datetime | None:
    """Return the start of the earliest period that has been offered to the consumer's gate."""
    query = sa.select(sa.func.min(t.snapshots.c.period_start)).join(t.decisions.sql)
    return db.execute(query.where(*t.decisions.where(dataset=dataset, consumer=consumer))).scalar()
