"""Judges a count of bad rows against an allowance."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ebbline.checks.rules.base import Evidence, Judgement, Ladder, Rule, allowed, by_limit
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.readings import Reading, ratio
from ebbline.common.settings.values import Amount

APART = {
    "null": "null",
    "missing": "absent",
    "wrong_type": "of the wrong type",
    "non_finite": "not finite",
    "placeholders": "placeholders",
    "pending": "younger orphans pending",
    "null_keys": "with a null key, not counted",
}


def counted_apart(reading: Reading, meanings: Mapping[str, str]) -> list[str]:
    """A sentence, if there is anything to say."""
    apart = [f"{reading.count(key):,} {meaning}" for key, meaning in meanings.items() if reading.count(key)]
    return [f"Counted apart: {', '.join(apart)}."] if apart else []


@dataclass(frozen=True)
class Allowed(Rule):
    allow: Amount
    subject: str  # what is wrong with the rows, after "3 of 100 rows", or what they are compared with

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        bad, rows = reading.numerator or 0, reading.denominator or 0
        share = f" ({words.percent(ratio(bad, rows))})" if bad else ""
        message = f"{bad:,} of {words.count(rows, 'row')}{share} {self.subject}{allowed(self.allow, bad)}."
        message = " ".join([message, *counted_apart(reading, APART)])
        message += f" {reading.details['blind_spot']}" if "blind_spot" in reading.details else ""
        most = self.allow.of(rows)
        return by_limit(bad > most, "bad_rows", message, upper=float(most / rows) if rows else None)

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "allow", amounts_above(self.allow, widest)
