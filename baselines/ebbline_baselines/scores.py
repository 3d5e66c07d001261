"""Measures a deviation against the largest that its series has shown so far, for the band and for the score."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import DUST, Flags, Floats
from ebbline_baselines.bands import Band
from ebbline_baselines.components import Component, Mean
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.scale import Scale

LEAST_FLOAT = np.finfo(float).tiny


def relative_distance(log: Floats, scale: Scale, reference: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the distance from the reference, as a multiple of the way to the edge on that side; 0 with no edge."""
    start = scale.log(reference)
    distance = log - start
    to_edge = scale.log(np.where(distance < 0, lower, upper)) - start
    return np.fmax(np.abs(distance) / np.maximum(np.abs(to_edge), DUST), 0)


class RunningMaximum(Component):
    """The largest deviation below and the largest above, both decaying."""

    def __init__(self, half_life: int, count: int) -> None:
        self._decay = 0.5 ** (1 / half_life)
        self.largest = np.zeros((2, count))

    def multiple(self, deviation: Floats) -> Floats:
        """Return a deviation over the largest on its side."""
        largest = np.where(deviation < 0, *self.largest)
        return np.asarray(np.abs(deviation) / np.maximum(largest, np.maximum(DUST * np.abs(deviation), LEAST_FLOAT)))

    def learn(self, deviation: Floats, where: Flags) -> None:
        self.largest *= self._decay
        signed = np.where(where, deviation, 0)
        np.maximum(self.largest, [-signed, signed], out=self.largest)


class Extremes(Component):
    """A series' largest errors and, where periods are short enough to give many, its highest and lowest values."""

    def __init__(self, settings: p.GrainSettings, count: int) -> None:
        self._trims_after = settings.trims_after
        self.errors = RunningMaximum(settings.maximum_half_life, count)
        self.mean = Mean(count, settings.maximum_half_life, prior=0, prior_weight=DUST)
        self.from_mean = RunningMaximum(settings.maximum_half_life, count)

    def trim(self, band: Band, least_reach: tuple[Floats, Floats], where: Flags) -> Band:
        """Pull each edge in to the series' extremes, but no nearer than `least_reach`.

        Bursts make the noise on the log scale so wide that the band would hold values far beyond any that were seen.
        """
        mean = self.mean.value()
        below = np.minimum(self.errors.largest[0], band.low_level - mean + self.from_mean.largest[0])
        above = np.minimum(self.errors.largest[1], mean + self.from_mean.largest[1] - band.high_level)
        lower = np.maximum(band.lower, band.low_level - np.maximum(below, least_reach[0]))
        upper = np.minimum(band.upper, band.high_level + np.maximum(above, least_reach[1]))
        return band._replace(lower=np.where(where, lower, band.lower), upper=np.where(where, upper, band.upper))

    def score(self, sample: ScaledRow, error: Floats, distance: Floats, is_outside: Flags) -> Floats:
        """Return the distance, up to 1, inside the band. Outside it, return more the rarer such a value is.

        So a series' usual bursts, and the tail of an event whose start was as large, rank low.
        """
        inside = np.minimum(distance, 1)
        if not is_outside.any():
            return inside
        rarity = self.errors.multiple(error)
        if self._trims_after:
            rarity = np.fmax(rarity, self.from_mean.multiple(sample.value - self.mean.value()))
        rarity = np.minimum(rarity, np.clip(np.square(distance), 1, p.MOST_RARITY))
        return np.where(is_outside, p.LEAST_FAILING_SCORE + np.square(rarity), inside)

    def learn(self, sample: ScaledRow, error: Floats, was_predicted: Flags) -> None:
        self.errors.learn(error, sample.is_measured & was_predicted)
        if self._trims_after:
            self.mean.add(np.where(sample.is_measured, sample.value, 0), sample.is_measured)
            self.from_mean.learn(sample.value - self.mean.value(), sample.is_measured)
