"""Feeds the series detector a batch at a time, each loaded before it is stepped, so that memory stays bounded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ebbline.evaluation.detection.series import SeriesGroup, SeriesInput, step_series, wait_for_the_rise
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.history import History
from ebbline.store.observations import load_values
from ebbline.store.record_table import Db
from ebbline_baselines.terms import DetectorState

MOST_VALUES, MOST_STATES = 2_000_000, 2_000  # in memory at once


def detect_series(checks: Sequence[tuple[Evaluation, MeasuredCheck]], cache: Store | None) -> None:
    """Set the evidence of the checks that learn a band. With no `cache`, their whole histories are in memory."""
    groups = [SeriesGroup(evaluation, measured, has_cache=cache is not None) for evaluation, measured in checks]
    slices = [(group, name) for group in groups for name in group.names]
    for start in range(0, len(slices), MOST_STATES):
        inputs = [SeriesInput(group, name) for group, name in slices[start : start + MOST_STATES]]
        if cache:
            with cache.read() as db:
                _load_states(db, inputs)
        while inputs:  # a series whose state cannot serve comes back without it
            inputs = [stale for batch in _batches(inputs) for stale in step_series(_with_values(batch, cache))]
    for group in groups:
        if group.evaluation.is_read_often:
            wait_for_the_rise(group)


def _load_states(db: Db, inputs: Sequence[SeriesInput]) -> None:
    wanted = {(series.series_id, series.group.measured.name): series for series in inputs if series.group.is_cached}
    series_ids = {series_id for series_id, _ in wanted if series_id is not None}
    for fit in t.fits.find(db, series_id=series_ids) if series_ids else ():
        series = wanted.get((fit.series_id, fit.check))
        if series and series.group.can_resume(series.name, fit):
            series.state = DetectorState(fit.until, fit.packed)


def _batches(inputs: Sequence[SeriesInput]) -> Iterator[list[SeriesInput]]:
    batch, size = list[SeriesInput](), 0
    for series in inputs:
        batch.append(series)
        size += min(series.group.length, series.group.evaluation.newest - series.start + 1)
        if size >= MOST_VALUES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _with_values(batch: list[SeriesInput], cache: Store | None) -> list[SeriesInput]:
    """Give each series its values: the earlier ones from the store, and then those in memory."""
    by_query = defaultdict[tuple[SeriesGroup, int], list[SeriesInput]](list)
    for series in batch:
        by_query[series.group, series.start].append(series)
    if cache:
        with cache.read() as db:
            for (group, start), inputs in by_query.items():
                _load_earlier_values(db, group, inputs, start)
    for series in batch:
        series.add_loaded_values()
    return batch


def _load_earlier_values(db: Db, group: SeriesGroup, inputs: Sequence[SeriesInput], start: int) -> None:
    history = group.measured.history
    if history.loaded_from is None or start >= history.loaded_from:
        return
    by_name = {series.name: series for series in inputs}
    series_ids = {series.name: series.series_id for series in inputs if series.series_id is not None}
    earlier = History(series_ids=series_ids, verdicts=history.verdicts, grown_by=history.grown_by)
    load_values(db, [earlier], start, history.loaded_from - 1, with_rows=group.spec.is_mean)
    for series in inputs:
        series.values, series.rows = earlier.values[series.name], earlier.rows[series.name]
    for (name, period), label in earlier.feedback_labels().items():
        if name in by_name:
            by_name[name].labels[period] = label
