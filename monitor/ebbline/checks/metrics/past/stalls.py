"""Counts what the young periods have gained since the last look, and finds where that has stopped."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import cast

from ebbline.checks.metrics.load_times import LOOKS_BACK, LoadTimes, read_load_times
from ebbline.checks.metrics.past.findings import Stall, StallKind
from ebbline.checks.metrics.past.ledger import NO_PERIOD, Ledger, Opening, PeriodRecord, column_of
from ebbline.sources.table import Table
from ebbline_baselines import parameters as p
from ebbline_baselines.ageing.filling import FillingStep, follow_filling
from ebbline_baselines.periods import Grain

FULL_STEP = 0.75  # of a period. Two looks that are nearer show too little
NEARLY_ALL = 0.99  # of the late rows


def follow_stalls(
    table: Table, ledger: Ledger, records: Mapping[int, PeriodRecord], now: datetime, uses_load_times: bool
) -> list[Stall]:
    """Add this look's steps to the ledger, and return the stalls."""
    dataset, newest = table.dataset, ledger.newest
    if dataset.period.nominal < Grain.HOUR.nominal:  # A week of such periods would be too much to keep.
        return []
    if not ledger.openings or ledger.openings[-1].look != newest:
        young = {period: record for period, record in records.items() if newest - period <= dataset.fills_within}
        earlier = [opening for opening in ledger.openings[-1:] if opening.look < newest]
        ledger.openings = [*earlier, Opening(newest, now.timestamp(), young)]
    steps = list(_steps_by_load_time(table, ledger, now)) if uses_load_times else []
    steps += _steps_since(ledger, records, now, dataset.period.nominal.total_seconds())

    ledger.steps, stalls = dict(ledger.steps), {}
    for name, step in steps:
        what, _, column = name.partition(" ")
        least_dispersion = p.LEAST_DISPERSION_OF_UPDATES if what == "updated" else 1
        step = step._replace(is_day_off=dataset.is_day_off(step.look))
        kept, shortfall = follow_filling(ledger.steps.get(name, ()), step, dataset.period.per_week, least_dispersion)
        ledger.steps[name] = kept
        stalls[name] = shortfall and Stall(
            what=cast(StallKind, what),
            column=column or None,
            since=dataset.period.label(shortfall.since),
            found=shortfall.found,
            expected=round(shortfall.expected),
        )
    # A load time stands in until the looks themselves have shown a week.
    is_superseded = ledger.looks > max(p.LEARNS_AGES_FOR, dataset.period.per_week)
    ledger.steps = {
        name: kept
        for name, kept in ledger.steps.items()
        if any(any(step.gains) for step in kept)
        and not (name.startswith("loads") and is_superseded and kept[-1].state == "usual")
    }
    return [stall for stall in stalls.values() if stall]


def _steps_since(
    ledger: Ledger, records: Mapping[int, PeriodRecord], now: datetime, seconds: float
) -> Iterator[tuple[str, FillingStep]]:
    """Yield a step for whatever young periods gain, or ever have: rows, values in place of nulls, or other values."""
    if len(ledger.openings) < 2:
        return
    before = ledger.openings[0]
    is_regular = ledger.newest - before.look == 1 and now.timestamp() - before.at >= FULL_STEP * seconds
    pairs = [
        (before.periods.get(period, NO_PERIOD), records.get(period, NO_PERIOD))
        for period in range(before.look, min(before.periods, default=before.look) - 1, -1)
    ]
    counted = {"rows": [(was.rows, max(now.rows - was.rows, 0)) for was, now in pairs]}
    for aspect in filter(column_of, ledger.forms):
        cells = [(was, now) if aspect in was.cells and aspect in now.cells else None for was, now in pairs]
        counted[f"filled {column_of(aspect)}"] = [_filled(aspect, *pair) if pair else (0, 0) for pair in cells]
        counted[f"updated {column_of(aspect)}"] = [_updated(aspect, *pair) if pair else (0, 0) for pair in cells]
    for name, by_age in counted.items():
        rows, gains = [rows for rows, _ in by_age], [gain for _, gain in by_age]
        earlier = ledger.steps.get(name)
        # What changes in the oldest of them too is a stamp or a count of days, and no filling.
        is_new = any(gains) and not (name.startswith("updated") and gains == rows)
        if (is_regular and (earlier or is_new)) or (earlier and earlier[-1].state == "stalled"):
            yield name, FillingStep(ledger.newest, rows, gains)


def _filled(aspect: str, was: PeriodRecord, now: PeriodRecord) -> tuple[int, int]:
    nulls_before, nulls = (record.rows - record.cells[aspect].filled for record in (was, now))
    return was.rows, max(nulls_before - nulls, 0)


def _updated(aspect: str, was: PeriodRecord, now: PeriodRecord) -> tuple[int, int]:
    """Count a period as one, since a hash does not say how many rows changed. Other rows hide whether any did."""
    return (1, int(was.cells[aspect].differs_from(now.cells[aspect]))) if was.rows == now.rows else (0, 0)


def _steps_by_load_time(table: Table, ledger: Ledger, now: datetime) -> Iterator[tuple[str, FillingStep]]:
    """Yield the steps that a load or update time shows: at the first look those of the weeks before, then the last."""
    is_first = len(ledger.openings) == 1 and not ledger.steps and ledger.late_until < 0
    followed = [name for name in ledger.steps if name.startswith("loads")]
    if not (is_first or followed) or not (times := read_load_times(table, now)) or not (followed or times.late):
        return
    if is_first:
        ledger.late_until = _late_until(times)
    if not (followed or times.column.is_complete):
        return
    first = times.newest if followed else max(times.newest - LOOKS_BACK, min(times.rows) + 1)
    for look in range(first, times.newest + 1):
        periods = range(look - 1, look - 2 - table.dataset.fills_within, -1)
        gains = [times.touched[period, look] for period in periods]
        step = FillingStep(look, [times.rows[period] for period in periods], gains)
        yield followed[0] if followed else f"loads {times.column.name}", step


def _late_until(times: LoadTimes) -> int:
    late, so_far = times.late, 0
    for age in sorted(late):
        if (so_far := so_far + late[age]) >= NEARLY_ALL * late.total():
            return age
    return -1
