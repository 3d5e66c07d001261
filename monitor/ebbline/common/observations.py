"""What a metric's history keeps of one reading, and its baseline learns from.

Each kind has a `value`, which is the store's column of that name. It differs whenever the observation does.
"""

import math
from typing import NamedTuple, Self

from ebbline_baselines.watch.terms import TableProfile

LARGEST_VALUE = 1e100  # a baseline squares its values


class ScalarObservation(NamedTuple):
    """One number, such as a count, a sum or a rate, or the fingerprint of a state."""

    value: float

    @classmethod
    def bounded(cls, value: float) -> Self:
        return cls(math.copysign(LARGEST_VALUE, value) if abs(value) > LARGEST_VALUE else value)

    @classmethod
    def fingerprint(cls, digest: str) -> Self:
        """Stand for a state that is no quantity, such as a schema. Two of them are only ever equal or not."""
        # A float holds these 48 bits of the hexadecimal digest exactly.
        return cls(float(int(digest[:12], 16)))


class DistributionObservation(NamedTuple):
    """A number's quantiles, or the shares of a category's values."""

    value: float  # the median; for shares, the number of rows
    parts: dict[str, float]
    rows: int


class ProfileObservation(NamedTuple):
    """The profile of a whole table."""

    value: float  # the profile's fingerprint
    profile: TableProfile


Observation = ScalarObservation | DistributionObservation | ProfileObservation
