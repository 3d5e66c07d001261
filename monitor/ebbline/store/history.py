"""Each metric's values over time, and what people have said about them."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple, cast

import sqlalchemy as sa

from ebbline.common.observations import DistributionObservation, Observation, ProfileObservation, ScalarObservation
from ebbline.common.readings import Details
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.record_table import Between, Db, R, RecordTable, is_server
from ebbline.store.records import Series, StoredFit, StoredMetric, StoredObservation
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import Shift, TableProfile
from ebbline_router.incidents import NEW
from ebbline_router.news import STILL_THE_SAME

SeriesPeriod = tuple[str, int]  # a slice and a period
LABELS = {
    "real": FeedbackLabel.SKIP,
    "expected": FeedbackLabel.SKIP,
    "false-alarm": FeedbackLabel.KEEP,
    "new-normal": FeedbackLabel.NEW_NORMAL,
}
_OUTLINES = sa.select(t.metrics.sql, t.series.c.id, t.series.c.slice).outerjoin(t.series.sql)
_OUTLINES = _OUTLINES.where(t.metrics.c.dataset == sa.bindparam("dataset"))
_POINTS = sa.select(*t.observations.c["series_id", "period", "value"])
_COUNTED = sa.select(*t.observations.c["series_id", "period", "rows"]).where(t.observations.c.rows.is_not(None))
_MARKED = t.observations.view.where(t.observations.c.held | t.observations.c.shape.is_not(None))
_PACKED = sa.literal_column("string_agg(int4send(period) || float8send(value), '')", sa.LargeBinary)


class JudgedValue(NamedTuple):
    """What a verdict says of one period of a series."""

    value: float | None  # as it was when it got the verdict
    label: FeedbackLabel
    result_ids: list[int]


@dataclass
class History:
    """One metric's observations and verdicts, as far as they are loaded."""

    metric_id: int = NEW
    first: int | None = None  # the first period with rows
    last: int | None = None  # the last period measured
    watched_from: int | None = None  # the newest period at its first judgement
    revision: int | None = None  # rises whenever its stored values change
    model: Details | None = None  # what its metric has trained
    series_ids: dict[str, int] = field(default_factory=dict)  # by slice

    # By slice and period. These are plain numbers, since there may be millions.
    values: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    rows: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))  # behind those values
    distributions: dict[SeriesPeriod, DistributionObservation] = field(default_factory=dict)
    profiles: dict[SeriesPeriod, TableProfile] = field(default_factory=dict)
    loaded_from: int | None = None  # earlier values are in the store alone

    held: set[SeriesPeriod] = field(default_factory=set)  # kept out of training
    verdicts: dict[SeriesPeriod, JudgedValue] = field(default_factory=dict)
    judged_shifts: dict[SeriesPeriod, Sequence[Shift]] = field(default_factory=dict)  # what a profile's verdict covers

    # To be saved.
    changed: set[SeriesPeriod] = field(default_factory=set)
    fits: dict[str, list[StoredFit]] = field(default_factory=lambda: defaultdict(list))  # by slice

    def observation(self, place: SeriesPeriod) -> Observation:
        """Return a loaded observation. The store does not tell a fingerprint from a scalar."""
        value = self.values[place[0]][place[1]]
        if place in self.profiles:
            return ProfileObservation(value, self.profiles[place])
        return self.distributions.get(place) or ScalarObservation(value)

    def put(self, place: SeriesPeriod, observation: Observation, rows: int | None = None) -> None:
        """Add or replace an observation. A repair replaces the bad one, and with it the hold."""
        name, period = place
        if period not in self.values[name] or self.observation(place) != observation:
            self.restore(place, observation)
            self.held.discard(place)
            self.changed.add(place)
        if rows is not None and self.rows[name].get(period) != rows:
            self.rows[name][period] = rows
            self.changed.add(place)

    def restore(self, place: SeriesPeriod, observation: Observation) -> None:
        """Set an observation that the store has already."""
        self.values[place[0]][place[1]] = observation.value
        if isinstance(observation, DistributionObservation):
            self.distributions[place] = observation
        elif isinstance(observation, ProfileObservation):
            self.profiles[place] = observation.profile

    def hold(self, places: set[SeriesPeriod]) -> None:
        """Keep these values out of training until they are repaired or accepted."""
        fresh = places - self.held
        for name, period in fresh:
            if any(period < fit.until for fit in self.fits.get(name, ())):
                self.fits[name].clear()
        self.changed |= fresh
        self.held |= fresh

    def release(self, place: SeriesPeriod) -> None:
        self.held.discard(place)
        self.changed.add(place)

    def forget_before(self, first: int) -> None:
        """Free the memory of values that are saved. A slice keeps its last that is not zero, to show that it exists."""
        for name, values in self.values.items():
            sign_of_life = max((period for period, value in values.items() if value), default=None)
            self.values[name] = {p: value for p, value in values.items() if p >= first or p == sign_of_life}
        for name, rows in self.rows.items():
            self.rows[name] = {period: count for period, count in rows.items() if period >= first}
        self.loaded_from = first

    def feedback_labels(self) -> dict[SeriesPeriod, FeedbackLabel]:
        """Return what a baseline is told of each value that is held, or has a verdict that stands."""
        labels = {place: judged.label for place, judged in self.verdicts.items() if self.verdict_stands(place)}
        return dict.fromkeys(self.held, FeedbackLabel.SKIP) | labels

    def verdict_stands(self, place: SeriesPeriod) -> bool:
        """Whether the value is still the one judged. Late rows leave it so, and a repair or another fault does not."""
        judged, value = self.verdicts[place].value, self.values[place[0]].get(place[1])
        if judged is None or value is None:
            return judged == value
        return math.isclose(value, judged, rel_tol=STILL_THE_SAME)

    def new_normals(self) -> list[SeriesPeriod]:
        """Return the places that got the verdict `new-normal`, in order."""
        return sorted(place for place, judged in self.verdicts.items() if judged.label is FeedbackLabel.NEW_NORMAL)

    def retired(self) -> dict[str, int]:
        """Return the slices whose absence was called the new normal, each with the period in which it was."""
        return {name: period for name, period in self.new_normals() if not self.verdicts[name, period].value}


def _decode(stored: StoredObservation) -> Observation:
    if not stored.shape:
        return ScalarObservation(stored.value)
    if "parts" in stored.shape:
        parts = cast(dict[str, float], stored.shape["parts"])
        return DistributionObservation(stored.value, parts, cast(int, stored.shape["rows"]))
    return ProfileObservation(stored.value, cast(TableProfile, stored.shape))


def _shape(history: History, place: SeriesPeriod) -> Details | None:
    """Return what the store keeps of an observation beside its value."""
    if distribution := history.distributions.get(place):
        return {"parts": distribution.parts, "rows": distribution.rows}
    return history.profiles.get(place)


def _metrics(db: Db, dataset: str) -> dict[str, History]:
    found: dict[str, History] = defaultdict(History)
    for number, _, name, first, last, revision, model, watched_from, series_id, slice_key in db.execute(
        _OUTLINES, {"dataset": dataset}
    ).all():
        history = found[name]
        history.metric_id, history.first, history.last, history.revision = number, first, last, revision
        history.model, history.watched_from = model, watched_from
        if series_id is not None:
            history.series_ids[slice_key] = series_id
    return found


def load_outlines(db: Db, dataset: str) -> dict[str, History]:
    """A dataset's metrics by digest, with their slices and verdicts, but not yet their values."""
    found = _metrics(db, dataset)
    by_id = {history.metric_id: history for history in found.values()}
    incidents = ever_judged(db, dataset=dataset)
    judged = [(each, incident.verdict_on(each)) for incident in incidents for each in incident.occurrences]
    for occurrence, verdict in sorted(judged, key=lambda pair: pair[0].snapshot_id):
        if verdict and (history := by_id.get(occurrence.metric_id or NEW)):
            for name in occurrence.points.keys() - set(occurrence.untaught or ()):
                judged_value = JudgedValue(occurrence.points[name], LABELS[verdict], occurrence.result_ids)
                history.verdicts[name, occurrence.period] = judged_value
    return found


def load_values(db: Db, histories: Iterable[History], first: int, last: int, with_rows: bool = True) -> None:
    owners = {number: (history, name) for history in histories for name, number in history.series_ids.items()}
    if not owners:
        return
    wanted = {"series_id": owners.keys(), "period": Between(first, last)}
    if is_server(db):  # a row of bytes for each series is many times quicker than a row for each value
        series = t.observations.c.series_id
        for number, packed in db.execute(
            sa.select(series, _PACKED).where(*t.observations.where(**wanted)).group_by(series)
        ):
            owners[number][0].values[owners[number][1]].update(struct.iter_unpack(">id", packed))
    else:
        rows = t.observations.cells(db, _POINTS, **wanted)
        for number, points in groupby(rows, itemgetter(0)):
            owners[number][0].values[owners[number][1]].update(map(itemgetter(1, 2), points))
    for number, points in groupby(t.observations.cells(db, _COUNTED, **wanted) if with_rows else (), itemgetter(0)):
        owners[number][0].rows[owners[number][1]].update(map(itemgetter(1, 2), points))
    for point in t.observations.find_in(db, _MARKED, **wanted):
        history, name = owners[point.series_id]
        if point.held:
            history.held.add((name, point.period))
        if point.shape:
            history.restore((name, point.period), _decode(point))


def load_before_holds(db: Db, history: History, most: int) -> None:
    """Add an earlier period for each that is held, so that a long fault does not push out all that was normal."""
    number, own = history.series_ids.get(""), t.observations.c
    if number is None or history.loaded_from is None or not history.held:
        return
    earlier = t.observations.view.where(own.series_id == number, own.period < history.loaded_from, ~own.held)
    for point in t.observations.read(db, earlier.order_by(own.period.desc()).limit(min(len(history.held), most))):
        if point.shape:
            history.restore(("", point.period), _decode(point))


def load_signs_of_life(db: Db, history: History, first: int) -> None:
    """For each slice of which only zeros are loaded, add its last other value from `first` on."""
    idle = {number: name for name, number in history.series_ids.items() if not any(history.values[name].values())}
    if idle and history.loaded_from is not None and first < history.loaded_from:
        own = t.observations.c
        wanted = t.observations.where(series_id=idle.keys(), period=Between(first, history.loaded_from - 1))
        latest = (
            sa.select(own.series_id, sa.func.max(own.period)).where(own.value != 0, *wanted).group_by(own.series_id)
        )
        for number, period, value in db.execute(_POINTS.where(sa.tuple_(own.series_id, own.period).in_(latest))):
            history.values[idle[number]][period] = value


def values_of(db: Db, metric_id: int | None, slice_key: str, first: int, last: int) -> dict[int, float]:
    return values_by_slice(db, metric_id, [slice_key], first, last)[slice_key]


def values_by_slice(
    db: Db, metric_id: int | None, slices: Sequence[str], first: int, last: int
) -> dict[str, dict[int, float]]:
    names = {each.id: each.slice for each in t.series.find(db, metric_id=metric_id, slice=slices)}
    found: dict[str, dict[int, float]] = {key: {} for key in slices}
    for number, period, value in t.observations.cells(db, _POINTS, series_id=names.keys(), period=Between(first, last)):
        found[names[number]][period] = value
    return found


def save_histories(db: Db, dataset: str, histories: dict[str, History]) -> None:
    stored = _metrics(db, dataset)  # under the lock: a gate may have added a metric or a slice meanwhile
    new = [StoredMetric(NEW, dataset, name) for name in histories if name not in stored]
    for metric, number in zip(new, t.metrics.add_all(db, new), strict=True):
        stored[metric.digest].metric_id = number
    spans, slices = [], []
    for name, history in histories.items():
        known = stored[name]
        if history.revision != known.revision:  # they were fitted to values that have changed since
            history.fits.clear()
        history.metric_id, history.series_ids = known.metric_id, known.series_ids
        history.revision = (known.revision or 0) + 1 if history.changed else known.revision
        span, model = (history.first, history.last), history.model or known.model
        watched_from = history.watched_from if known.watched_from is None else known.watched_from
        if history.changed or (*span, model, watched_from) != (
            known.first,
            known.last,
            known.model,
            known.watched_from,
        ):
            spans.append(StoredMetric(known.metric_id, dataset, name, *span, history.revision, model, watched_from))
        slices += [(history, key) for key in sorted({key for key, _ in history.changed} - known.series_ids.keys())]
        _drop_outdated_fits(db, known, history.changed)
    t.metrics.put(db, spans)
    numbers = t.series.add_all(db, [Series(NEW, history.metric_id, key) for history, key in slices])
    for (history, key), number in zip(slices, numbers, strict=True):
        history.series_ids[key] = number
    _put_in_parts(db, t.observations, (each for history in histories.values() for each in _changes(history)), 50_000)
    _put_in_parts(db, t.fits, (each for history in histories.values() for each in _new_fits(history)), 500)


def _changes(history: History) -> Iterator[StoredObservation]:
    for place in sorted(history.changed):
        (name, period), held = place, place in history.held
        rows = history.rows[name].get(period) if history.rows else None
        yield StoredObservation(
            history.series_ids[name], period, history.values[name][period], held, _shape(history, place), rows
        )


def _new_fits(history: History) -> Iterator[StoredFit]:
    for name, fits in history.fits.items():
        yield from (fit._replace(series_id=history.series_ids[name]) for fit in fits)


def _put_in_parts(db: Db, table: RecordTable[R], records: Iterator[R], size: int) -> None:
    while part := list(islice(records, size)):
        table.put(db, part)


def _drop_outdated_fits(db: Db, stored: History, changed: set[SeriesPeriod]) -> None:
    last = math.inf if stored.last is None else stored.last
    if earlier := [(name, period) for name, period in changed if period <= last and name in stored.series_ids]:
        numbers = {stored.series_ids[name] for name, _ in earlier}
        t.fits.delete(db, series_id=numbers, until=Between(min(period for _, period in earlier) + 1))


def delete_values(db: Db, dataset: str, periods: Between) -> int:
    own = sa.select(t.series.c.id).join(t.metrics.sql).where(t.metrics.c.dataset == dataset)
    t.fits.delete(db, t.fits.c.series_id.in_(own), since=Between(None, periods.last), until=Between(periods.first))
    return t.observations.delete(db, t.observations.c.series_id.in_(own), period=periods)
