"""Judges a number by what its learned band says, and words the result."""

from dataclasses import replace
from decimal import Decimal
from typing import cast

from ebbline.checks.rules.base import (
    LARGEST_DROP,
    BandDetection,
    Evidence,
    Judgement,
    LearnedBand,
    LooserLimits,
    describe_learning,
    describe_unusual_day,
    too_young,
)
from ebbline.common import words
from ebbline.common.errors import ReasonCode
from ebbline_baselines.terms import Effect, Reason

NO_HISTORY = BandDetection(Reason.LEARNING, 0.0, None, None, 0.0, 0, "", "")
ONLY_BY_VERDICT = "It will not become the baseline by lasting: repair it, or accept it with the verdict `new-normal`."
REMARKS = {
    Reason.ZERO_BASELINE: " A change from zero has no percentage: give the check an absolute min_effect.",
    Reason.LEVEL_CHANGED: " The baseline has moved to a new level.",
    Reason.INCONCLUSIVE: " That is too little to show whether the fault of the periods before has ended.",
}


def effect_ladder(band: LearnedBand) -> LooserLimits:
    """Return the whole percentages to which `min_effect` can be raised. Its absolute part stays."""
    most = 1000 if band.direction == "up" else LARGEST_DROP
    shares = [f"{percent}%" for percent in range(int(band.effect.relative * 100) + 1, most + 1)]
    if not band.effect.absolute:
        return "min_effect", shares
    absolute = f"{Decimal(str(band.effect.absolute)).normalize():f}"
    return "min_effect", [{"relative": share, "absolute": absolute} for share in shares]


def judge_by_band(band: LearnedBand, opening: str, value: float, evidence: Evidence) -> Judgement:
    """Judge a value, or its rise if it is a running total. The message starts with `opening`."""
    detection = evidence if isinstance(evidence, BandDetection) else NO_HISTORY
    if detection.reason is Reason.LEARNING:
        message = f"{opening}. {describe_learning(detection.history)}"
        return Judgement("unknown", "learning", message, details=_details(detection))
    if (base := detection.base) is None:
        return _judge(band, opening, value, detection)
    rise = value - base
    amount = words.number(Decimal(f"{abs(rise):.9g}"))
    opening += f", {'up' if rise > 0 else 'down'} by {amount}" if rise else ", unchanged"
    of_rise = detection._replace(
        expected=detection.expected - base or 0,
        lower=_shifted(detection.lower, -base),
        upper=_shifted(detection.upper, -base),
        reference=detection.reference - base or 0,
    )
    judged = _judge(band, opening, rise, of_rise)
    expected, lower, upper = (_shifted(level, base) for level in (judged.expected, judged.lower, judged.upper))
    return replace(judged, expected=expected, lower=lower, upper=upper)


def _shifted(level: float | None, by: float) -> float | None:
    return None if level is None else level + by


def _details(detection: BandDetection) -> dict[str, object]:
    details: dict[str, object] = {"history": detection.history}
    if detection.holiday:
        details["holiday"] = detection.holiday
    if detection.cadence:
        details["cadence"] = detection.cadence
    return details


def _is_outside(reason: Reason) -> bool:
    return reason.state == "fail" or reason is Reason.UNUSUAL_DAY


def _judge(band: LearnedBand, opening: str, value: float, detection: BandDetection) -> Judgement:
    reason, lower, upper = _widened(detection, band.effect, value)
    is_outside = _is_outside(reason)
    expected = detection.expected
    details = _details(detection)
    about = f"{'about' if detection.base is None else 'a rise of about'} {_rounded(band, expected)}"
    if reason is Reason.SLOW_LEAK:
        message = f"{opening}; some weeks ago {about} was usual {detection.when}, and it has sunk since"
    else:
        message = f"{opening}; expected {about} {detection.when}"
    if detection.holiday and not is_outside:
        message += f" ({detection.holiday})"
    if expected:
        details["effect"] = effect = min(max((value - expected) / abs(expected), -1e300), 1e300)
        if is_outside and (detection.base is None or value > 0):
            message += f": {words.change(effect, expected > 0)}"
    if is_outside and detection.too_young:
        return replace(too_young(f"{message}.", details), expected=expected, lower=lower, upper=upper)
    is_in_doubt = reason is Reason.UNUSUAL_DAY
    if is_in_doubt:
        message += f". {describe_unusual_day(detection.holiday)}"
    elif is_outside and reason not in REMARKS:
        message += f". {_describe_range(band, detection, lower, upper)}"
    else:
        message += f".{REMARKS.get(reason, '')}"
    code = cast(ReasonCode, reason.code)
    return Judgement(
        reason.state, code, message, expected, lower, upper, "warn" if is_in_doubt else "critical", details
    )


def _widened(detection: BandDetection, least: Effect, value: float) -> tuple[Reason, float | None, float | None]:
    """Apply this tier's least effect. The detector ran with the tighter tier's, so this one may let the value pass."""
    reason, lower, upper = detection.reason, detection.lower, detection.upper
    if _is_outside(reason) and abs(value - detection.reference) <= least.around(detection.reference) * (1 + 1e-9):
        reason = Reason.BELOW_EFFECT
    margin = least.around(detection.expected)
    if lower is not None:
        lower = min(lower, max(detection.expected - margin, min(lower, 0)))
    if upper is not None:
        upper = max(upper, detection.expected + margin)
    if reason is Reason.BELOW_EFFECT:
        lower = lower and min(lower, value)
        upper = upper and max(upper, value)
    return reason, lower, upper


def _describe_range(band: LearnedBand, detection: BandDetection, lower: float | None, upper: float | None) -> str:
    ends = (("from", lower), ("up to", upper))
    span = " ".join(f"{word} {_rounded(band, end)}" for word, end in ends if end is not None)
    normal = "normal" if detection.base is None else "a normal rise"
    normal = f"Even for {detection.holiday}, {normal}" if detection.holiday else normal.capitalize()
    return f"{normal} is {span}." + (f" {ONLY_BY_VERDICT}" if detection.lasted else "")


def _rounded(band: LearnedBand, value: float) -> str:
    return words.about(round(value) if band.counts and abs(value) >= 10 else value)
