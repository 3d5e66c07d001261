"""Finds the pairs of columns in which one is never above the other."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ebbline_baselines.relations.sample import SampledColumn, Values, shuffled

LEAST_TIMES, LEAST_NUMBERS = 30, 60  # the rows with both values
LEAST_BY_CHANCE = 0.02  # the share of the rows that must break the order once they are shuffled
LEAST_ROWS_BY_CHANCE = 5
MOST_PAIRS = 200  # that are looked at closely
EDGE = 0.2  # the gap of the nearest rows over that of ten times as many. Gaps spread evenly from 0 give 0.1
MARGIN = 1.5  # the least gap over the width of the gaps' tail. A normal tail then ends 5 sd from the limit
LEAST_VALUES_AT_EDGE = 5  # Small counts are often equal by chance.


class Order(NamedTuple):
    lower: SampledColumn
    upper: SampledColumn


def find_orders(columns: Sequence[SampledColumn], related: Collection[set[SampledColumn]] = ()) -> list[Order]:
    """Return the orders of times, and then of numbers. Leave out pairs within a `related` set, and implied ones."""
    times = _unbroken([column for column in columns if column.kind == "time"], LEAST_TIMES)
    numbers = _unbroken([column for column in columns if column.kind == "number"], LEAST_NUMBERS)
    orders = [*times, *filter(_is_a_limit, islice(numbers, MOST_PAIRS))]
    pairs = set(orders)

    def is_implied(order: Order) -> bool:
        # A column between the two says nothing of the rows in which it is null.
        both = order.lower.filled & order.upper.filled
        between = (c for c in columns if (order.lower, c) in pairs and (c, order.upper) in pairs)
        return any(column.filled[both].all() for column in between) or any(set(order) <= each for each in related)

    return [order for order in orders if not is_implied(order)]


def _unbroken(columns: list[SampledColumn], least_rows: int) -> Iterator[Order]:
    """Yield the orders that no row breaks, though the columns' ranges overlap."""
    if len(columns) < 2:
        return
    matrix = np.array([column.values for column in columns])
    for lower in columns:
        unbroken = ~(lower.values > matrix).any(axis=1) & (lower.values < matrix).any(axis=1)
        for upper in (columns[place] for place in np.flatnonzero(unbroken)):
            low, high = _both(Order(lower, upper))
            by_chance = np.sum(shuffled(low) > high)
            if len(low) >= least_rows and by_chance >= max(LEAST_BY_CHANCE * len(low), LEAST_ROWS_BY_CHANCE):
                yield Order(lower, upper)


def _both(order: Order) -> tuple[Values, Values]:
    both = order.lower.filled & order.upper.filled
    return order.lower.values[both], order.upper.values[both]


def _is_a_limit(order: Order) -> bool:
    """Tell a limit from a habit. Rows press against a limit or stay far from it; a habit has a tail that will cross."""
    low, high = _both(order)
    if low.min() >= 0:  # Amounts are compared by their ratio.
        low, high = low[high > 0], high[high > 0]
        gaps = 1 - low / high
    else:
        gaps = high - low
    ordered, rows = np.sort(gaps), len(gaps)
    if rows < LEAST_NUMBERS:
        return False
    nearest = max(rows // 50, LEAST_VALUES_AT_EDGE)
    is_dense = ordered[nearest] <= EDGE * ordered[min(10 * nearest, rows // 2)]
    presses = is_dense and len(np.unique(high[gaps <= ordered[nearest]])) >= LEAST_VALUES_AT_EDGE
    return bool(presses or ordered[0] > MARGIN * (ordered[max(rows // 20, 20)] - ordered[0]))
