"""What the reports and pages read across the whole estate, each in one or two queries."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.records import RuleVersion
from ebbline.store.table import NOT_NULL, Between, Db, condition
from ebbline_router.incidents import Ending
from ebbline_router.terms import Severity, State, Verdict

_incident = t.incidents.c


class ReviewedIncident(NamedTuple):
    """An incident, or one of its episodes."""

    dataset: str
    check: str
    consumer: str
    owner: str
    verdict: Verdict | None
    severity: Severity
    since: datetime
    opened_at: datetime
    acknowledged_at: datetime | None
    resolved_at: datetime | None
    closed_as: Ending | None
    version: int


def cases_opened(db: Db, opened: Between) -> list[ReviewedIncident]:
    """News that follows a verdict is a case of its own."""
    current: dict[str, sa.ColumnElement[Any]] = dict(_incident.items())
    current |= {name: sa.func.coalesce(_incident.news_at, current[name]) for name in ("opened_at", "since")}
    current["acknowledged_at"] = sa.case((_incident.news_at.is_(None), _incident.acknowledged_at))
    earlier = current | dict(t.episodes.c.items()) | {"since": t.episodes.c.opened_at, "resolved_at": sa.null()}
    earlier["acknowledged_at"] = sa.case((t.episodes.c.opened_at == _incident.opened_at, _incident.acknowledged_at))
    found: list[ReviewedIncident] = []
    for origin, columns in ((t.episodes.sql.join(t.incidents.sql), earlier), (t.incidents.sql, current)):
        listed = sa.select(
            *(columns[name] for name in ReviewedIncident._fields[:-1]), t.rule_versions.c.version
        ).select_from(origin)
        listed = listed.join(t.rule_versions.sql, t.rule_versions.c.id == columns["rule_version_id"])
        listed = listed.where(_incident.kind == "check", condition(columns["opened_at"], opened))
        found += map(ReviewedIncident._make, db.execute(listed.order_by(_incident.id)))
    return sorted(found, key=attrgetter("opened_at"))


def verdicts_on_pages(db: Db, routed: Between) -> list[set[Verdict]]:
    """An owner's alert on several channels is one page."""
    pages: dict[tuple[str, str], set[Verdict]] = defaultdict(set)
    for table, origin in ((t.incidents.sql, t.incidents.sql), (t.episodes.sql, t.episodes.sql.join(t.incidents.sql))):
        listed = sa.select(*table.c["owner", "alert_group", "verdict"]).select_from(origin)
        paged = table.c.severity == "critical", _incident.kind == "check", condition(table.c.routed_at, routed)
        for owner, group, verdict in db.execute(listed.where(*paged)):
            pages[owner, group] |= {verdict} - {None}
    return list(pages.values())


def often_edited(db: Db, since: datetime, times: int) -> list[RuleVersion]:
    """Every version of the rules that have been edited so often, and lately."""
    recent, rule = t.rule_versions.sql.alias().c, t.rule_versions.c["dataset", "check"]
    often = sa.select(recent.dataset, recent.check).where(recent.version > times, recent.created_at >= since)
    return t.rule_versions.find(db, sa.tuple_(*rule).in_(often))


def unreviewed_rules(db: Db, since: datetime) -> list[tuple[str, str]]:
    reviewed = sa.select(_incident.dataset, _incident.check).join(t.verdicts.sql).where(t.verdicts.c.at >= since)
    looked_at = set(map(tuple, db.execute(reviewed.distinct())))
    old = (
        sa.select(*t.rules.c["dataset", "check"]).join(t.rule_versions.sql).where(t.rule_versions.c.created_at < since)
    )
    return [(name, check) for name, check in db.execute(old) if (name, check) not in looked_at]


def first_judged(db: Db) -> datetime | None:
    return db.execute(sa.select(sa.func.min(t.rule_versions.c.created_at))).scalar()


def first_validated(db: Db, names: Collection[str]) -> dict[tuple[str, str], datetime]:
    """By dataset and consumer."""
    own = t.validations.c
    firsts = sa.select(own.dataset, own.consumer, sa.func.min(own.period_start)).where(own.dataset.in_(names))
    return {(name, consumer): start for name, consumer, start in db.execute(firsts.group_by(own.dataset, own.consumer))}


def good_periods(db: Db, names: Collection[str], since: datetime) -> dict[tuple[str, str], dict[int, float]]:
    """By dataset and consumer: the seconds after which each period was good."""
    good: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    wanted = t.validations.where(dataset=names, period_start=Between(since), delay=NOT_NULL)
    listed = sa.select(*t.validations.c["dataset", "consumer", "period", "delay"]).where(*wanted)
    for name, consumer, period, delay in db.execute(listed).all():
        good[name, consumer][period] = delay
    return good


def state_counts(db: Db, names: Collection[str]) -> list[tuple[str, State, int, datetime]]:
    """By dataset and state: the number of newest results, and the start of the oldest one's period."""
    own = t.newest_results.c
    listed = sa.select(own.dataset, own.state, sa.func.count(), sa.func.min(own.period_start))
    listed = listed.where(own.dataset.in_(names))
    return [(row[0], row[1], row[2], row[3]) for row in db.execute(listed.group_by(own.dataset, own.state))]


def unrepaired_checks(db: Db) -> list[tuple[str, str]]:
    listed = sa.select(_incident.dataset, _incident.check).where(_incident.unrepaired.is_not(None))
    return [(name, check) for name, check in db.execute(listed.distinct())]


def scan_totals(db: Db, since: datetime) -> dict[str, tuple[int, int, int, float]]:
    """By dataset: the evaluations that scanned, their statements, the rows fetched, and the seconds."""
    own = t.scans.c
    sums = sa.func.count(own.at.distinct()), sa.func.count(), sa.func.sum(own.rows_fetched), sa.func.sum(own.seconds)
    found = db.execute(sa.select(own.dataset, *sums).where(own.at >= since).group_by(own.dataset))
    return {name: (scanned, statements, int(rows), seconds) for name, scanned, statements, rows, seconds in found}
