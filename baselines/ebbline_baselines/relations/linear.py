"""Finds small sets of columns in which one is a linear combination of the others, without trying any set.

Each column is regressed on the independent ones before it, by Gram-Schmidt. So no set follows from earlier ones.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ebbline_baselines.relations.sample import Values

EXACT, NEAR = 1e-6, 0.1  # the residual that is left of a column, as a share of its spread
SPARE_ROWS = 8  # beyond one for each column, so that a fit is no coincidence
SIGNIFICANT = 6  # the t-statistic of a column that takes part
MOST_COLUMNS = 6  # in one set
MOST_BLOCKS = 8

Accept = Callable[[list[int]], bool]  # is given the places of a set of columns, and says whether it is a relation


def find_dependent_sets(features: Sequence[Values], accept: Accept) -> None:
    """Offer each set to `accept`: first the exact ones, and then those that hold to within `NEAR`."""
    matrix = np.column_stack(features)
    explained: set[int] = set()
    for rows, places in _blocks(np.isfinite(matrix)):
        for most_residual in (EXACT, NEAR):
            free = [place for place in places if place not in explained]
            explained.update(_dependent(matrix[rows][:, free], free, most_residual, accept))


def _blocks(filled: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yield rows and columns with no null among them. The fullest column that none has had yet starts the next."""
    counts = filled.sum(axis=0)
    waiting = [int(place) for place in np.argsort(-counts, kind="stable") if counts[place] > SPARE_ROWS + 1]
    for _ in range(MOST_BLOCKS):
        if not waiting:
            return
        rows, places = filled[:, waiting[0]], list[int]()
        for place in np.argsort(-filled[rows].sum(axis=0), kind="stable"):
            narrowed = rows & filled[:, place]
            if np.array_equal(narrowed, rows) or narrowed.sum() >= 2 * (len(places) + SPARE_ROWS):
                rows = narrowed
                places.append(int(place))
        yield rows, sorted(places)
        waiting = [place for place in waiting if place not in places]


def _dependent(matrix: Values, places: list[int], most_residual: float, accept: Accept) -> Iterator[int]:
    """Yield the columns that earlier ones explain."""
    centred = matrix - matrix.mean(axis=0)
    rows, width = matrix.shape
    orthonormal = np.zeros((width, rows))
    inverse = np.zeros((width, width))  # turns weights of the orthonormal vectors into weights of the columns
    basis: list[int] = []
    for index, (column, original, place) in enumerate(zip(centred.T, matrix.T, places, strict=True)):
        size, spread = len(basis), np.linalg.norm(column)
        if spread <= 1e-12 * np.linalg.norm(original):
            continue
        along = orthonormal[:size] @ column / spread
        rest = column / spread - along @ orthonormal[:size]
        residual = float(np.linalg.norm(rest))
        weights = inverse[:size, :size] @ along
        if residual <= most_residual:
            noise = max(residual, EXACT / 100) / np.sqrt(rows - size - 1)
            takes_part = np.abs(weights) > SIGNIFICANT * noise * np.linalg.norm(inverse[:size, :size], axis=1)
            members = [basis[each] for each in np.flatnonzero(takes_part)]
            is_found = 0 < len(members) < MOST_COLUMNS and accept([*members, place])
            if not is_found:  # Columns that are nearly alike hide each other's part.
                fewest = _select_forward(column / spread, centred[:, :index], 2 * max(residual, EXACT))
                others = sorted(places[each] for each in fewest)
                is_found = bool(others) and others != members and accept([*others, place])
            if is_found:
                yield place
                continue
        if residual > EXACT and size < rows - SPARE_ROWS:
            orthonormal[size] = rest / residual
            inverse[:size, size], inverse[size, size] = -weights / residual, 1 / residual
            basis.append(place)


def _select_forward(target: Values, candidates: Values, most_residual: float) -> list[int]:
    """Add the column that explains most of what is left, until little is. Return none if that takes too many."""
    chosen: list[int] = []
    left = candidates / np.maximum(np.linalg.norm(candidates, axis=0), 1e-300)
    while len(chosen) < MOST_COLUMNS - 1:
        sizes = np.linalg.norm(left, axis=0)
        best = int(np.argmax(np.abs(target @ left) / np.where(sizes > EXACT, sizes, np.inf)))
        if sizes[best] <= EXACT:
            break
        chosen.append(best)
        direction = left[:, best] / sizes[best]
        target, left = target - direction * (direction @ target), left - np.outer(direction, direction @ left)
        if np.linalg.norm(target) <= most_residual:
            return chosen
    return []
