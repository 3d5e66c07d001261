"""Judges one number per period against fixed limits, a learned band, or both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import cast

from ebbline.checks.rules.base import ONLY_BY_VERDICT, BandDetection, Evidence, Judgement, Ladder, Rule, in_doubt
from ebbline.checks.rules.ladders import LARGEST_DROP, TWO_DIGITS, amounts_above
from ebbline.common import words
from ebbline.common.readings import Reading
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import Amount
from ebbline_baselines.terms import Direction, Effect, Reason

NO_HISTORY = BandDetection(Reason.LEARNING, 0.0, None, None, 0.0, 0, "", "")


@dataclass(frozen=True)
class LevelRule(Rule):
    min: Amount | None
    max: Amount | None
    expected: Amount | None
    tolerance: Amount | None
    effect: Effect | None  # None where nothing is learned
    direction: Direction
    subject: str | None  # of the message; None for a count of rows
    is_count: bool

    reads_value_alone = True

    def ladders(self, widest: bool) -> Iterator[Ladder]:
        if self.effect and not widest:
            most = 1000 if self.direction == "up" else LARGEST_DROP
            shares = [f"{percent}%" for percent in range(int(self.effect.relative * 100) + 1, most + 1)]
            floor = f"{Decimal(str(self.effect.absolute)).normalize():f}"
            yield "min_effect", [{"relative": s, "absolute": floor} for s in shares] if self.effect.absolute else shares
        if self.tolerance or (widest and self.expected):
            yield "tolerance", amounts_above(self.tolerance or Amount(Decimal(0)), widest, zero_is_share=False)
        limits = [*(-step for step in reversed(TWO_DIGITS)), Decimal(0), *TWO_DIGITS] if widest else TWO_DIGITS
        if self.max:
            yield "max", [f"{step:f}" for step in limits if step > self.max.value]
        if self.min:
            yield "min", [f"{step:f}" for step in reversed(limits) if step < self.min.value]

    def say(self, value: Decimal) -> str:
        return f"{self.subject} is {words.number(value)}" if self.subject else words.count(int(value), "row")

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        assert reading.value is not None
        fixed = self._against_limits(reading.value)
        if fixed and (fixed.state == "fail" or not self.effect):
            return fixed
        return self._against_band(reading.value, evidence if isinstance(evidence, BandDetection) else NO_HISTORY)

    def _against_limits(self, value: Decimal) -> Judgement | None:
        lowest, highest = ([Fraction(limit.value)] if limit else [] for limit in (self.min, self.max))
        named = (("least", self.min), ("most", self.max))
        wanted = [f"at {word} {words.number(limit.value)}" for word, limit in named if limit]
        if self.expected:
            margin = self.tolerance.of(self.expected.value) if self.tolerance else 0
            lowest.append(Fraction(self.expected.value) - margin)
            highest.append(Fraction(self.expected.value) + margin)
            wanted.append(words.number(self.expected.value) + (f" ± {self.tolerance}" if self.tolerance else ""))
        if not wanted:
            return None
        lower, upper = max(lowest, default=None), min(highest, default=None)
        below, above = lower is not None and Fraction(value) < lower, upper is not None and Fraction(value) > upper
        return Judgement(
            "fail" if below or above else "pass",
            "below_limit" if below else "above_limit" if above else "within_limits",
            f"{self.say(value)}; expected {' and '.join(wanted)}.",
            float(self.expected.value) if self.expected else None,
            None if lower is None else float(lower),
            None if upper is None else float(upper),
        )

    def _against_band(self, value: Decimal, band: BandDetection) -> Judgement:
        said = self.say(value)
        details: dict[str, object] = {"history": band.history}
        details |= {key: text for key, text in (("holiday", band.holiday), ("cadence", band.cadence)) if text}
        if band.reason is Reason.LEARNING:
            message = f"{said}. Still learning: {words.count(band.history, 'period')} of history so far."
            return Judgement("unknown", "learning", message, details=details)
        if band.base is None:
            return self._against_expected(said, float(value), band, details, "about")
        levels = (band.expected, band.lower, band.upper, band.reference)
        expected, lower, upper, reference = (None if level is None else level - band.base for level in levels)
        rise = float(value) - band.base
        said += (
            f", {'up' if rise > 0 else 'down'} by {words.number(Decimal(f'{abs(rise):.9g}'))}"
            if rise
            else ", unchanged"
        )
        of_rise = band._replace(expected=expected or 0, lower=lower, upper=upper, reference=reference or 0)
        judged = self._against_expected(said, rise, of_rise, details, "a rise of about")
        totals = [
            None if level is None else level + band.base for level in (judged.expected, judged.lower, judged.upper)
        ]
        return replace(judged, expected=totals[0], lower=totals[1], upper=totals[2])

    def _against_expected(
        self, said: str, value: float, band: BandDetection, details: dict[str, object], about: str
    ) -> Judgement:
        # The baseline ran with the tighter of the two effects, so this one may still let the value pass.
        reason, least = band.reason, self.effect or Effect()
        lower, upper, margin = band.lower, band.upper, least.around(band.reference)
        is_outside = reason.state == "fail" or reason is Reason.UNUSUAL_DAY
        if is_outside and abs(value - band.reference) <= margin * (1 + 1e-9):
            reason, is_outside = Reason.BELOW_EFFECT, False
        if lower is not None:
            lower = min(lower, max(band.expected - least.around(band.expected), min(lower, 0)))
        if upper is not None:
            upper = max(upper, band.expected + least.around(band.expected))
        if reason is Reason.BELOW_EFFECT:
            lower, upper = lower and min(lower, value), upper and max(upper, value)
        message = f"{said}; expected {about} {self._about(band.expected)} {band.when}"
        if reason is Reason.SLOW_LEAK:
            once = f"{about} {self._about(band.expected)}"
            message = f"{said}; some weeks ago {once} was usual {band.when}, and it has sunk since"
        if band.holiday and not is_outside:
            message += f" ({band.holiday})"
        if band.expected:
            details["effect"] = effect = min(max((value - band.expected) / abs(band.expected), -1e300), 1e300)
            if is_outside and (band.base is None or value > 0):
                message += f": {words.change(effect, band.expected > 0)}"
        message += "."
        if reason is Reason.ZERO_BASELINE:
            message += " A change from zero has no percentage: give the check an absolute min_effect."
        elif reason is Reason.LEVEL_CHANGED:
            message += " The baseline has moved to a new level."
        elif reason is Reason.UNUSUAL_DAY:
            message += f" {in_doubt(band.holiday)}"
        elif reason is Reason.INCONCLUSIVE:
            message += " That is too little to show whether the fault of the periods before has ended."
        elif reason.state == "fail":
            ends = [f"{w} {self._about(end)}" for w, end in (("from", lower), ("up to", upper)) if end is not None]
            normal = "normal" if band.base is None else "a normal rise"
            message += (
                f" {f'Even for {band.holiday}, {normal}' if band.holiday else normal.capitalize()} is {' '.join(ends)}."
            )
            message += f" {ONLY_BY_VERDICT}" if band.lasted else ""
        code = cast(ReasonCode, reason.code)
        return Judgement(
            reason.state, code, message, band.expected, lower, upper, reason is Reason.UNUSUAL_DAY, details
        )

    def _about(self, value: float) -> str:
        return words.about(round(value) if self.is_count and abs(value) >= 10 else value)
