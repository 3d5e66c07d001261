"""How far a healthy value strays from its forecast. The variance is proportional noise plus counting noise."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import DUST, TINY, Flags, Floats
from ebbline_baselines.components import Component, Mean
from ebbline_baselines.periods import HOURS_A_DAY


class Spread(NamedTuple):
    """The variance of one period on the log scale, and the Box-Cox power that makes its errors symmetric."""

    variance: Floats
    power: Floats

    def z_score(self, error: Floats) -> Floats:
        return np.expm1(self.power * error) / (self.power * np.sqrt(self.variance))

    def error_at(self, z_score: Floats) -> Floats:
        return np.log(np.maximum(1 + z_score * self.power * np.sqrt(self.variance), DUST)) / self.power


class NoiseEstimate(NamedTuple):
    """The noise of one period with the usual number of rows, and the parts that it is made of."""

    share: Floats  # of the proportional noise that shows at this level: 0 at a value of zero, rising to 1
    relative: Floats  # the variance of proportional noise at a high level
    poisson: Floats  # the variance that counting alone would give
    counting: Floats  # the same, as this series has shown it
    pooled: Floats  # both kinds together, over all slots
    spread: Spread  # in this slot


def _beyond_chance(ratio: Floats) -> Floats:
    """Return a ratio of variances, believing of one below 1 only what luck would not explain."""
    return np.asarray(np.maximum(ratio, np.minimum(ratio * p.LUCK, 1)))


class Noise(Component):
    def __init__(self, settings: p.GrainSettings, unit: Floats, slices: Floats) -> None:
        """`unit` is the size of a 100% change on the log scale: 1, but for series modelled linearly."""
        count, memory = len(unit), settings.memory
        self._settings = settings
        self._prior = np.square(p.PRIOR_NOISE * unit)
        self._least_signal = p.LEAST_SIGNAL * np.square(unit)
        self._least_variance = np.square(settings.least_spread * unit)
        # Among many slices, one strays further by chance. This is Bonferroni's correction, for a normal tail.
        self._normal_widths = [np.sqrt(width**2 + 2 * np.log(slices)) for width in (p.BAND_BELOW, p.BAND_ABOVE)]
        self.proportional = Mean(count, memory, prior=0, prior_weight=0)
        # Counting noise, and all noise, as multiples of Poisson's variance.
        self.dispersion = Mean(count, memory, prior=1, prior_weight=p.DISPERSION_PRIOR)
        self.regularity = Mean(count, memory, prior=1, prior_weight=1)
        # The rest are variances as multiples of the predicted one, except for `tails`.
        groups = min(settings.cycle, 2 * HOURS_A_DAY)
        self.by_slot = Mean((groups, count), p.SLOT_MEMORY, prior=1, prior_weight=settings.slot_prior)
        self.sides = Mean((2, count), memory, prior=1, prior_weight=p.SIDE_PRIOR)
        self.tails = Mean((2, count), p.TAIL_MEMORY * memory, prior=0, prior_weight=p.SIDE_PRIOR)
        self.recent = np.ones(count)

    def _group(self, slot: int) -> int:
        """Return the row of `by_slot`: a weekday, or an hour of either a working day or the weekend."""
        per_day = self._settings.per_day
        if per_day == 1:
            return slot
        return slot % per_day * HOURS_A_DAY // per_day + HOURS_A_DAY * self._settings.is_weekend(slot)

    def estimate(self, slot: int, share: Floats, poisson: Floats, seen: Floats) -> NoiseEstimate:
        prior_weight = p.PRIOR_NOISE_WEIGHT / (1 + seen / self._settings.warm_up)
        total = self.proportional.total + prior_weight * self._prior
        relative = np.maximum(total / (self.proportional.weight + prior_weight), 0)
        # Poisson noise is the floor, unless the series has shown itself far more regular than that.
        regularity = (p.REGULARITY_MARGIN * self.regularity.value()).clip(p.MOST_REGULAR, 1)
        counting = poisson * np.maximum(self.dispersion.value(), 1) * np.where(share > p.REGULAR_FROM, regularity, 1)
        pooled = relative * share + counting
        variance = np.maximum(pooled * _beyond_chance(self.by_slot.value(self._group(slot))), counting)
        power = p.PROPORTIONAL_POWER + (p.COUNT_POWER - p.PROPORTIONAL_POWER) * np.minimum(poisson / variance, 1)
        return NoiseEstimate(share, relative, poisson, counting, pooled, Spread(variance, power))

    def normal_reach(self, deviation: Floats, levels: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """Return how far below and above two levels the band would reach if the errors were normal, and not skewed."""
        below, above = self._normal_widths
        return below * deviation * levels[0], above * deviation * levels[1]

    def widths(self, spread: Spread, seen: Floats) -> tuple[Floats, Floats]:
        """Return how many standard deviations the band reaches below and above."""
        settings = self._settings
        width = settings.width * (1 + p.YOUNG_PERIODS / np.maximum(seen - settings.warm_up, p.YOUNG_PERIODS))
        if settings.volatility:
            width *= np.sqrt(1 - settings.volatility + settings.volatility * self.recent)
            width *= np.sqrt(1 + self._least_variance / spread.variance)
        heavy_tails = 1 + p.TAIL_WEIGHT * np.maximum(self.tails.value() - p.NORMAL_TAIL, 0)
        below, above = np.sqrt(_beyond_chance(self.sides.value())) * heavy_tails
        return self._normal_widths[0] * width * below, self._normal_widths[1] * width * above

    def trust(self, noise: NoiseEstimate) -> Floats:
        """Return how much this period says about the level: little, where counting noise drowns it."""
        signal = (noise.relative + self._least_signal) * noise.share
        return (p.TRUST_GAIN * signal / (signal + noise.counting)).clip(p.LEAST_TRUST, 1)

    def learn(self, slot: int, noise: NoiseEstimate, z_score: Floats, activity: Floats, where: Flags) -> None:
        squared = np.minimum(np.square(z_score), p.NOISE_CLIP**2)
        variance = squared * noise.pooled
        # Each kind of noise is learned most from the periods in which it is the larger.
        signal = np.maximum(noise.relative, self._prior) * noise.share
        proportional_weight = where * np.square(signal / (signal + noise.counting))
        self.proportional.add((variance - noise.counting) / np.maximum(noise.share, TINY), proportional_weight)
        counting_weight = where * np.square(1 - noise.share)
        self.dispersion.add((variance - noise.relative * noise.share) / noise.poisson, counting_weight)
        self.regularity.add(squared * noise.spread.variance / noise.poisson, where & (activity > p.BUSY))

        is_active = where & (activity > p.ACTIVE)
        side = np.array([z_score < 0, z_score > 0])
        self.by_slot.add(squared * noise.spread.variance / noise.pooled, is_active, self._group(slot))
        self.sides.add(squared, is_active & side)
        self.tails.add(side * (np.abs(z_score).clip(p.TAIL_FROM, p.TAIL_TO) - p.TAIL_FROM), is_active)
        self.recent += is_active * (squared - self.recent) / self._settings.volatility_memory

    def restart(self, column: int, deviation: float) -> None:
        """Forget one series' noise, most of which a cadence has explained, and start from what is left."""
        for mean in (self.proportional, self.dispersion, self.regularity, self.by_slot, self.sides, self.tails):
            mean.forget(column)
        self.proportional.total[column] = p.RESTART_PERIODS * deviation**2
        self.proportional.weight[column] = p.RESTART_PERIODS
        self.recent[column] = 1
