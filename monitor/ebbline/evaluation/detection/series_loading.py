"""Draws the bands of learned checks, stepping the series of many datasets together."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from ebbline.checks.rules.base import BandDetection, LearnedBand
from ebbline.checks.rules.level import NO_HISTORY
from ebbline.common.readings import Key
from ebbline.config.model import Dataset
from ebbline.evaluation.model import Evaluation, Measured
from ebbline.evaluation.series_inputs import SeriesGroup, SeriesInput, add_latest, load_earlier, recall_states
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.table import NOT_NULL, Between
from ebbline_baselines.periods import Grain
from ebbline_baselines.terms import Reason

if TYPE_CHECKING:
    from ebbline_baselines.series import Answers

MOST_VALUES, MOST_STATES = 1_000_000, 2_000  # in memory at once
LOOKS_BACK, CHANGED_WITHIN = 7, 3  # periods
Bands = dict[int, dict[Key, BandDetection]]  # by the identity of a `Measured`


def draw_bands(learned: Iterable[tuple[Evaluation, Measured]]) -> Bands:
    baselines = ((evaluation, m, m.check.baseline) for evaluation, m in learned if not m.error)
    sheaves = [
        SeriesGroup(evaluation, m, own.is_mean) for evaluation, m, own in baselines if isinstance(own, LearnedBand)
    ]
    store, found = (
        next((each.evaluation.store for each in sheaves), None),
        defaultdict[int, dict[Key, BandDetection]](dict),
    )
    owed = [(sheaf, name) for sheaf in sheaves for name in sheaf.names]
    for start in range(0, len(owed), MOST_STATES):
        lines = [SeriesInput(*each) for each in owed[start : start + MOST_STATES]]
        if store:
            with store.read() as db:
                recall_states(db, lines)
        stale = [line for part in _parts(lines) for line in _judge(part, store, found)]
        for part in _parts([SeriesInput(line.sheaf, line.name) for line in stale]):
            _judge(part, store, found)
    for sheaf in (each for each in sheaves if store and not each.evaluation.dataset.timed):
        _wait_for_the_rise(sheaf, found[id(sheaf.measured)])
    return found


def _parts(lines: Sequence[SeriesInput]) -> Iterator[list[SeriesInput]]:
    part, size = list[SeriesInput](), 0
    for line in lines:
        part.append(line)
        size += min(line.sheaf.length, line.sheaf.evaluation.newest - line.start + 1)
        if size >= MOST_VALUES:
            yield part
            part, size = [], 0
    if part:
        yield part


def _judge(lines: list[SeriesInput], store: Store | None, found: Bands) -> list[SeriesInput]:
    """Return the lines whose fitted state could not serve."""
    if store:
        with store.read() as db:
            load_earlier(db, lines)
    for line in lines:
        add_latest(line)
    if not (lines := [line for line in lines if line.values]):
        return []
    answers, wanted, first_row = _step(lines), [], 0
    for place, line in enumerate(lines):
        if place not in answers.stale:
            rows = enumerate(line.values, first_row)
            wanted += [(row, line, period) for row, period in rows if period in line.sheaf.periods]
        if state := answers.fitted.get(place):
            line.sheaf.keep(line.name, state)
        first_row += len(line.values)
        line.values, line.rows = {}, {}
    columns = (column[[row for row, *_ in wanted]].tolist() for column in answers.judgements)
    for (_, line, period), expected, lower, upper, reference, _, base, history, cadence, lasted, reason in zip(
        wanted, *columns, strict=True
    ):
        band = NO_HISTORY._replace(history=history)
        if reason not in (Reason.LEARNING, Reason.NOT_MEASURED):
            lower, upper, base = (each if math.isfinite(each) else None for each in (lower, upper, base))
            when, holiday, schedule = _occasion(line.sheaf.evaluation.dataset, period, cadence)
            band = BandDetection(
                Reason(reason), expected, lower, upper, reference, history, when, holiday, base, schedule, lasted
            )
        found[id(line.sheaf.measured)][period, line.name] = band
    return [lines[place] for place in sorted(answers.stale)]


def _step(lines: Sequence[SeriesInput]) -> "Answers":
    import numpy as np

    from ebbline_baselines.series import Points, judge_series

    lengths = [len(line.values) for line in lines]
    periods = np.fromiter(chain.from_iterable(line.values for line in lines), np.int64)
    values = np.fromiter(chain.from_iterable(line.values.values() for line in lines), np.float64)
    lessons = np.zeros(len(values), np.int8)
    rows = np.full(len(values), np.nan) if any(line.rows for line in lines) else None
    for line, end in zip(lines, np.cumsum(lengths).tolist(), strict=True):
        own = slice(end - len(line.values), end)
        if line.lessons:
            lessons[own] = [line.lessons.get(period, 0) for period in line.values]
        if rows is not None and line.rows:
            rows[own] = [line.rows.get(period, np.nan) for period in line.values]
    return judge_series(
        [line.sheaf.spec for line in lines],
        Points(np.repeat(np.arange(len(lines)), lengths), periods, values, lessons, rows),
        resume={place: line.fitted for place, line in enumerate(lines) if line.fitted},
        keep={place: until for place, line in enumerate(lines) if (until := line.keep_until) is not None},
    )


def _occasion(dataset: Dataset, period: int, cadence: int) -> tuple[str, str, str]:
    """When the expected value applies, the holiday that it is, and the schedule that is due."""
    from ebbline_baselines.cadences.schedules import Schedule
    from ebbline_baselines.calendars import occasion

    grain = dataset.period
    layouts = {Grain.DAY: "on a %A", Grain.WEEK: "in a week", Grain.MONTH: "in %B", Grain.QUARTER: "in a quarter"}
    layout = layouts.get(grain, "at %H:%M on a %A")
    if schedule := Schedule.of(cadence).said(grain) if cadence else "":
        layout = "at %H:%M " * (grain.per_day > 1) + schedule
    return grain.start(period).strftime(layout), occasion(dataset.calendar, grain, period).name, schedule


def _wait_for_the_rise(sheaf: SeriesGroup, bands: dict[Key, BandDetection]) -> None:
    """A total that is read all through a period has until its end to rise, unless it fell short in the one before."""
    newest, values = sheaf.evaluation.newest, sheaf.measured.history.values
    short = [
        (name, band)
        for (period, name), band in bands.items()
        if period == newest and band.base is not None and _falls_short(band) and values[name][period] >= band.base
    ]
    if short and _is_read_often(sheaf.evaluation):
        for name, band in short:
            if not _falls_short(bands.get((newest - 1, name), NO_HISTORY)):
                when = f"by the end of the {sheaf.spec.grain.noun}"
                bands[newest, name] = band._replace(reason=Reason.WITHIN_BAND, lower=band.base, when=when)


def _falls_short(band: BandDetection) -> bool:
    return band.reason in (Reason.BELOW_BAND, Reason.SLOW_LEAK)


def _is_read_often(evaluation: Evaluation) -> bool:
    assert evaluation.store
    since = Between(evaluation.dataset.starts(evaluation.newest - LOOKS_BACK))
    with evaluation.store.read() as db:
        taken = t.snapshots.find(db, dataset=evaluation.name, period_start=since, digests=NOT_NULL)
    return sum(snapshot.name.endswith("@2") for snapshot in taken) >= CHANGED_WITHIN
