"""Reads incidents as the pages list them: by cause, in the queue for verdicts, and by search."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, starmap
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.common.projections import grouped
from ebbline.store import tables as t
from ebbline.store.incidents import GRAVEST_FIRST, SEVERITY_ORDER, UNRESOLVED, awaits_verdict, matching
from ebbline.store.record_table import Between, Condition, Db, Page, condition
from ebbline_router.incidents import IncidentRecord
from ebbline_router.owners import each_owner
from ebbline_router.terms import Severity

_incident = t.incidents.c
_cause = t.incidents.sql.alias()


class FoldedIncident(NamedTuple):
    """A folded incident, in brief, since one cause may have thousands."""

    id: int
    cause_id: int
    dataset: str
    check: str
    consumer: str
    severity: Severity
    status: str


GroupsWithFolded = tuple[Page[list[IncidentRecord]], list[FoldedIncident]]


def _page_of_groups(
    db: Db, where: Condition, by: Sequence[str], order: Sequence[sa.ColumnElement[int]], limit: int, offset: int
) -> Page[list[IncidentRecord]]:
    """Return a page of the incidents grouped by some columns, of which the first is `alert_group`."""
    keys = sa.select(*(_incident[name] for name in by)).where(where).group_by(*by)
    total = db.execute(sa.select(sa.func.count()).select_from(keys.subquery())).scalar_one()
    on_page = [tuple(key) for key in db.execute(keys.order_by(*order).limit(limit).offset(offset))]
    incidents = t.incidents.find(db, where, alert_group={key[0] for key in on_page})
    groups = grouped(incidents, lambda incident: tuple(getattr(incident, name) for name in by))
    return Page([groups[key] for key in on_page if key in groups], total)


def folded_under(db: Db, causes: Iterable[IncidentRecord], *where: Condition) -> list[FoldedIncident]:
    is_folded = t.incidents.where(cause_id=[cause.id for cause in causes])
    query = sa.select(*_incident[FoldedIncident._fields]).where(*where, *is_folded)
    return list(starmap(FoldedIncident, db.execute(query.order_by(*GRAVEST_FIRST)).all()))


def _has_cause(*where: Condition) -> Condition:
    return sa.exists().where(_cause.c.id == _incident.cause_id, *where)


def open_by_cause(db: Db, limit: int, offset: int) -> GroupsWithFolded:
    """Return the open incidents that stand by themselves, a snapshot's together, and those folded under them."""
    stands_alone = UNRESOLVED & ~_has_cause(_cause.c.resolved_at.is_(None))
    order = sa.func.min(SEVERITY_ORDER), sa.func.max(_incident.id).desc()
    groups = _page_of_groups(db, stands_alone, ["alert_group"], order, limit, offset)
    return groups, folded_under(db, chain.from_iterable(groups.rows), UNRESOLVED)


def _leads_queue(seen: int | None) -> Condition:
    # An incident that is folded under one of the same owner is judged with it.
    judged_with_cause = _has_cause(_cause.c.owner == _incident.owner, awaits_verdict(_cause, seen))
    return awaits_verdict(t.incidents.sql, seen) & ~judged_with_cause


def verdict_queue(db: Db, limit: int, offset: int, seen: int, owner: str | None) -> GroupsWithFolded:
    """Return what awaits a verdict. What was judged since the verdict `seen` stays, so that no button moves."""
    where = _leads_queue(seen) & sa.and_(sa.true(), *matching({"owner": owner}))
    groups = _page_of_groups(db, where, ["alert_group", "owner"], [sa.func.max(_incident.id).desc()], limit, offset)
    judged_with_cause = awaits_verdict(t.incidents.sql, seen) & _has_cause(_cause.c.owner == _incident.owner)
    return groups, folded_under(db, chain.from_iterable(groups.rows), judged_with_cause)


def queue_lengths(db: Db) -> dict[str, int]:
    """Return, by owner, the number of groups that await a verdict."""
    counted = sa.select(_incident.owner, sa.func.count(_incident.alert_group.distinct())).where(_leads_queue(None))
    lengths: Counter[str] = Counter()
    for joint, groups in db.execute(counted.group_by(_incident.owner)):
        lengths.update(dict.fromkeys(each_owner(joint), groups))
    return dict(lengths)


def judged_last(db: Db, limit: int, **wanted: object) -> list[IncidentRecord]:
    judged = t.incidents.view.join(t.verdicts.sql).where(_incident.verdict == t.verdicts.c.verdict)
    query = judged.where(*matching(wanted)).order_by(t.verdicts.c.id.desc()).limit(limit)
    return list({incident.id: incident for incident in t.incidents.read(db, query)}.values())


def search(
    db: Db, limit: int, offset: int, terms: Collection[str], opened: Between, resolved_only: bool, **wanted: object
) -> GroupsWithFolded:
    """Return the alerts that opened in this time, and in which each term is found. The open come first.

    Incidents go by their cause, unless those of one cause, or certain ones, are `wanted`.
    """
    by_cause = not wanted.keys() & {"cause_id", "id"}
    joined = t.incidents.sql.outerjoin(_cause, (_cause.c.id == _incident.cause_id) & sa.literal(by_cause))

    def of_alert(name: str) -> sa.ColumnElement[object]:
        return sa.case((_cause.c.id.is_(None), _incident[name]), else_=_cause.c[name])

    def in_any(test: Condition) -> Condition:
        return sa.func.max(sa.case((test, 1), else_=0)) == 1

    # All the outages of a source have one alert group, so each is told by its id.
    members = sa.select(
        of_alert("alert_group").label("alert_group"),
        sa.case((of_alert("kind") == "source", of_alert("id")), else_=0).label("outage"),
        *(of_alert(name).label(name) for name in ("id", "opened_at", "resolved_at")),
        *(
            test.label(f"test_{n}")
            for n, test in enumerate([sa.and_(sa.true(), *matching(wanted)), *map(_has_term, terms)])
        ),
    )
    each = members.select_from(joined).subquery().c
    is_open = in_any(each.resolved_at.is_(None))
    tests = [in_any(each[f"test_{n}"]) for n in range(len(terms) + 1)]
    tests += [condition(sa.func.min(each.opened_at), opened), ~is_open if resolved_only else sa.true()]
    keys = sa.select(each.alert_group, each.outage).group_by(each.alert_group, each.outage).having(*tests)
    total = db.execute(sa.select(sa.func.count()).select_from(keys.subquery())).scalar_one()
    order = is_open.desc(), sa.func.max(each.resolved_at).desc(), sa.func.max(each.id).desc()
    on_page = [tuple(key) for key in db.execute(keys.order_by(*order).limit(limit).offset(offset))]

    leading = {"cause_id": None} if by_cause else wanted
    incidents = t.incidents.find(db, *matching(leading), alert_group={group for group, _ in on_page})
    groups = grouped(incidents, lambda incident: (incident.alert_group, incident.id * (incident.kind == "source")))
    rows = [groups[key] for key in on_page if key in groups]
    return Page(rows, total), folded_under(db, chain.from_iterable(rows))


def _has_term(term: str) -> Condition:
    """Match a word of an incident's title or messages, its number, or a day on which it opened or closed."""
    text = _incident.dataset + "." + _incident.check + " for " + _incident.consumer + " " + _incident.owner
    for name in ("message", "snapshot", "opened_with"):
        text += " " + sa.func.coalesce(_incident[name], "")
    text += sa.case((_incident.kind == "source", " outage of the source"), else_="")
    found: Condition = text.icontains(term, autoescape=True) | (sa.cast(_incident.id, sa.Text) == term)
    if term.startswith("#"):
        found = sa.cast(_incident.id, sa.Text) == term[1:]
    with suppress(ValueError, OverflowError):
        start = datetime.strptime(term, "%Y-%m-%d").replace(tzinfo=UTC)
        day = Between(start, start + timedelta(days=1, microseconds=-1))
        found |= condition(_incident.opened_at, day) | condition(_incident.resolved_at, day)
    return found
