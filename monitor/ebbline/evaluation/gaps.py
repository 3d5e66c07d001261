"""Gives a reading to the periods and slices for which a scan found no rows, and keeps an outage from being learned."""

import math
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from statistics import harmonic_mean

from ebbline.common.readings import NO_ROWS, Reading
from ebbline.config.model import Dataset
from ebbline.evaluation.model import Measured
from ebbline.sources.scanner import Span
from ebbline.store.history import History, SeriesPeriod

ZERO = Reading(Decimal(0))
VANISHED = replace(NO_ROWS, gap=("slice_vanished", "This slice always had rows, and now has none."))
PUSH_MISSING = Reading(gap=("push_missing", "No value was pushed for this period."))
MISSED_FOR = 4  # weeks
BY_CHANCE = 0.001  # in a period, for a whole check


def week_of(dataset: Dataset) -> int:
    """The periods in which a slice shows its habits. For periods of minutes, a day does."""
    grain = dataset.period
    return grain.per_day if grain.per_day > 24 else 7 * grain.per_day


def recent_past(dataset: Dataset) -> int:
    """The periods that are kept in memory before those that are judged."""
    return 2 * MISSED_FOR * week_of(dataset)


def fill_absences(measured: Measured, dataset: Dataset, span: Span, recent: Span) -> None:
    readings, check = measured.readings, measured.check
    counts = check.metric.counts_rows and not dataset.pushed
    wanted = [span.last] if check.metric.describes_now else range(recent.first, span.last + 1)
    if check.metric.describes_now:
        _drop_retired(measured, dataset)
    elif counts and dataset.timed:
        _fill_zeros(measured, dataset, span)
    elif check.by:
        _fill_vanished(measured, dataset, recent)
    present = {period for period, _ in readings}
    absent = PUSH_MISSING if dataset.pushed else ZERO if counts else NO_ROWS
    readings |= {(period, ""): absent for period in wanted if period not in present and dataset.exists(period)}


def _seen(measured: Measured, span: Span, nonzero: bool) -> dict[str, set[int]]:
    """The periods in which each slice had rows: before the span as stored, and within it as just read."""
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
        if periods and (name not in retired or max(periods) > retired[name]) and min(periods) <= span.last
    }


def _fill_zeros(measured: Measured, dataset: Dataset, span: Span) -> None:
    """History starts at the first row. After it, a closed period with no rows has volume 0."""
    starts = {name: min(periods) for name, periods in _seen(measured, span, nonzero=True).items()}
    if not measured.check.by and measured.history.first is not None:
        starts[""] = measured.history.first
    periods = [period for period in range(span.first, span.last + 1) if dataset.exists(period)]
    for name, start in starts.items():
        for period in periods:
            if period >= start:
                measured.readings.setdefault((period, name), ZERO)


def _fill_vanished(measured: Measured, dataset: Dataset, recent: Span) -> None:
    """A slice is missed only if it was there in every period of its last week: others come and go."""
    week = week_of(dataset)
    seen = _seen(measured, recent, nonzero=False)
    for name, periods in seen.items():
        for period in range(recent.first, recent.last + 1):
            if (period, name) not in measured.readings:
                last = max((earlier for earlier in periods if earlier <= period), default=None)
                if last is None or period - last > MISSED_FOR * week or not dataset.exists(period):
                    continue
                habit = range(last - week + 1, last + 1)
                if periods.issuperset(habit) and not _may_be_empty(measured, name, habit, len(seen)):
                    measured.readings[period, name] = PUSH_MISSING if dataset.pushed else VANISHED


def _may_be_empty(measured: Measured, name: str, periods: range, slices: int) -> bool:
    """Whether it has so few rows that one such slice among them all would have none by chance."""
    read = ((period, measured.readings.get((period, name))) for period in periods)
    counts = [reading.denominator if reading else measured.history.rows[name].get(period) for period, reading in read]
    known = [count for count in counts if count]
    return len(set(known)) > 1 and slices * math.exp(-harmonic_mean(known)) > BY_CHANCE


def _drop_retired(measured: Measured, dataset: Dataset) -> None:
    retired = measured.history.retired()
    for (period, name), reading in list(measured.readings.items()):
        newest = measured.check.metric.newest_row(reading)
        if name and name in retired and newest and newest < dataset.starts(retired[name] + 1):
            del measured.readings[period, name]


def hold_outages(measured: Measured, dataset: Dataset) -> None:
    """Keep a week or more of failing zeros out of training for good.

    The baseline sees a window of history. Once the last real value had left it, the zeros would be all that it knew.
    """
    history = measured.history
    zeros = {
        name: period
        for (period, name), o in measured.outcomes.items()
        if o.reading.value == 0 and o.judgement.state != "pass"
    }
    for name, last in zeros.items():
        run = set[SeriesPeriod]()
        while history.values[name].get(period := last - len(run)) == 0:
            run.add((name, period))
        failing = measured.outcomes[last, name].judgement.state == "fail" and len(run) >= week_of(dataset)
        if failing or (len(run) > week_of(dataset) and run & history.held):
            oldest = last - len(run) + 1
            # Only a count of rows is known to be zero in a period that has none.
            if measured.check.metric.counts_rows and (name, oldest) not in history.held:
                run |= _recall_zeros(history, dataset, name, oldest)
            history.hold(run)


def _recall_zeros(history: History, dataset: Dataset, name: str, oldest: int) -> set[SeriesPeriod]:
    """An outage may have begun before the values in memory. It goes back to the slice's last sign of life."""
    values = history.values[name]
    if history.loaded_from is None or oldest > history.loaded_from:
        return set()
    alive = max((period for period, value in values.items() if value and period < oldest), default=oldest)
    earlier = [period for period in range(alive + 1, oldest) if dataset.exists(period)]
    values |= dict.fromkeys(earlier, 0.0)
    return {(name, period) for period in earlier}
