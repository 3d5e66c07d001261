"""Sees when the rows or updates that young periods usually get have stopped coming.

What they gain between two looks is quasi-Poisson, and the evidence of a run of short gains is added up.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean, median
from typing import Literal, NamedTuple

from ebbline_baselines import parameters as p


class FillingStep(NamedTuple):
    """What the young periods gained up to one look. Both lists are by the age at the look before."""

    look: int  # the newest period at that time
    rows: list[int]
    gains: list[int]
    state: Literal["usual", "short", "stalled"] = "usual"
    is_day_off: bool = False  # a weekend or a holiday


class Shortfall(NamedTuple):
    since: int  # the first look that found too little
    found: int
    expected: float


def follow_filling(
    steps: Sequence[FillingStep], step: FillingStep, week: int, least_dispersion: float
) -> tuple[list[FillingStep], Shortfall | None]:
    """Add a step, in place of an earlier reading at the same look. Return the steps to keep, and any stall."""
    steps = [earlier for earlier in steps if earlier.look < step.look]
    kept = p.FILLING_WEEKS * max(week, p.LEARNS_AGES_FOR)
    if steps and steps[-1].state == "usual":  # Short steps that ended by themselves are part of the table's life.
        steps = [earlier._replace(state="usual") for earlier in steps if earlier.state != "stalled"][-kept:]
    usual = [earlier for earlier in steps if earlier.state == "usual"]
    if len(usual) < max(week, p.LEARNS_AGES_FOR):
        return [*steps, step], None

    model = _GainModel(usual, week, least_dispersion)
    run = [*(earlier for earlier in steps if earlier.state != "usual"), step][-kept:]
    is_stalled = len(run) > 1 and run[-2].state == "stalled"
    if sum(step.gains) > p.SHORT_GAIN * model.expected(step):
        return [*steps, step], None
    found, expected = sum(sum(each.gains) for each in run), sum(map(model.expected, run))
    deviance = expected - found + (found * math.log(found / expected) if found else 0)
    if not is_stalled and deviance / model.dispersion < p.STALL_EVIDENCE:
        return [*usual, *run[:-1], step._replace(state="short")], None
    since = next((each.look for each in run if model.expected(each) >= 1), run[0].look)
    return [*usual, *(each._replace(state="stalled") for each in run)], Shortfall(since, found, expected)


class _GainModel:
    """The gain of each row of a period, by its age."""

    def __init__(self, steps: Sequence[FillingStep], week: int, least_dispersion: float) -> None:
        self.week, self.steps = week, steps
        # Where the work rests on days off, those say nothing of other days, and nor does the day that catches up.
        gained = {off: [sum(step.gains) for step in steps if step.is_day_off == off] or [0] for off in (True, False)}
        self.rests = min(gained[True]) < p.RESTING_GAIN * median(gained[False]) and any(s.is_day_off for s in steps)
        off = {step.look for step in steps if step.is_day_off and self.rests}
        working = [step for step in steps if off.isdisjoint((step.look, step.look - 1))]
        rows, gains = (
            map(sum, zip_longest(*lists, fillvalue=0))
            for lists in ([step.rows for step in working], [step.gains for step in working])
        )
        self.rates = [gain / total if total else 0 for gain, total in zip(gains, rows, strict=False)]
        errors = [(sum(step.gains) - due) ** 2 / due for step in working if (due := self._due(step))]
        # A few steps may all have been alike by luck.
        caution = 1 + p.FEW_STEPS / max(len(errors), 1)
        self.dispersion = max(fmean(errors or [0]), least_dispersion) * caution

    def _due(self, step: FillingStep) -> float:
        return sum(rate * rows for rate, rows in zip(self.rates, step.rows, strict=False))

    def expected(self, step: FillingStep) -> float:
        """Return the gain that is due. On a weekday that has always gained less, less is due."""
        alike = [each for each in self.steps if (step.look - each.look) % self.week == 0]
        if step.is_day_off and (self.rests or not any(each.is_day_off for each in alike)):  # the latter is a holiday
            return 0
        gained, due = sum(sum(each.gains) for each in alike), sum(map(self._due, alike))
        return self._due(step) * (min(gained / due, 1) if due else 1)
