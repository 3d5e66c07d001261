"""Incidents as the pages list them: by cause, in the queue for verdicts, and by search."""

from collections.abc import Collection, Sequence
from itertools import starmap
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.incidents import GRAVEST_FIRST, UNRESOLVED, awaits_verdict
from ebbline.store.table import Condition, Db, Page
from ebbline_router.incidents import Incident
from ebbline_router.terms import Severity

_own, _cause = t.incidents.c, t.incidents.sql.alias()
_SEARCHED = _own.dataset + "." + _own.check + " " + _own.consumer + " " + _own.owner + " " + _own.message


class Child(NamedTuple):
    """A folded incident, in brief, since one cause may have thousands."""

    id: int
    cause_id: int
    dataset: str
    check: str
    consumer: str
    severity: Severity
    status: str


def _in_groups(
    db: Db, where: Condition, by: Sequence[str], order: Sequence[sa.ColumnElement[int]], limit: int, offset: int
) -> Page[list[Incident]]:
    groups = sa.select(*(_own[name] for name in by)).where(where).group_by(*by)
    total = db.execute(sa.select(sa.func.count()).select_from(groups.subquery())).scalar_one()
    found: dict[tuple[str, ...], list[Incident]] = {
        tuple(key): [] for key in db.execute(groups.order_by(*order).limit(limit).offset(offset))
    }
    for incident in t.incidents.find(db, where, alert_group={key[0] for key in found}):
        found.get(tuple(getattr(incident, name) for name in by), []).append(incident)
    return Page([group for group in found.values() if group], total)


def children_of(db: Db, causes: Collection[int], *where: Condition) -> list[Child]:
    listed = sa.select(*_own[Child._fields]).where(*where, *t.incidents.where(cause_id=causes))
    return list(starmap(Child, db.execute(listed.order_by(*GRAVEST_FIRST)).all()))


def _ids(groups: Page[list[Incident]]) -> list[int]:
    return [each.id for group in groups.rows for each in group]


def open_by_cause(db: Db, limit: int, offset: int) -> tuple[Page[list[Incident]], list[Child]]:
    """The open incidents that stand by themselves, a snapshot's together, and those folded under them."""
    under_open = sa.exists().where(_cause.c.id == _own.cause_id, _cause.c.resolved_at.is_(None))
    order = sa.func.min(GRAVEST_FIRST[1]), sa.func.max(_own.id).desc()
    groups = _in_groups(db, UNRESOLVED & ~under_open, ["alert_group"], order, limit, offset)
    return groups, children_of(db, _ids(groups), UNRESOLVED)


def _leads_queue(seen: int | None) -> Condition:
    """An incident that is folded under one of the same owner is judged with it."""
    with_cause = sa.exists().where(
        _cause.c.id == _own.cause_id, _cause.c.owner == _own.owner, awaits_verdict(_cause, seen)
    )
    return awaits_verdict(t.incidents.sql, seen) & ~with_cause


def verdict_queue(
    db: Db, limit: int, offset: int, seen: int, owner: str | None
) -> tuple[Page[list[Incident]], list[Child]]:
    """What has been judged since the verdict `seen` keeps its place, so that nothing moves under the pointer."""
    where = _leads_queue(seen) & (_own.owner == owner if owner else sa.true())
    groups = _in_groups(db, where, ["alert_group", "owner"], [sa.func.max(_own.id).desc()], limit, offset)
    same_owner = sa.exists().where(_cause.c.id == _own.cause_id, _cause.c.owner == _own.owner)
    return groups, children_of(db, _ids(groups), awaits_verdict(t.incidents.sql, seen), same_owner)


def queue_lengths(db: Db) -> dict[str, int]:
    counted = sa.select(_own.owner, sa.func.count(_own.alert_group.distinct())).where(_leads_queue(None))
    return dict(db.execute(counted.group_by(_own.owner)).all())


def judged_last(db: Db, limit: int, **wanted: object) -> list[Incident]:
    judged = t.incidents.view.join(t.verdicts.sql).where(_own.verdict == t.verdicts.c.verdict)
    listed = judged.where(*t.incidents.where(**wanted)).order_by(t.verdicts.c.id.desc()).limit(limit)
    return list({each.id: each for each in t.incidents.read(db, listed)}.values())


def search(db: Db, limit: int, offset: int, terms: Collection[str], **wanted: object) -> Page[Incident]:
    """The open ones first, and then the last closed. Each term must be in the name or message, or be the number."""
    found = [
        _SEARCHED.icontains(term, autoescape=True) | (sa.cast(_own.id, sa.Text) == term.lstrip("#")) for term in terms
    ]
    listed = t.incidents.view.where(*found, *t.incidents.where(**wanted))
    return t.incidents.page(db, listed.order_by(~UNRESOLVED, _own.resolved_at.desc(), _own.id.desc()), limit, offset)
