"""Judges series that can be stepped together: each from its start, or each from its fitted state."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ebbline_baselines import calendars
from ebbline_baselines import state as fitted
from ebbline_baselines.arrays import Floats, Ints
from ebbline_baselines.detector import SeriesDetections, SeriesDetector
from ebbline_baselines.parameters import PROFILES
from ebbline_baselines.grid import Grid
from ebbline_baselines.scale import LEAST_PERIODS
from ebbline_baselines.terms import Calendar, DetectorSpec, DetectorState, FeedbackLabel
from ebbline_baselines.views import RunningCounts, View, as_total, choose_views, speaks_for_total, tally_of

PARTIAL_BELOW = 0.7  # of the least of the other periods in the first week

_mark = lru_cache(maxsize=256)(calendars.mark)


@dataclass
class SeriesBatch:
    specs: Sequence[DetectorSpec]
    starts: Ints  # the period of row 0
    first_slot: int
    values: Floats
    lessons: Ints
    rows: Floats | None
    states: Sequence[fitted.SeriesState]  # one for each series, or none

    def __post_init__(self) -> None:
        self.profile, count = PROFILES[self.specs[0].grain], len(self.specs)
        blank = np.vstack([np.full(count, np.nan), np.zeros((len(RunningCounts._fields) - 1, count))])
        self.tally = tally_of(self.values, np.array([state.tally for state in self.states]).T if self.states else blank)
        self.chosen = choose_views(self.tally, np.array([spec.may_accumulate for spec in self.specs]))
        self.chosen[:, [spec.is_rare_share for spec in self.specs]] = View.SIGNED
        needed = {view: (self.chosen == view).any(axis=0) for view in (View.SIGNED, View.INCREASE)}
        self.stale = set[int]()  # series that need a view which their state lacks
        for view, flags in needed.items() if self.states else ():
            has = np.array([view in state.views for state in self.states])
            self.stale.update(np.flatnonzero(flags & ~has).tolist())
            needed[view] = has
        self.members = {View.PLAIN: np.arange(count)} | {view: np.flatnonzero(flags) for view, flags in needed.items()}
        # A column for each view of each series.
        self.series = np.concatenate(list(self.members.values()))
        self.views = np.repeat(list(self.members), [len(each) for each in self.members.values()])

    def judge(self, keep_before: dict[int, int]) -> tuple[SeriesDetections, dict[int, DetectorState]]:
        """`keep_before` gives, by series, the row before which its state is wanted."""
        detector, kept, wanted = (
            SeriesDetector(self.profile, self.grid()),
            dict[int, DetectorState](),
            defaultdict(list),
        )
        if self.states:
            columns = enumerate(zip(self.series.tolist(), self.views.tolist(), strict=True))
            fitted.recall(detector, {column: self.states[own].views[view] for column, (own, view) in columns})
        for series, row in keep_before.items():
            wanted[row].append(series)
        judged = SeriesDetections.blank(len(self.values), len(self.series))
        for step in range(len(self.values)):
            if step in wanted:
                kept.update(self._states(detector, step, wanted[step]))
            for field, latest in zip(judged, detector.step(step), strict=True):
                field[step] = latest
        return self._combined(judged), kept

    def _states(self, detector: SeriesDetector, step: int, wanted: list[int]) -> Iterator[tuple[int, DetectorState]]:
        """Not of a series with a view that is still warming up: its scale rests on periods to come."""
        too_young = self.series[~detector.scale.ready]
        columns = np.flatnonzero(np.isin(self.series, wanted) & ~np.isin(self.series, too_young)).tolist()
        views: dict[int, dict[int, fitted.ViewState]] = defaultdict(dict)
        for column, memory in zip(columns, fitted.remember(detector, columns) if columns else (), strict=True):
            views[int(self.series[column])][int(self.views[column])] = memory
        for series, own in views.items():
            state = fitted.SeriesState([float(field[step, series]) for field in self.tally], own)
            yield series, fitted.pack(int(self.starts[series]) + step, state)

    def grid(self) -> Grid:
        if not self.states:
            _skip_partial_starts(self.values, self.lessons, max(self.profile.warm_up, LEAST_PERIODS))
        series = self.series if len(self.series) > len(self.specs) else slice(None)
        values, is_increase = self.values[:, series], self.views == View.INCREASE
        if is_increase.any():
            values[:, is_increase] -= self.tally.previous[:-1, self.members[View.INCREASE]]
        specs, starts = [self.specs[each] for each in self.series.tolist()], self.starts[series]
        rows = None if self.rows is None else self.rows[:, series]
        marks, linear = _marks(specs, starts, len(values)), self.views == View.SIGNED
        return Grid(specs, starts, self.first_slot, values, self.lessons[:, series], rows, marks, linear, is_increase)

    def _combined(self, judged: SeriesDetections) -> SeriesDetections:
        plain = SeriesDetections(*(field[:, : len(self.specs)] for field in judged))  # type: ignore[arg-type]
        for view in (View.SIGNED, View.INCREASE):
            series = self.members[view]
            own = SeriesDetections(*(field[:, self.views == view] for field in judged))  # type: ignore[arg-type]
            speaks = self.chosen[:, series] == view
            if view == View.INCREASE:
                own = as_total(own, self.tally.previous[:-1, series])
                speaks &= speaks_for_total(own, plain.reason[:, series])
            for answer, other in zip(plain, own, strict=True):
                answer[:, series] = np.where(speaks, other, answer[:, series])
        return plain


def _skip_partial_starts(values: Floats, lessons: Ints, warm_up: int) -> None:
    """A table seldom begins on the stroke of a period. Only periods too early to be judged are looked at."""
    columns, first = np.arange(values.shape[1]), np.isfinite(values).argmax(axis=0)
    after = np.minimum(first + np.arange(1, warm_up)[:, None], len(values) - 1)
    least, start = np.fmin.reduce(values[after, columns]), values[first, columns]
    partial = (start > 0) & (start < PARTIAL_BELOW * least) & (lessons[first, columns] == FeedbackLabel.NONE)
    lessons[first[partial], columns[partial]] = FeedbackLabel.SKIP


def _marks(specs: Sequence[DetectorSpec], starts: Ints, steps: int) -> calendars.Marks:
    keys: dict[tuple[Calendar, int], int] = {}
    pairs = zip(specs, starts.tolist(), strict=True)
    which = [keys.setdefault((spec.calendar, start), len(keys)) for spec, start in pairs]
    marks = [_mark(calendar, specs[0].grain, start, steps) for calendar, start in keys]
    fields = (np.stack(field, axis=1) for field in zip(*marks, strict=True))
    shape = (steps, len(which))
    return calendars.Marks(*(np.broadcast_to(own, shape) if len(keys) == 1 else own[:, which] for own in fields))
