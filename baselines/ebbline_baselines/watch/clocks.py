"""Tells when a day's rows have their usual pattern over the hours, but some hours early or late."""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Floats
from ebbline_baselines.periods import HOURS_A_DAY


def clock_offset(shares: Floats, usual: Floats) -> int | None:
    """Return the hours by which the clock is ahead, if turning the usual shares by them explains most of the change."""
    turned = np.stack([np.roll(usual, hours) for hours in range(HOURS_A_DAY)])
    distances = np.square(np.sqrt(turned) - np.sqrt(shares)).sum(axis=1)  # Hellinger's, which allows empty hours
    best = int(distances.argmin())
    offset = best if best <= HOURS_A_DAY // 2 else best - HOURS_A_DAY
    # An offset of one hour is summer time.
    return offset if abs(offset) > 1 and distances[best] < p.CLOCK_LEAVES * distances[0] else None
