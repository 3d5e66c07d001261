"""Judges a whole table by the signals that left their range, and words each as a cause."""

from collections.abc import Iterator
from dataclasses import dataclass

from ebbline.checks.rules.base import Evidence, Judgement, Ladder, Rule, in_doubt
from ebbline.checks.rules.ladders import amounts_above
from ebbline.common import words
from ebbline.common.readings import Cause, Reading, cause_of
from ebbline.common.settings.values import Amount
from ebbline_baselines.watch.terms import LEARNS_FOR, Shift, TableDetection, least_of_size

PHRASES = {
    "null": "is null",
    "unreadable": "is not of its type, or not finite,",
    "default": "is blank or a placeholder",
    "negative": "is negative",
    "fraction": "has a fraction",
    "repeats": "repeats an earlier value",
    "commonest": "holds one and the same value",
    "padded": "starts or ends with a space",
    "starts_digit": "starts with a digit",
    "starts_symbol": "starts with a symbol",
    "ends_digit": "ends with a digit",
    "capitals": "has capital letters",
    "lower_case": "has lower-case letters",
    "non_ascii": "has characters beyond ASCII",
    "at": "has an @",
}
PHRASES_BY_SCALE = {
    ("default", "number"): "is 0",
    ("default", "lag"): "equals the row's time",
    ("negative", "lag"): "is before the row's time",
}
ROUND_FACTORS = (100, 60, 1000, 3600, 10**6)  # between common units


@dataclass(frozen=True)
class NoShift(Rule):
    min_effect: Amount

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        yield "min_effect", amounts_above(self.min_effect, widest)

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        if not isinstance(evidence, TableDetection) or evidence.history < LEARNS_FOR:
            seen = evidence.history if isinstance(evidence, TableDetection) else 0
            message = f"Still learning the table: {seen} of {LEARNS_FOR} periods with rows so far."
            return Judgement("unknown", "learning", message, details={"history": seen})
        fired = [s for s in evidence.shifts if s.strength > 1 and s.effect > self.min_effect.value]
        day: dict[str, object] = {"holiday": evidence.occasion} if evidence.occasion else {}
        causes = [cause_from(shift) for shift in fired if shift.leads]
        if causes and evidence.in_doubt:
            message = f"{causes[0]['message']} {in_doubt(evidence.occasion)}"
            return Judgement("unknown", "unusual_day", message, at_most_warn=True, details={"causes": causes, **day})
        if causes:
            return Judgement("fail", "table_changed", causes[0]["message"], details={"causes": causes, **day})
        size = f"{words.count(reading.count('columns'), 'column')} and {words.count(reading.denominator or 0, 'row')}"
        if evidence.level_changed:
            return Judgement("pass", "level_changed", f"The baseline has moved to a new normal, over {size}.")
        if evidence.inconclusive:
            message = f"Nothing unusual in {size}, which is too little to show that the fault before has ended."
            return Judgement("pass", "inconclusive", message, details=day)
        return Judgement(
            "pass", "below_effect" if evidence.fired else "within_band", f"Nothing unusual in {size}.", details=day
        )


def cause_from(shift: Shift) -> Cause:
    signal, is_level = shift.signal, shift.signal.what == "level"
    value, expected = (float(f"{10**n:.4g}") if is_level else n for n in (shift.value, shift.expected))
    if signal.what == "size" and value < expected:
        value, expected = round(1 - value, 4), round(1 - expected, 4)
    what = "new_value" if signal.what == "value" and shift.is_new else signal.what
    cause = cause_of({"value": "share", "hours": "share"}.get(what, what), signal.column, value, expected)
    if segment := (signal.column, signal.of) if what == "value" else signal.segment:
        cause["segment"] = {str(segment[0]): segment[1]}
    cause["hours"] = list(signal.hours) if signal.hours else None
    cause["message"] = _sentence(shift, cause)
    return cause


def _sentence(shift: Shift, cause: Cause) -> str:
    signal, place, value, expected = (
        shift.signal,
        words.place(cause["segment"], cause["hours"]),
        cause["value"] or 0,
        cause["expected"] or 0,
    )
    column, rows = f"`{signal.column}`", f"rows {place}".strip()
    if signal.what == "level":
        subject = {"text": f"The length of {column}", "lag": f"The time between the row and {column}"}
        now, usual = (
            words.in_unit("seconds", n) if shift.scale == "lag" else words.about(n) for n in (value, expected)
        )
        return (
            f"{subject.get(shift.scale, column)} is typically {now}{f' in {rows}' if place else ''}, usually {usual}."
        )
    share, usually = words.percent(value, 2), f"usually {words.percent(expected, 2) if expected >= 5e-4 else 'none'}"
    if signal.what == "copy":
        return "The period is a copy of the one before: every column has the same counts."
    if signal.what == "repeated":
        return f"{share} of rows repeat another row exactly, {usually}."
    if cause["what"] == "new_value":
        gone = "" if shift.replaces is None else f" The value `{shift.replaces}` is gone."
        return f"{column} has the new value `{signal.of}` in {share} of rows.{gone}"
    if cause["what"] == "share":
        having = place.replace("with", "have", 1) if cause["segment"] else f"are {place}"
        return f"{share} of rows {having}, {usually}." if value else f"No rows {place}. That is {usually} of the rows."
    return f"{column} {_phrase(shift)} in {share} of {rows}, {usually}."


def _phrase(shift: Shift) -> str:
    what, scale, larger = shift.signal.what, shift.scale, shift.value > shift.expected
    if what != "size":
        return PHRASES_BY_SCALE.get((what, scale)) or PHRASES.get(what, f"has a {what}")
    least = least_of_size(int(shift.signal.of or 0), scale)
    if scale == "text":
        return f"has {'at least' if larger else 'under'} {words.count(round(least), 'character')}"
    if scale == "lag":
        return f"is {'at least' if larger else 'under'} {words.in_unit('seconds', round(least))} from the row's time"
    return f"is {'at least' if larger else 'under'} {words.about(least)} in size"


def unit_hint(factor: float | None) -> str:
    if factor and (near := [each for each in ROUND_FACTORS if 0.77 < max(factor, 1 / factor) / each < 1.3]):
        return f"The values are about {near[0]:,} times {'larger' if factor > 1 else 'smaller'}: has the unit changed?"
    return ""
