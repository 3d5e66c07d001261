"""Each metric's values over time, and what people have said about them."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import sqlalchemy as sa

from baselines.terms import Lesson
from monitor.readings import Details
from monitor.store import tables as t
from monitor.store.incidents import ever_judged
from monitor.store.records import Observation, Series, StoredMetric
from monitor.store.table import Between, Db, is_server
from router.incidents import NEW

Place = tuple[str, int]  # a slice and a period
LESSONS = {"real": Lesson.SKIP, "expected": Lesson.SKIP, "false-alarm": Lesson.KEEP, "new-normal": Lesson.NEW_NORMAL}
_OUTLINES = sa.select(t.metrics.sql, t.series.c.id, t.series.c.slice).outerjoin(t.series.sql)
_OUTLINES = _OUTLINES.where(t.metrics.c.dataset == sa.bindparam("dataset"))
_POINTS = sa.select(*t.observations.c["series_id", "period", "value"])
_MARKED = t.observations.view.where(t.observations.c.held | t.observations.c.shape.is_not(None))
_PACKED = sa.literal_column("string_agg(int4send(period) || float8send(value), '')", sa.LargeBinary)


@dataclass
class History:
    metric_id: int = NEW
    first: int | None = None  # the first period with rows
    last: int | None = None  # the last period measured
    series_ids: dict[str, int] = field(default_factory=dict)
    values: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    shapes: dict[Place, Details] = field(default_factory=dict)
    held: set[Place] = field(default_factory=set)
    taught: dict[Place, tuple[float | None, Lesson]] = field(default_factory=dict)  # with the value that was judged
    changed: set[Place] = field(default_factory=set)

    def put(self, place: Place, value: float, shape: Details | None = None) -> None:
        """A repair replaces the bad point, and with it the hold."""
        if self.values[place[0]].get(place[1]) != value or self.shapes.get(place) != shape:
            self.values[place[0]][place[1]] = value
            self.held.discard(place)
            self.changed.add(place)
            if shape:
                self.shapes[place] = shape

    def lessons(self) -> dict[Place, Lesson]:
        """A verdict teaches only about the value on which it was given."""
        said = {p: lesson for p, (value, lesson) in self.taught.items() if self.values[p[0]].get(p[1]) == value}
        return dict.fromkeys(self.held, Lesson.SKIP) | said

    def retired(self) -> dict[str, int]:
        """Slices whose absence was called the new normal, and the period in which it was."""
        taught = sorted(self.taught.items())
        return {name: period for (name, period), (value, lesson) in taught if lesson == Lesson.NEW_NORMAL and not value}


def _metrics(db: Db, dataset: str) -> dict[str, History]:
    found: dict[str, History] = defaultdict(History)
    for number, _, name, first, last, series_id, slice_key in db.execute(_OUTLINES, {"dataset": dataset}).all():
        history = found[name]
        history.metric_id, history.first, history.last = number, first, last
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
    return found


def load_values(db: Db, histories: Iterable[History], first: int, last: int) -> None:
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
    for point in t.observations.find_in(db, _MARKED, **wanted):
        history, name = owners[point.series_id]
        if point.held:
            history.held.add((name, point.period))
        if point.shape:
            history.shapes[name, point.period] = point.shape


def values_of(db: Db, metric_id: int | None, slice_key: str, first: int, last: int) -> dict[int, float]:
    lines = [each.id for each in t.series.find(db, metric_id=metric_id, slice=slice_key)]
    return {p.period: p.value for p in t.observations.find(db, series_id=lines, period=Between(first, last))}


def save_histories(db: Db, dataset: str, histories: dict[str, History]) -> None:
    stored = _metrics(db, dataset)  # under the lock: a gate may have added a metric or a slice meanwhile
    new = [StoredMetric(NEW, dataset, name) for name in histories if name not in stored]
    for metric, number in zip(new, t.metrics.add_all(db, new), strict=True):
        stored[metric.digest].metric_id = number
    spans, slices = [], []
    for name, history in histories.items():
        known = stored[name]
        history.metric_id, history.series_ids = known.metric_id, known.series_ids
        if (history.first, history.last) != (known.first, known.last):
            spans.append(StoredMetric(known.metric_id, dataset, name, history.first, history.last))
        slices += [(history, key) for key in sorted({key for key, _ in history.changed} - known.series_ids.keys())]
    t.metrics.put(db, spans)
    numbers = t.series.add_all(db, [Series(NEW, history.metric_id, key) for history, key in slices])
    for (history, key), number in zip(slices, numbers, strict=True):
        history.series_ids[key] = number
    changed = ((history, place, *place) for history in histories.values() for place in sorted(history.changed))
    t.observations.put(
        db, [Observation(h.series_ids[k], p, h.values[k][p], at in h.held, h.shapes.get(at)) for h, at, k, p in changed]
    )


def delete_values(db: Db, dataset: str, periods: Between) -> int:
    own = sa.select(t.series.c.id).join(t.metrics.sql).where(t.metrics.c.dataset == dataset)
    return t.observations.delete(db, t.observations.c.series_id.in_(own), period=periods)
