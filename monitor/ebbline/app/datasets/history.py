"""One check over time: its values, the bands it was judged by, and its rule versions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from operator import attrgetter

from ebbline.checks.rules.base import LearnedBand
from ebbline.common import words
from ebbline.common.views import Json
from ebbline.config.model import Dataset
from ebbline.evaluation.judging import judge_stored
from ebbline.evaluation.model import Evaluation
from ebbline.evaluation.results import as_number
from ebbline.evaluation.versions import differences, type_of
from ebbline.store import tables as t
from ebbline.store.history import load_outlines, load_values, values_by_slice
from ebbline.store.incidents import ever_judged
from ebbline.store.periods import dated_results
from ebbline.store.results import newest_results
from ebbline.store.table import Between, Db
from ebbline_baselines.calendars import DayKind, occasion

PERIODS = 70
KEPT_BANDS = 50  # charts
_BANDS: dict[str, dict[tuple[int, str], tuple[float | None, float | None, float | None]]] = {}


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


def versions_of(db: Db, name: str, check: str) -> list[Json]:
    """Newest first, each with what it changed."""
    rows = t.rule_versions.find(db, dataset=name, check=check)
    changes = [[], *(differences(before.definition, after.definition) for before, after in pairwise(rows))]
    return [row._asdict() | {"changes": changed} for row, changed in zip(rows, changes, strict=False)][::-1]


def worst_slice(db: Db, name: str, check: str) -> str:
    return next((result.slice for result in newest_results(db, dataset=name, check=check)), "")


def last_judged(db: Db, name: str, dataset: Dataset, check: str, until: datetime) -> int:
    newest = t.period_results.last(db, "period_start", dataset=name, check=check, period_start=Between(None, until))
    return dataset.period_at(newest.period_start) if newest else dataset.newest_period(until)


def points_of(
    db: Db, dataset: Dataset, versions: list[Json], slices: Sequence[str], first: int, last: int
) -> dict[str, dict[int, Point]]:
    """By slice and period, from the first that is on record. The first of `versions` says which metric is meant."""
    if not versions:
        return {key: {} for key in slices}
    drawn = versions[0]
    numbers = {version["id"]: version["version"] for version in versions if version["metric_id"] == drawn["metric_id"]}
    found: dict[str, dict[int, Point]] = {key: {} for key in slices}
    label = cache(dataset.period.label)
    results = dated_results(db, numbers.keys(), slices, Between(dataset.starts(first), dataset.starts(last)))
    # Where a result has no value, the series holds a stand-in.
    if not (type_of(drawn["definition"]).may_lack_value and any(row.value_exact is None for row in results)):
        for key, values in values_by_slice(db, drawn["metric_id"], slices, first, last).items():
            found[key] = {period: Point(label(period), value) for period, value in values.items()}
    period_at, seen = cache(dataset.period_at), defaultdict[str, set[int]](set)
    for row in results:
        period, value = period_at(row.period_start), as_number(row.value_exact)
        point = found[row.slice].setdefault(period, Point(label(period)))
        if point.state == "fail" and point.value != value:
            point.replaced_value = point.value
        point.value, point.state, point.message = value, row.state, row.message
        point.expected, point.lower, point.upper = row.expected, row.lower, row.upper
        if seen[row.slice] and row.rule_version_id not in seen[row.slice]:
            point.rule_version = numbers[row.rule_version_id]
        seen[row.slice].add(row.rule_version_id)
    _add_verdicts(db, drawn, found)
    _add_bands(db, dataset, drawn, found)
    start = min((min(points) for points in found.values() if points), default=last + 1)
    return {key: {p: points.get(p) or Point(label(p)) for p in range(start, last + 1)} for key, points in found.items()}


def name_holidays(dataset: Dataset, *lines: Mapping[int, Point]) -> None:
    for period in {period for points in lines for period in points}:
        kind, title, _ = occasion(dataset.calendar, dataset.period, period)
        for point in (points[period] for points in lines if period in points and kind >= DayKind.YEAR_END):
            point.holiday = title


def _add_verdicts(db: Db, version: Json, found: dict[str, dict[int, Point]]) -> None:
    for incident in ever_judged(db, dataset=version["dataset"], check=version["check"]):
        for each in incident.occurrences:
            for key, points in found.items():
                if each.period in points and (not key or key in each.points):
                    points[each.period].verdict = incident.verdict_on(each) or points[each.period].verdict


def _add_bands(db: Db, dataset: Dataset, version: Json, found: dict[str, dict[int, Point]]) -> None:
    """For history that was learned from and never judged: the band that today's rule would have drawn."""
    every_point = {(period, key): point for key, points in found.items() for period, point in points.items()}
    unjudged = {place: point for place, point in every_point.items() if point.value is not None and not point.state}
    name, check = version["dataset"], dataset.checks.get(version["check"])
    if not (unjudged and check and isinstance(check.baseline, LearnedBand)):
        return
    history = load_outlines(db, name)[dataset.metric_digests[version["check"]]]
    if history.metric_id != version["metric_id"]:
        return
    every, last = history.series_ids, max(unjudged)[0]
    history.series_ids = {key: every[key] for key in found if key in every}
    load_values(db, [history], min(dataset.learns_from(last), min(unjudged)[0]), last)
    history.series_ids = every  # their number widens the band
    # Replaying two years takes a second, and every button loads the page again.
    values = {key: sorted(history.values[key].items()) for key in found}
    basis = words.digest(
        [dataset.rules_digest, version["check"], len(every), values, sorted(history.lessons().items())]
    )
    if (bands := _BANDS.get(basis)) is None:
        outcomes = judge_stored(Evaluation(name, dataset, dataset.starts(last), last, ()), check, history)
        bands = {place: attrgetter("expected", "lower", "upper")(each.judgement) for place, each in outcomes.items()}
        if len(_BANDS) >= KEPT_BANDS:
            _BANDS.clear()
        _BANDS[basis] = bands
    for place, point in unjudged.items():
        point.expected, point.lower, point.upper = bands.get(place, (None, None, None))
