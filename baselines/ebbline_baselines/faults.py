"""Follows a fault that only a repair or a verdict may end, so that the baseline does not come to accept it."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import LogBand
from ebbline_baselines.components import Component
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import Grid, GridRow
from ebbline_baselines.scale import Scale
from ebbline_baselines.terms import LARGE, FeedbackLabel

DISTINCT = 2.0  # standard deviations between a fault's level and the usual one, for a period to tell them apart
FOLLOWS = 0.3  # the share of the way to each new error that a fault's size moves


def is_large(value: Floats, usual: Floats) -> Flags:
    """About halved or doubled, or worse."""
    sign = np.where(usual < 0, -1, 1)
    return ~((sign * value * LARGE > sign * usual) & (sign * value < sign * usual * LARGE))


class LastingFaults(Component):
    """Such a fault is a large change, or one of any size that a person has kept out of the baseline."""

    def __init__(self, profile: GrainSettings, grid: Grid) -> None:
        count = len(grid.specs)
        self.profile = profile
        adopts_before = np.array([spec.adopts_before for spec in grid.specs], float)
        self._watched_from = adopts_before - grid.starts  # as a step
        self.error = np.zeros(count)  # its size on the log scale; 0 where there is none
        self.failures = np.zeros(count)
        self.age = np.zeros(count)  # periods since it began
        self.idle = np.zeros(count)  # periods in a row that were too small to show it
        self.confirmed = np.zeros(count, bool)

    def is_watched(self, sample: GridRow) -> Flags:
        """Whether a person could be asked about this period."""
        return np.asarray(sample.step >= self._watched_from)

    @property
    def side(self) -> Floats:
        """-1 or 1 for a fault that has lasted, and otherwise 0."""
        return np.sign(self.error) * (self.failures >= max(self.profile.relevel_after // 3, 2))

    def would_show(self, activity: Floats, deviation: Floats) -> Flags:
        return np.asarray((activity > 2) & (np.abs(self.error) > DISTINCT * deviation))

    def narrow(self, band: LogBand, scale: Scale, would_show: Flags) -> LogBand:
        """A value that is nearer to the fault than to the usual level is more of the fault."""
        side, halfway = self.side * would_show, scale.value(band.centre + self.error / 2)
        lower = np.where(side < 0, np.maximum(band.lower, np.minimum(halfway, band.low_level)), band.lower)
        upper = np.where(side > 0, np.minimum(band.upper, np.maximum(halfway, band.high_level)), band.upper)
        return band._replace(lower=lower, upper=upper)

    def follow(self, sample: GridRow, error: Floats, failing: Flags, large: Flags, would_show: Flags) -> Flags:
        """Begin, extend or end each fault. Return the periods that a verdict on an earlier one keeps from teaching."""
        skipped: Flags = failing & (sample.lesson == FeedbackLabel.SKIP)
        if not (self.error.any() or large.any() or skipped.any()):
            return skipped
        self.idle = (self.idle + sample.measured) * ~failing
        recovered = sample.measured & ~failing & (would_show | (self.idle > max(self.profile.cycle / 2, 1)))
        accepted = (sample.lesson == FeedbackLabel.KEEP) | (sample.lesson == FeedbackLabel.NEW_NORMAL)
        self.end(recovered | accepted | (failing & (error * self.error < 0)))

        goes_on = skipped | (failing & ~accepted & (large | self.confirmed))
        size = np.where(self.error == 0, error, self.error + FOLLOWS * (error - self.error))
        self.error = np.where(goes_on, size, self.error)
        self.failures += goes_on
        self.age += self.error != 0
        self.confirmed |= skipped
        return np.asarray(goes_on & self.confirmed)

    def end(self, where: Flags) -> None:
        for state in (self.error, self.failures, self.age, self.confirmed):
            state[where] = 0
