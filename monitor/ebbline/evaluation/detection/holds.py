"""Keeps lasting faults out of training for good.

A detector sees a window of history. Once that window began with a fault, it would take the fault for normal.
"""

from ebbline.checks.rules.base import BandDetection, LearnedBand
from ebbline.config.model import Dataset
from ebbline.evaluation.gaps import week_of
from ebbline.evaluation.model import MeasuredCheck
from ebbline.store.history import History, SeriesPeriod
from ebbline_baselines.parameters import GRAIN_SETTINGS
from ebbline_baselines.terms import DistributionDetection
from ebbline_baselines.watch.terms import TableDetection


def hold_faults(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Hold the periods that only a repair or a verdict may make normal."""
    if isinstance(measured.check.baseline, LearnedBand):
        _hold_outages(dataset, measured)
        _hold_lasting_faults(dataset, measured)
        return
    for (period, name), detection in measured.evidence.items():
        if isinstance(detection, DistributionDetection | TableDetection) and detection.needs_verdict:
            measured.history.hold({(name, period)})


def _hold_lasting_faults(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Hold each fault that has lasted as long as a new level takes to be adopted."""
    history, long_enough = measured.history, GRAIN_SETTINGS[dataset.period].relevel_after
    last_by_start = {}
    for (period, name), outcome in sorted(measured.outcomes.items()):
        if isinstance(band := outcome.evidence, BandDetection) and band.lasted >= long_enough:
            last_by_start[name, period - band.lasted + 1] = period
    for (name, first), last in last_by_start.items():
        history.hold({(name, period) for period in history.values[name] if first <= period <= last})


def _hold_outages(dataset: Dataset, measured: MeasuredCheck) -> None:
    """Hold each run of failing zeros that is a week long, or that continues one which is held."""
    history, week = measured.history, week_of(dataset)
    last_zeros = {
        name: period
        for (period, name), outcome in measured.outcomes.items()
        if outcome.reading.value == 0 and outcome.judgement.state != "pass"
    }
    for name, last in last_zeros.items():
        first = last + 1
        while history.values[name].get(first - 1) == 0:
            first -= 1
        run = {(name, period) for period in range(first, last + 1)}
        is_failing = measured.outcomes[last, name].judgement.state == "fail"
        if (is_failing and len(run) >= week) or (len(run) > week and run & history.held):
            # Only a count of rows is known to be zero in a period that has none.
            if measured.check.metric.kind == "row_count" and (name, first) not in history.held:
                run |= _earlier_zeros(history, dataset, name, first)
            history.hold(run)


def _earlier_zeros(history: History, dataset: Dataset, name: str, first: int) -> set[SeriesPeriod]:
    """Add the zeros of an outage that began before the values in memory, back to the slice's last sign of life."""
    values = history.values[name]
    if history.loaded_from is None or first > history.loaded_from:
        return set()
    alive = max((period for period, value in values.items() if value and period < first), default=first)
    earlier = [period for period in range(alive + 1, first) if dataset.exists(period)]
    values |= dict.fromkeys(earlier, 0.0)
    return {(name, period) for period in earlier}
