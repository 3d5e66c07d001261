"""Finds the columns that decide another (functional dependencies), and those that identify a row (the grain)."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbline_baselines.relations.sample import SampledColumn, Values, shuffled

MOST_SINGLES, MOST_COMBINED = 40, 8  # the labels that are tried alone, and in pairs and triples
LEAST_BY_CHANCE = 20  # the rows that would break a relation between unrelated columns
LEAST_SHARE_BY_CHANCE = 0.05
NEARLY = 0.12  # of the disagreement that chance would give
LEAST_UNIQUE_ROWS = 100  # to take a first column for a key


class Dependency(NamedTuple):
    deciding: tuple[SampledColumn, ...]
    decided: SampledColumn
    keys: int  # the different values of the deciding columns
    spans_periods: bool  # a key comes again in later periods, as a customer does and an invoice does not
    has_exceptions: bool


def find_dependencies(columns: Sequence[SampledColumn], periods: Values) -> list[Dependency]:
    """Return at most one dependency for each column, by the key with the fewest values. The exact come first."""
    decidable = [column for column in columns if column.kind != "time" and column.distinct > 1]
    labels = _labels(decidable)
    if not labels:
        return []
    matrix = np.array([column.values for column in decidable])
    singles = [(label,) for label in labels[:MOST_SINGLES]]
    found: dict[SampledColumn, Dependency] = {}
    for deciding in [*singles, *combinations(labels[:MOST_COMBINED], 2)]:
        if len(deciding) > 1 and any(column in found for column in deciding):
            continue  # The key that decides one of the pair says as much.
        first, second = rows_with_one_key(deciding)
        for place in _agreeing(matrix, first, second):
            decided = decidable[place]
            is_converse = deciding[0] in found and found[deciding[0]].deciding == (decided,)
            if decided not in (*deciding, *found) and not is_converse:
                keys = len(np.unique(_codes([column.values for column in deciding])))
                spans_periods = bool(np.any(periods[first] != periods[second]))
                has_exceptions = bool(np.any(np.abs(decided.values[first] - decided.values[second]) > 0))
                found[decided] = Dependency(deciding, decided, keys, spans_periods, has_exceptions)
    return sorted(found.values(), key=lambda each: (each.has_exceptions, len(each.deciding), each.keys))


def _labels(columns: Sequence[SampledColumn]) -> list[SampledColumn]:
    """Return the columns that may be part of a key, those with the fewest values first."""
    labels = (column for column in columns if column.kind == "label" and column.distinct > 1)
    return sorted(labels, key=lambda column: column.distinct)


def _codes(parts: Sequence[Values]) -> NDArray[np.int64]:
    """Return one number for each combination of values."""
    codes = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        values, places = np.unique(part, return_inverse=True)
        codes = codes * len(values) + places
    return codes


def rows_with_one_key(key: Sequence[SampledColumn]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pair rows that have the same key, at random, since neighbours in a table are alike for other reasons."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.all([column.filled for column in key], axis=0)))
    codes = _codes([column.values[rows] for column in key])
    order = np.argsort(codes, kind="stable")
    same = np.diff(codes[order]) == 0
    return rows[order][:-1][same], rows[order][1:][same]


def _agreeing(matrix: Values, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the columns in which the paired rows agree, though rows of different keys do not."""
    differing = np.sum(np.abs(matrix[:, first] - matrix[:, second]) > 0, axis=1)
    strangers = np.random.default_rng(0).permutation(second)
    by_chance = np.sum(np.abs(matrix[:, first] - matrix[:, strangers]) > 0, axis=1)
    is_telling = by_chance >= max(LEAST_BY_CHANCE, LEAST_SHARE_BY_CHANCE * len(first))
    return np.flatnonzero(is_telling & (differing <= NEARLY * by_chance))


def find_grains(columns: Sequence[SampledColumn], periods: Values) -> Iterator[tuple[SampledColumn, ...]]:
    """Yield the least sets of columns that no two rows of a period share. A time counts from its period's start."""
    parts = [c for c in columns if c.kind in ("label", "time") and c.filled.all() and c.distinct > 1][:MOST_COMBINED]
    rows = len(periods)
    for size in range(1, 4):
        grains = [grain for grain in combinations(parts, size) if _is_grain(grain, periods)]
        # Nothing in its values tells a key from free text, but a key stands first.
        if size == 1 and parts[:1] == columns[:1] and parts[0].kind == "label":
            grains += [(parts[0],)] if parts[0].distinct == rows >= LEAST_UNIQUE_ROWS else []
        if grains:
            yield from grains
            return


def _is_grain(grain: Sequence[SampledColumn], periods: Values) -> bool:
    def repeats(last: Values) -> int:
        return len(periods) - len(np.unique(_codes([periods, *(column.values for column in grain[:-1]), last])))

    last = grain[-1].values
    return not repeats(last) and repeats(shuffled(last)) >= max(LEAST_BY_CHANCE / 2, LEAST_SHARE_BY_CHANCE * len(last))
