"""Judges any number of series given as rows: the one entry to the detector."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from baselines import calendars
from baselines.arrays import Flags, Floats, Ints
from baselines.detector import Detector, Grid, Judgements
from baselines.periods import Grain
from baselines.profiles import PROFILES
from baselines.scale import LEAST_PERIODS
from baselines.terms import Calendar, Lesson, Spec

MAX_STEPS = 200_000  # 22 years of hours
BATCH_CELLS, BATCH_SERIES = 2_000_000, 6_000
PARTIAL_BELOW = 0.7  # of the least of the other periods in the first week
NEGATIVE_SHARE = 0.05  # from here on a series counts as one that goes negative

_mark = lru_cache(maxsize=256)(calendars.mark)


def judge_series(
    specs: Sequence[Spec], series: Ints, period: Ints, value: Floats, lesson: Ints | None = None
) -> Judgements:
    """Judge each row from earlier periods of its own series alone.

    `series` indexes `specs`, `period` numbers periods as `Grain.number` does, and NaN is a gap.
    Rows may come in any order, one for each series and period. The answers follow their order.
    """
    lessons = np.zeros(len(value), np.int8) if lesson is None else lesson
    first, last = np.full(len(specs), np.iinfo(np.int64).max), np.full(len(specs), np.iinfo(np.int64).min)
    np.minimum.at(first, series, period)
    np.maximum.at(last, series, period)
    answers = Judgements(*(np.empty(len(value), kind) for kind in [np.float64] * 5 + [np.int32, np.int8]))

    def judge_batch(members: Ints) -> None:
        grain = specs[members[0]].grain
        starts = _week_starts(grain, first[members])
        place = np.full(len(specs), -1)
        place[members] = np.arange(len(members))
        rows = np.flatnonzero(place[series] >= 0)
        columns = place[series[rows]]
        steps = period[rows] - starts[columns]
        values = np.full((steps.max() + 1, len(members)), np.nan)
        taught = np.zeros(values.shape, np.int8)
        cells = steps * len(members) + columns
        values.ravel()[cells], taught.ravel()[cells] = value[rows], lessons[rows]
        for answer, judged in zip(
            answers, _judge_grid([specs[i] for i in members], starts, values, taught), strict=True
        ):
            answer[rows] = judged.ravel()[cells]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(judge_batch, _batches(specs, first, last)))
    return answers


def _week_starts(grain: Grain, first: Ints) -> Ints:
    profile = PROFILES[grain]
    return first - (first + 3 * profile.per_day) % profile.cycle  # 1970 began on a Thursday


def _batches(specs: Sequence[Spec], first: Ints, last: Ints) -> Iterator[Ints]:
    """Group series of one grain and like length, few enough to keep a grid small."""
    spans: dict[Grain, list[tuple[int, int]]] = defaultdict(list)
    for index in np.flatnonzero(last >= first).tolist():
        spans[specs[index].grain].append((int(last[index] - first[index]) + 1, index))
    for grain, members in spans.items():
        members.sort(reverse=True)
        if members[0][0] > MAX_STEPS:
            raise ValueError(f"a series spans {members[0][0]:,} {grain}s, and the limit is {MAX_STEPS:,}")
        while members:
            size = int(np.clip(BATCH_CELLS // members[0][0], 1, BATCH_SERIES))
            yield np.array([index for _, index in members[:size]])
            members = members[size:]


def _judge_grid(specs: list[Spec], starts: Ints, values: Floats, lessons: Ints) -> Judgements:
    """A series with negatives runs on both scales, so that each period's choice rests on earlier ones."""
    _skip_partial_starts(values, lessons, max(PROFILES[specs[0].grain].cycle, LEAST_PERIODS))
    negatives = np.cumsum(values < 0, axis=0, dtype=np.int32) - (values < 0)
    twins = np.flatnonzero(negatives[-1])
    count = len(specs)
    columns = np.concatenate([np.arange(count), twins])
    linear = np.arange(len(columns)) >= count
    chosen = columns if len(twins) else slice(None)
    grid = _grid([specs[i] for i in columns], starts[columns], values[:, chosen], lessons[:, chosen], linear)
    judged = Detector(PROFILES[specs[0].grain], grid).run()
    if not len(twins):
        return judged
    seen = np.cumsum(np.isfinite(values[:, twins]), axis=0) - np.isfinite(values[:, twins])
    signed = negatives[:, twins] >= np.maximum(NEGATIVE_SHARE * seen, 2)
    for answer in judged:
        answer[:, twins] = np.where(signed, answer[:, count:], answer[:, twins])
    return Judgements(*(answer[:, :count] for answer in judged))  # type: ignore[arg-type]


def _skip_partial_starts(values: Floats, lessons: Ints, warm_up: int) -> None:
    """A table seldom begins on the stroke of a period. Only periods too early to be judged are looked at."""
    columns, first = np.arange(values.shape[1]), np.isfinite(values).argmax(axis=0)
    after = np.minimum(first + np.arange(1, warm_up)[:, None], len(values) - 1)
    least, start = np.fmin.reduce(values[after, columns]), values[first, columns]
    partial = (start > 0) & (start < PARTIAL_BELOW * least) & (lessons[first, columns] == Lesson.NONE)
    lessons[first[partial], columns[partial]] = Lesson.SKIP


def _grid(specs: list[Spec], starts: Ints, values: Floats, lessons: Ints, linear: Flags) -> Grid:
    keys: dict[tuple[Calendar, int], int] = {}
    which = [
        keys.setdefault((spec.calendar, start), len(keys)) for spec, start in zip(specs, starts.tolist(), strict=True)
    ]
    marks = [_mark(calendar, specs[0].grain, start, len(values)) for calendar, start in keys]
    fields: list[Any] = [np.stack([mark[field] for mark in marks], axis=1)[:, which] for field in range(4)]
    return Grid(
        values=values,
        lessons=lessons,
        marks=calendars.Marks(*fields),
        relative=np.array([spec.effect.relative for spec in specs]),
        absolute=np.array([spec.effect.absolute for spec in specs]),
        watch_down=np.array([spec.direction != "up" for spec in specs]),
        watch_up=np.array([spec.direction != "down" for spec in specs]),
        counts=np.array([spec.counts for spec in specs]),
        linear=linear,
    )
