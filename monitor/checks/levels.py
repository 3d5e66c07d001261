"""Judges one number per period against fixed limits, a learned band, or both."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from baselines.terms import Direction, Effect, Reason
from monitor import words
from monitor.checks.base import Check
from monitor.checks.outcome import Judgement, Reading
from monitor.config.values import Allowance, Model, Number, Share, parse_amount


class MinEffect(Model):
    relative: Share | None = None
    absolute: Allowance | None = None

    def effect(self) -> Effect:
        return Effect(*(float(part.value) if part else 0.0 for part in (self.relative, self.absolute)))


def _min_effect(given: Any) -> Any:
    if isinstance(given, dict | MinEffect):
        return given
    amount = parse_amount(given)
    return {"relative" if amount.is_share else "absolute": amount}


@dataclass(frozen=True, slots=True)
class Band:
    """What the baseline says of one period."""

    reason: Reason
    expected: float
    lower: float | None
    upper: float | None
    reference: float
    history: int
    when: str  # such as "a Friday"
    holiday: str


class Limits(Model):
    min: Number | None = None
    max: Number | None = None
    expected: Number | None = None
    tolerance: Allowance | None = None
    min_effect: (
        Annotated[MinEffect, BeforeValidator(_min_effect, json_schema_input_type=str | float | MinEffect)] | None
    ) = None


class Level(Check, Limits):
    warn: Limits | None = None
    direction: Direction = "both"
    learn: bool = False

    limit_keys = frozenset({*Limits.__annotations__, "direction", "learn"})

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if self.min and self.max and self.min.value > self.max.value:
            raise ValueError("`min` is above `max`")
        if (self.tolerance or (self.warn and self.warn.tolerance)) and not self.expected:
            raise ValueError("`tolerance` needs `expected`; for a learned band, use `min_effect`")
        return self

    @property
    def learns(self) -> bool:
        effects = self.min_effect or (self.warn and self.warn.min_effect)
        return bool(self.learn or effects or not (self.min or self.max or self.expected))

    @property
    def effect(self) -> Effect:
        return self.min_effect.effect() if self.min_effect else Effect()

    @property
    def is_count(self) -> bool:
        return True

    def say(self, value: Decimal) -> str:
        raise NotImplementedError

    def judge(self, reading: Reading, evidence: Band | None) -> Judgement:
        assert reading.value is not None
        fixed = self._against_limits(reading.value)
        if fixed and (fixed.state == "fail" or not evidence or not self.learns):
            return fixed
        assert evidence
        return self._against_band(reading.value, evidence)

    def _against_limits(self, value: Decimal) -> Judgement | None:
        lowest, highest = ([Fraction(limit.value)] if limit else [] for limit in (self.min, self.max))
        wanted = [
            f"at {word} {words.number(limit.value)}"
            for word, limit in (("least", self.min), ("most", self.max))
            if limit
        ]
        if self.expected:
            margin = self.tolerance.of(self.expected.value) if self.tolerance else 0
            lowest.append(Fraction(self.expected.value) - margin)
            highest.append(Fraction(self.expected.value) + margin)
            wanted.append(words.number(self.expected.value) + (f" ± {self.tolerance}" if self.tolerance else ""))
        if not wanted:
            return None
        lower, upper = max(lowest, default=None), min(highest, default=None)
        below, above = lower is not None and Fraction(value) < lower, upper is not None and Fraction(value) > upper
        return Judgement(
            "fail" if below or above else "pass",
            "below_limit" if below else "above_limit" if above else "within_limits",
            f"{self.say(value)}; expected {' and '.join(wanted)}.",
            float(self.expected.value) if self.expected else None,
            None if lower is None else float(lower),
            None if upper is None else float(upper),
        )

    def _against_band(self, value: Decimal, band: Band) -> Judgement:
        reason, said = band.reason, self.say(value)
        details: dict[str, Any] = {"history": band.history} | ({"holiday": band.holiday} if band.holiday else {})
        if reason is Reason.LEARNING:
            message = f"{said}. Still learning: {words.count(band.history, 'period')} of history so far."
            return Judgement("unknown", reason.code, message, details=details)
        # The baseline ran with the tighter of the two effects, so this one may still let the value pass.
        lower, upper, margin = band.lower, band.upper, self.effect.around(band.reference)
        if reason.state == "fail" and abs(float(value) - band.reference) <= margin * (1 + 1e-9):
            reason = Reason.BELOW_EFFECT
        if lower is not None:
            lower = min(lower, max(band.expected - self.effect.around(band.expected), min(lower, 0)))
        if upper is not None:
            upper = max(upper, band.expected + self.effect.around(band.expected))
        if reason is Reason.BELOW_EFFECT:
            lower, upper = lower and min(lower, float(value)), upper and max(upper, float(value))
        message = f"{said}; expected about {self._about(band.expected)} {band.when}"
        if reason is Reason.SLOW_LEAK:
            message = (
                f"{said}; some weeks ago about {self._about(band.expected)} "
                f"was usual {band.when}, and it has sunk since"
            )
        if band.holiday and reason.state != "fail":
            message += f", but this is {band.holiday}"
        if band.expected:
            details["effect"] = effect = min(max((float(value) - band.expected) / abs(band.expected), -1e300), 1e300)
            if reason.state == "fail":
                size = f"{words.about(effect + 1)} times as much" if effect >= 2 else None
                message += f": {size or words.percent(abs(effect), 2) + (' low' if effect < 0 else ' high')}"
        message += "."
        if reason is Reason.ZERO_BASELINE:
            message += " A change from zero has no percentage: give the check an absolute min_effect."
        elif reason is Reason.LEVEL_CHANGED:
            message += " The baseline has moved to a new level."
        elif reason.state == "fail":
            ends = [
                f"{word} {self._about(end)}" for word, end in (("from", lower), ("up to", upper)) if end is not None
            ]
            message += f" {f'Even for {band.holiday}, normal' if band.holiday else 'Normal'} is {' '.join(ends)}."
        return Judgement(reason.state, reason.code, message, band.expected, lower, upper, details=details)  # type: ignore[arg-type]

    def _about(self, value: float) -> str:
        return words.about(round(value) if self.is_count and abs(value) >= 10 else value)
