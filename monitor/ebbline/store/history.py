"""Each metric's values over time, and what people have said about them."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter

import sqlalchemy as sa

from ebbline.common.readings import Details
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.records import Observation, Series, StoredFit, StoredMetric
from ebbline.store.table import Between, Db, R, RecordTable, is_server
from ebbline_baselines.terms import FeedbackLabel
from ebbline_baselines.watch.terms import Shift
from ebbline_router.incidents import NEW
from ebbline_router.news import STILL_THE_SAME

SeriesPeriod = tuple[str, int]  # a slice and a period
LESSONS = {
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


@dataclass
class History:
    metric_id: int = NEW
    first: int | None = None  # the first period with rows
    last: int | None = None  # the last period measured
    watched_from: int | None = None
    series_ids: dict[str, int] = field(default_factory=dict)
    values: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    rows: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))  # behind those values
    shapes: dict[SeriesPeriod, Details] = field(default_factory=dict)
    held: set[SeriesPeriod] = field(default_factory=set)
    taught: dict[SeriesPeriod, tuple[float | None, FeedbackLabel]] = field(
        default_factory=dict
    )  # with the value that was judged
    judged_results: dict[SeriesPeriod, list[int]] = field(
        default_factory=dict
    )  # the ids of those that were taught about
    judged_shifts: dict[SeriesPeriod, Sequence[Shift]] = field(default_factory=dict)  # what they found in a whole table
    changed: set[SeriesPeriod] = field(default_factory=set)
    revision: int | None = None
    model: Details | None = None
    loaded_from: int | None = None  # earlier values are in the store alone
    fits: dict[str, list[StoredFit]] = field(default_factory=lambda: defaultdict(list))  # to be saved, by slice

    def put(self, place: SeriesPeriod, value: float, shape: Details | None = None, rows: int | None = None) -> None:
        """A repair replaces the bad point, and with it the hold."""
        name, period = place
        if self.values[name].get(period) != value or self.shapes.get(place) != shape:
            self.values[name][period] = value
            self.held.discard(place)
            self.changed.add(place)
            if shape:
                self.shapes[place] = shape
        if rows is not None and self.rows[name].get(period) != rows:
            self.rows[name][period] = rows
            self.changed.add(place)

    def hold(self, places: set[SeriesPeriod]) -> None:
        """Keep these values out of training until they are repaired or accepted."""
        fresh = places - self.held
        for name, period in fresh:
            if any(period < fit.until for fit in self.fits.get(name, ())):
                self.fits[name].clear()
        self.changed |= fresh
        self.held |= fresh

    def forget_before(self, first: int) -> None:
        """Free the memory of values that are saved. A slice keeps its last that is not zero, to show that it exists."""
        for name, values in self.values.items():
            sign_of_life = max((period for period, value in values.items() if value), default=None)
            self.values[name] = {p: value for p, value in values.items() if p >= first or p == sign_of_life}
        for name, rows in self.rows.items():
            self.rows[name] = {period: count for period, count in rows.items() if period >= first}
        self.loaded_from = first

    def lessons(self) -> dict[SeriesPeriod, FeedbackLabel]:
        said = {place: lesson for place, (_, lesson) in self.taught.items() if self.verdict_stands(place)}
        return dict.fromkeys(self.held, FeedbackLabel.SKIP) | said

    def verdict_stands(self, place: SeriesPeriod) -> bool:
        """A verdict is about a value. Late rows leave it standing, and a repair or another fault does not."""
        judged, value = self.taught[place][0], self.values[place[0]].get(place[1])
        if judged is None or value is None:
            return judged == value
        return math.isclose(value, judged, rel_tol=STILL_THE_SAME)

    def retired(self) -> dict[str, int]:
        """Slices whose absence was called the new normal, and the period in which it was."""
        taught = sorted(self.taught.items())
        return {
            name: period
            for (name, period), (value, lesson) in taught
            if lesson == FeedbackLabel.NEW_NORMAL and not value
        }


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
    judged = [(each, i.verdict_on(each)) for i in ever_judged(db, dataset=dataset) for each in i.occurrences]
    for each, verdict in sorted(judged, key=lambda pair: pair[0].snapshot_id):
        if verdict and each.metric_id in by_id:
            taught = each.points.keys() - set(each.untaught or ())
            by_id[each.metric_id].taught |= {(n, each.period): (each.points[n], LESSONS[verdict]) for n in taught}
            by_id[each.metric_id].judged_results |= {(name, each.period): each.result_ids for name in taught}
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
            history.shapes[name, point.period] = point.shape


def load_before_holds(db: Db, history: History, most: int) -> None:
    """Add an earlier period for each that is held, so that a long fault does not push out all that was normal."""
    number, own = history.series_ids.get(""), t.observations.c
    if number is None or history.loaded_from is None or not history.held:
        return
    earlier = t.observations.view.where(own.series_id == number, own.period < history.loaded_from, ~own.held)
    for point in t.observations.read(db, earlier.order_by(own.period.desc()).limit(min(len(history.held), most))):
        if point.shape:
            history.values[""][point.period], history.shapes["", point.period] = point.value, point.shape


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


def _changes(history: History) -> Iterator[Observation]:
    for place in sorted(history.changed):
        (name, period), held = place, place in history.held
        rows = history.rows[name].get(period) if history.rows else None
        yield Observation(
            history.series_ids[name], period, history.values[name][period], held, history.shapes.get(place), rows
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
