"""Finds the numbers that are the time between two other columns."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from ebbline_baselines.relations.sample import SampledColumn, is_beyond_chance

UNITS = (86_400, 3600, 60, 1)  # in seconds
MOST_TIMES, MOST_NUMBERS = 6, 40


class TimeBetween(NamedTuple):
    column: SampledColumn
    start: SampledColumn
    end: SampledColumn
    unit: int  # in seconds
    tolerance: Decimal  # in that unit


def find_durations(columns: Sequence[SampledColumn]) -> Iterator[TimeBetween]:
    """Yield at most one duration for each number."""
    times = [column for column in columns if column.kind == "time"][:MOST_TIMES]
    for column in [column for column in columns if column.kind == "number"][:MOST_NUMBERS]:
        fits = (_fit(column, *pair, unit) for pair, unit in product(permutations(times, 2), UNITS))
        if found := list(filter(None, fits)):
            yield min(found, key=lambda duration: duration.tolerance * duration.unit)


def _fit(column: SampledColumn, start: SampledColumn, end: SampledColumn, unit: int) -> TimeBetween | None:
    known = column.filled & start.filled & end.filled
    actual, elapsed = column.values[known], (end.values - start.values)[known] / (unit * 1e6)
    worst = np.abs(actual - elapsed).max(initial=0)
    # It may be rounded either way, or count the boundaries that were crossed. An engine may count whole seconds.
    step = max(column.unit or Decimal(0), Decimal("0.001"), Decimal(2 if unit == 1 else 0))
    tolerance = Decimal(0) if not worst and unit == UNITS[0] and column.unit == 1 else step * Decimal("1.1")
    holds = worst <= tolerance and is_beyond_chance(actual, elapsed, float(tolerance))
    return TimeBetween(column, start, end, unit, tolerance) if holds else None
