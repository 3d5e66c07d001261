"""How far a healthy value strays from its forecast: counting noise, proportional noise and the tails."""

from typing import NamedTuple

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.profiles import Profile

# In standard deviations. Bursts are commoner in healthy data than dips, so the upper side is wider.
BELOW, ABOVE = 4.1, 4.6
PRIOR_SPREAD = 0.15
CLIP = 3.0
TAIL_FROM, TAIL_TO, NORMAL_TAIL, TAIL_WEIGHT = 2.0, 5.0, 0.01, 3.0


class Mean:
    """A weighted mean that forgets, pulled towards a prior while it has seen little."""

    def __init__(self, shape: int | tuple[int, ...], memory: float, prior: float, prior_weight: float) -> None:
        self.total, self.weight = np.zeros(shape), np.zeros(shape)
        self.memory, self.prior, self.prior_weight = memory, prior, prior_weight

    def value(self, row: int | slice = slice(None)) -> Floats:
        return (self.total[row] + self.prior * self.prior_weight) / (self.weight[row] + self.prior_weight)

    def add(self, value: Floats, weight: Floats | Flags, row: int | slice = slice(None)) -> None:
        kept = 1 - weight / self.memory
        self.total[row] = self.total[row] * kept + weight * value
        self.weight[row] = self.weight[row] * kept + weight


class Spread(NamedTuple):
    """The noise of one period on the log scale, and the power that makes it symmetric."""

    variance: Floats
    power: Floats

    def score(self, error: Floats) -> Floats:
        return np.expm1(self.power * error) / (self.power * np.sqrt(self.variance))

    def error_at(self, score: Floats) -> Floats:
        return np.log(np.maximum(1 + score * self.power * np.sqrt(self.variance), 1e-30)) / self.power


class Noise:
    def __init__(self, profile: Profile, unit: Floats) -> None:
        """`unit` is the size of a 100% change on the log scale: 1, but for series modelled linearly."""
        count, memory = len(unit), profile.memory
        self.profile, self.unit = profile, unit
        self.proportional = Mean(count, memory, 0, 0)
        self.dispersion = Mean(count, memory, 1, 3)
        self.regularity = Mean(count, memory, 1, 1)
        self.by_slot = Mean((min(profile.cycle, 48), count), 60, 1, 10 if profile.per_day > 1 else 30)
        self.sides = Mean((2, count), memory, 1, 20)
        self.tails = Mean((2, count), 3 * memory, 0, 20)
        self.recent = np.ones(count)

    def _group(self, slot: int) -> int:
        """Hours share a spread across working days, and across the weekend."""
        return slot % 24 + 24 * (slot >= 120) if self.profile.per_day > 1 else slot

    def predict(self, slot: int, share: Floats, counting: Floats, seen: Floats) -> Spread:
        """`share` scales proportional noise near zero; `counting` is the variance of a Poisson count."""
        prior_weight = 2 / (1 + seen / self.profile.cycle)
        pooled = self.proportional.total + prior_weight * np.square(PRIOR_SPREAD * self.unit)
        self.relative = np.maximum(pooled / (self.proportional.weight + prior_weight), 0)
        self.share, self.counting = share, counting
        # Poisson noise is the floor, unless the series has shown itself far more regular than that.
        regular = np.clip(4 * self.regularity.value(), 0.1, 1)
        self.floor = counting * np.maximum(self.dispersion.value(), 1) * np.where(share > 0.5, regular, 1)
        self.pooled = self.relative * share + self.floor
        variance = np.maximum(self.pooled * self.by_slot.value(self._group(slot)), self.floor)
        # Counts are symmetric at the power 2/3, and proportional noise close to the logarithm.
        return Spread(variance, 0.1 + (2 / 3 - 0.1) * np.minimum(counting / variance, 1))

    def limits(self, spread: Spread, seen: Floats) -> tuple[Floats, Floats]:
        """The scores at which the band ends, below and above."""
        profile = self.profile
        width = profile.width * (1 + 2 / np.maximum(seen - profile.cycle, 2))
        if profile.turbulence:
            width *= np.sqrt(1 - profile.turbulence + profile.turbulence * self.recent)
            width *= np.sqrt(1 + np.square(profile.least_spread * self.unit) / spread.variance)
        shape = np.sqrt(self.sides.value()) * (1 + TAIL_WEIGHT * np.maximum(self.tails.value() - NORMAL_TAIL, 0))
        return BELOW * width * shape[0], ABOVE * width * shape[1]

    def trust(self) -> Floats:
        """How much this period says about the level: little, where counting noise drowns it."""
        signal = (self.relative + 0.003 * np.square(self.unit)) * self.share
        trust: Floats = np.clip(3 * signal / (signal + self.floor), 0.2, 1)
        return trust

    def learn(self, slot: int, spread: Spread, score: Floats, activity: Floats, learn: Flags) -> None:
        """`activity` is the expected value in units of the log offset: near 0 for an idle period."""
        squared = np.minimum(np.square(score), CLIP**2)
        error = squared * self.pooled
        signal = np.maximum(self.relative, 0.01 * np.square(self.unit)) * self.share
        self.proportional.add(
            (error - self.floor) / np.maximum(self.share, 1e-9), learn * np.square(signal / (signal + self.floor))
        )
        sparse = learn * np.square(1 - self.share) * np.minimum(0.1 + 4 * activity, 1)
        self.dispersion.add((error - self.relative * self.share) / self.counting, sparse)
        self.regularity.add(squared * spread.variance / self.counting, learn & (activity > 2))

        active = learn & (activity > 0.5)
        self.by_slot.add(squared * spread.variance / self.pooled, active, self._group(slot))
        side = np.stack([score < 0, score > 0])
        self.sides.add(squared, active & side)
        self.tails.add(side * (np.clip(np.abs(score), TAIL_FROM, TAIL_TO) - TAIL_FROM), active)
        self.recent += active * (squared - self.recent) / 7
