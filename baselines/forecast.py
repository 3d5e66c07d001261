"""The expected value: a few exponential smoothers on the log scale, weighted by their recent errors."""

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.profiles import Profile

SHARPNESS = 8  # how strongly the best smoother is preferred


class Forecaster:
    def __init__(self, profile: Profile, first_value: Floats) -> None:
        self.profile = profile
        self.level_rate, self.season_rate, self.carry_rate = np.array(profile.smoothers).T[:, :, None]
        self.seasonal = self.season_rate > 0
        shape = (len(profile.smoothers), len(first_value))
        self.level = np.broadcast_to(first_value, shape).copy()
        self.season = np.zeros((profile.cycle, *shape))
        self.carry = np.zeros(shape)
        self.loss = np.full(shape, 1e-9)
        self.weights = np.zeros(shape)
        self.each = np.zeros(shape)
        self.seen = np.zeros(shape[1])
        self.seen_in_slot = np.zeros((profile.cycle, shape[1]))

    def predict(self, slot: int) -> Floats:
        self.weights = self.loss.min(axis=0) / self.loss
        for _ in range(SHARPNESS.bit_length() - 1):  # repeated squaring is several times quicker than a power
            self.weights *= self.weights
        self.weights /= self.weights.sum(axis=0)
        self.each = self.level + self.season[slot] + self.carry
        return self.blend(self.each)

    def blend(self, parts: Floats) -> Floats:
        blended: Floats = (self.weights * parts).sum(axis=-2)
        return blended

    def learn(self, slot: int, observed: Floats, spread: Floats, trust: Floats, learn: Flags) -> None:
        """Move towards the observation, by a clipped error so that no single period decides."""
        known = self.seen_in_slot[slot] > 0
        self.seen_in_slot[slot] += learn
        self.seen += learn
        error = observed - self.each
        memory = 40 * min(self.profile.per_day, 6)
        self.loss += (learn & known) * (np.minimum(np.square(error / spread), 9) + 1e-3 - self.loss / memory)

        limit = spread * np.where(self.seen_in_slot[slot] > 2, self.profile.clip, np.where(known, 4, 1e9))
        low, high = np.minimum(self.carry, 0) - limit, np.maximum(self.carry, 0) + limit
        deviation = np.minimum(np.maximum(error + self.carry, low), high) * learn
        # Until the smoothing rates take over, each term is the plain mean of what it has seen.
        rate = np.maximum(self.level_rate * (trust * known), ~self.seasonal / np.maximum(self.seen, 1))
        season_rate = np.maximum(self.season_rate, self.seasonal / np.maximum(self.seen_in_slot[slot], 1))
        self.level += rate * deviation
        self.season[slot] += season_rate * (1 - rate) * deviation
        reach = spread * self.profile.clip * (5 if self.profile.continuation else 1)
        lasting = (np.minimum(np.maximum(error, -reach), reach) + self.carry) * (1 - rate)
        self.carry = self.carry_rate * (self.carry + (lasting - self.carry) * (trust * (learn & known)))
