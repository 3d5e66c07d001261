"""Judges any number of series given as rows: the one entry to the detector."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Floats, Ints
from ebbline_baselines.batch import SeriesBatch
from ebbline_baselines.calendar_effects import periods_remembered
from ebbline_baselines.detector import SeriesDetections
from ebbline_baselines.state import unpack
from ebbline_baselines.parameters import PROFILES
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import DetectorSpec, DetectorState

MAX_STEPS = 250_000  # 28 years of hours, or two of five minutes
BATCH_CELLS, BATCH_SERIES = 2_000_000, 6_000


class Points(NamedTuple):
    """In any order, one for each series and period."""

    series: Ints  # its place among the specs
    period: Ints  # as `Grain.number` counts
    value: Floats  # NaN is a gap
    lesson: Ints | None = None
    rows: Floats | None = None  # behind a mean or a rate; else NaN


class Answers(NamedTuple):
    judgements: SeriesDetections  # in the order of the points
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
    first, last = np.full(len(specs), np.iinfo(np.int64).max), np.full(len(specs), np.iinfo(np.int64).min)
    np.minimum.at(first, points.series, points.period)
    np.maximum.at(last, points.series, points.period)
    week, weekday = np.array([(spec.grain.per_week, spec.calendar.first_weekday) for spec in specs]).reshape(-1, 2).T
    into_week = (3 - weekday) * (week // 7)  # 1970 began on a Thursday
    starts = np.where(last >= first, first - (first % week + into_week) % week, first)
    starts[list(resume)] = [state.until for state in resume.values()]
    slots = (starts % week + into_week) % week
    answers = Answers(SeriesDetections.blank(len(points.value)), {}, set())

    def judge_batch(members: list[int]) -> None:
        place = np.full(len(specs), -1)
        place[members] = np.arange(len(members))
        own = np.flatnonzero(place[points.series] >= 0)
        series = points.series[own]
        steps = points.period[own] - starts[series]
        cells, shape = steps * len(members) + place[series], (steps.max() + 1, len(members))
        values, lessons = np.full(shape, np.nan), np.zeros(shape, np.int8)
        rows = None if points.rows is None else np.full(shape, np.nan)
        for grid, given in ((values, points.value), (lessons, points.lesson), (rows, points.rows)):
            if grid is not None and given is not None:
                grid.ravel()[cells] = given[own]
        states = [unpack(resume[each]) for each in members if each in resume]
        batch = SeriesBatch(
            [specs[each] for each in members], starts[members], int(slots[members[0]]), values, lessons, rows, states
        )
        judged, kept = batch.judge(
            {n: keep[each] - int(starts[each]) for n, each in enumerate(members) if each in keep}
        )
        for answer, field in zip(answers.judgements, judged, strict=True):
            answer[own] = field.ravel()[cells]
        answers.fitted.update((members[n], state) for n, state in kept.items() if n not in batch.stale)
        answers.stale.update(members[n] for n in batch.stale)

    spans: dict[tuple[Grain, int, bool], list[tuple[int, int]]] = defaultdict(list)
    given = np.flatnonzero(last >= first)
    for each, slot, span in zip(
        given.tolist(), slots[given].tolist(), (last - starts + 1)[given].tolist(), strict=True
    ):
        spans[specs[each].grain, slot, each in resume].append((span, each))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(judge_batch, [batch for (grain, *_), own in spans.items() for batch in _batches(grain, own)]))
    return answers


def _batches(grain: Grain, spans: list[tuple[int, int]]) -> Iterator[list[int]]:
    """Series of like length, few enough to keep a grid and the detector's memory small."""
    spans.sort(reverse=True)
    if spans[0][0] > MAX_STEPS:
        raise ValueError(f"a series spans {spans[0][0]:,} {grain.noun}s, and the limit is {MAX_STEPS:,}")
    memory = (
        grain.per_week + periods_remembered(PROFILES[grain]) // 10
    )  # in cells, each of which takes some ten numbers
    while spans:
        size = int(np.clip(BATCH_CELLS // (spans[0][0] + memory), 1, BATCH_SERIES))
        yield [each for _, each in spans[:size]]
        spans = spans[size:]
