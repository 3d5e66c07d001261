"""Ranks a deviation against the largest that its series has shown so far."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component
from ebbline_baselines.parameters import GrainSettings

JUST_ABOVE = 1.001


class RunningMaximum(Component):
    def __init__(self, profile: GrainSettings, count: int) -> None:
        self.fading = 0.5 ** (1 / profile.record_memory)
        self.largest = np.zeros((2, count))  # below the expected value, and above it

    def score(self, error: Floats, distance: Floats, outside: Flags) -> Floats:
        """Up to 1 inside the band, by the distance. Outside it, the more the rarer such an error is in this series.

        So a series' usual bursts, and the tail of an event whose start was as large, rank low.
        """
        inside = np.minimum(distance, 1)
        if not outside.any():
            return inside
        size = np.abs(error)
        record = np.maximum(np.where(error < 0, *self.largest), size / np.maximum(np.square(distance), 1))
        rarity = np.minimum(size / np.maximum(record, 1e-300), 30)
        return np.where(outside, JUST_ABOVE + np.square(rarity), inside)

    def learn(self, error: Floats, counted: Flags) -> None:
        self.largest *= self.fading
        signed = np.where(counted, error, 0)
        np.maximum(self.largest, [-signed, signed], out=self.largest)
