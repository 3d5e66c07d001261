"""Each metric's values over time, and what people have said about them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from baselines.terms import Lesson
from monitor.store.connection import Db, among, insert_all, upsert
from monitor.store.occurrences import OCCURRENCES, VERDICT
from monitor.store.tables import incidents, metrics, observations, series

Place = tuple[str, int]  # a slice and a period
LESSONS = {"real": Lesson.SKIP, "expected": Lesson.SKIP, "false-alarm": Lesson.KEEP, "new-normal": Lesson.NEW_NORMAL}


@dataclass
class History:
    metric_id: int | None = None
    first: int | None = None  # the first period with rows
    last: int | None = None  # the last period measured
    series_ids: dict[str, int] = field(default_factory=dict)
    values: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    shapes: dict[Place, dict[str, Any]] = field(default_factory=dict)
    held: set[Place] = field(default_factory=set)
    taught: dict[Place, tuple[float | None, Lesson]] = field(default_factory=dict)  # with the value that was judged
    changed: set[Place] = field(default_factory=set)

    def put(self, place: Place, value: float, shape: dict[str, Any] | None = None) -> None:
        """A repair replaces the bad point, and with it the hold."""
        if self.values[place[0]].get(place[1]) != value or self.shapes.get(place) != shape:
            self.values[place[0]][place[1]] = value
            self.held.discard(place)
            self.changed.add(place)
            if shape:
                self.shapes[place] = shape

    def lessons(self) -> dict[Place, Lesson]:
        """A verdict teaches only about the value on which it was given."""
        told = {p: lesson for p, (value, lesson) in self.taught.items() if self.values[p[0]].get(p[1]) == value}
        return dict.fromkeys(self.held, Lesson.SKIP) | told

    def retired(self) -> dict[str, int]:
        """Slices whose absence was called the new normal, and the period in which it was."""
        taught = sorted(self.taught.items())
        return {name: period for (name, period), (value, lesson) in taught if lesson == Lesson.NEW_NORMAL and not value}


def load_outlines(db: Db, dataset: str) -> dict[str, History]:
    """A dataset's metrics by digest, with their slices and verdicts, but not yet their values."""
    found: dict[str, History] = defaultdict(History)
    listed = sa.select(metrics, series.c.id.label("series_id"), series.c.slice).outerjoin(series)
    for row in db.execute(listed.where(metrics.c.dataset == dataset)):
        history = found[row.digest]
        history.metric_id, history.first, history.last = row.id, row.first_period, row.last_period
        if row.series_id is not None:
            history.series_ids[row.slice] = row.series_id
    by_id = {history.metric_id: history for history in found.values()}
    judged = OCCURRENCES.where(incidents.c.dataset == dataset, VERDICT.is_not(None))
    for row in db.execute(judged):
        for name, value in row.points.items() if row.metric_id in by_id else ():
            if name not in (row.untaught or ()):
                by_id[row.metric_id].taught[name, row.period] = value, LESSONS[row.verdict]
    return found


def load_values(db: Db, histories: Iterable[History], first: int, last: int) -> None:
    owners = {number: (history, name) for history in histories for name, number in history.series_ids.items()}
    if not owners:
        return
    columns = observations.c
    wanted = among(columns.series_id, owners) & columns.period.between(first, last)
    if db.dialect.name == "postgresql":  # a row for each series is several times quicker than one for each value
        arrays = sa.select(columns.series_id, sa.func.array_agg(columns.period), sa.func.array_agg(columns.value))
        listed = db.execute(arrays.where(wanted).group_by(columns.series_id))
        lines: Any = ((number, zip(periods, values, strict=True)) for number, periods, values in listed)
    else:
        rows = db.execute(sa.select(columns.series_id, columns.period, columns.value).where(wanted)).all()
        lines = ((number, map(itemgetter(1, 2), points)) for number, points in groupby(rows, itemgetter(0)))
    for number, points in lines:
        history, name = owners[number]
        history.values[name].update(points)
    for row in db.execute(observations.select().where(wanted, columns.held | columns.shape.is_not(None))):
        history, name = owners[row.series_id]
        if row.held:
            history.held.add((name, row.period))
        if row.shape:
            history.shapes[name, row.period] = row.shape


def save(db: Db, dataset: str, histories: dict[str, History]) -> None:
    # Read again under the lock: a gate may have added a metric or a slice since these were loaded.
    stored = load_outlines(db, dataset)
    new = [digest for digest in histories if digest not in stored]
    added = insert_all(db, metrics, [{"dataset": dataset, "digest": digest} for digest in new])
    for digest, number in zip(new, added, strict=True):
        stored[digest].metric_id = number
    spans, slices = [], []
    for digest, history in histories.items():
        known = stored[digest]
        history.metric_id, history.series_ids = known.metric_id, known.series_ids
        if (history.first, history.last) != (known.first, known.last):
            span = {"first_period": history.first, "last_period": history.last}
            spans.append({"id": known.metric_id, "dataset": dataset, "digest": digest, **span})
        slices += [(history, name) for name in sorted({name for name, _ in history.changed} - known.series_ids.keys())]
    upsert(db, metrics, spans)
    numbers = insert_all(db, series, [{"metric_id": history.metric_id, "slice": name} for history, name in slices])
    for (history, name), number in zip(slices, numbers, strict=True):
        history.series_ids[name] = number
    points = [
        {
            "series_id": history.series_ids[name],
            "period": period,
            "value": history.values[name][period],
            "held": (name, period) in history.held,
            "shape": history.shapes.get((name, period)),
        }
        for history in histories.values()
        for name, period in sorted(history.changed)
    ]
    upsert(db, observations, points)
