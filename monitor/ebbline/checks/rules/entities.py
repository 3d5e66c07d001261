"""Judges the share of records that repeat an entity, and the number of entities."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from ebbline.checks.entities.details import APART, Collapse, Example
from ebbline.checks.rules.allowance import counted_apart
from ebbline.checks.rules.base import Accepted, Evidence, Judgement, Ladder, Rule, allowed, by_limit
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.readings import Reading, ratio
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Amount

FEWEST_REPEATS = 3  # that fail a learned band: in a small period, one or two are a large share
NAMED_EXAMPLES = 3


def describe_collapse(collapse: Collapse) -> str:
    return f"The number of entities in the table has collapsed from {collapse['before']:,} to {collapse['now']:,}."


@dataclass(frozen=True)
class FewRepeats(Rule):
    allow: Amount | None
    band: Rule | None

    compares_with_accepted = True

    def accepts(self, reading: Reading) -> Accepted | None:
        return cast(Accepted | None, reading.details.get("tally"))

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return code == "entities_collapsed" or super().can_learn(code, sliced)

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        if self.allow:
            yield "allow", amounts_above(self.allow, widest)
        if self.band:
            yield from self.band.ladders(widest)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        judgement = self._judge_share(reading, evidence)
        said = [judgement.message]
        if collapse := cast(Collapse | None, reading.details.get("collapse")):
            judgement = replace(judgement, state="fail", code="entities_collapsed")
            said.insert(0, describe_collapse(collapse))
        if judgement.state == "fail" and (examples := cast(list[Example], reading.details.get("examples"))):
            said.append(f"For example, {'; '.join(map(_describe, examples[:NAMED_EXAMPLES]))}.")
        said += counted_apart(reading, APART)
        return replace(judgement, message=" ".join([*said, *cast(list[str], reading.details.get("notes", []))]))

    def _judge_share(self, reading: Reading, evidence: Evidence) -> Judgement:
        repeats, records = reading.numerator or 0, reading.denominator or 0
        share = words.percent(reading.value or 0)
        said = f"{repeats:,} of {words.count(records, 'record')}" + (f" ({share})" if repeats else "")
        said = f"{said if records else share} repeat an earlier record under another key"
        if self.allow and (repeats > self.allow.of(records) or not self.band):
            most, message = self.allow.of(records), f"{said}{allowed(self.allow, repeats)}."
            return by_limit(repeats > most, "bad_rows", message, upper=float(most / records) if records else None)
        assert self.band
        judgement = self.band.judge(reading, evidence)
        if (expected := judgement.expected) is None:
            history = words.count(cast(int, judgement.details["history"]), "period")
            return replace(judgement, message=f"{said}. Still learning: {history} of history so far.")
        if judgement.state == "fail" and records and repeats < FEWEST_REPEATS:
            judgement = replace(judgement, state="pass", code="below_effect", upper=float(ratio(repeats, records)))
        expected, upper = max(expected, 0), judgement.upper and min(judgement.upper, 1)  # the band knows no bounds
        normal = "" if upper is None else f", and up to {words.percent(upper, 2)} is normal"
        message = f"{said}; expected about {words.percent(expected, 2)}{normal}."
        return replace(judgement, message=message, expected=expected, lower=None, upper=upper)


def _describe(example: Example) -> str:
    record, repeats = (
        ", ".join(f"{name}={words.shortened(value)}" for name, value in key.items())
        for key in (example["record"], example["repeats"])
    )
    return f"{record} repeats {repeats} (alike in {', '.join(example['agreed'])})"
