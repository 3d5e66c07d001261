"""Judges all of a table's signals in each period, from earlier periods alone, within one allowance for false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines.arrays import Flags, Floats
from baselines.calendars import Kind, occasion
from baselines.profiles import PROFILES
from baselines.terms import Lesson, Spec
from baselines.watch.experience import BORROWED, DOWN, UP, Experience, Outlook, ratio
from baselines.watch.leads import choose_leads, pair_arrival, widen_gap
from baselines.watch.signals import KINDS, Signals, signals_of
from baselines.watch.terms import LEARNS_FOR, Census, Shift, Survey

ALLOWANCE = 0.0003  # the chance of a false alarm in a period, if the model were right
FREEDOM = (25, 15)  # down and up: no history makes a restless signal's tails lighter than those of this Student's t
RECORD = 1.4  # a deviation must be this many times the largest that was learned
ALWAYS_THERE = 0.6  # of the usual surprise, for the absence of what was never absent
NOT_BY_CHANCE = 0.72  # of the same, which counting noise alone must still reach
LEAST_BEYOND_DRIFT = 0.02  # of the rows
LEAST_ODDS, LEAST_LEVEL = 1.5, 0.1  # the smallest changes: a factor on a share's odds, and a level's step in log10
LEAST_SHARE_WITHIN, LEAST_LEVEL_WITHIN = 0.3, 0.45  # a segment has more ways of its own
ON_OCCASIONS = 2.0  # times the usual spread, for the mix on a holiday or on a weekday that has not been seen
SUSPECT = 0.6  # of the allowance: not enough for an alarm, but enough to help in explaining one


class Period(NamedTuple):
    number: int
    census: Census
    lesson: Lesson = Lesson.NONE


class Deviations(NamedTuple):
    value: Floats
    expected: Floats
    effect: Floats
    strength: Floats
    deviance: Floats
    spread: Floats


def survey(periods: Sequence[Period], spec: Spec) -> list[Survey]:
    """`spec.effect.relative` is the share of the rows that a change must concern."""
    detector = Detector(signals_of([period.census for period in periods]), spec)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [detector.step(step, period) for step, period in enumerate(periods)]


class Detector:
    def __init__(self, signals: Signals, spec: Spec) -> None:
        self.signals, self.spec, self.profile = signals, spec, PROFILES[spec.grain]
        slots = min(self.profile.cycle, 24)  # weekdays, or hours of the day
        self.known, self.volumes = Experience(signals, slots), [list[float]() for _ in range(slots)]
        self.run = np.zeros(len(signals.names))  # periods in a row in which each was out
        self.history, self.moved = 0, False

    def step(self, step: int, period: Period) -> Survey:
        signals, slot, lesson = self.signals, period.number % len(self.volumes), period.lesson
        amount, base, ready = signals.amount[step], signals.base[step], self.history >= LEARNS_FOR
        if not ready and lesson is Lesson.SKIP:
            return Survey(self.history, [])
        kind, outlook = occasion(self.spec.calendar, self.spec.grain, period.number)[0], self.known.outlook(step, slot)
        found = self._deviations(step, outlook, unusual=kind >= Kind.QUIET or not self.volumes[slot])
        judged = (self.known.periods >= LEARNS_FOR / 2) & (signals.is_flaw | (kind is not Kind.OWN_DATE)) & ready
        found = found._replace(strength=found.strength * (judged & (found.effect > self.spec.effect.relative)))
        fired, welcomed = found.strength > 1, lesson is Lesson.NEW_NORMAL
        shifts, moved = [] if welcomed else self._shifts(found, step, slot), welcomed and bool(fired.any())
        answer = Survey(self.history, shifts, self.moved or moved, bool((fired & signals.is_flaw).any()))

        # What an alarm drags along with it is no more normal than what raised it.
        out = (found.strength > SUSPECT) & fired.any()
        self.run = np.where(base > 0, (self.run + 1) * out, self.run)
        lasted = bool(self.run.max() >= self.profile.relevel_after)
        self.moved = lesson is Lesson.NONE and not answer.is_flawed and lasted
        anew = out & (welcomed | (self.moved & (self.run >= self.profile.relevel_after - 1)))
        ordinary = signals.is_flaw | (kind < Kind.QUIET or not ready)
        self.known.learn((base > 0) & np.where(out, lesson is Lesson.KEEP, ordinary), amount, base, outlook, slot)
        if lesson is Lesson.NONE:
            self.known.allow_for_bursts(out & ~anew & (found.value > found.expected), found.deviance, found.spread)
        self.known.start_anew(anew, amount, base)
        self.run *= ~anew
        self.volumes[slot].append(signals.volume[step])
        self.history += 1
        return answer

    def _deviations(self, step: int, outlook: Outlook, unusual: bool) -> Deviations:
        signals, known, base = self.signals, self.known, self.signals.base[step]
        value, expected = ratio(signals.amount[step], base), outlook.expected
        rises, deviance = value > expected, known.deviance(outlook, value, base)
        spread = np.where(rises, known.spread(outlook, UP), known.spread(outlook, DOWN))
        live = (base > 0) & (known.periods > 0) & (signals.is_level | known.varies | (value != known.last))

        # More rows thin out counting noise, but not a signal's own restlessness.
        counting = np.where(signals.is_level, 0, np.minimum(spread, 1))
        variance = counting + (spread - counting) * np.fmax(base / known.usual_base, 1)
        variance *= np.where(signals.is_flaw | (not unusual), 1, ON_OCCASIONS**2)
        # The more of the variance had to be estimated, the heavier the tails.
        estimated = np.maximum(1 - counting / np.maximum(variance, 1), 0.2)
        most = np.where(rises & ~signals.is_level, FREEDOM[UP], FREEDOM[DOWN])
        freedom = np.minimum(known.by_chance + BORROWED, most) / estimated**2
        surprise = freedom * np.log1p(deviance / variance / freedom)

        # Each kind of signal has an equal part of the allowance. This is the square of the normal quantile, nearly.
        allowed = 2 * np.log(np.maximum(np.bincount(signals.kind, live)[signals.kind], 1) * KINDS / ALLOWANCE) - 4
        always_there = (value == 0) & ~known.has_gaps & (known.periods >= 2 * LEARNS_FOR)
        allowed *= np.where(always_there & (deviance > NOT_BY_CHANCE * allowed), ALWAYS_THERE, 1)
        beyond_record = ratio(deviance, RECORD**2 * known.furthest(outlook, rises), np.inf)
        strength = np.sqrt(np.minimum(surprise / allowed, beyond_record))
        effect = base / signals.rows[step] * np.where(signals.is_level, 1, np.abs(value - expected))
        return Deviations(
            value, expected, effect, np.where(live & self._matters(value, expected), strength, 0), deviance, spread
        )

    def _matters(self, value: Floats, expected: Floats) -> Flags:
        """A flaw must have risen. A mix may drift at any pace, so it must have left its last value too."""
        signals = self.signals
        nearby = np.stack([expected, *expected[signals.near]])
        edge = np.clip(value, nearby.min(axis=0), nearby.max(axis=0))
        sudden = np.where(signals.is_flaw, value > expected, self._is_large(value, self.known.last))
        beyond_drift = np.abs(value - edge) > LEAST_BEYOND_DRIFT * (edge != expected)
        return np.asarray(sudden & beyond_drift & self._is_large(value, edge))

    def _is_large(self, value: Floats, usual: Floats) -> Flags:
        within, low, high = self.signals.is_within, np.minimum(value, usual), np.maximum(value, usual)
        by_odds = (high * (1 - low) > LEAST_ODDS * low * (1 - high)) & (high - low > within * LEAST_SHARE_WITHIN)
        return np.where(self.signals.is_level, high - low > np.where(within, LEAST_LEVEL_WITHIN, LEAST_LEVEL), by_odds)

    def _shifts(self, found: Deviations, step: int, slot: int) -> list[Shift]:
        signals, seen, shifts = self.signals, self.known.seen, []
        if not (suspect := found.strength > SUSPECT).any():
            return []
        suspect[signals.whole[suspect]] |= found.strength[signals.whole[suspect]] > SUSPECT / 2
        for place in np.flatnonzero(suspect).tolist():
            signal, (value, expected, effect, strength) = (
                signals.names[place],
                (float(f"{n[place]:.4g}") for n in found[:4]),
            )
            scale = signals.scales.get(signal.column or "", "other")
            shifts.append(Shift(signal, value, expected, effect, strength, is_new=not seen[place], scale=scale))
        volume = signals.volume[step] / np.median((self.volumes[slot] or [signals.volume[step]])[-4:])
        by_hour = {hour: (found.value[place], found.expected[place]) for hour, place in signals.single_hours.items()}
        absent = signals.is_value & (found.value == 0) & (found.expected > 0) & (signals.base[step] > 0)
        gone = [(signals.names[place], float(found.expected[place])) for place in np.flatnonzero(absent).tolist()]
        return [pair_arrival(widen_gap(shift, by_hour), gone) for shift in choose_leads(shifts, float(volume))]
