"""Follows each flaw or large change until the rows show that it has ended, so that it is not learned bit by bit."""

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.faults import FOLLOWS

RECOVERED = 14.0  # twice the log of odds of about 1,000 to 1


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

    def weigh(self, for_recovery: Floats, measured: Flags, fired: Flags) -> Flags:
        """Take a period's evidence, and return the signals in which it is more like a lasting fault than like usual."""
        self.evidence = np.where(fired, 0, np.maximum(self.evidence + np.where(measured, for_recovery, 0), 0))
        self.failures *= self.evidence < RECOVERED
        return self.has_lasted & measured & (for_recovery < 0)

    def follow(self, failing: Flags, value: Floats, accepted: Flags) -> None:
        self.value = np.where(
            failing, np.where(self.goes_on, self.value + FOLLOWS * (value - self.value), value), self.value
        )
        self.failures = (self.failures + failing) * ~accepted
        self.evidence *= self.goes_on
