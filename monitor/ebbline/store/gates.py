"""What is published, and what was decided last."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.records import GateDecision
from ebbline.store.table import Db

_NO_ROLLBACK = t.decisions.c.response != "rollback"


def published_decisions(db: Db, **wanted: object) -> list[GateDecision]:
    current = t.decisions.view.join(t.pointers.sql, t.pointers.c.decision_id == t.decisions.c.id)
    return t.decisions.read(db, current.where(*t.pointers.where(**wanted)))


def last_offers(db: Db, names: Collection[str]) -> list[GateDecision]:
    """What was decided last, for each consumer. A rollback answers no offer, so a hold outlasts it."""
    own = t.decisions.c
    newest = sa.select(sa.func.max(own.id)).where(own.dataset.in_(names), _NO_ROLLBACK)
    return t.decisions.find(db, own.id.in_(newest.group_by(own.dataset, own.consumer).correlate(None)))


def last_offer(db: Db, dataset: str, consumer: str) -> GateDecision | None:
    return next((each for each in last_offers(db, [dataset]) if each.consumer == consumer), None)


def first_offered(db: Db, dataset: str, consumer: str) -> datetime | None:
    offers = sa.select(sa.func.min(t.snapshots.c.period_start)).join(t.decisions.sql)
    return db.execute(offers.where(*t.decisions.where(dataset=dataset, consumer=consumer))).scalar()
