"""What sets the increase of a total apart from other series: it can be made up for, and it can be negative."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import Band
from ebbline_baselines.components import Component
from ebbline_baselines.grid import ScaledRow


class Totals(Component):
    def __init__(self, is_increase: Flags) -> None:
        self._is_increase = is_increase
        self._has_totals = bool(is_increase.any())
        self.shortfall = np.zeros(len(is_increase))  # what it has failed to gain; negative where it gained too much

    def widen(self, band: Band, value: Floats) -> Band:
        """Let a total make up for its shortfall, and let one that grows erratically lose a little."""
        if not self._has_totals:
            return band
        is_erratic = self._is_increase & (band.lower < p.ERRATIC_BELOW * band.low_level)
        mirrored = band.low_level + band.high_level - band.upper
        lower = np.where(is_erratic, np.minimum(band.lower, mirrored), band.lower)
        less = np.minimum(self.shortfall, 0) * ((value < lower) & (value < 0))
        more = np.maximum(self.shortfall, 0) * (value > band.upper)
        return Band(band.centre, band.low_level + less, band.high_level + more, lower + less, band.upper + more)

    def may_fall(self, band: Band) -> Flags:
        return self._is_increase & (band.lower < 0)

    def learn(self, sample: ScaledRow, expected: Floats, is_wrong: Flags, is_typical: Flags) -> None:
        if not self._has_totals:
            return
        short = np.nan_to_num(expected - sample.value) * (self._is_increase & sample.is_ready)
        makes_up = ~is_typical & (short * self.shortfall < 0)
        left = np.where(np.abs(short) < np.abs(self.shortfall), self.shortfall + short, 0)
        otherwise = np.where(is_wrong, self.shortfall + short, self.shortfall * (1 - p.SHORTFALL_DECAY))
        self.shortfall = np.where(makes_up, left, otherwise)
