"""Gives a reading to the periods and slices for which a scan found no rows."""

import math
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from statistics import harmonic_mean

from ebbline.common.readings import NO_ROWS, Reading
from ebbline.config.model import Dataset
from ebbline.evaluation.model import Evaluation, MeasuredCheck, gap_of

ZERO = Reading(Decimal(0))
VANISHED = replace(NO_ROWS, gap=("slice_vanished", "This slice always had rows, and now has none."))
PUSH_MISSING = Reading(gap=("push_missing", "No value was pushed for this period."))
MISSED_FOR = 4  # weeks for which a vanished slice is still reported
BY_CHANCE = 0.001  # the chance, in a period and for a whole check, below which an empty slice has vanished


def week_of(dataset: Dataset) -> int:
    """Return the number of periods in which a slice shows its habits. For periods of minutes, that is a day."""
    grain = dataset.period
    return grain.per_day if grain.per_day > 24 else 7 * grain.per_day


def recent_past(dataset: Dataset) -> int:
    """Return the number of periods that are kept in memory before those that are judged."""
    return 2 * MISSED_FOR * week_of(dataset)


def fill_gaps(evaluation: Evaluation, measured: MeasuredCheck) -> None:
    """Note where a check's history begins, and complete its readings. An error is one gap, in the newest period."""
    history = measured.history
    if measured.error:
        measured.readings = {(evaluation.newest, ""): gap_of(measured.error)}
        return
    is_out_of_reach = history.last is not None and history.last < measured.span.first
    if measured.check.learns and is_out_of_reach and not any(history.values.values()):
        history.first = None  # history starts again at the next row
    if measured.readings:
        first = min(period for period, _ in measured.readings)
        history.first = first if history.first is None else min(first, history.first)
    fill_absences(evaluation.dataset, measured)


def fill_absences(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Add a zero or a gap for each period and slice of a check's span that has no reading."""
    metric, last = measured.check.metric, measured.span.last
    absence_is_zero = metric.kind == "row_count" and not dataset.pushed
    if metric.describes_now:
        _drop_retired_slices(dataset, measured)
    elif absence_is_zero and dataset.timed:
        _fill_zeros(dataset, measured)
    elif measured.check.by:
        _fill_vanished_slices(dataset, measured)

    absent = PUSH_MISSING if dataset.pushed else ZERO if absence_is_zero else NO_ROWS
    present = {period for period, _ in measured.readings}
    for period in [last] if metric.describes_now else range(measured.recent.first, last + 1):
        if period not in present and dataset.exists(period):
            measured.readings[period, ""] = absent


def _periods_by_slice(measured: MeasuredCheck, nonzero: bool) -> dict[str, set[int]]:
    """Return the periods in which each slice that is not retired had rows, as stored or as just read."""
    seen = defaultdict(set)
    for name, values in measured.history.values.items():
        if name and values:
            seen[name] = {period for period, value in values.items() if value or not nonzero}
    for period, name in measured.readings:
        if name:
            seen[name].add(period)
    retired = measured.history.retired()
    return {
        name: periods
        for name, periods in seen.items()
        if periods and max(periods) > retired.get(name, -math.inf) and min(periods) <= measured.span.last
    }


def _fill_zeros(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Count 0 rows in each period that has none, from a slice's first row on."""
    starts = {name: min(periods) for name, periods in _periods_by_slice(measured, nonzero=True).items()}
    if not measured.check.by and measured.history.first is not None:
        starts[""] = measured.history.first
    periods = [period for period in range(measured.span.first, measured.span.last + 1) if dataset.exists(period)]
    for name, start in starts.items():
        for period in periods:
            if period >= start:
                measured.readings.setdefault((period, name), ZERO)


def _fill_vanished_slices(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Miss a slice only if it was there in every period of its last week, since others come and go."""
    week, seen = week_of(dataset), _periods_by_slice(measured, nonzero=False)
    for name, periods in seen.items():
        for period in range(measured.recent.first, measured.recent.last + 1):
            if (period, name) in measured.readings:
                continue
            last = max((earlier for earlier in periods if earlier <= period), default=None)
            if last is None or period - last > MISSED_FOR * week or not dataset.exists(period):
                continue
            last_week = range(last - week + 1, last + 1)
            if periods.issuperset(last_week) and not _may_be_empty(measured, name, last_week, len(seen)):
                measured.readings[period, name] = PUSH_MISSING if dataset.pushed else VANISHED


def _may_be_empty(measured: MeasuredCheck, name: str, periods: range, slices: int) -> bool:
    """Whether a slice has so few rows that one such among them all would have none by chance (Poisson)."""
    counts = []
    for period in periods:
        reading = measured.readings.get((period, name))
        if count := reading.denominator if reading else measured.history.rows[name].get(period):
            counts.append(count)
    return len(set(counts)) > 1 and slices * math.exp(-harmonic_mean(counts)) > BY_CHANCE


def _drop_retired_slices(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Drop the slices whose end was called the new normal, unless they have had a row since."""
    retired = measured.history.retired()
    for (period, name), reading in list(measured.readings.items()):
        newest = measured.check.metric.newest_row(reading)
        if name and name in retired and newest and newest < dataset.starts(retired[name] + 1):
            del measured.readings[period, name]
