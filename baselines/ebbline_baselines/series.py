"""The entry to the series detector, which takes any number of series as rows and judges them in batches."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Floats, Ints
from ebbline_baselines.bands import SeriesDetections
from ebbline_baselines.batch import SeriesBatch
from ebbline_baselines.parameters import GRAIN_SETTINGS
from ebbline_baselines.periods import Grain
from ebbline_baselines.state import SavedSeries, is_current
from ebbline_baselines.terms import MAX_STEPS, DetectorSpec, DetectorState

# These bound the memory of one batch.
BATCH_CELLS = 2_500_000
BATCH_SERIES = 6_000
NUMBERS_A_CELL = 10


class Points(NamedTuple):
    """Values in any order, at most one for each series and period."""

    series: Ints  # its place among the specs
    period: Ints  # as `Grain.number` counts
    value: Floats  # NaN is a gap
    label: Ints | None = None  # each a `FeedbackLabel`
    rows: Floats | None = None  # behind a mean or a rate; else NaN


class Answers(NamedTuple):
    detections: SeriesDetections  # in the order of the points
    fitted: dict[int, DetectorState]  # by series
    stale: set[int]  # series whose state could not serve. Give them again, from their start


def judge_series(
    specs: Sequence[DetectorSpec],
    points: Points,
    resume: Mapping[int, DetectorState] = {},
    keep: Mapping[int, int] = {},
    fields: Collection[str] = SeriesDetections._fields,
    pool: Executor | None = None,
) -> Answers:
    """Judge each point from earlier periods of its own series alone.

    A series in `resume` needs only its points from that state's `until` on. `keep` gives the `until` of each new state
    that is wanted, which is no later than the series' last point.

    Detections have only the `fields` that are asked for, and zeros in the others. A `pool` shares out the batches.
    """
    outdated = {series for series, state in resume.items() if not is_current(state.packed)}
    answers = Answers(SeriesDetections.blank(len(points.value)), {}, outdated)
    starts = np.zeros(len(specs), np.int64)
    alike: dict[tuple[Grain, int, bool], list[tuple[int, int]]] = defaultdict(list)
    for series, first, last in _extents(points, len(specs)):
        if series not in outdated:
            grain, first_weekday = specs[series].grain, specs[series].calendar.first_weekday
            # New series start with their week, so that all can share one grid.
            start = resume[series].until if series in resume else first - grain.slot(first, first_weekday)
            starts[series] = start
            alike[grain, grain.slot(start, first_weekday), series in resume].append((last - start + 1, series))

    batches = [members for (grain, *_), spans in alike.items() for members in _batches(grain, spans)]
    chosen = [np.flatnonzero(np.isin(points.series, members, kind="table")) for members in batches]

    def task_of(members: list[int], places: Ints) -> _Task:
        column_of = np.zeros(len(specs), np.int64)
        column_of[members] = np.arange(len(members))
        own = Points._make(None if field is None else field[places] for field in points)
        return _Task(
            specs=[specs[series] for series in members],
            starts=starts[members],
            points=own._replace(series=column_of[own.series]),
            resume=[resume[series] for series in members if series in resume],
            keep={column: keep[series] for column, series in enumerate(members) if series in keep},
            fields=fields,
        )

    judged = (pool.map if pool else map)(_judge_batch, map(task_of, batches, chosen))
    for members, places, (detections, fitted, stale) in zip(batches, chosen, judged, strict=True):
        for name, field in detections.items():
            getattr(answers.detections, name)[places] = field
        answers.fitted.update((members[column], state) for column, state in fitted.items() if column not in stale)
        answers.stale.update(members[column] for column in stale)
    return answers


class _Task(NamedTuple):
    """One batch's part of the input. Its series are numbered from 0, as the columns of its grid."""

    specs: list[DetectorSpec]
    starts: Ints
    points: Points
    resume: list[DetectorState]  # for each series, or for none
    keep: dict[int, int]
    fields: Collection[str]


def _judge_batch(task: _Task) -> tuple[dict[str, Floats | Ints], dict[int, DetectorState], set[int]]:
    """Return a batch's part of the `Answers`, with the detections by field."""
    points, width = task.points, len(task.specs)
    steps = points.period - task.starts[points.series]
    cells = steps * width + points.series
    shape = (steps.max() + 1, width)
    values = np.full(shape, np.nan)
    labels = np.zeros(shape, np.int8)
    rows = None if points.rows is None else np.full(shape, np.nan)
    for grid, given in ((values, points.value), (labels, points.label), (rows, points.rows)):
        if grid is not None and given is not None:
            grid.ravel()[cells] = given

    saved = [SavedSeries.unpack(state.packed) for state in task.resume]
    batch = SeriesBatch(task.specs, task.starts, values, labels, rows, saved)
    detections, kept = batch.judge({column: until - int(task.starts[column]) for column, until in task.keep.items()})
    return {name: getattr(detections, name).take(cells) for name in task.fields}, kept, batch.stale


def _extents(points: Points, count: int) -> Iterator[tuple[int, int, int]]:
    """Yield each series that has points, with its first and last period."""
    first = np.full(count, np.iinfo(np.int64).max)
    last = np.full(count, np.iinfo(np.int64).min)
    np.minimum.at(first, points.series, points.period)
    np.maximum.at(last, points.series, points.period)
    given = np.flatnonzero(last >= first)
    return zip(given.tolist(), first[given].tolist(), last[given].tolist(), strict=True)


def _batches(grain: Grain, spans: list[tuple[int, int]]) -> Iterator[list[int]]:
    """Yield lists of series of like length. `spans` are pairs of a length and a series."""
    spans.sort(reverse=True)
    if spans[0][0] > MAX_STEPS:
        raise ValueError(f"a series spans {spans[0][0]:,} {grain.noun}s, and the limit is {MAX_STEPS:,}")
    state_cells = grain.per_week + GRAIN_SETTINGS[grain].periods_remembered // NUMBERS_A_CELL
    while spans:
        size = int(np.clip(BATCH_CELLS // (spans[0][0] + state_cells), 1, BATCH_SERIES))
        yield [series for _, series in spans[:size]]
        spans = spans[size:]
