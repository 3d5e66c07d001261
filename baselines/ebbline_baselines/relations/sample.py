"""A sample of a table's rows, as the searches for relations take it."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]  # NaN stands for null
SampledKind = Literal["number", "time", "flag", "label"]
LEAST_SURPRISE = 25  # the negative logarithm of the chance that unrelated columns agree as well
MOST_DECIMALS = 6  # A number with more was not rounded.


@dataclass(frozen=True, eq=False)
class SampledColumn:
    """A time is in microseconds, a flag is 0 or 1, and a label is any number that tells its values apart."""

    name: str
    kind: SampledKind
    values: Values

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return np.isfinite(self.values)

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.values[self.filled]))

    @cached_property
    def unit(self) -> Decimal | None:
        """The step to which a number was rounded, such as 0.01, if it was."""
        values = self.values[self.filled]
        for decimals in range(MOST_DECIMALS + 1):
            steps = values * 10**decimals
            # A float of single precision is off by a part in ten million.
            if np.all(np.abs(steps - np.round(steps)) <= np.minimum(np.abs(steps) * 2e-7, 0.02)):
                return Decimal(1).scaleb(-decimals)
        return None


def shuffled(values: Values) -> Values:
    """Return the values in another order, always the same. What still holds then held by chance."""
    return np.random.default_rng(0).permutation(values)


def is_beyond_chance(actual: Values, expected: Values, slack: float | Values, fitted: int = 0) -> bool:
    """Say whether values that all agree would be most unlikely to if they were unrelated."""
    by_chance = (np.sum(np.abs(shuffled(actual) - expected) <= slack) + 1) / (len(actual) + 1)
    return bool(-np.log(by_chance) * (len(actual) - fitted) >= LEAST_SURPRISE)


def significant(value: float, digits: int) -> Decimal:
    return Decimal(f"{Decimal(f'{value:.{digits}g}'):f}")


def rounded_up(value: float) -> Decimal:
    """Return the least number of one digit that is no less than a positive value."""
    exact = Decimal(f"{value:.6g}")
    return Decimal(f"{exact.quantize(Decimal(1).scaleb(exact.adjusted()), 'ROUND_UP').normalize():f}")
