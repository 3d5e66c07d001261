"""The lists that the pages and the API show, each in a fixed number of queries."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from monitor.config.model import Config
from monitor.evaluation.results import Result, gravity
from monitor.gates import publications
from monitor.reports.slo import objectives
from monitor.services.incidents import GRAVEST_FIRST
from monitor.services.status import current_results
from monitor.store.connection import Db, Record, among
from monitor.store.tables import decisions, incidents, snapshots, standings
from monitor.store.tables import publications as pointers

UNRESOLVED = incidents.c.resolved_at.is_(None)
AWAITS_VERDICT = (incidents.c.kind == "check") & incidents.c.verdict.is_(None) & (incidents.c.severity != "info")
SHOWN_CHILDREN = 5
HEADLINES = {"Freshness": "freshness", "Volume": "volume", "Uniqueness": "unique", "Reconciliation": "reconciliation"}


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    total: int


def page_of(db: Db, listed: sa.Select[Any], limit: int, offset: int) -> Page:
    total = db.execute(sa.select(sa.func.count()).select_from(listed.order_by(None).subquery())).scalar_one()
    return Page(list(db.execute(listed.limit(limit).offset(offset))), total)


def open_by_cause(db: Db, limit: int, offset: int) -> tuple[Page, dict[int, tuple[list[Record], int]], dict[str, int]]:
    """The incidents that stand by themselves, the first few folded under each with their count, and all by severity."""
    causes = incidents.alias()
    under_open = sa.exists().where(causes.c.id == incidents.c.cause_id, causes.c.resolved_at.is_(None))
    page = page_of(db, incidents.select().where(UNRESOLVED, ~under_open).order_by(*GRAVEST_FIRST), limit, offset)
    place = sa.func.row_number().over(partition_by=incidents.c.cause_id, order_by=GRAVEST_FIRST).label("place")
    folded = sa.select(incidents, place, sa.func.count().over(partition_by=incidents.c.cause_id).label("siblings"))
    ranked = folded.where(UNRESOLVED, among(incidents.c.cause_id, (row.id for row in page.rows))).subquery()
    children: dict[int, tuple[list[Record], int]] = {}
    for row in db.execute(ranked.select().where(ranked.c.place <= SHOWN_CHILDREN).order_by(ranked.c.place)):
        children.setdefault(row.cause_id, ([], row.siblings))[0].append(row)
    severities = sa.select(incidents.c.severity, sa.func.count()).where(UNRESOLVED).group_by(incidents.c.severity)
    return page, children, dict(db.execute(severities).all())


def dataset_states(db: Db, config: Config, now: datetime) -> dict[str, str]:
    """Each dataset's worst state, failures first."""
    columns = standings.c
    listed = sa.select(columns.dataset, columns.state, sa.func.count(), sa.func.min(columns.period_start))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, state, count, oldest in db.execute(listed.group_by(columns.dataset, columns.state)):
        if dataset := config.datasets.get(name):
            outdated = state == "pass" and oldest < dataset.starts(dataset.newest_period(now))
            counts[name]["unknown" if outdated else state] += count
    states = {}
    for name, dataset in config.datasets.items():
        whole = counts[name].total() >= max(len(dataset.checks) * len(dataset.consumers), 1)
        states[name] = "fail" if counts[name]["fail"] else "unknown" if counts[name]["unknown"] or not whole else "pass"
    return dict(sorted(states.items(), key=lambda item: ("fail", "unknown", "pass").index(item[1])))


def worst(results: list[Result]) -> Result | None:
    return max(
        results, key=lambda result: (result.state == "fail", gravity(result.state, result.severity)), default=None
    )


def dataset_cards(db: Db, config: Config, names: list[str], now: datetime) -> list[dict[str, Any]]:
    """What a consumer wants to know of each dataset."""
    results = defaultdict(list)
    for result in current_results(db, config, names, now):
        results[result.dataset].append(result)
    published = {
        (row.dataset, row.consumer): row
        for row in db.execute(publications.PUBLISHED.where(pointers.c.dataset.in_(names)))
    }
    newest = (
        sa.select(sa.func.max(decisions.c.id))
        .where(decisions.c.dataset.in_(names))
        .group_by(*decisions.c["dataset", "consumer"])
    )
    holds = sa.select(decisions.c.dataset, decisions.c.consumer, snapshots.c.name).join(snapshots)
    held = {
        (d, c): name
        for d, c, name in db.execute(
            holds.where(decisions.c.id.in_(newest.correlate(None)), decisions.c.decision == "hold")
        )
    }
    targets = {(row["dataset"], row["consumer"]): row for row in objectives(db, config, names, now)}
    cards = []
    for name in names:
        dataset, own = config.datasets[name], results[name]
        kinds = {key: check.type for key, check in dataset.checks.items()}
        consumers = []
        for consumer in dataset.consumers:
            row, holding = published.get((name, consumer)), held.get((name, consumer))
            entry = {
                "name": consumer,
                "held_snapshot": holding,
                "objective": targets.get((name, consumer)),
                "published": None,
            }
            if row:
                age = publications.age_of(dataset, row, now)
                stale = age > publications.max_age(dataset, consumer, bool(holding))
                entry["published"] = {
                    "snapshot": row.snapshot,
                    "quality": row.quality,
                    "age_seconds": age.total_seconds(),
                    "stale": stale,
                }
            consumers.append(entry)
        checks = {
            key: worst([result for result in own if result.check == key]) for key in dict.fromkeys(r.check for r in own)
        }
        headlines = {title: worst([r for r in own if kinds.get(r.check) == kind]) for title, kind in HEADLINES.items()}
        state = getattr(worst(own), "state", "unknown")
        cards.append(
            {
                "dataset": name,
                "owner": config.owner_of(name),
                "state": state,
                "headlines": headlines,
                "checks": checks,
                "consumers": consumers,
            }
        )
    return cards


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
