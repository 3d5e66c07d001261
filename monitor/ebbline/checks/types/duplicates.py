"""The `duplicates` check: few records describe the entity of an earlier record under another key."""

from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from ebbline.checks.base import Check
from ebbline.checks.entities import kinds
from ebbline.checks.entities.details import APART
from ebbline.checks.entities.kinds import SIGNALS, FieldKind, fields_of
from ebbline.checks.keys import AnyEffect
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.base import Baseline, LearnedBand, Rule
from ebbline.checks.rules.entities import FewRepeats
from ebbline.checks.rules.level import LevelRule
from ebbline.common.errors import install_hint
from ebbline.common.readings import Details, Readings
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Model, Names, Text
from ebbline.common.words import fold
from ebbline_baselines.terms import Effect

if TYPE_CHECKING:
    from ebbline.checks.metrics.records import Wanted

LEAST_RISE = Effect(relative=0.5, absolute=0.01)


class RepeatLimits(Model):
    allow: Allowance | None = None
    min_effect: AnyEffect | None = None


class Duplicates(Check, RepeatLimits):
    type: Literal["duplicates"]
    key: Names = Field(min_length=1)
    match: dict[Text, FieldKind]
    learn: bool = False
    warn: RepeatLimits | None = None

    family = "uniqueness"
    unit = "share"

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if len({field.signal for field in fields_of(self.match)}) < SIGNALS:
            raise ValueError(
                "a merge needs two independent signals, so `match` needs another column. "
                "Columns of one kind count as one, as do an address and a postcode; `text` and `exact` ones count apart"
            )
        if shown := [name for name in self.match if fold(name) in map(fold, (*self.key, *self.by))]:
            raise ValueError(f"{shown[0]} cannot be in `match` and in `key` or `by`, whose values are shown in alerts")
        if any(
            tier and tier.min_effect and tier.min_effect.as_effect(LEAST_RISE).absolute >= 1
            for tier in (self, self.warn)
        ):
            raise ValueError("`min_effect` is a change of a share here, so write it with a %, as in `{absolute: 2%}`")
        return self

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return None if find_spec("splink") else f"`duplicates` needs Splink. {install_hint('entities')}"

    @property
    def _effect(self) -> Effect:
        return self.min_effect.as_effect(LEAST_RISE) if self.min_effect else LEAST_RISE

    @cached_property
    def baseline(self) -> Baseline:
        if self.learn or self.min_effect or (self.warn and self.warn.min_effect) or not self.allow:
            return LearnedBand((self.tighter or self)._effect, "up", counts=False, is_mean=True, is_rare_share=True)
        return None

    def build_metric(self) -> Metric:
        return RepeatedEntities(self.where, self.by, self.key, fields_of(self.match))

    def build_rule(self) -> Rule:
        band = LevelRule(None, None, None, None, self._effect, "up", "The share", is_count=False)
        return FewRepeats(self.allow, band if self.learns else None)


@dataclass(frozen=True)
class RepeatedEntities(Metric):
    key: tuple[str, ...]
    fields: tuple[kinds.MatchField, ...]

    def stated(self) -> dict[str, object]:
        return {"type": "duplicates", "key": self.key, "match": {field.name: field.kind for field in self.fields}}

    @property
    def named(self) -> tuple[str, ...]:
        return *self.by, *self.key, *self.hidden

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def wanted(self) -> "Wanted":
        from ebbline.checks.metrics.records import Wanted

        return Wanted(self.key, self.fields, self.where, self.by)

    def of_period(self, details: Details) -> Details:
        return {name: value for name, value in details.items() if name in (*APART, "collapse")}

    def measure(self, scope: Scope) -> Readings:
        from ebbline.checks.metrics.repeats import count_repeats  # Splink is slow to import, and may be absent

        return count_repeats(self.wanted, scope)
