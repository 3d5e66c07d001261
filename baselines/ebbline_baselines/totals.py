"""What sets the increase of a total apart from other series: it can be made up for, and it can be negative."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import LogBand
from ebbline_baselines.components import Component
from ebbline_baselines.grid import GridRow

ERRATIC_BELOW = 0.1  # of the expected increase
FORGIVEN = 0.02  # of what is owed, in each usual period


class Totals(Component):
    def __init__(self, is_increase: Flags) -> None:
        self._is_increase, self._any = is_increase, bool(is_increase.any())
        self.owed = np.zeros(len(is_increase))  # what it has failed to gain; negative where it gained too much

    def allow(self, sample: GridRow, band: LogBand) -> LogBand:
        if not self._any:
            return band
        # One that grows erratically may also lose a little.
        erratic = self._is_increase & (band.lower < ERRATIC_BELOW * band.low_level)
        lower = np.where(erratic, np.minimum(band.lower, band.low_level + band.high_level - band.upper), band.lower)
        less = np.minimum(self.owed, 0) * ((sample.value < lower) & (sample.value < 0))
        more = np.maximum(self.owed, 0) * (sample.value > band.upper)
        return LogBand(band.centre, band.low_level + less, band.high_level + more, lower + less, band.upper + more)

    def may_fall(self, band: LogBand) -> Flags:
        return self._is_increase & (band.lower < 0)

    def learn(self, sample: GridRow, expected: Floats, is_wrong: Flags, is_usual: Flags) -> None:
        if self._any:
            short = np.nan_to_num(expected - sample.value) * (self._is_increase & sample.ready)
            repaid = ~is_usual & (short * self.owed < 0)
            left = np.where(np.abs(short) < np.abs(self.owed), self.owed + short, 0)
            self.owed = np.where(repaid, left, np.where(is_wrong, self.owed + short, self.owed * (1 - FORGIVEN)))
