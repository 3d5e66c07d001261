"""The groups of keys that several types of check share."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Baseline, LearnedBand, Rule
from ebbline.checks.rules.level import LevelRule
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Model, Names, Number, Share, Text, parse_amount
from ebbline_baselines.terms import Direction, Effect


class Allow(Model):
    allow: Allowance = parse_amount(0)


class AllowValue(Allow):
    allow_value: Allowance | None = None


class RowCheck(Check, Allow):
    show_rows: int = Field(0, ge=0, le=20)
    redact: Names = ()
    scope: Literal["period", "table"] = "period"

    unit = "share"

    @property
    def row_keys(self) -> tuple[int, tuple[str, ...], bool]:
        return self.show_rows, self.redact, self.scope == "table"


class MinEffect(Model):
    relative: Share | None = None
    absolute: Allowance | None = None

    def as_effect(self, unless_given: Effect) -> Effect:
        relative = float(self.relative.value) if self.relative else unless_given.relative
        return Effect(relative, float(self.absolute.value) if self.absolute else unless_given.absolute)


def _min_effect(given: object) -> object:
    if isinstance(given, dict | MinEffect):
        return given
    amount = parse_amount(given)
    return {"relative" if amount.is_share else "absolute": amount}


AnyEffect = Annotated[MinEffect, BeforeValidator(_min_effect, json_schema_input_type=str | float | MinEffect)]


class Limits(Model):
    min: Number | None = None
    max: Number | None = None
    expected: Number | None = None
    tolerance: Allowance | None = None
    min_effect: AnyEffect | None = None


class Level(Check, Limits):
    warn: Limits | None = None
    direction: Direction = "both"
    learn: bool = False

    family = "distribution"

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if self.min and self.max and self.min.value > self.max.value:
            raise ValueError("`min` is above `max`")
        if (self.tolerance or (self.warn and self.warn.tolerance)) and not self.expected:
            raise ValueError("`tolerance` needs `expected`; for a learned band, use `min_effect`")
        return self

    def _effect(self) -> Effect:
        return self.min_effect.as_effect(Effect(0, 0)) if self.min_effect else Effect()

    def is_mean(self) -> bool:
        return False

    def is_count(self) -> bool:
        return True

    def level_rule(self, subject: str | None) -> Rule:
        effect, limits = self._effect() if self.learns else None, (self.min, self.max, self.expected, self.tolerance)
        return LevelRule(*limits, effect, self.direction, subject, self.is_count())

    @cached_property
    def baseline(self) -> Baseline:
        effects = self.min_effect or (self.warn and self.warn.min_effect)
        if self.learn or effects or not (self.min or self.max or self.expected):
            return LearnedBand((self.tighter or self)._effect(), self.direction, self.is_count(), self.is_mean())
        return None


class Comparison(Check):
    against: Text
    against_where: Text | None = None
    key: Names = ()
    against_key: Names = ()

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        if against is None:
            return None
        origin = ("source", "table", "query", "file", "delta", "iceberg", "time", "timezone", "stored_timezone")
        same_rows = all(getattr(against, key) == getattr(dataset, key) for key in origin)
        if against is dataset or (same_rows and not self._reads_differently()):
            return f"{self.against} is the same table, and a table always agrees with itself"
        if dataset.timed != against.timed or (dataset.timed and dataset.period != against.period):
            return f"both datasets need a `time` and the same `period`, or neither; {self.against} differs"
        if self.against_key and len(self.against_key) != len(self.key):
            return "`against_key` must name as many columns as `key`"
        return None

    def _reads_differently(self) -> bool:
        return self.where != self.against_where
