"""The entry to the series detector, which takes any number of series as rows and judges them in batches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
) -> Answers:
    """Judge each point from earlier periods of its own series alone.

    A series in `resume` needs only its points from that state's `until` on. `keep` gives the `until` of each new state
    that is wanted, which is no later than the series' last point.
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

    def judge_batch(members: list[int]) -> None:
        column_of = np.full(len(specs), -1)
        column_of[members] = np.arange(len(members))
        chosen = np.flatnonzero(column_of[points.series] >= 0)
        steps = points.period[chosen] - starts[points.series[chosen]]
        cells = steps * len(members) + column_of[points.series[chosen]]
        shape = (steps.max() + 1, len(members))
        values = np.full(shape, np.nan)
        labels = np.zeros(shape, np.int8)
        rows = None if points.rows is None else np.full(shape, np.nan)
        for grid, given in ((values, points.value), (labels, points.label), (rows, points.rows)):
            if grid is not None and given is not None:
                grid.ravel()[cells] = given[chosen]

        saved = [SavedSeries.unpack(resume[series].packed) for series in members if series in resume]
        batch = SeriesBatch([specs[series] for series in members], starts[members], values, labels, rows, saved)
        wanted = {column: keep[series] - int(starts[series]) for column, series in enumerate(members) if series in keep}
        detections, kept = batch.judge(wanted)
        for answer, field in zip(answers.detections, detections, strict=True):
            answer[chosen] = field.ravel()[cells]
        answers.fitted.update((members[column], state) for column, state in kept.items() if column not in batch.stale)
        answers.stale.update(members[column] for column in batch.stale)

    batches = [batch for (grain, *_), spans in alike.items() for batch in _batches(grain, spans)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(judge_batch, batches))
    return answers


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
