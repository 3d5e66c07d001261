"""One check over time: its values, the bands it was judged by, and its rule versions."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from baselines.calendars import Kind, occasion
from monitor.config.model import Dataset
from monitor.evaluation.judging import judge_stored
from monitor.evaluation.model import Evaluation
from monitor.evaluation.results import as_number
from monitor.evaluation.versions import differences, type_of
from monitor.rules.base import LearnedBand
from monitor.store import tables as t
from monitor.store.history import load_outlines, load_values, values_of
from monitor.store.results import newest_results
from monitor.store.table import Between, Db
from monitor.views import Json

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


def versions_of(db: Db, name: str, check: str) -> list[Json]:
    """Newest first, each with what it changed."""
    rows = t.rule_versions.find(db, dataset=name, check=check)
    changes = [[], *(differences(before.definition, after.definition) for before, after in pairwise(rows))]
    return [row._asdict() | {"changes": changed} for row, changed in zip(rows, changes, strict=False)][::-1]


def worst_slice(db: Db, name: str, check: str) -> str:
    return next((result.slice for result in newest_results(db, dataset=name, check=check)), "")


def points_of(db: Db, dataset: Dataset, versions: list[Json], slice_key: str, until: datetime) -> list[Point]:
    metric = versions[0]["metric_id"] if versions else None
    own = {"rule_version_id": [v["id"] for v in versions if v["metric_id"] == metric], "slice": slice_key}
    if not (newest := t.results.last(db, "period_start", **own, period_start=Between(None, until))):
        return []
    last = dataset.period_at(newest.period_start)
    points = {period: Point(dataset.period.label(period)) for period in range(last - PERIODS + 1, last + 1)}
    stands_in = type_of(versions[0]["definition"]).may_lack_value and newest.value_exact is None
    for period, value in ({} if stands_in else values_of(db, metric, slice_key, min(points), last)).items():
        points[period].value = value
    seen: set[int] = set()
    for row in t.results.find(db, **own, period_start=Between(dataset.starts(min(points)), until)):
        point = points[dataset.period_at(row.period_start)]
        if point.state == "fail" and point.value != as_number(row.value_exact):
            point.replaced_value = point.value
        point.value, point.state, point.message = as_number(row.value_exact), row.state, row.message
        point.expected, point.lower, point.upper = row.expected, row.lower, row.upper
        if seen and row.rule_version_id not in seen:
            point.rule_version = row.version
        seen.add(row.rule_version_id)
    _add_bands(db, dataset, versions[0], slice_key, points)
    calendar = dataset.calendar
    for period, point in points.items():
        kind, title = occasion(calendar, dataset.period, period)
        point.holiday = title if kind >= Kind.HOLIDAY else None
    listed = list(points.values())
    return listed[next(place for place, point in enumerate(listed) if point.value is not None or point.state) :]


def _add_bands(db: Db, dataset: Dataset, version: Json, slice_key: str, points: dict[int, Point]) -> None:
    """For history that was learned from and never judged: the band that today's rule would have drawn."""
    unjudged = [period for period, point in points.items() if point.value is not None and not point.state]
    name, check = version["dataset"], dataset.checks.get(version["check"])
    if not (unjudged and check and isinstance(check.baseline, LearnedBand)):
        return
    history = load_outlines(db, name)[dataset.metric_digests[version["check"]]]
    if history.metric_id != version["metric_id"] or slice_key not in history.series_ids:
        return
    every, history.series_ids = history.series_ids, {slice_key: history.series_ids[slice_key]}
    load_values(db, [history], dataset.learns_from(max(unjudged)), max(unjudged))
    history.series_ids = every  # their number widens the band
    outcomes = judge_stored(Evaluation(name, dataset, dataset.starts(max(unjudged)), max(unjudged), ()), check, history)
    for period in unjudged:
        if outcome := outcomes.get((period, slice_key)):
            point, said = points[period], outcome.judgement
            point.expected, point.lower, point.upper = said.expected, said.lower, said.upper
