"""The `duplicates` check: few records describe the entity of an earlier record under another key."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from ebbline.checks.base import Check
from ebbline.checks.entities.details import UNMATCHED_COUNTS, Collapse, Example, describe_collapse, describe_example
from ebbline.checks.entities.fields import SIGNALS, FieldKind, RecordSelection, fields_of
from ebbline.checks.keys import AnyEffect
from ebbline.checks.level_check import wants_band
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.rules.band import effect_ladder, judge_by_band
from ebbline.checks.rules.base import (
    Baseline,
    Evidence,
    Judgement,
    LearnedBand,
    LooserLimits,
    by_allowance,
    describe_allowance,
    describe_counted_apart,
)
from ebbline.common import words
from ebbline.common.errors import ReasonCode, install_hint
from ebbline.common.readings import Details, Reading, Readings, ratio
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Allowance, Names, NonEmptyText, StrictModel
from ebbline.common.words import name_key
from ebbline_baselines.terms import Effect

LEAST_RISE = Effect(relative=0.5, absolute=0.01)
FEWEST_REPEATS = 3  # that can fail a learned band: in a small period, one or two are a large share
NAMED_EXAMPLES = 3


class RepeatLimits(StrictModel):
    allow: Allowance | None = None
    min_effect: AnyEffect | None = None


class Duplicates(Check, RepeatLimits):
    type: Literal["duplicates"]
    key: Names = Field(min_length=1)
    match: dict[NonEmptyText, FieldKind]
    learn: bool = False
    warn: RepeatLimits | None = None

    family = "uniqueness"
    unit = "share"
    accepted_detail = "tally"

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if len({field.signal for field in fields_of(self.match)}) < SIGNALS:
            raise ValueError(
                "a merge needs two independent signals, so `match` needs another column. "
                "Columns of one kind count as one, as do an address and a postcode; `text` and `exact` ones count apart"
            )
        if shown := [name for name in self.match if name_key(name) in map(name_key, (*self.key, *self.by))]:
            raise ValueError(f"{shown[0]} cannot be in `match` and in `key` or `by`, whose values are shown in alerts")
        if any(tier.own_band.effect.absolute >= 1 for tier in (self, self.warn_tier) if tier):
            raise ValueError("`min_effect` is a change of a share here, so write it with a %, as in `{absolute: 2%}`")
        return self

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        return None if find_spec("splink") else f"`duplicates` needs Splink. {install_hint('entities')}"

    @property
    def own_band(self) -> LearnedBand:
        """The band with this tier's own `min_effect`."""
        effect = self.min_effect.as_effect(LEAST_RISE) if self.min_effect else LEAST_RISE
        return LearnedBand(effect, "up", counts=False, is_mean=True, is_rare_share=True)

    @cached_property
    def baseline(self) -> Baseline:
        return (self.warn_tier or self).own_band if wants_band(self, has_limit=bool(self.allow)) else None

    def build_metric(self) -> Metric:
        return DuplicatesMetric(self)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return code == "entities_collapsed" or super().can_learn(code, sliced)

    def looser_limits(self, widest: bool) -> Iterator[LooserLimits]:
        yield from super().looser_limits(widest)
        if self.learns and not widest:
            yield effect_ladder(self.own_band)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = self._judge_share(reading, evidence)
        message = judgement.message
        if reading.details.get("collapse"):
            judgement = replace(judgement, state="fail", code="entities_collapsed")
            message = f"{describe_collapse(reading.detail('collapse', Collapse))} {message}"
        if judgement.state == "fail" and reading.details.get("examples"):
            examples = reading.detail("examples", list[Example])[:NAMED_EXAMPLES]
            message += f" For example, {'; '.join(map(describe_example, examples))}."
        message += describe_counted_apart(reading, UNMATCHED_COUNTS)
        notes = reading.detail("notes", list[str]) if "notes" in reading.details else []
        return replace(judgement, message=" ".join([message, *notes]))

    def _judge_share(self, reading: Reading, evidence: Evidence) -> Judgement:
        repeats = reading.numerator or 0
        records = reading.denominator or 0
        share = words.percent(reading.value or 0)
        counted = f"{repeats:,} of {words.count(records, 'record')}" + (f" ({share})" if repeats else "")
        opening = f"{counted if records else share} repeat an earlier record under another key"
        if self.allow and (repeats > self.allow.of(records) or not self.learns):
            return by_allowance(self.allow, repeats, records, f"{opening}{describe_allowance(self.allow, repeats)}.")
        judgement = judge_by_band(self.own_band, opening, float(reading.value or 0), evidence)
        if judgement.expected is None:  # it is still learning
            return judgement
        if judgement.state == "fail" and records and repeats < FEWEST_REPEATS:
            judgement = replace(judgement, state="pass", code="below_effect", upper=float(ratio(repeats, records)))
        # The band does not know that a share lies between 0 and 1.
        expected = max(judgement.expected or 0.0, 0)
        upper = judgement.upper and min(judgement.upper, 1)
        normal = "" if upper is None else f", and up to {words.percent(upper, 2)} is normal"
        message = f"{opening}; expected about {words.percent(expected, 2)}{normal}."
        return replace(judgement, message=message, expected=expected, lower=None, upper=upper)


class DuplicatesMetric(Metric):
    identity_keys = ("key", "match")

    def __init__(self, check: Duplicates) -> None:
        super().__init__(check)
        self.key = check.key
        self.fields = fields_of(check.match)
        self.columns = (*self.key, *self.hidden_columns)
        self.wanted = RecordSelection(self.key, self.fields, self.where, self.by)

    @property
    def hidden_columns(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def snapshot_details(self, details: Details) -> Details:
        return {name: value for name, value in details.items() if name in (*UNMATCHED_COUNTS, "collapse")}

    def measure(self, scope: Scope) -> Readings:
        from ebbline.checks.entities.repeats import count_repeats  # Splink is slow to import, and may be absent

        return count_repeats(self.wanted, scope)
