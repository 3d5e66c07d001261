"""Scores a deviation, by its distance and by the largest that its series has shown so far."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import DUST, Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.scale import Scale


def relative_distance(log: Floats, scale: Scale, reference: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the distance from the reference, as a multiple of the way to the edge on that side; 0 with no edge."""
    start = scale.log(reference)
    distance = log - start
    to_edge = scale.log(np.where(distance < 0, lower, upper)) - start
    return np.fmax(np.abs(distance) / np.maximum(np.abs(to_edge), DUST), 0)


class RunningMaximum(Component):
    """The largest error below the expected value and the largest above it, both decaying."""

    def __init__(self, settings: p.GrainSettings, count: int) -> None:
        self._decay = 0.5 ** (1 / settings.maximum_half_life)
        self.largest = np.zeros((2, count))

    def score(self, error: Floats, distance: Floats, is_outside: Flags) -> Floats:
        """Return the distance, up to 1, inside the band. Outside it, return more the rarer such an error is.

        So a series' usual bursts, and the tail of an event whose start was as large, rank low.
        """
        inside = np.minimum(distance, 1)
        if not is_outside.any():
            return inside
        size = np.abs(error)
        largest = np.maximum(np.where(error < 0, *self.largest), size / np.maximum(np.square(distance), 1))
        rarity = np.minimum(size / np.maximum(largest, np.finfo(float).tiny), p.MOST_RARITY)
        return np.where(is_outside, p.LEAST_FAILING_SCORE + np.square(rarity), inside)

    def learn(self, error: Floats, where: Flags) -> None:
        self.largest *= self._decay
        signed = np.where(where, error, 0)
        np.maximum(self.largest, [-signed, signed], out=self.largest)
