"""How much of its final value a number has reached at each age, by the chain-ladder method of insurers."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from ebbline_baselines import parameters as p


class Growth(NamedTuple):
    """One period's value at two looks."""

    before: float
    after: float


class Maturity(NamedTuple):
    """The share of its final value that a number has at some age: as a rule, and at the ends of its range."""

    usual: float
    least: float
    most: float

    @property
    def is_telling(self) -> bool:
        """Whether the final value can be estimated well enough to be learned from."""
        return p.LEAST_TELLING <= self.usual <= 1 / p.LEAST_TELLING


def shares_by_age(growth: Mapping[int, Growth], gap: int) -> dict[int, float]:
    """Estimate each age's share from two looks, `gap` periods apart. `growth` is by the age at the first of them."""
    shares: dict[int, float] = {}
    for age in sorted(growth, reverse=True):
        before, after = growth[age]
        later = next((shares[older] for older in range(age + gap, max(growth) + 1, gap) if older in shares), 1)
        if after:
            shares[age] = round(min(max(before / after, 0) * later, p.LARGEST_MATURITY), 4)
        elif later < 1:  # A period that is still empty is no further on than the next older one.
            shares[age] = later
    return shares


def is_rewrite(growth: Mapping[int, Growth]) -> bool:
    """Tell whether the old periods have moved about as far as the young ones, as they do when a table is redefined."""
    moves = [after / before - 1 for _, (before, after) in sorted(growth.items()) if before]
    if len(moves) < 3 or len(moves) < len(growth):
        return False
    return all(abs(move) > p.LEAST_REWRITE for move in moves) and all(move / moves[0] > 1 / 2 for move in moves)


def maturity_of(shares: Sequence[float]) -> Maturity | None:
    """Sum up the estimates for one age. Return None where the value is final as a rule."""
    if not shares or abs((usual := median(shares)) - 1) < p.LEAST_GROWTH:
        return None
    if usual > p.LARGE and len(shares) < p.IDLE_LOOKS:  # One such fall is more likely a repair.
        return None
    seen = p.MATURITY_DEVIATIONS * median(abs(share - usual) for share in shares)
    assumed = p.GROWTH_SPREAD * abs(usual - 1) / math.sqrt(len(shares))
    spread = max(seen, assumed)
    return Maturity(usual, max(usual - spread, 0), usual + spread)
