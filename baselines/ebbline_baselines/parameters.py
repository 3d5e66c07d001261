"""The detector's constants for each length of period. docs/reference/baselines.md explains them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ebbline_baselines.periods import Grain


class Smoother(NamedTuple):
    level: float  # the share of an error that moves the level
    season: float  # the share that moves the weekday's term; 0 for a model with no weekly shape
    carry: float  # the share expected to last into the next period
    daily: bool = False  # its shape is that of any day, and not of the week


@dataclass(frozen=True)
class GrainSettings:
    grain: Grain
    year: int  # in periods; 0 where last year is not looked at
    smoothers: tuple[Smoother, ...]
    memory: int  # periods of errors behind the spread
    relevel_after: int
    clip: float = 1.5  # in standard deviations
    width: float = 1.0
    holding: float = 0.5  # the band's width below, while an alarm for a loss lasts
    continuation: float = 0.0  # how much of the last accepted deviation may simply go on
    turbulence: float = 0.0  # weight of the last few errors in the spread
    turbulence_memory: int = 7
    least_spread: float = 0.0
    leak_horizons: tuple[int, ...] = ()

    early_start: int = 0  # the periods after which it judges, where that is before a week has been seen
    skill_memory: int = 40  # periods of errors by which the smoothers are weighted
    record_memory: int = 30  # periods in which the largest deviation so far fades to a half

    @cached_property
    def cycle(self) -> int:
        return self.grain.per_week

    @cached_property
    def per_day(self) -> int:
        return self.grain.per_day

    @property
    def warm_up(self) -> int:
        return self.early_start or self.cycle


_LEVEL_ONLY = (Smoother(0.1, 0, 0), Smoother(0.4, 0, 0), Smoother(0.9, 0, 0))

# Hours come 24 times as often and move together, so the band is wider and follows the last hour.
_HOURS = GrainSettings(
    Grain.HOUR,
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
    width=1.35,
    holding=0.7,
    continuation=0.8,
    turbulence=0.5,
    least_spread=0.04,
    leak_horizons=(28 * 24, 56 * 24),
    skill_memory=240,
    record_memory=28 * 24,
)
_DAYS = GrainSettings(
    Grain.DAY,
    year=364,
    smoothers=(
        Smoother(0.05, 0.1, 0),
        Smoother(0.2, 0.1, 0),
        Smoother(0.5, 0.1, 0),
        Smoother(0.05, 0.1, 0.6),
        Smoother(0.1, 0, 0),
    ),
    memory=60,
    turbulence=0.35,
    turbulence_memory=5,
    relevel_after=7,
    leak_horizons=(28, 56),
)


def _of_minutes(grain: Grain) -> GrainSettings:
    """Such a series may have no shape, that of a day or that of a week, with noise that runs on or does not."""
    day = grain.per_day
    smoothers = (
        Smoother(0.02, 0, 0),
        Smoother(0.01, 0, 0.9),
        Smoother(0.02, 0.15, 0, daily=True),
        Smoother(0.003, 0.15, 0.8, daily=True),
        Smoother(0.02, 0.2, 0),
        Smoother(0.003, 0.2, 0.8),
    )
    spans = {"memory": 4 * day, "skill_memory": 7 * day, "record_memory": 28 * day, "early_start": 2 * day}
    return replace(_HOURS, grain=grain, year=0, smoothers=smoothers, relevel_after=day // 4, leak_horizons=(), **spans)


PROFILES = {grain: _of_minutes(grain) for grain in Grain if grain.per_day > 24} | {
    Grain.HOUR: _HOURS,
    Grain.DAY: _DAYS,
    Grain.WEEK: GrainSettings(
        Grain.WEEK, year=52, smoothers=_LEVEL_ONLY, memory=52, relevel_after=4, leak_horizons=(13,)
    ),
    Grain.MONTH: GrainSettings(Grain.MONTH, year=12, smoothers=_LEVEL_ONLY, memory=36, relevel_after=3),
    Grain.QUARTER: GrainSettings(Grain.QUARTER, year=4, smoothers=_LEVEL_ONLY, memory=24, relevel_after=2),
}
