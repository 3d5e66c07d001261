"""Learns how far a table's mix moves in ordinary life, which decides whether such a change is worth a warning."""

import math
from collections import deque

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.watch.deviations import Deviations


class MixTolerance:
    """The strongest change of mix in each recent period, and the changes that failed and went away again."""

    def __init__(self) -> None:
        self.strongest = deque[float](maxlen=p.TOLERANCE_MEMORY)
        self.precedents = deque[Floats | None](maxlen=p.TOLERANCE_MEMORY)  # deviances down and up, where a run ended
        self.of_run: Floats | None = None  # the same for the failures that go on
        self.has_fault = False  # among those

    @property
    def limit(self) -> float:
        """The strength that a healthy period's mix exceeds at the rate `MIX_ALARM_RATE`.

        History is too short to show so rare a value, so a Pareto tail is drawn through two quantiles.
        """
        if not self.strongest:
            return p.PRIOR_TOLERANCE
        common, rare = p.TAIL_SHARES
        start, end = np.maximum(np.quantile(self.strongest, [1 - common, 1 - rare]), p.LEAST_TAIL_START)
        fitted = start * (end / start) ** (math.log(common / p.MIX_ALARM_RATE) / math.log(common / rare))
        weight = len(self.strongest) / (len(self.strongest) + p.TOLERANCE_PRIOR)
        return float(np.clip(fitted**weight * p.PRIOR_TOLERANCE ** (1 - weight), 1, p.MOST_TOLERANCE))

    def allows(self, deviations: Deviations) -> bool:
        """Return whether all that fired is a change of mix, of a size that this table's own history makes usual."""
        fired = deviations.fired
        if not fired.any() or (fired & deviations.is_fault).any():
            return False
        is_allowed = deviations.strength <= self.limit
        for precedent in (each for each in self.precedents if each is not None):
            is_allowed |= (_by_side(deviations) <= p.RECORD_MARGIN**2 * precedent).all(axis=0)
        return bool(is_allowed[fired].all())

    def learn(self, deviations: Deviations, is_wrong: Flags) -> None:
        """Take a period. `is_wrong` marks the signals that are known to be at fault, which are no part of its life."""
        fired, ended = deviations.fired, None
        self.has_fault |= bool((fired & is_wrong).any())
        if self.of_run is None and not self.has_fault:  # A change that lasts counts once.
            self.strongest.append(float(np.max(deviations.strength, where=~deviations.is_fault, initial=0)))
        if fired.any():
            self.of_run = np.maximum(_by_side(deviations), 0 if self.of_run is None else self.of_run)
        else:
            ended = None if self.has_fault else self.of_run
            self.of_run, self.has_fault = None, False
        self.precedents.append(ended)


def _by_side(deviations: Deviations) -> Floats:
    rises = deviations.value > deviations.expected
    return np.asarray(deviations.deviance * np.stack([~rises, rises]))
