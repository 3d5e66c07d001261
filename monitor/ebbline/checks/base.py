"""The keys that every check has, and what a type of check must provide."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from pydantic import Field

from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.rules.base import Baseline, Evidence, Judgement, Ladder, Rule
from ebbline.common.readings import Reading
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Model, Names, Text
from ebbline.common.words import Unit
from ebbline_router.diagnosis import CheckFamily
from ebbline_router.terms import Severity

ROUTING_KEYS = {"reason", "owner", "severity", "on_unknown", "runbook", "recover_after"}
Definition = dict[str, Any]  # a check as it was written, in JSON


class Check(Model):
    type: str
    reason: Text
    owner: Text | None = None
    severity: Severity | dict[Text, Severity] = "warn"
    on_unknown: Severity | None = None
    where: Text | None = None
    by: Names = ()
    runbook: Text | None = None
    recover_after: int = Field(1, ge=1)
    renamed_from: Text | None = None

    family: ClassVar[CheckFamily] = "validity"  # its place in the diagnosis
    unit: ClassVar[Unit] = "number"
    headline: ClassVar[str | None] = None  # its tile on a dataset's card
    measures_completeness: ClassVar[bool] = False  # its value is the share of the expected data that is there
    takes_pushes: ClassVar[bool] = False
    is_reported: ClassVar[bool] = False  # another tool makes it, so `run` and gates leave it alone
    may_lack_value: ClassVar[bool] = False  # and its series then holds a stand-in

    def build_metric(self) -> Metric:
        raise NotImplementedError

    def build_rule(self) -> Rule:
        raise NotImplementedError

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        """Why this check cannot apply to its dataset, if it cannot."""
        return None

    def warnings(self) -> Iterator[str]:
        """What is allowed in its keys, and probably not meant."""
        return iter(())

    def weak_spots(self, dataset: DatasetSpec) -> Iterator[tuple[str, str]]:
        """What it cannot see, as a kind and a finding for the coverage report."""
        return iter(())

    def subjects(self, scope: Scope, period: int, reading: Reading, evidence: Evidence) -> list[Subject]:
        """What changed, for the search for causes. The likeliest comes first."""
        return [subject] if (subject := self.metric.subject(scope, period, reading)) else []

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        """Whether a value of the wrong type could be behind this failure."""
        return "wrong_type" in reading.details

    @classmethod
    def unit_for(cls, definition: Definition) -> Unit:
        return cls.unit

    @cached_property
    def baseline(self) -> Baseline:
        """One serves both tiers, so it has the tighter one's effect."""
        return None

    @cached_property
    def metric(self) -> Metric:
        return self.build_metric()

    @cached_property
    def rule(self) -> Rule:
        return self.build_rule()

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        """The ways to loosen its rule, where it has the key."""
        return (ladder for ladder in self.rule.ladders(widest) if ladder[0] in type(self).model_fields)

    @cached_property
    def tighter(self) -> Self | None:
        """This check under its `warn` limits."""
        if not (warn := vars(self).get("warn")):
            return None
        own: dict[str, Any] = {key: getattr(self, key) for key in type(self).model_fields}
        own |= {key: getattr(warn, key) for key in warn.model_fields_set} | {"warn": None}
        return cast(Self, self.model_construct(**own))

    @cached_property
    def definition(self) -> Definition:
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def learns(self) -> bool:
        return self.baseline is not None

    @property
    def may_page(self) -> bool:
        return self.severity == "critical" or (isinstance(self.severity, dict) and "critical" in self.severity.values())

    def conclude(self, reading: Reading, evidence: Evidence = None) -> Judgement:
        if reading.gap:
            return Judgement("unknown", *reading.gap)
        judgement = self.rule.judge(reading, evidence)
        if judgement.state == "fail" or not self.tighter:
            return judgement
        warning = self.tighter.rule.as_warning().judge(reading, evidence)
        return replace(warning, at_most_warn=True) if warning.state == "fail" else judgement

    def severity_for(self, consumer: str, judgement: Judgement | None = None) -> Severity:
        severity = self.severity if isinstance(self.severity, str) else self.severity.get(consumer, "warn")
        if judgement and judgement.state == "unknown":
            severity = self.on_unknown or severity
        return "warn" if judgement and judgement.at_most_warn and severity == "critical" else severity
