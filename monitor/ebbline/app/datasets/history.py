"""One check over time: its values, the bands it was judged by, and its rule versions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from operator import attrgetter

from ebbline.app.datasets.figures import ChartSubject, Plotted
from ebbline.app.datasets.replayed import replayed
from ebbline.checks.rules.base import LearnedBand
from ebbline.common import words
from ebbline.common.projections import Json, select_fields
from ebbline.config.model import Dataset
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.pipeline import judge_stored
from ebbline.evaluation.results import as_number
from ebbline.evaluation.versions import differences, type_of
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.observations import load_outlines, load_values, values_by_slice
from ebbline.store.record_table import Between, Db
from ebbline.store.records import RuleVersion
from ebbline.store.results import DatedResult, dated_results
from ebbline_baselines.calendars import DayKind, occasion
from ebbline_baselines.periods import Grain

PERIODS = 70
CHANGE_NAMES = {"sql": "SQL", "schema": "columns", "event": "deploy"}
_Bands = dict[tuple[int, str], tuple[float | None, float | None, float | None]]  # expected, lower and upper


@dataclass
class Point:
    period: str
    value: float | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    state: str | None = None  # None for history that was learned from, and never judged
    message: str | None = None
    replaced_value: float | None = None  # that failed, before the period was repaired, accepted or judged anew
    holiday: str | None = None
    rule_version: int | None = None  # where a new one came into force
    verdict: str | None = None
    other: float | None = None  # the other side of a comparison
    change: str | None = None  # to how the data is made, first seen with this period


def with_changes(versions: Sequence[RuleVersion]) -> list[Json]:
    """Return a check's rule versions newest first, each with what it changed."""
    entries: list[Json] = []
    for version in versions:
        changes = differences(entries[-1]["definition"], version.definition) if entries else []
        entries.append(select_fields(version, "version created_at definition") | {"changes": changes})
    return entries[::-1]


def last_judged(db: Db, name: str, dataset: Dataset, check: str, until: datetime) -> int:
    newest = t.period_results.last(db, "period_start", dataset=name, check=check, period_start=Between(None, until))
    return dataset.period_at(newest.period_start) if newest else dataset.newest_period(until)


def as_judged(dataset: Dataset, version: RuleVersion) -> Dataset:
    """Return the dataset with the periods that it had under a rule version."""
    settings = version.definition.get("dataset")
    if settings is None:
        return dataset
    periods = {"period": Grain(settings.get("period", Grain.DAY)), "timezone": settings.get("timezone", "UTC")}
    is_same = (dataset.period, dataset.timezone) == tuple(periods.values())
    return dataset if is_same else dataset.model_copy(update=periods)


def points_of(
    db: Db,
    dataset: Dataset,
    version: RuleVersion,
    slices: Sequence[str],
    periods: range,
    figure: ChartSubject | None = None,
) -> dict[str, dict[int, Point]]:
    """Return a check's points by slice and period, from the first on record, each as it was judged.

    They are of `version`, of the versions before it that fit the same axes, and of later ones with the same metric.
    `dataset` must have that version's periods.
    """
    versions = {row.id: row for row in _drawn_with(db, dataset, version)}
    start = dataset.starts(periods[0])
    results = dated_results(db, versions.keys(), slices, Between(start, dataset.starts(periods[-1])))
    label, period_at = cache(dataset.period.label), cache(dataset.period_at)
    plotted = _reader(db, figure, results)

    series: dict[str, dict[int, Point]] = {key: {} for key in slices}
    # Where a result has no value, the stored series holds a stand-in.
    has_stand_ins = type_of(version.definition).may_lack_value and any(row.value_exact is None for row in results)
    if not (has_stand_ins or (figure and figure.read)):
        # What was only learned from is left out where another metric was judged.
        others = [row.period_start for row in results if versions[row.rule_version_id].metric_id != version.metric_id]
        first = period_at(max(others)) + 1 if others else periods[0]
        for key, values in values_by_slice(db, version.metric_id, slices, first, periods[-1]).items():
            series[key] = {period: Point(label(period), value) for period, value in values.items()}

    seen_versions = defaultdict[str, set[int]](set)
    for row in results:
        period = period_at(row.period_start)
        point = series[row.slice].setdefault(period, Point(label(period)))
        drawn = plotted(row)
        if point.state == "fail" and (point.value, point.state) != (drawn.value, row.state):
            point.replaced_value = point.value
        point.value, point.expected, point.lower, point.upper, point.other = drawn
        point.state, point.message = row.state, row.message
        judged_by, seen = versions[row.rule_version_id], seen_versions[row.slice]
        is_edit_in_range = judged_by.version > 1 and judged_by.created_at >= start
        if judged_by.id not in seen and (seen or is_edit_in_range):
            point.rule_version = judged_by.version
        seen.add(judged_by.id)

    _add_verdicts(db, dataset, version, series)
    _add_bands(db, dataset, version, series)
    shown = range(min((min(points) for points in series.values() if points), default=periods.stop), periods.stop)
    return {key: {p: points.get(p) or Point(label(p)) for p in shown} for key, points in series.items()}


def _drawn_with(db: Db, dataset: Dataset, version: RuleVersion) -> list[RuleVersion]:
    def axes(each: RuleVersion) -> tuple[object, ...]:
        unit = type_of(each.definition).unit_for(each.definition)
        return as_judged(dataset, each).period, each.definition["type"], unit

    every = t.rule_versions.find(db, dataset=version.dataset, check=version.check)
    return [
        each
        for each in every
        if each.metric_id == version.metric_id or (each.version < version.version and axes(each) == axes(version))
    ]


def _reader(db: Db, figure: ChartSubject | None, results: Sequence[DatedResult]) -> Callable[[DatedResult], Plotted]:
    """Return what gives a result's point. Only a figure that lies in the details needs whole results."""
    if not (figure and (read := figure.read)):
        return lambda row: Plotted(as_number(row.value_exact), row.expected, row.lower, row.upper)
    whole = {result.id: result for result in t.results.find(db, id=[row.id for row in results])}
    return lambda row: read(whole[row.id])


def add_changes(db: Db, dataset: Dataset, names: Collection[str], now: datetime, *series: Mapping[int, Point]) -> None:
    """Mark the changes to these datasets, each on the first period that was judged after it."""
    periods = {period for points in series for period in points}
    for change in t.changes.find(db, dataset=names, seen_at=Between(dataset.starts(min(periods)))) if periods else ():
        period = dataset.newest_period(change.seen_at)
        if change.kind == "event":
            period = min(dataset.period_at(change.at), dataset.newest_period(now))
        for point in (points[period] for points in series if period in points):
            text = f"{CHANGE_NAMES[change.kind]} of {change.dataset}, {words.moment(change.at)}"
            point.change = f"{point.change}; {text}" if point.change else text


def add_holidays(dataset: Dataset, points: Mapping[int, Point]) -> None:
    for period, point in points.items():
        kind, title, _ = occasion(dataset.calendar, dataset.period, period)
        if kind >= DayKind.YEAR_END:
            point.holiday = title


def _add_verdicts(db: Db, dataset: Dataset, version: RuleVersion, series: dict[str, dict[int, Point]]) -> None:
    for incident in ever_judged(db, dataset=version.dataset, check=version.check):
        for occurrence in incident.occurrences:
            period = dataset.period_at(occurrence.period_start)
            for key, points in series.items():
                if (point := points.get(period)) and (not key or key in occurrence.points):
                    point.verdict = incident.verdict_on(occurrence) or point.verdict


def _add_bands(db: Db, dataset: Dataset, version: RuleVersion, series: dict[str, dict[int, Point]]) -> None:
    """Give the points that were learned from, and never judged, the band that today's rule would have drawn."""
    points = {(period, key): point for key in series for period, point in series[key].items()}
    unjudged = {place: point for place, point in points.items() if point.value is not None and not point.state}
    check = dataset.checks.get(version.check)
    if not (unjudged and check and isinstance(check.baseline, LearnedBand)):
        return
    history = load_outlines(db, version.dataset)[dataset.metric_digests[version.check]]
    if history.metric_id != version.metric_id:
        return

    # Only the slices that are drawn are loaded, but the number of all slices widens the band.
    all_ids = history.series_ids
    history.series_ids = {key: all_ids[key] for key in series if key in all_ids}
    first, last = min(unjudged)[0], max(unjudged)[0]
    load_values(db, [history], min(dataset.learns_from(last), first), last)
    history.series_ids = all_ids

    def replay() -> _Bands:
        outcomes = judge_stored(Evaluation(version.dataset, dataset, dataset.starts(last), last, ()), check, history)
        band_of = attrgetter("expected", "lower", "upper")
        return {place: band_of(outcome.judgement) for place, outcome in outcomes.items()}

    bands = replayed(replay, dataset, version.check, history, list(series), len(all_ids))
    for place, point in unjudged.items():
        point.expected, point.lower, point.upper = bands.get(place, (None, None, None))
