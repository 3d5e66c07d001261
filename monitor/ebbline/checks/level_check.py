"""Checks of one number for each period, against fixed limits, a learned band, or both."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Self

from pydantic import model_validator

from ebbline.checks.base import Check
from ebbline.checks.keys import AnyEffect
from ebbline.checks.rules.band import effect_ladder, judge_by_band
from ebbline.checks.rules.base import (
    ROUND_NUMBERS,
    Baseline,
    Evidence,
    Judgement,
    LearnedBand,
    LooserLimits,
    amounts_above,
)
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.common.settings.values import Allowance, Amount, Number, StrictModel
from ebbline_baselines.terms import Direction, Effect


class Limits(StrictModel):
    min: Number | None = None
    max: Number | None = None
    expected: Number | None = None
    tolerance: Allowance | None = None
    min_effect: AnyEffect | None = None


def wants_band(check: Check, has_limit: bool) -> bool:
    """Tell whether a check learns a band: it has no fixed limit, or asks for one by `learn` or a `min_effect`."""
    tiers = [vars(tier) for tier in (check, check.warn_tier) if tier]
    return not has_limit or any(keys["learn"] or keys["min_effect"] for keys in tiers)


class LevelCheck(Check, Limits):
    """A check of a number. A type defines `build_metric` and `describe_value`."""

    warn: Limits | None = None
    direction: Direction = "both"
    learn: bool = False

    family = "distribution"
    reads_value_alone = True

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if self.min and self.max and self.min.value > self.max.value:
            raise ValueError("`min` is above `max`")
        if (self.tolerance or (self.warn and self.warn.tolerance)) and not self.expected:
            raise ValueError("`tolerance` needs `expected`; for a learned band, use `min_effect`")
        return self

    def describe_value(self, value: Decimal) -> str:
        """Return the words with which a result's message starts, such as "120 rows"."""
        raise NotImplementedError

    def band(self, effect: Effect) -> LearnedBand:
        """Return the band to learn. Override it for a number that is no count or sum."""
        return LearnedBand(effect, self.direction, counts=True)

    @cached_property
    def own_band(self) -> LearnedBand:
        """The band with this tier's own `min_effect`."""
        return self.band(self.min_effect.as_effect(Effect(0, 0)) if self.min_effect else Effect())

    @cached_property
    def baseline(self) -> Baseline:
        has_limit = bool(self.min or self.max or self.expected)
        return (self.warn_tier or self).own_band if wants_band(self, has_limit) else None

    def looser_limits(self, widest: bool) -> Iterator[LooserLimits]:
        if self.learns and not widest:
            yield effect_ladder(self.own_band)
        if self.tolerance or (widest and self.expected):
            yield "tolerance", amounts_above(self.tolerance or Amount(Decimal(0)), widest, zero_is_share=False)
        steps = [*(-step for step in reversed(ROUND_NUMBERS)), Decimal(0), *ROUND_NUMBERS] if widest else ROUND_NUMBERS
        if self.max:
            yield "max", [f"{step:f}" for step in steps if step > self.max.value]
        if self.min:
            yield "min", [f"{step:f}" for step in reversed(steps) if step < self.min.value]

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        assert reading.value is not None
        fixed = self._judge_by_limits(reading.value)
        if fixed and (fixed.state == "fail" or not self.learns):
            return fixed
        return judge_by_band(self.own_band, self.describe_value(reading.value), float(reading.value), evidence)

    def _judge_by_limits(self, value: Decimal) -> Judgement | None:
        floors = [Fraction(self.min.value)] if self.min else []
        ceilings = [Fraction(self.max.value)] if self.max else []
        limits = (("least", self.min), ("most", self.max))
        wanted = [f"at {word} {words.number(limit.value)}" for word, limit in limits if limit]
        if self.expected:
            margin = self.tolerance.of(self.expected.value) if self.tolerance else 0
            floors.append(Fraction(self.expected.value) - margin)
            ceilings.append(Fraction(self.expected.value) + margin)
            wanted.append(words.number(self.expected.value) + (f" ± {self.tolerance}" if self.tolerance else ""))
        if not wanted:
            return None
        is_below = any(Fraction(value) < floor for floor in floors)
        is_above = any(Fraction(value) > ceiling for ceiling in ceilings)
        return Judgement(
            "fail" if is_below or is_above else "pass",
            "below_limit" if is_below else "above_limit" if is_above else "within_limits",
            f"{self.describe_value(value)}; expected {' and '.join(wanted)}.",
            expected=float(self.expected.value) if self.expected else None,
            lower=float(max(floors)) if floors else None,
            upper=float(min(ceilings)) if ceilings else None,
        )
