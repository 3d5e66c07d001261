"""How far a healthy value strays from its forecast: counting noise, proportional noise and the tails."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.components import Component, Mean
from ebbline_baselines.parameters import GrainSettings

# In standard deviations. Bursts are commoner in healthy data than dips, so the upper side is wider.
BELOW, ABOVE = 4.1, 4.6
PRIOR_SPREAD = 0.1
CLIP = 2.85
LUCK = 1.25  # a part of the noise may look this much smaller than it is
COUNTED_POWER = 2 / 3
TAIL_FROM, TAIL_TO, NORMAL_TAIL, TAIL_WEIGHT = 2.5, 5.0, 0.01, 3.0


class NoiseEstimate(NamedTuple):
    """The noise of one period on the log scale, and the power that makes it symmetric."""

    variance: Floats
    power: Floats

    def score(self, error: Floats) -> Floats:
        return np.expm1(self.power * error) / (self.power * np.sqrt(self.variance))

    def error_at(self, score: Floats) -> Floats:
        return np.log(np.maximum(1 + score * self.power * np.sqrt(self.variance), 1e-30)) / self.power


def _beyond_chance(ratio: Floats) -> Floats:
    """A variance as a multiple of the usual one. Where it is smaller, only what luck would not explain is believed."""
    believed: Floats = np.maximum(ratio, np.minimum(ratio * LUCK, 1))
    return believed


class Noise(Component):
    def __init__(self, profile: GrainSettings, unit: Floats, slices: Floats) -> None:
        """`unit` is the size of a 100% change on the log scale: 1, but for series modelled linearly."""
        count, memory = len(unit), profile.memory
        self.profile, self._unit = profile, unit
        # Among many slices, one strays further by chance.
        self._sides = [np.sqrt(side**2 + 2 * np.log(slices)) for side in (BELOW, ABOVE)]
        self.proportional = Mean(count, memory, 0, 0)
        self.dispersion = Mean(count, memory, 1, 3)
        self.regularity = Mean(count, memory, 1, 1)
        self.by_slot = Mean((min(profile.cycle, 48), count), 60, 1, 10 if profile.per_day > 1 else 60)
        self.sides = Mean((2, count), memory, 1, 20)
        self.tails = Mean((2, count), 3 * memory, 0, 20)
        self.recent = np.ones(count)

    def _group(self, slot: int) -> int:
        """An hour of the day has one spread on working days, and another at the weekend."""
        day, time = divmod(slot, per_day := self.profile.per_day)
        return time * 24 // per_day + 24 * (day >= 5) if per_day > 1 else slot

    @property
    def floor(self) -> Floats:
        """The counting noise in the last prediction."""
        return self._floor

    @property
    def share(self) -> Floats:
        return self._share

    @property
    def deviation(self) -> Floats:
        deviation: Floats = np.sqrt(self._pooled)
        return deviation

    def predict(self, slot: int, share: Floats, counting: Floats, seen: Floats) -> NoiseEstimate:
        """`share` scales proportional noise near zero; `counting` is the variance of a Poisson count."""
        prior_weight = 2 / (1 + seen / self.profile.warm_up)
        pooled = self.proportional.total + prior_weight * np.square(PRIOR_SPREAD * self._unit)
        self._relative = np.maximum(pooled / (self.proportional.weight + prior_weight), 0)
        self._share, self._counting = share, counting
        # Poisson noise is the floor, unless the series has shown itself far more regular than that.
        regular = np.clip(4 * self.regularity.value(), 0.1, 1)
        self._floor = counting * np.maximum(self.dispersion.value(), 1) * np.where(share > 0.5, regular, 1)
        self._pooled = self._relative * share + self._floor
        variance = np.maximum(self._pooled * _beyond_chance(self.by_slot.value(self._group(slot))), self._floor)
        # Counts are symmetric at the power 2/3, and proportional noise close to the logarithm.
        return NoiseEstimate(variance, 0.1 + (COUNTED_POWER - 0.1) * np.minimum(counting / variance, 1))

    def limits(self, spread: NoiseEstimate, seen: Floats) -> tuple[Floats, Floats]:
        """The scores at which the band ends, below and above."""
        profile = self.profile
        width = profile.width * (1 + 2 / np.maximum(seen - profile.warm_up, 2))
        if profile.turbulence:
            width *= np.sqrt(1 - profile.turbulence + profile.turbulence * self.recent)
            width *= np.sqrt(1 + np.square(profile.least_spread * self._unit) / spread.variance)
        shape = np.sqrt(_beyond_chance(self.sides.value())) * (
            1 + TAIL_WEIGHT * np.maximum(self.tails.value() - NORMAL_TAIL, 0)
        )
        return self._sides[0] * width * shape[0], self._sides[1] * width * shape[1]

    def trust(self) -> Floats:
        """How much this period says about the level: little, where counting noise drowns it."""
        signal = (self._relative + 0.003 * np.square(self._unit)) * self._share
        trust: Floats = np.clip(3 * signal / (signal + self._floor), 0.2, 1)
        return trust

    def learn(self, slot: int, spread: NoiseEstimate, score: Floats, activity: Floats, learn: Flags) -> None:
        """`activity` is the expected value in units of the log offset: near 0 for an idle period."""
        squared = np.minimum(np.square(score), CLIP**2)
        error = squared * self._pooled
        signal = np.maximum(self._relative, 0.01 * np.square(self._unit)) * self._share
        self.proportional.add(
            (error - self._floor) / np.maximum(self._share, 1e-9), learn * np.square(signal / (signal + self._floor))
        )
        sparse = learn * np.square(1 - self._share) * np.minimum(0.1 + 4 * activity, 1)
        self.dispersion.add((error - self._relative * self._share) / self._counting, sparse)
        self.regularity.add(squared * spread.variance / self._counting, learn & (activity > 2))

        active = learn & (activity > 0.5)
        self.by_slot.add(squared * spread.variance / self._pooled, active, self._group(slot))
        side = np.stack([score < 0, score > 0])
        self.sides.add(squared, active & side)
        self.tails.add(side * (np.clip(np.abs(score), TAIL_FROM, TAIL_TO) - TAIL_FROM), active)
        self.recent += active * (squared - self.recent) / self.profile.turbulence_memory

    def restart(self, column: int, deviation: float) -> None:
        """What was taken for noise has been explained, and this much is left."""
        for mean in (self.proportional, self.dispersion, self.regularity, self.by_slot, self.sides, self.tails):
            mean.forget(column)
        self.proportional.total[column], self.proportional.weight[column], self.recent[column] = 5 * deviation**2, 5, 1
