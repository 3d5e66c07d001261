"""One check over time: its values, the bands it was judged by, and its rule versions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from baselines.calendars import Kind, occasion
from monitor.config.model import Dataset
from monitor.evaluation.results import as_number
from monitor.evaluation.versions import differences
from monitor.store.connection import Db
from monitor.store.tables import observations, results, rule_versions, rules, series, snapshots, standings

PERIODS = 70


@dataclass
class Point:
    period: str
    value: float | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    state: str | None = None  # None for history that was learned from, and never judged
    message: str | None = None
    replaced_value: float | None = None  # a failing value that this one replaced
    holiday: str | None = None
    rule_version: int | None = None  # where a new one came into force


def versions_of(db: Db, name: str, check: str) -> list[dict[str, Any]]:
    """Newest first, each with what it changed."""
    rows = db.execute(
        rule_versions.select().filter_by(dataset=name, check=check).order_by(rule_versions.c.version)
    ).all()
    return [
        dict(row._mapping) | {"changes": differences(before.definition, row.definition) if before else []}
        for before, row in zip([None, *rows], rows, strict=False)
    ][::-1]


def worst_slice(db: Db, name: str, check: str) -> str:
    listed = sa.select(results.c.slice).join(standings, standings.c.result_id == results.c.id)
    return db.execute(listed.where(standings.c.dataset == name, standings.c.check == check)).scalar() or ""


def advice_on(db: Db, name: str, check: str) -> dict[str, Any] | None:
    return db.execute(sa.select(rules.c.advice).filter_by(dataset=name, check=check)).scalar()


def points_of(
    db: Db, dataset: Dataset, versions: list[dict[str, Any]], slice_key: str, until: datetime | None = None
) -> list[Point]:
    if not versions:
        return []
    metric, numbers = versions[0]["metric_id"], {version["id"]: version["version"] for version in versions}
    judged = sa.select(results, snapshots.c.period_start).join(snapshots)
    judged = judged.where(
        results.c.rule_version_id.in_([v["id"] for v in versions if v["metric_id"] == metric]),
        results.c.slice == slice_key,
    )
    judged = judged.where(snapshots.c.period_start <= until) if until else judged
    if not (newest := db.execute(judged.with_only_columns(sa.func.max(snapshots.c.period_start))).scalar()):
        return []
    last = dataset.period_at(newest)
    points = {period: Point(dataset.period.label(period)) for period in range(last - PERIODS + 1, last + 1)}
    stored = (
        sa.select(observations.c.period, observations.c.value).join(series).filter_by(metric_id=metric, slice=slice_key)
    )
    for period, value in db.execute(stored.where(observations.c.period.between(min(points), last))):
        points[period].value = value
    seen: set[int] = set()
    for row in db.execute(judged.where(snapshots.c.period_start >= dataset.starts(min(points))).order_by(results.c.id)):
        point = points[dataset.period_at(row.period_start)]
        if point.state == "fail" and point.value != as_number(row.value_exact):
            point.replaced_value = point.value
        point.value, point.state, point.message = as_number(row.value_exact), row.state, row.message
        point.expected, point.lower, point.upper = row.expected, row.lower, row.upper
        if seen and row.rule_version_id not in seen:
            point.rule_version = numbers[row.rule_version_id]
        seen.add(row.rule_version_id)
    calendar = dataset.calendar
    for period, point in points.items():
        kind, title = occasion(calendar, dataset.period, period)
        point.holiday = title if kind >= Kind.HOLIDAY else None
    listed = list(points.values())
    return listed[next(place for place, point in enumerate(listed) if point.value is not None or point.state) :]
