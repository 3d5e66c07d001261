"""The queries that reports and pages run across all datasets at once."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.record_table import NOT_NULL, Between, Condition, Db, condition
from ebbline.store.records import RuleVersion
from ebbline_router.incidents import Ending
from ebbline_router.terms import Severity, Verdict

_incident = t.incidents.c
_EPISODES = t.episodes.sql.join(t.incidents.sql)
_HAS_PAGED = sa.exists().where(t.members.c.incident_id == _incident.id, t.members.c.delivered_at_severity == "critical")


class ReviewedIncident(NamedTuple):
    """An incident, or one of its earlier episodes, as the noise report counts it."""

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
    """Return the cases that opened in this time, the oldest first. News after a verdict starts a case of its own."""
    episode = t.episodes.c
    current = dict(_incident.items()) | {
        "opened_at": sa.func.coalesce(_incident.news_at, _incident.opened_at),
        "since": sa.func.coalesce(_incident.news_at, _incident.since),
        "acknowledged_at": sa.case((_incident.news_at.is_(None), _incident.acknowledged_at)),
    }
    earlier = current | dict(episode.items())
    earlier |= {"since": episode.opened_at, "resolved_at": sa.null()}
    earlier["acknowledged_at"] = sa.case((episode.opened_at == _incident.opened_at, _incident.acknowledged_at))
    cases: list[ReviewedIncident] = []
    for origin, columns in ((_EPISODES, earlier), (t.incidents.sql, current)):
        query = (
            sa.select(*(columns[name] for name in ReviewedIncident._fields[:-1]), t.rule_versions.c.version)
            .select_from(origin)
            .join(t.rule_versions.sql, t.rule_versions.c.id == columns["rule_version_id"])
            .where(_incident.kind == "check", condition(columns["opened_at"], opened))
        )
        cases += map(ReviewedIncident._make, db.execute(query.order_by(_incident.id)))
    return sorted(cases, key=attrgetter("opened_at"))


class _PagedFailure(NamedTuple):
    dataset: str
    check: str
    verdict: Verdict | None


def _pages(db: Db, *where: Condition, **wanted: object) -> dict[tuple[str, str], list[_PagedFailure]]:
    """Return what each delivered page was about, by its owner and its alert group, however many channels had it."""
    pages = defaultdict(list)
    for c, origin in ((_incident, t.incidents.sql), (t.episodes.c, _EPISODES)):
        query = sa.select(c.owner, c.alert_group, _incident.dataset, _incident.check, c.verdict).select_from(origin)
        filters = (condition(c[name], value) for name, value in wanted.items())
        paged = c.severity == "critical", c.routed_at.is_not(None), _HAS_PAGED
        for owner, group, name, check, verdict in db.execute(query.where(*paged, *where, *filters)):
            pages[owner, group].append(_PagedFailure(name, check, verdict))
    return pages


def verdicts_on_pages(db: Db, routed: Between) -> list[set[Verdict]]:
    pages = _pages(db, _incident.kind == "check", routed_at=routed)
    return [{each.verdict for each in page if each.verdict} for page in pages.values()]


def checks_on_pages(db: Db, groups: Collection[str]) -> dict[tuple[str, str], set[tuple[str, str]]]:
    """Return the datasets and checks of these groups' pages, by owner and alert group."""
    pages = _pages(db, alert_group=groups)
    return {key: {(each.dataset, each.check) for each in page} for key, page in pages.items()}


def often_edited(db: Db, since: datetime, times: int) -> list[RuleVersion]:
    """Return every version of the rules that have been edited so many times, and at least once since then."""
    recent = t.rule_versions.sql.alias().c
    rules = sa.select(recent.dataset, recent.check).where(recent.version > times, recent.created_at >= since)
    return t.rule_versions.find(db, sa.tuple_(*t.rule_versions.c["dataset", "check"]).in_(rules))


def unreviewed_rules(db: Db, since: datetime) -> list[tuple[str, str]]:
    """Return the dataset and check of each rule that has had neither an edit nor a verdict since then."""
    judged = sa.select(_incident.dataset, _incident.check).join(t.verdicts.sql).where(t.verdicts.c.at >= since)
    reviewed = set(map(tuple, db.execute(judged.distinct())))
    rules = sa.select(t.rules.c.dataset, t.rules.c.check).join(t.rule_versions.sql)
    unedited = db.execute(rules.where(t.rule_versions.c.created_at < since))
    return [(name, check) for name, check in unedited if (name, check) not in reviewed]


def first_judged(db: Db) -> datetime | None:
    return db.execute(sa.select(sa.func.min(t.rule_versions.c.created_at))).scalar()


def first_validated(db: Db, names: Collection[str]) -> dict[tuple[str, str], datetime]:
    """Return the start of the first validated period, by dataset and consumer."""
    c = t.validations.c
    query = sa.select(c.dataset, c.consumer, sa.func.min(c.period_start)).where(c.dataset.in_(names))
    return {(name, consumer): start for name, consumer, start in db.execute(query.group_by(c.dataset, c.consumer))}


def good_periods(db: Db, names: Collection[str], since: datetime) -> dict[tuple[str, str], dict[int, float]]:
    """Return the seconds after which each period was good, by dataset and consumer."""
    delays: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    filters = t.validations.where(dataset=names, period_start=Between(since), delay=NOT_NULL)
    query = sa.select(*t.validations.c["dataset", "consumer", "period", "delay"]).where(*filters)
    for name, consumer, period, delay in db.execute(query).all():
        delays[name, consumer][period] = delay
    return delays


def unrepaired_checks(db: Db) -> list[tuple[str, str]]:
    query = sa.select(_incident.dataset, _incident.check).where(_incident.unrepaired.is_not(None))
    return [(name, check) for name, check in db.execute(query.distinct())]


def scan_totals(db: Db, since: datetime) -> dict[str, tuple[int, int, int, float, int | None]]:
    """Return, by dataset, the evaluations that scanned, their statements, and their rows, seconds and bytes."""
    c = t.scans.c
    sums = map(sa.func.sum, (c.rows_fetched, c.seconds, c.bytes_scanned))
    query = sa.select(c.dataset, sa.func.count(c.at.distinct()), sa.func.count(), *sums).where(c.at >= since)
    return {
        name: (evaluations, statements, int(rows), seconds, None if scanned is None else int(scanned))
        for name, evaluations, statements, rows, seconds, scanned in db.execute(query.group_by(c.dataset))
    }
