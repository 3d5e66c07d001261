"""The detector's constants for each length of period. docs/baselines.md explains them."""

from dataclasses import dataclass
from typing import NamedTuple

from baselines.periods import Grain


class Smoother(NamedTuple):
    level: float  # the share of an error that moves the level
    season: float  # the share that moves the weekday's term; 0 for a model with no weekly shape
    carry: float  # the share expected to last into the next period


@dataclass(frozen=True)
class Profile:
    cycle: int  # periods in a week, or 1
    year: int
    smoothers: tuple[Smoother, ...]
    memory: int  # periods of errors behind the spread
    relevel_after: int
    clip: float = 1.5  # in standard deviations
    width: float = 1.0
    holding: float = 0.6  # the band's width, on that side, while an alarm lasts
    continuation: float = 0.0  # how much of the last accepted deviation may simply go on
    turbulence: float = 0.0  # weight of the last few errors in the spread
    least_spread: float = 0.0
    leak_horizons: tuple[int, ...] = ()

    @property
    def per_day(self) -> int:
        return max(self.cycle // 7, 1)


_LEVEL_ONLY = (Smoother(0.1, 0, 0), Smoother(0.4, 0, 0), Smoother(0.9, 0, 0))

PROFILES = {
    # Hours come 24 times as often and move together, so the band is wider and follows the last hour.
    Grain.HOUR: Profile(
        cycle=168,
        year=364 * 24,
        smoothers=(
            Smoother(0.003, 0.15, 0.9),
            Smoother(0.02, 0.15, 0.7),
            Smoother(0.003, 0.3, 0.8),
            Smoother(0.005, 0.07, 0.9),
            Smoother(0.02, 0.1, 0),
        ),
        memory=200,
        relevel_after=24,
        clip=2.5,
        width=1.45,
        holding=1.0,
        continuation=0.8,
        turbulence=0.5,
        least_spread=0.03,
        leak_horizons=(28 * 24, 56 * 24),
    ),
    Grain.DAY: Profile(
        cycle=7,
        year=364,
        smoothers=(
            Smoother(0.05, 0.1, 0),
            Smoother(0.2, 0.1, 0),
            Smoother(0.5, 0.1, 0),
            Smoother(0.05, 0.1, 0.6),
            Smoother(0.1, 0, 0),
        ),
        memory=60,
        turbulence=0.2,
        relevel_after=7,
        leak_horizons=(28, 56),
    ),
    Grain.WEEK: Profile(cycle=1, year=52, smoothers=_LEVEL_ONLY, memory=52, relevel_after=4, leak_horizons=(13,)),
    Grain.MONTH: Profile(cycle=1, year=12, smoothers=_LEVEL_ONLY, memory=36, relevel_after=3),
}
