"""Follows each flaw or large change until the rows show that it has ended, so that it is not learned bit by bit."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats


class SignalFaults:
    """Page's cumulative sum of the evidence for a signal's usual value, against its value in the fault."""

    def __init__(self, count: int) -> None:
        self.value, self.failures, self.evidence = np.zeros((3, count))

    @property
    def goes_on(self) -> Flags:
        return self.failures > 0

    @property
    def has_lasted(self) -> Flags:
        return self.failures > 1

    def weigh(self, for_recovery: Floats, is_measured: Flags, fired: Flags) -> Flags:
        """Take a period's evidence, and return the signals in which it is more like a lasting fault than like usual."""
        self.evidence = np.where(fired, 0, np.maximum(self.evidence + np.where(is_measured, for_recovery, 0), 0))
        self.failures *= self.evidence < p.RECOVERED
        return self.has_lasted & is_measured & (for_recovery < 0)

    def follow(self, value: Floats, is_failing: Flags, is_accepted: Flags) -> None:
        smoothed = np.where(self.goes_on, self.value + p.FAULT_SMOOTHING * (value - self.value), value)
        self.value = np.where(is_failing & ~is_accepted, smoothed, self.value)
        self.failures = (self.failures + is_failing) * ~is_accepted
        self.evidence *= self.goes_on
