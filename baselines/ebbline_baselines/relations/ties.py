"""Finds the totals that two tables share, period by period: equal, or in a steady ratio."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ebbline_baselines.relations.sample import Values, rounded_up, significant

LEAST_PERIODS = 10  # in which both totals are known, and not 0
CLOSEST = 30  # the candidates that are fitted for each total
LEAST_COSINE = 1 - 1e-5  # which totals reach that are within LOOSEST of a multiple
AT_ONCE = 50  # totals that are compared with all others
FLOAT_DUST = 1e-9  # relative
SINGLE_DUST = 1e-5  # of a sum of floats of single precision
DEVIATIONS, OVER_WORST = 6, 2  # A tolerance is at least so many sd, and so many times the worst period so far.
LOOSEST_RELATED, LOOSEST = 0.1, 0.02  # tolerances: of counts in tables that lineage relates, and of any other totals
VARIES_BY = 5  # times the tolerance, that unrelated totals must vary beyond their weekly pattern
LEAST_SURPRISES = 6  # the different changes from a week to the next, in unrelated totals
MOST_DIGITS = 4  # of a ratio


class TieFit(NamedTuple):
    ratio: Decimal
    tolerance: Decimal  # a share of the expected total; 0 if they are equal but for floats


class TotalsIndex:
    """Many series of totals on one axis of periods, with NaN where one is not known."""

    def __init__(self, series: Sequence[Values]) -> None:
        matrix = np.array(series)
        self._known = np.isfinite(matrix).astype(float)
        self._values = np.nan_to_num(matrix)
        self._squares = self._values**2

    def closest(self, series: Sequence[Values]) -> Iterator[list[int]]:
        """For each of these, yield the places of those that are most nearly a multiple of it."""
        for start in range(0, len(series), AT_ONCE):
            asked = TotalsIndex(series[start : start + AT_ONCE])
            squared_norms = (asked._squares @ self._known.T) * (asked._known @ self._squares.T)
            for row in (asked._values @ self._values.T) ** 2 / np.maximum(squared_norms, 1e-300):
                near = np.flatnonzero(row >= LEAST_COSINE**2)
                yield near[np.argsort(-row[near].round(12), kind="stable")][:CLOSEST].tolist()


def fit_tie(here: Values, there: Values, week: int, are_related: bool, are_counts: bool) -> TieFit | None:
    """Fit a ratio on the older half of the periods, and return it if it holds on all, and could not by chance."""
    known = np.isfinite(here) & np.isfinite(there) & ((here != 0) | (there != 0))
    ours, theirs = here[known], there[known]
    if len(ours) < LEAST_PERIODS or not (ours.all() and theirs.all()):
        return None
    fitted = float(np.median((ours / theirs)[: len(ours) // 2]))
    ratios = [significant(fitted, digits) for digits in range(1, MOST_DIGITS + 1)]
    tolerances = [_tolerance(ours / (float(ratio) * theirs) - 1) for ratio in ratios]
    ratio, tolerance = next(pair for pair in zip(ratios, tolerances, strict=True) if pair[1] <= 1.2 * min(tolerances))
    if tolerance > (LOOSEST_RELATED if are_related and are_counts else LOOSEST):
        return None
    if ratio != 1 and len(np.unique(theirs)) < LEAST_SURPRISES:  # Any two constants are in a steady ratio.
        return None
    if not are_related and not _is_surprising(np.where(known, there, np.nan), week, tolerance):
        return None
    return TieFit(ratio, rounded_up(tolerance) if tolerance else Decimal(0))


def _tolerance(deviations: Values) -> float:
    worst = float(np.abs(deviations).max())
    if worst <= FLOAT_DUST:
        return 0.0
    return max(OVER_WORST * worst, DEVIATIONS * float(np.sqrt(np.mean(deviations**2))), SINGLE_DUST)


def _is_surprising(totals: Values, week: int, tolerance: float) -> bool:
    """Say whether totals vary by more than a pattern and a trend, which unrelated tables may well share."""
    lag = week if len(totals) >= 2 * week + LEAST_PERIODS else 1
    changes = (totals[lag:] - totals[:-lag]) / np.nanmean(np.abs(totals))
    changes = changes[np.isfinite(changes)]
    if len(np.unique(changes.round(9))) < LEAST_SURPRISES:
        return False
    return bool(np.median(np.abs(changes - np.median(changes))) > VARIES_BY * tolerance)


def follows_from(totals: Values, others: Sequence[Values]) -> bool:
    """Say whether totals are a linear combination of others, so that a tie of them would add nothing."""
    matrix = np.column_stack([*others, totals])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    if not others or len(matrix) <= len(others):
        return False
    matrix = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    weights = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1], rcond=None)[0]
    return bool(np.linalg.norm(matrix[:, :-1] @ weights - matrix[:, -1]) < SINGLE_DUST)
