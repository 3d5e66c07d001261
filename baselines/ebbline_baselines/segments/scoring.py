"""Scores segments against the rest of the rows, by Kulldorff's scan statistic.

Each array of totals has a row for each period, of which the judged one is the first, and a column for each segment.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import TINY, Floats
from ebbline_baselines.segments.terms import AggregateKind, Contribution


class Contributions(NamedTuple):
    """A `Contribution` for each of several segments."""

    found: Floats
    expected: Floats
    weight: Floats

    @property
    def change(self) -> Floats:
        return self.found - self.expected

    @property
    def density(self) -> Floats:
        return self.change / np.maximum(self.weight, TINY)

    def at(self, place: int) -> Contribution:
        return Contribution(*(float(field[place]) for field in self))


class SegmentModel:
    """What is expected of any part of a table, and how surprising a part is."""

    def __init__(self, kind: AggregateKind, totals: Floats, weights: Floats, is_exact: bool) -> None:
        """`totals` and `weights` are of all the cells."""
        self.kind = kind
        self._is_additive = kind in ("rows", "sum")
        self._is_counted = kind != "mean" and bool((totals >= 0).all())
        self._is_rate = not self._is_additive and self._is_counted and bool((totals <= weights).all())
        total, weight = totals.sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True)
        self._overall = float(np.median(total[1:] / np.maximum(weight[1:], TINY)))
        self.whole = self.contributions(total, weight).at(0)
        self._exact_noise = abs(self.whole.change) / max(float(weight[0, 0]), 1) if is_exact else None

    @property
    def growth(self) -> float:
        """The factor by which noise has grown, if the whole has grown evenly. For counts it is the root."""
        factor = abs(self.whole.found / self.whole.expected) if self.whole.expected else 1
        if self.kind in ("share", "mean") or factor <= 1:
            return 1
        return math.sqrt(factor) if self.kind == "rows" or self._is_rate else factor

    def contributions(self, totals: Floats, weights: Floats) -> Contributions:
        found = totals[0]
        if self._is_additive:
            usual = np.median(totals[1:], axis=0)
            return Contributions(found, usual, np.where(usual, np.abs(usual), np.abs(found) * p.NEW_SEGMENT_WEIGHT))
        return Contributions(found, self._usual_rate(totals, weights) * weights[0], weights[0])

    def _usual_rate(self, totals: Floats, weights: Floats) -> Floats:
        """Return each segment's earlier rate. One that had few rows is expected to be much like the rest."""
        rates = (totals[1:] + p.SEGMENT_PRIOR * self._overall) / (weights[1:] + p.SEGMENT_PRIOR)
        return np.asarray(np.median(rates, axis=0))

    def noise(self, totals: Floats, weights: Floats) -> float:
        """Return the variance that a unit of weight has by chance, from the earlier periods of these segments."""
        if self._exact_noise is not None:
            return self._exact_noise
        if self.kind == "share":
            rate = min(max(self.whole.found, self.whole.expected) / max(self.whole.weight, 1), p.NEARLY_ALL)
            return rate * (1 - rate)
        if self._is_additive:
            usual = np.median(totals[1:], axis=0)
            errors, scale = totals[1:] - usual, np.broadcast_to(np.abs(usual), totals[1:].shape)
        else:
            errors, scale = totals[1:] - self._usual_rate(totals, weights) * weights[1:], weights[1:]
        squares = np.square(errors[scale > 0]) / scale[scale > 0]
        if self.kind == "rows":
            return max(p.MEAN_OVER_MEDIAN * float(np.median(squares)) if len(squares) else 0, 1)
        # These periods lie nearer to their own median than a new one will.
        for_new_period = (len(errors) + 1) / max(len(errors) - 1, 1)
        return for_new_period * float(squares.mean()) if len(squares) else 0

    def clarity(self, part: Contributions, rest: Contributions, noise: float) -> Floats:
        """Return the standard deviations by which each part has gone further than the rest in the whole's direction."""
        difference = np.sign(self.whole.change) * (part.density - rest.density)
        clarity = difference / np.sqrt(max(noise, TINY * TINY) * _reciprocals(part, rest))
        # A few rows are far from normal, and the likelihood ratio knows that.
        if self.kind == "share":
            clarity = np.minimum(clarity, np.sqrt(2 * np.abs(self.score(part, rest))))
        elif self.kind == "rows" and self._exact_noise is not None:
            differing = [(np.abs(side.change), side.weight) for side in (part, rest)]
            clarity = np.minimum(clarity, np.sqrt(2 * np.abs(_poisson_ratio(differing))))
        return np.asarray(clarity)

    def score(self, part: Contributions, rest: Contributions) -> Floats:
        """Return the log-likelihood ratio, up to a factor, of a change of its own in each part against one in all."""
        if not self._is_counted:
            return np.asarray(np.square(part.density - rest.density) / _reciprocals(part, rest))
        least = p.LEAST_EXPECTED * max(self.whole.found, self.whole.expected) / self.whole.weight
        sides = [(side.found, np.maximum(side.expected, least * side.weight)) for side in (part, rest)]
        if not self._is_rate:
            return _poisson_ratio(sides)
        others = [  # A rate is also told by the rows that it leaves out.
            (side.weight - side.found, np.maximum(side.weight - side.expected, p.LEAST_EXPECTED * side.weight))
            for side in (part, rest)
        ]
        return np.asarray(_poisson_ratio(sides) + _poisson_ratio(others))


def _reciprocals(part: Contributions, rest: Contributions) -> Floats:
    return 1 / np.maximum(part.weight, TINY) + 1 / np.maximum(rest.weight, TINY)


def _poisson_ratio(sides: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Take a part's and the rest's counts, each as found and as expected."""
    (inside, inside_due), (outside, outside_due) = sides

    def term(found: Floats, expected: Floats) -> Floats:
        return np.asarray(found * np.log(np.maximum(found, TINY) / np.maximum(expected, TINY)))

    return term(inside, inside_due) + term(outside, outside_due) - term(inside + outside, inside_due + outside_due)
