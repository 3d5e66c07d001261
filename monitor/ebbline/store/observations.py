"""Loads each metric's history, and saves what has changed in it."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import cast

import sqlalchemy as sa

from ebbline.common.observations import DistributionObservation, Observation, ProfileObservation, ScalarObservation
from ebbline.common.projections import grouped
from ebbline.common.readings import Details
from ebbline.store import tables as t
from ebbline.store.fetching import fetch
from ebbline.store.history import History, JudgedValue, SeriesPeriod
from ebbline.store.incidents import ever_judged
from ebbline.store.record_table import Between, Db, R, RecordTable, is_server
from ebbline.store.records import EarlierObservation, Series, StoredFit, StoredMetric, StoredObservation
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import TableProfile
from ebbline_router.incidents import NEW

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


def _decode(stored: StoredObservation | EarlierObservation) -> Observation:
    if not stored.shape:
        return ScalarObservation(stored.value)
    if "parts" in stored.shape:
        parts = cast(dict[str, float], stored.shape["parts"])
        return DistributionObservation(stored.value, parts, cast(int, stored.shape["rows"]))
    return ProfileObservation(stored.value, cast(TableProfile, stored.shape))


def _shape(observation: Observation) -> Details | None:
    """Return what the store keeps of an observation beside its value."""
    if isinstance(observation, DistributionObservation):
        return {"parts": observation.parts, "rows": observation.rows}
    return observation.profile if isinstance(observation, ProfileObservation) else None


def _metrics(db: Db, dataset: str) -> dict[str, History]:
    """Return an empty history for each metric, by digest. One that is not stored yet is made when it is asked for."""
    histories: dict[str, History] = defaultdict(History)
    for *fields, series_id, slice_key in fetch(db, _OUTLINES, {"dataset": dataset}):
        metric_id, _, digest, first, last, revision, model, watched_from = fields
        if digest not in histories:
            histories[digest] = History(metric_id, first, last, watched_from, revision, model)
        if series_id is not None:
            histories[digest].series_ids[slice_key] = series_id
    return histories


def load_outlines(db: Db, dataset: str) -> dict[str, History]:
    """Return a dataset's histories by digest, with their slices and verdicts, but not yet their values."""
    histories = _metrics(db, dataset)
    by_id = {history.metric_id: history for history in histories.values()}
    incidents = ever_judged(db, dataset=dataset)
    judged = [(each, incident.verdict_on(each)) for incident in incidents for each in incident.occurrences]
    for occurrence, verdict in sorted(judged, key=lambda pair: pair[0].snapshot_id):
        if verdict and (history := by_id.get(occurrence.metric_id or NEW)):
            for name in occurrence.points.keys() - set(occurrence.untaught or ()):
                judged_value = JudgedValue(occurrence.points[name], LABELS[verdict], occurrence.result_ids)
                history.verdicts[name, occurrence.period] = judged_value
    return histories


def load_values(db: Db, histories: Iterable[History], first: int, last: int, with_rows: bool = True) -> None:
    """Add the observations and holds of these periods to the histories."""
    owners = {series_id: (history, name) for history in histories for name, series_id in history.series_ids.items()}
    if not owners:
        return
    wanted = {"series_id": owners.keys(), "period": Between(first, last)}
    for series_id, points in _points(db, wanted):
        history, name = owners[series_id]
        history.values[name].update(points)
    for series_id, counts in groupby(t.observations.cells(db, _COUNTED, **wanted) if with_rows else (), itemgetter(0)):
        history, name = owners[series_id]
        history.rows[name].update(map(itemgetter(1, 2), counts))
    for stored in t.observations.find_in(db, _MARKED, **wanted):
        history, name = owners[stored.series_id]
        if stored.held:
            history.held.add((name, stored.period))
        if stored.shape:
            history.restore((name, stored.period), _decode(stored))


def _points(db: Db, wanted: Mapping[str, object]) -> Iterator[tuple[int, Iterable[tuple[int, float]]]]:
    """Yield each series' id with its periods and values."""
    if is_server(db):  # a row of bytes for each series is many times quicker than a row for each value
        column = t.observations.c.series_id
        query = sa.select(column, _PACKED).where(*t.observations.where(**wanted)).group_by(column)
        yield from ((series_id, struct.iter_unpack(">id", packed)) for series_id, packed in db.execute(query))
    else:
        for series_id, rows in groupby(t.observations.cells(db, _POINTS, **wanted), itemgetter(0)):
            yield series_id, map(itemgetter(1, 2), rows)


def load_earlier(db: Db, histories: Iterable[History], first: int) -> None:
    """Add what the periods from `first` on looked like before they changed."""
    owners = {series_id: (history, name) for history in histories for name, series_id in history.series_ids.items()}
    for stored in t.earlier_observations.find(db, series_id=owners.keys(), period=Between(first)) if owners else ():
        history, name = owners[stored.series_id]
        history.earlier.setdefault((name, stored.period), {})[stored.age] = _decode(stored)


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
    """Store the changes to these histories, which are by digest. The caller holds the dataset's lock."""
    stored = _metrics(db, dataset)  # read again, as a gate may have added a metric or a slice meanwhile
    by_id = {history.metric_id: history for history in stored.values()}
    for digest, history in histories.items():
        if digest not in stored and history.metric_id in by_id:  # It has taken over the history of another identity.
            metric = t.metrics.one(db, id=history.metric_id)
            t.metrics.change(db, metric, metric._replace(digest=digest))
            stored[digest] = by_id[history.metric_id]
    new = [StoredMetric(NEW, dataset, digest) for digest in histories if digest not in stored]
    for metric, metric_id in zip(new, t.metrics.add_all(db, new), strict=True):
        stored[metric.digest].metric_id = metric_id

    changed_metrics, new_slices = [], []
    for digest, history in histories.items():
        known = stored[digest]
        _catch_up(history, known)
        metric = _metric_of(dataset, digest, history)
        if metric != _metric_of(dataset, digest, known):
            changed_metrics.append(metric)
        slices = {name for name, _ in history.changed}
        new_slices += [(history, name) for name in sorted(slices - known.series_ids.keys())]
        _drop_outdated_fits(db, known, history.changed)
    t.metrics.put(db, changed_metrics)

    series_ids = t.series.add_all(db, [Series(NEW, history.metric_id, name) for history, name in new_slices])
    for (history, name), series_id in zip(new_slices, series_ids, strict=True):
        history.series_ids[name] = series_id
    _put_in_parts(db, t.observations, chain.from_iterable(map(_changes, histories.values())), 50_000)
    for history in histories.values():
        _save_earlier(db, history)
    _put_in_parts(db, t.fits, chain.from_iterable(map(_new_fits, histories.values())), 500)


def _catch_up(history: History, stored: History) -> None:
    """Take in what another writer has stored since this history was loaded, and give it its next revision."""
    if history.revision != stored.revision:  # they were fitted to values that have changed since
        history.fits.clear()
    history.metric_id, history.series_ids = stored.metric_id, stored.series_ids
    history.revision = (stored.revision or 0) + 1 if history.changed else stored.revision
    history.model = history.model or stored.model
    if stored.watched_from is not None:
        history.watched_from = stored.watched_from


def _metric_of(dataset: str, digest: str, history: History) -> StoredMetric:
    periods = history.first, history.last
    return StoredMetric(
        history.metric_id, dataset, digest, *periods, history.revision, history.model, history.watched_from
    )


def _changes(history: History) -> Iterator[StoredObservation]:
    """Yield the changed observations, each series' in order, which is the quickest to store."""
    shaped = history.profiles.keys() | history.distributions.keys()
    for name, places in grouped(history.changed, itemgetter(0)).items():
        series_id, values, rows = history.series_ids[name], history.values[name], history.rows.get(name, {})
        for place in sorted(places, key=itemgetter(1)):
            period, shape = place[1], _shape(history.observation(place)) if place in shaped else None
            yield StoredObservation(series_id, period, values[period], place in history.held, shape, rows.get(period))


def _save_earlier(db: Db, history: History) -> None:
    """Store the observations that have been replaced, and delete those that are too old to be loaded again."""
    records = []
    for (name, period), age in history.outgrown:
        before = history.earlier[name, period][age]
        records.append(EarlierObservation(history.series_ids[name], period, age, before.value, _shape(before)))
    if records:
        t.earlier_observations.put(db, records)
        unloaded = Between(None, min(period for _, period in history.earlier) - 1)
        t.earlier_observations.delete(db, series_id=history.series_ids.values(), period=unloaded)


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
    t.earlier_observations.delete(db, t.earlier_observations.c.series_id.in_(own), period=periods)
    return t.observations.delete(db, t.observations.c.series_id.in_(own), period=periods)
