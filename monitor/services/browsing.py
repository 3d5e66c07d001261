"""The lists of incidents and decisions that the pages and the API show, each in a fixed number of queries."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.config.model import Config
from monitor.gates import publications
from monitor.services.incidents import GRAVEST_FIRST
from monitor.store.connection import Db, Record, among
from monitor.store.tables import decisions, incidents, snapshots, verdicts
from monitor.store.tables import publications as pointers

UNRESOLVED = incidents.c.resolved_at.is_(None)
AWAITS_VERDICT = (incidents.c.kind == "check") & incidents.c.verdict.is_(None) & (incidents.c.severity != "info")
NEWEST_FIRST = incidents.c.id.desc()
SHOWN_CHILDREN, SHOWN_VERDICTS, SHOWN_OF_A_CHECK = 5, 8, 20


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    total: int


def _page(db: Db, listed: sa.Select[Any], limit: int, offset: int) -> Page:
    total = db.execute(sa.select(sa.func.count()).select_from(listed.order_by(None).subquery())).scalar_one()
    return Page(list(db.execute(listed.limit(limit).offset(offset))), total)


def open_by_cause(db: Db, limit: int, offset: int) -> tuple[Page, dict[int, tuple[list[Record], int]], dict[str, int]]:
    """The incidents that stand by themselves, the first few folded under each with their count, and all by severity."""
    causes = incidents.alias()
    under_open = sa.exists().where(causes.c.id == incidents.c.cause_id, causes.c.resolved_at.is_(None))
    page = _page(db, incidents.select().where(UNRESOLVED, ~under_open).order_by(*GRAVEST_FIRST), limit, offset)
    place = sa.func.row_number().over(partition_by=incidents.c.cause_id, order_by=GRAVEST_FIRST).label("place")
    folded = sa.select(incidents, place, sa.func.count().over(partition_by=incidents.c.cause_id).label("siblings"))
    ranked = folded.where(UNRESOLVED, among(incidents.c.cause_id, (row.id for row in page.rows))).subquery()
    children: dict[int, tuple[list[Record], int]] = {}
    for row in db.execute(ranked.select().where(ranked.c.place <= SHOWN_CHILDREN).order_by(ranked.c.place)):
        children.setdefault(row.cause_id, ([], row.siblings))[0].append(row)
    severities = sa.select(incidents.c.severity, sa.func.count()).where(UNRESOLVED).group_by(incidents.c.severity)
    return page, children, dict(db.execute(severities).all())


def _given(table: sa.Table, **values: str | None) -> list[sa.ColumnElement[bool]]:
    return [table.c[name] == value for name, value in values.items() if value]


def incidents_page(
    db: Db, limit: int, offset: int, resolved_too: bool, awaiting_verdict: bool, **having: str | None
) -> Page:
    wanted = AWAITS_VERDICT if awaiting_verdict else sa.true() if resolved_too else UNRESOLVED
    return _page(
        db, incidents.select().where(wanted, *_given(incidents, **having)).order_by(*GRAVEST_FIRST), limit, offset
    )


def past_incidents(db: Db, limit: int, offset: int, cause: int | None) -> Page:
    """The resolved incidents, or all that were folded under one cause."""
    wanted = incidents.c.cause_id == cause if cause else ~UNRESOLVED
    return _page(db, incidents.select().where(wanted).order_by(NEWEST_FIRST), limit, offset)


def incidents_of_check(db: Db, dataset: str, check: str) -> list[Record]:
    own = incidents.select().filter_by(dataset=dataset, check=check)
    return list(db.execute(own.order_by(NEWEST_FIRST).limit(SHOWN_OF_A_CHECK)))


def awaiting_verdicts(db: Db, limit: int, offset: int, owner: str | None) -> tuple[Page, dict[str, int], list[Record]]:
    """The incidents that wait, their number for each owner, and those judged last, in case of a slip."""
    own = _given(incidents, owner=owner)
    page = _page(db, incidents.select().where(AWAITS_VERDICT, *own).order_by(NEWEST_FIRST), limit, offset)
    counts = sa.select(incidents.c.owner, sa.func.count()).where(AWAITS_VERDICT).group_by(incidents.c.owner)
    judged = sa.select(incidents).join(verdicts).where(*own, incidents.c.verdict == verdicts.c.verdict)
    latest = {row.id: row for row in db.execute(judged.order_by(verdicts.c.id.desc()).limit(SHOWN_VERDICTS))}
    return page, dict(db.execute(counts).all()), list(latest.values())


def decisions_page(db: Db, limit: int, offset: int, **having: str | None) -> Page:
    listed = publications.DECISIONS.where(*_given(decisions, **having))
    return _page(db, listed.order_by(decisions.c.id.desc()), limit, offset)


def publishing(db: Db, config: Config, **having: str | None) -> list[tuple[str, str]]:
    """Each dataset and consumer of the config that has a publication."""
    listed = sa.select(pointers.c.dataset, pointers.c.consumer).where(*_given(pointers, **having))
    known = config.datasets
    return sorted(
        (name, reader) for name, reader in db.execute(listed) if name in known and reader in known[name].consumers
    )


def hops(db: Db, above: list[str], name: str, below: list[str], start: datetime) -> list[dict[str, Any]]:
    """A dataset's lineage, with the rows that each hop had in one period."""
    names = [*above, name, *below]
    listed = sa.select(snapshots.c.dataset, snapshots.c.rows).where(
        snapshots.c.dataset.in_(names), snapshots.c.period_start == start
    )
    rows = dict(db.execute(listed.order_by(snapshots.c.id)).all())
    troubled = sa.select(incidents.c.dataset, sa.func.count()).where(UNRESOLVED, incidents.c.dataset.in_(names))
    counts = dict(db.execute(troubled.group_by(incidents.c.dataset)).all())
    sides = ["upstream"] * len(above) + ["here"] + ["downstream"] * len(below)
    return [
        {"dataset": hop, "side": side, "rows": rows.get(hop), "open_incidents": counts.get(hop, 0)}
        for hop, side in zip(names, sides, strict=True)
    ]
