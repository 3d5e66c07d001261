"""What a type of check must provide, and what it may.

A type is one file in `types/`, listed in `registry.py`. It has two classes:

- a `Check`, whose fields are its config keys, and whose `judge` turns a reading into a judgement;
- a `Metric` (see `metrics/base.py`), which asks the source for aggregates and makes readings of them.

Two subclasses judge for you: `RowCheck` for bad rows, and `LevelCheck` for a number with limits or a learned band.
`types/volume.py` is the smallest example, and `types/lag.py` does everything itself. Pin a new type's identity in
`tests/checks/test_identities.py`. A type's docstring is shown to users, in the config's JSON schema.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from pydantic import model_validator

from ebbline.checks.keys import CheckKeys
from ebbline.checks.metrics.base import Metric, Scope, Subject
from ebbline.checks.rules.base import (
    LEARNED_FAULTS,
    Accepted,
    Baseline,
    Evidence,
    Judgement,
    LooserLimits,
    amounts_above,
    durations_above,
)
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Reading
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Amount
from ebbline.common.words import Unit
from ebbline_router.diagnosis import CheckFamily
from ebbline_router.terms import Severity, lowest

ROUTING_KEYS = {"reason", "owner", "severity", "on_unknown", "runbook", "recover_after"}
Definition = dict[str, Any]  # a check as it was written, in JSON


class Check(CheckKeys):
    """One check of a dataset. A type must define `build_metric` and `judge`; the other hooks have defaults.

    To offer a warning tier, a type declares a key `warn` whose model holds its limits.
    """

    family: ClassVar[CheckFamily] = "validity"  # its place in the diagnosis
    unit: ClassVar[Unit] = "number"
    limit_key: ClassVar[str] = "allow"  # the key that advice may loosen, if the type has it
    headline: ClassVar[str | None] = None  # its tile on a dataset's card
    measures_completeness: ClassVar[bool] = False  # its value is the share of the expected data that is there
    takes_pushes: ClassVar[bool] = False
    is_reported: ClassVar[bool] = False  # another tool makes it, so `run` and gates leave it alone
    may_lack_value: ClassVar[bool] = False  # its readings need no value, and its series then holds a stand-in
    names_its_fault: ClassVar[bool] = False  # so its failure is left out of the diagnosis, which only guesses
    reads_value_alone: ClassVar[bool] = False  # `judge` needs no details, so it can judge a stored series
    refused_keys: ClassVar[dict[str, str]] = {}  # the common keys that it does not take, each with its error
    # For a check that compares each reading with the last good one: the detail to keep, and get back as evidence.
    accepted_detail: ClassVar[str | None] = None

    def build_metric(self) -> Metric:
        """Return what measures this check. It is called once, and kept as `metric`."""
        raise NotImplementedError

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        """Judge one period and slice. `conclude` calls it for each reading that has no gap.

        It must read no source, store or clock, since stored readings are judged again by it.
        """
        raise NotImplementedError

    def judge_warning(self, reading: Reading, evidence: Evidence) -> Judgement:
        """Judge as the `warn` tier, unless `judge` failed. Override it if the metric measures that tier apart."""
        return self.judge(reading, evidence)

    @cached_property
    def baseline(self) -> Baseline:
        """What evaluation must learn from history for it. One serves both tiers, so it has the tighter one's effect."""
        return None

    def problem_with(self, dataset: DatasetSpec, against: DatasetSpec | None) -> str | None:
        """Say why the check cannot apply to its dataset. Loading the config calls it, and then fails."""
        return None

    def warnings(self) -> Iterator[str]:
        """Yield what its keys allow but probably do not mean. Validating the config prints these."""
        return iter(())

    def weak_spots(self, dataset: DatasetSpec) -> Iterator[tuple[str, str]]:
        """Yield what it cannot see, as a kind and a sentence, for the coverage report."""
        return iter(())

    def subjects(self, scope: Scope, period: int, reading: Reading, evidence: Evidence) -> list[Subject]:
        """Return what changed, the likeliest first, for the search for causes after a failure and in `why`."""
        subject = self.metric.subject(scope, period, reading)
        return [subject] if subject else []

    def may_be_retyped(self, reading: Reading, judgement: Judgement) -> bool:
        """Tell the diagnosis whether a value of the wrong type could be behind this failure."""
        return "wrong_type" in reading.details

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        """Tell an incident whether a verdict of `new-normal` makes such a failure pass."""
        return code in LEARNED_FAULTS

    def looser_limits(self, widest: bool) -> Iterator[LooserLimits]:
        """Yield the ways to loosen it, which advice tries. Unless `widest`, they end where it would hardly check."""
        limit = vars(self).get(self.limit_key)
        if isinstance(limit, Amount):
            yield self.limit_key, amounts_above(limit, widest)
        elif isinstance(limit, timedelta):
            yield self.limit_key, durations_above(limit)

    @property
    def age_limit(self) -> timedelta | None:
        """How old the newest row may be, from which gates take the age that a publication may reach."""
        return None

    @classmethod
    def unit_for(cls, definition: Definition) -> Unit:
        """Return the unit in which a stored result is shown, whose check may have left the config."""
        return cls.unit

    # The rest is the same for every type.

    @model_validator(mode="after")
    def _takes_its_keys(self) -> Self:
        for key, error in self.refused_keys.items():
            if getattr(self, key):
                raise ValueError(error)
        return self

    @cached_property
    def metric(self) -> Metric:
        return self.build_metric()

    @cached_property
    def warn_tier(self) -> Self | None:
        """This check with its `warn` limits in place of its own."""
        if not (warn := vars(self).get("warn")):
            return None
        keys = {key: getattr(self, key) for key in type(self).model_fields}
        keys |= {key: getattr(warn, key) for key in warn.model_fields_set} | {"warn": None}
        return cast(Self, self.model_construct(**keys))

    @cached_property
    def definition(self) -> Definition:
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def learns(self) -> bool:
        return self.baseline is not None

    @property
    def may_page(self) -> bool:
        return self.severity == "critical" or (isinstance(self.severity, dict) and "critical" in self.severity.values())

    def accepts(self, reading: Reading, before: Accepted | None = None) -> Accepted | None:
        """Return what a passing reading leaves as the evidence for the next, in place of what was accepted before."""
        return cast(Accepted | None, reading.details.get(self.accepted_detail)) if self.accepted_detail else None

    def conclude(self, reading: Reading, evidence: Evidence = None) -> Judgement:
        """Judge a reading in full: a gap is `unknown`, and what the limits let pass may still fail the `warn` tier."""
        if reading.gap:
            return Judgement("unknown", *reading.gap)
        judgement = self.judge(reading, evidence)
        if judgement.state == "fail" or not self.warn_tier:
            return judgement
        warning = self.warn_tier.judge_warning(reading, evidence)
        return replace(warning, at_most=lowest("warn", warning.at_most)) if warning.state == "fail" else judgement

    def severity_for(self, consumer: str, judgement: Judgement | None = None) -> Severity:
        severity = self.severity if isinstance(self.severity, str) else self.severity.get(consumer, "warn")
        if judgement and judgement.state == "unknown" and not judgement.must_be_told:
            severity = self.on_unknown or severity
        return lowest(severity, judgement.at_most) if judgement else severity
