"""Judges a whole table by the signals that left their range, and words each as a cause."""

from decimal import Decimal

from ebbline.checks.rules.base import Evidence, Judgement, describe_unusual_day, too_young
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Cause, Reading, cause_of
from ebbline_baselines.parameters import LEARNS_FOR
from ebbline_baselines.watch.terms import Shift, TableDetection, least_of_size
from ebbline_router.incidents import ONLY_NOTED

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


def judge_shifts(reading: Reading, evidence: Evidence, min_effect: Decimal) -> Judgement:
    """Fail if a leading signal has left its range, in more than `min_effect` of the rows."""
    if not isinstance(evidence, TableDetection) or evidence.history < LEARNS_FOR:
        history = evidence.history if isinstance(evidence, TableDetection) else 0
        message = f"Still learning the table: {history} of {LEARNS_FOR} periods with rows so far."
        return Judgement("unknown", "learning", message, details={"history": history})
    causes = [cause_from(s) for s in evidence.shifts if s.leads and s.strength > 1 and s.effect > min_effect]
    holiday = {"holiday": evidence.occasion} if evidence.occasion else {}
    if causes and evidence.too_young:
        return too_young(causes[0]["message"], {"causes": causes})
    if causes and evidence.in_doubt:
        message = f"{causes[0]['message']} {describe_unusual_day(evidence.occasion)}"
        return Judgement("unknown", "unusual_day", message, at_most="warn", details={"causes": causes, **holiday})
    if causes:
        excuse = _excuse(evidence)
        message, details = f"{causes[0]['message']} {excuse}".strip(), {"causes": causes, **holiday}
        return Judgement("fail", "table_changed", message, at_most="info" if excuse else "critical", details=details)
    size = f"{words.count(reading.count('columns'), 'column')} and {words.count(reading.denominator or 0, 'row')}"
    if evidence.level_changed:
        return Judgement("pass", "level_changed", f"The baseline has moved to a new normal, over {size}.")
    if evidence.inconclusive:
        message = f"Nothing unusual in {size}, which is too little to show that the fault before has ended."
        return Judgement("pass", "inconclusive", message, details=holiday)
    code: ReasonCode = "below_effect" if evidence.fired else "within_band"
    return Judgement("pass", code, f"Nothing unusual in {size}.", details=holiday)


def _excuse(detection: TableDetection) -> str:
    """Say why a change is more likely in the world than in the data, if it is."""
    if detection.also_in:
        return f"The same shows in {detection.also_in}, which has other rows{ONLY_NOTED}."
    return f"This table has such changes of mix{ONLY_NOTED}." if detection.is_tolerated else ""


def cause_from(shift: Shift) -> Cause:
    signal = shift.signal
    if hours := shift.clock_offset:
        message = f"The rows' times are about {abs(hours)} hours {'later' if hours > 0 else 'earlier'} than usual."
        return cause_of("clock", value=hours, expected=0) | {"message": f"{message} Has a time zone changed?"}
    value, expected = (float(f"{10**n:.4g}") if signal.what == "level" else n for n in (shift.value, shift.expected))
    if signal.what == "size" and value < expected:  # fewer large values are told as more small ones
        value, expected = round(1 - value, 4), round(1 - expected, 4)
    what = "new_value" if signal.what == "value" and shift.is_new else signal.what
    cause = cause_of("share" if what in ("value", "hours") else what, signal.column, value, expected)
    if segment := (signal.column, signal.of) if what == "value" else signal.segment:
        cause["segment"] = {str(segment[0]): segment[1]}
    cause["hours"] = list(signal.hours) if signal.hours else None
    cause["message"] = _sentence(shift, cause, value, expected)
    return cause


def place_as_predicate(cause: Cause) -> str:
    """Word a cause's place to follow "20% of rows": have `country = NL`, or are from 03:00 to 08:59."""
    place = words.describe_segment(cause["segment"], cause["hours"])
    return place.replace("with", "have", 1) if cause["segment"] else f"are {place}"


def _sentence(shift: Shift, cause: Cause, value: float, expected: float) -> str:
    signal = shift.signal
    column = f"`{signal.column}`"
    place = words.describe_segment(cause["segment"], cause["hours"])
    rows = f"rows {place}".strip()
    if signal.what == "level":
        subjects = {"text": f"The length of {column}", "lag": f"The time between the row and {column}"}
        now, usual = (
            words.in_unit("seconds", n) if shift.scale == "lag" else words.about(n) for n in (value, expected)
        )
        return (
            f"{subjects.get(shift.scale, column)} is typically {now}{f' in {rows}' if place else ''}, usually {usual}."
        )
    share = words.percent(value, 2)
    usually = f"usually {words.percent(expected, 2) if expected >= 5e-4 else 'none'}"
    if signal.what == "copy":
        return "The period is a copy of the one before: every column has the same counts."
    if signal.what == "repeated":
        return f"{share} of rows repeat another row exactly, {usually}."
    if signal.what == "null" and shift.replaces:
        (parent, _, key), new_key = str(signal.column).partition("."), str(shift.replaces).partition(".")[2]
        gone = "is gone" if value == 1 and not place else f"is missing from {share} of {rows}, {usually}"
        return f"In `{parent}`, `{key}` {gone}, and `{new_key}` is new."
    if cause["what"] == "new_value":
        gone = "" if shift.replaces is None else f" The value `{shift.replaces}` is gone."
        return f"{column} has the new value `{signal.of}` in {share} of rows.{gone}"
    if cause["what"] != "share":
        return f"{column} {_phrase(shift)} in {share} of {rows}, {usually}."
    if not value:
        return f"No rows {place}. That is {usually} of the rows."
    return f"{share} of rows {place_as_predicate(cause)}, {usually}."


def describe_signal(shift: Shift) -> str:
    """Name the number that has shifted, as the title of a chart."""
    what, column, of, segment, hours = shift.signal
    place = words.describe_segment(segment and {segment[0]: segment[1]}, hours)
    if what == "level":
        subject = {"text": "length of", "lag": "time between the row and"}.get(shift.scale, "size of")
        return f"The typical {subject} `{column}`{f' in rows {place}' if place else ''}"
    if what in ("value", "hours"):
        return f"The share of rows {place or words.describe_segment({str(column): of}, None)}"
    if what in ("repeated", "copy"):
        return f"The share of rows that repeat {'another exactly' if what == 'repeated' else 'the period before'}"
    return " ".join(filter(None, ["The share of rows", place, f"in which `{column}`", _phrase(shift).rstrip(",")]))


def _phrase(shift: Shift) -> str:
    what, scale = shift.signal.what, shift.scale
    if what != "size":
        return PHRASES_BY_SCALE.get((what, scale)) or PHRASES.get(what, f"has a {what}")
    side = "at least" if shift.value > shift.expected else "under"
    bound = least_of_size(int(shift.signal.of or 0), scale)
    if scale == "text":
        return f"has {side} {words.count(round(bound), 'character')}"
    if scale == "lag":
        return f"is {side} {words.in_unit('seconds', round(bound))} from the row's time"
    return f"is {side} {words.about(bound)} in size"


def unit_hint(factor: float | None) -> str:
    """Suggest a change of unit, if the values have changed by about the factor between two common ones."""
    for known in ROUND_FACTORS:
        if factor and 0.77 < max(factor, 1 / factor) / known < 1.3:
            return (
                f"The values are about {known:,} times {'larger' if factor > 1 else 'smaller'}: has the unit changed?"
            )
    return ""
