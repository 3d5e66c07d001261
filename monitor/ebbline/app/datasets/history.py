"""One check over time: its values, the bands it was judged by, and its rule versions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from operator import attrgetter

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
from ebbline.store.results import dated_results
from ebbline_baselines.calendars import DayKind, occasion

PERIODS = 70
CACHED_CHARTS = 50
_Bands = dict[tuple[int, str], tuple[float | None, float | None, float | None]]  # expected, lower and upper
_cached_bands: dict[str, _Bands] = {}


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
    verdict: str | None = None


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


def points_of(
    db: Db, dataset: Dataset, version: RuleVersion, slices: Sequence[str], first: int, last: int
) -> dict[str, dict[int, Point]]:
    """Return the points of the metric that `version` measures, by slice and period, from the first on record."""
    alike = t.rule_versions.find(db, dataset=version.dataset, check=version.check, metric_id=version.metric_id)
    numbers = {row.id: row.version for row in alike}
    results = dated_results(db, numbers.keys(), slices, Between(dataset.starts(first), dataset.starts(last)))
    label, period_at = cache(dataset.period.label), cache(dataset.period_at)

    series: dict[str, dict[int, Point]] = {key: {} for key in slices}
    # Where a result has no value, the stored series holds a stand-in.
    if not (type_of(version.definition).may_lack_value and any(row.value_exact is None for row in results)):
        for key, values in values_by_slice(db, version.metric_id, slices, first, last).items():
            series[key] = {period: Point(label(period), value) for period, value in values.items()}

    seen_versions = defaultdict[str, set[int]](set)
    for row in results:
        period = period_at(row.period_start)
        point = series[row.slice].setdefault(period, Point(label(period)))
        value = as_number(row.value_exact)
        if point.state == "fail" and point.value != value:
            point.replaced_value = point.value
        point.value, point.state, point.message = value, row.state, row.message
        point.expected, point.lower, point.upper = row.expected, row.lower, row.upper
        if seen_versions[row.slice] and row.rule_version_id not in seen_versions[row.slice]:
            point.rule_version = numbers[row.rule_version_id]
        seen_versions[row.slice].add(row.rule_version_id)

    _add_verdicts(db, version, series)
    _add_bands(db, dataset, version, series)
    periods = range(min((min(points) for points in series.values() if points), default=last + 1), last + 1)
    return {key: {p: points.get(p) or Point(label(p)) for p in periods} for key, points in series.items()}


def add_holidays(dataset: Dataset, *series: Mapping[int, Point]) -> None:
    for period in {period for points in series for period in points}:
        kind, title, _ = occasion(dataset.calendar, dataset.period, period)
        for points in series:
            if period in points and kind >= DayKind.YEAR_END:
                points[period].holiday = title


def _add_verdicts(db: Db, version: RuleVersion, series: dict[str, dict[int, Point]]) -> None:
    for incident in ever_judged(db, dataset=version.dataset, check=version.check):
        for occurrence in incident.occurrences:
            for key, points in series.items():
                if (point := points.get(occurrence.period)) and (not key or key in occurrence.points):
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

    # Replaying two years takes a second, and every button loads the page again.
    values = {key: sorted(history.values[key].items()) for key in series}
    feedback = sorted(history.feedback_labels().items())
    cache_key = words.digest([dataset.rules_digest, version.check, len(all_ids), values, feedback])
    if (bands := _cached_bands.get(cache_key)) is None:
        outcomes = judge_stored(Evaluation(version.dataset, dataset, dataset.starts(last), last, ()), check, history)
        band_of = attrgetter("expected", "lower", "upper")
        bands = {place: band_of(outcome.judgement) for place, outcome in outcomes.items()}
        if len(_cached_bands) >= CACHED_CHARTS:
            _cached_bands.clear()
        _cached_bands[cache_key] = bands
    for place, point in unjudged.items():
        point.expected, point.lower, point.upper = bands.get(place, (None, None, None))
