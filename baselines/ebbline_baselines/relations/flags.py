"""Finds the flags that another column sets: by passing a threshold, or by being null."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ebbline_baselines.relations.sample import SampledColumn, significant

LEAST_ROWS = 10  # with each of the flag's values
LEAST_VALUES = 5  # of a column with a threshold
MOST_FLAGS = 20


class Threshold(NamedTuple):
    """A flag has one value up to `up_to`, and the other from `starting_at` on. Between them, no row was seen."""

    flag: SampledColumn
    column: SampledColumn
    up_to: Decimal
    starting_at: Decimal
    is_set_below: bool


class NullFlag(NamedTuple):
    flag: SampledColumn
    column: SampledColumn
    is_set_if_null: bool


def find_flags(columns: Sequence[SampledColumn]) -> Iterator[Threshold | NullFlag]:
    """Yield at most one rule for each flag."""
    for flag in [column for column in columns if column.kind == "flag"][:MOST_FLAGS]:
        rules = (_null_flag(flag, column) or _threshold(flag, column) for column in columns if column is not flag)
        if rule := next(filter(None, rules), None):
            yield rule


def _null_flag(flag: SampledColumn, column: SampledColumn) -> NullFlag | None:
    is_set, is_null = flag.values[flag.filled] == 1, ~column.filled[flag.filled]
    if min(is_set.sum(), (~is_set).sum()) < LEAST_ROWS:
        return None
    agree = is_set == is_null
    return NullFlag(flag, column, bool(agree[0])) if agree.all() or not agree.any() else None


def _threshold(flag: SampledColumn, column: SampledColumn) -> Threshold | None:
    if column.kind != "number" or column.distinct < LEAST_VALUES:
        return None
    when_set, when_clear = (column.values[column.filled & (flag.values == value)] for value in (1, 0))
    if min(len(when_set), len(when_clear)) < LEAST_ROWS:
        return None
    below, above = sorted((when_set, when_clear), key=np.max)
    if below.max() >= above.min():
        return None
    up_to, starting_at = (significant(end, 12) for end in (below.max(), above.min()))
    return Threshold(flag, column, up_to, starting_at, below is when_set)
