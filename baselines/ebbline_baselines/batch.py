"""Judges series that can be stepped together: each from its start, or each from its saved state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Floats, Ints
from ebbline_baselines.bands import SeriesDetections
from ebbline_baselines.detector import SeriesDetector
from ebbline_baselines.grid import Grid
from ebbline_baselines.protocol import detect
from ebbline_baselines.state import SavedColumn, SavedSeries, SeriesState
from ebbline_baselines.terms import DetectorSpec, DetectorState, FeedbackLabel
from ebbline_baselines.views import (
    NO_COUNTS,
    RunningCounts,
    View,
    as_total,
    choose_views,
    running_counts,
    speaks_for_total,
)


class SeriesBatch:
    """A grid with a column for each view of each series, of which the plain views come first."""

    def __init__(
        self,
        specs: Sequence[DetectorSpec],
        starts: Ints,
        values: Floats,
        labels: Ints,
        rows: Floats | None = None,
        saved: Sequence[SavedSeries] = (),
    ) -> None:
        """`starts` has the period of each series' first row, and `saved` a state for each series or for none."""
        self._starts = starts
        self._saved = saved
        before = np.array([series.counts for series in saved] or [NO_COUNTS] * len(specs))
        self._counts = running_counts(values, RunningCounts(*before.T))
        self._chosen = choose_views(self._counts, np.array([spec.may_accumulate for spec in specs]))
        self._chosen[:, [spec.is_rare_share for spec in specs]] = View.SIGNED
        self.stale = set[int]()  # series that need a view which their state lacks
        members = [np.arange(len(specs)), self._series_with(View.SIGNED), self._series_with(View.INCREASE)]
        self._series = np.concatenate(members)  # of each column
        self._views = np.repeat(list(View), [len(series) for series in members])

        if not saved:
            _skip_partial_starts(values, labels, max(p.GRAIN_SETTINGS[specs[0].grain].warm_up, p.LEAST_PERIODS))
        columns = self._series if len(self._series) > len(specs) else slice(None)  # A slice copies nothing.
        is_increase = self._views == View.INCREASE
        values = values[:, columns]
        values[:, is_increase] -= self._counts.previous[:-1, self._series[is_increase]]
        self.grid = Grid(
            specs=[specs[series] for series in self._series.tolist()],
            values=values,
            labels=labels[:, columns],
            rows=None if rows is None else rows[:, columns],
            is_linear=self._views == View.SIGNED,
            is_increase=is_increase,
        )
        self.detector = SeriesDetector(self.grid.specs, starts[columns], len(values))

    def _series_with(self, view: View) -> Ints:
        """Return the series that get a column for this view, and note those whose state lacks it."""
        needs = (self._chosen == view).any(axis=0)
        if not self._saved:
            return np.flatnonzero(needs)
        has = np.array([view in series.views for series in self._saved])
        self.stale.update(np.flatnonzero(needs & ~has).tolist())
        return np.flatnonzero(has)

    def judge(self, keep_before: Mapping[int, int]) -> tuple[SeriesDetections, dict[int, DetectorState]]:
        """Return the detections, and the state of each series in `keep_before` as it was before that row."""
        state = SeriesState(self.grid)
        if self._saved:
            columns = zip(self._series.tolist(), self._views.tolist(), strict=True)
            state.load([self._saved[series].views[view] for series, view in columns])
        wanted = defaultdict(list)
        for series, row in keep_before.items():
            wanted[row].append(series)

        detections = SeriesDetections.blank(*self.grid.values.shape)
        steps = detect(self.detector, state, self.grid)
        kept = dict[int, DetectorState]()
        for row in range(len(self.grid.values)):
            if row in wanted:
                kept.update(self._pack(state, row, wanted[row]))
            for field, latest in zip(detections, next(steps), strict=True):
                field[row] = latest
        return self._combine(detections), kept

    def _pack(self, state: SeriesState, row: int, wanted: list[int]) -> Iterator[tuple[int, DetectorState]]:
        """Yield the wanted states, but none with a view still warming up: its scale rests on periods to come."""
        too_young = self._series[~state.scale.is_ready]
        columns = np.flatnonzero(np.isin(self._series, wanted) & ~np.isin(self._series, too_young)).tolist()
        views: dict[int, dict[int, SavedColumn]] = defaultdict(dict)
        for column, saved in zip(columns, state.save(columns) if columns else (), strict=True):
            views[int(self._series[column])][int(self._views[column])] = saved
        for series, saved_views in views.items():
            counts = [float(field[row, series]) for field in self._counts]
            yield series, DetectorState(int(self._starts[series]) + row, SavedSeries(counts, saved_views).pack())

    def _combine(self, detections: SeriesDetections) -> SeriesDetections:
        """Return a column for each series, with each period's detection taken from the view chosen for it."""
        combined = detections.columns(slice(len(self._starts)))
        for view in (View.SIGNED, View.INCREASE):
            series = self._series[self._views == view]
            of_view = detections.columns(self._views == view)
            is_chosen = self._chosen[:, series] == view
            if view == View.INCREASE:
                of_view = as_total(of_view, self._counts.previous[:-1, series])
                is_chosen &= speaks_for_total(of_view, combined.reason[:, series])
            for field, other in zip(combined, of_view, strict=True):
                field[:, series] = np.where(is_chosen, other, field[:, series])
        return combined


def _skip_partial_starts(values: Floats, labels: Ints, warm_up: int) -> None:
    """Leave out a low first value, as a table seldom begins on the stroke of a period. Only the warm-up is read."""
    columns = np.arange(values.shape[1])
    first = np.isfinite(values).argmax(axis=0)
    following = np.minimum(first + np.arange(1, warm_up)[:, None], len(values) - 1)
    least = np.fmin.reduce(values[following, columns])
    start = values[first, columns]
    is_partial = (start > 0) & (start < p.PARTIAL_START * least) & (labels[first, columns] == FeedbackLabel.NONE)
    labels[first[is_partial], columns[is_partial]] = FeedbackLabel.SKIP
