"""Judges all of a table's signals in each period, from earlier periods alone, within one allowance for false alarms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.calendars import NEEDS_EVIDENCE, DayKind, occasion
from ebbline_baselines.parameters import PROFILES
from ebbline_baselines.terms import LARGE, DetectorSpec, FeedbackLabel
from ebbline_baselines.watch.contributors import choose_leads, pair_arrival, widen_gap
from ebbline_baselines.watch.faults import SignalFaults
from ebbline_baselines.watch.signal_model import BORROWED, DOWN, UP, SignalForecast, SignalModel, ratio
from ebbline_baselines.watch.signals import KINDS, Signals, signals_of
from ebbline_baselines.watch.terms import LEARNS_FOR, Shift, TableDetection, TableProfile
from ebbline_baselines.watch.verdicts import TableFeedback, signals_covered

ALLOWANCE = 0.0003  # the chance of a false alarm in a period, if the model were right
FREEDOM = (25, 15)  # down and up: no history makes a restless signal's tails lighter than those of this Student's t
RECORD = 1.4  # a deviation must be this many times the largest that was learned
ALWAYS_THERE = 0.6  # of the usual surprise, for the absence of what was never absent
NOT_BY_CHANCE = 0.72  # of the same, which counting noise alone must still reach
LEAST_BEYOND_DRIFT = 0.02  # of the rows
LEAST_ODDS, LEAST_LEVEL = 1.5, 0.1  # the smallest changes: a factor on a share's odds, and a level's step in log10
LEAST_SHARE_WITHIN, LEAST_LEVEL_WITHIN = 0.3, 0.45  # a segment has more ways of its own
ON_OCCASIONS = 2.0  # times the usual spread, for the mix on a holiday or on a weekday that has not been seen
OTHER_UNIT = 10  # a factor on a typical size that no unusual day explains
JUST_OUT = 1.01
SUSPECT = 0.6  # of the allowance: not enough for an alarm, but enough to help in explaining one


class ProfiledPeriod(NamedTuple):
    number: int
    census: TableProfile
    verdict: TableFeedback | None = None
    is_held: bool = False  # by a gate, or for a fault that needs a verdict


class Deviations(NamedTuple):
    value: Floats
    expected: Floats
    effect: Floats
    strength: Floats
    deviance: Floats
    spread: Floats


def survey(
    periods: Sequence[ProfiledPeriod], spec: DetectorSpec, guarded_from: int | None = None
) -> list[TableDetection]:
    """`spec.effect.relative` is the share of the rows that a change must concern.

    From the period `guarded_from` on, only a verdict moves the baseline to a new level.
    """
    detector = TableDetector(signals_of([period.census for period in periods]), spec, guarded_from)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [detector.step(step, period) for step, period in enumerate(periods)]


class TableDetector:
    def __init__(self, signals: Signals, spec: DetectorSpec, guarded_from: int | None) -> None:
        self.signals, self.spec, self.profile = signals, spec, PROFILES[spec.grain]
        self.guarded_from = np.inf if guarded_from is None else guarded_from
        self.faults = SignalFaults(len(signals.names))
        self.confirmed = np.zeros(len(signals.names), bool)  # a person has kept its current run out of the baseline
        slots = min(self.profile.cycle, 24)  # weekdays, or hours of the day
        self.known, self.volumes = SignalModel(signals, slots), [list[float]() for _ in range(slots)]
        self.run = np.zeros(len(signals.names))  # periods in a row in which each was out
        self.history, self.moved = 0, False

    def step(self, step: int, period: ProfiledPeriod) -> TableDetection:
        signals, slot, ready = self.signals, period.number % len(self.volumes), self.history >= LEARNS_FOR
        amount, base, outlook = signals.amount[step], signals.base[step], self.known.outlook(step, slot)
        day = occasion(self.spec.calendar, self.spec.grain, period.number)
        found, in_doubt = self._judge(step, outlook, day.kind, is_new_weekday=not self.volumes[slot])
        covered = signals_covered(period.verdict, signals, found.value, found.strength > 1)
        lesson = period.verdict.lesson if period.verdict and covered.any() else FeedbackLabel.NONE
        if not ready and (lesson is FeedbackLabel.SKIP or (period.is_held and lesson is FeedbackLabel.NONE)):
            return TableDetection(self.history, [])

        found = self._with_lasting_faults(found, outlook, base)
        fired, welcomed, kept = (
            found.strength > 1,
            covered & (lesson is FeedbackLabel.NEW_NORMAL),
            covered & (lesson is FeedbackLabel.KEEP),
        )
        in_doubt &= not (fired & self.faults.goes_on).any()
        barred = fired & (signals.is_flaw | self._is_resized(found, period)) & (not in_doubt)
        answer = TableDetection(
            self.history,
            self._shifts(found._replace(strength=found.strength * ~welcomed), step, slot),
            level_changed=self.moved or bool((fired & welcomed).any()),
            needs_verdict=bool(barred.any()),
            occasion=day.name,
            in_doubt=in_doubt,
            inconclusive=bool((self.faults.has_lasted & ~fired & ~covered & (base > 0)).any()),
            outdates_verdict=bool(period.verdict) and not covered.any(),
        )
        self.faults.follow(barred & ~welcomed & ~kept, found.value, accepted=welcomed | kept)

        # What an alarm drags along with it is no more normal than what raised it.
        out = (found.strength > SUSPECT) & fired.any()
        self.run = np.where((base > 0) & (not in_doubt), (self.run + 1) * out, self.run)
        # A verdict covers the later failures of its incident, whether they are judged one by one or in one run.
        self.confirmed = (
            (self.confirmed | (fired & covered & (lesson is FeedbackLabel.SKIP))) & (self.run > 0) & ~welcomed & ~kept
        )
        is_unanswered = lesson is FeedbackLabel.NONE and not self.confirmed.any()
        may_move = is_unanswered and not (answer.needs_verdict or period.is_held or period.number >= self.guarded_from)
        self.moved = may_move and bool(self.run.max() >= self.profile.relevel_after)
        anew = out & (welcomed | (self.moved & (self.run >= self.profile.relevel_after - 1)))
        ordinary = (signals.is_flaw | (day.kind < DayKind.QUIET or not ready)) & ~self.faults.goes_on
        self.known.learn((base > 0) & np.where(out, kept, ordinary), amount, base, outlook, slot)
        if is_unanswered and not in_doubt:
            rose = out & ~anew & (found.value > found.expected) & ~self.faults.has_lasted
            self.known.allow_for_bursts(rose, found.deviance, found.spread)
        self.known.start_anew(anew, amount, base)
        self.run *= ~anew
        self.volumes[slot].append(signals.volume[step])
        self.history += 1
        return answer

    def _judge(
        self, step: int, outlook: SignalForecast, kind: DayKind, is_new_weekday: bool
    ) -> tuple[Deviations, bool]:
        """Also say whether an unusual day may explain all that fired, though it has never been seen to."""
        signals, is_holiday = self.signals, kind in (DayKind.HOLIDAY, DayKind.CLOSED)
        found = self._deviations(step, outlook, unusual=is_holiday or is_new_weekday)
        judged = (
            (self.known.periods >= LEARNS_FOR / 2)
            & (self.history >= LEARNS_FOR)
            & (found.effect > self.spec.effect.relative)
        )
        certain = self._no_day_explains(found.value, found.expected, signals.base[step])
        if kind is DayKind.CLOSED:  # any mix will do among the few rows of such a day
            judged &= certain
        found = found._replace(strength=found.strength * judged)
        if kind not in NEEDS_EVIDENCE or not (fired := found.strength > 1).any():
            return found, False
        emptied = found.value == 0
        if kind in (DayKind.QUIET, DayKind.YEAR_END):  # some hours or a segment may have the day off, as on a holiday
            emptied &= self._deviations(step, outlook, unusual=True).strength > 1
        return found, not (fired & (certain | emptied)).any()

    def _is_resized(self, found: Deviations, period: ProfiledPeriod) -> Flags:
        """The signals of a typical size that has about halved or doubled, where a person could accept that."""
        is_large = (np.abs(found.value - found.expected) > np.log10(LARGE)) & (found.strength > SUSPECT)
        return self._resized(is_large & (period.number >= self.spec.adopts_before))

    def _with_lasting_faults(self, found: Deviations, outlook: SignalForecast, base: Floats) -> Deviations:
        """In a small period a fault may not stand out. It still fails where it looks like more of the same."""
        if not self.faults.goes_on.any():
            return found
        from_fault = self.known.deviance(outlook._replace(expected=self.faults.value), found.value, base)
        for_recovery = (from_fault - found.deviance) / found.spread
        still_faulty = self.faults.weigh(for_recovery, base > 0, found.strength > 1)
        still_faulty &= found.effect > self.spec.effect.relative
        return found._replace(strength=np.where(still_faulty, np.maximum(found.strength, JUST_OUT), found.strength))

    def _deviations(self, step: int, outlook: SignalForecast, unusual: bool) -> Deviations:
        """An `unusual` period may have another mix. It may have no more flaws, and no change of unit."""
        signals, known, base = self.signals, self.known, self.signals.base[step]
        value, expected = ratio(signals.amount[step], base), outlook.expected
        rises, deviance = value > expected, known.deviance(outlook, value, base)
        spread = np.where(rises, known.spread(outlook, UP), known.spread(outlook, DOWN))
        live = (base > 0) & (known.periods > 0) & (signals.is_level | known.varies | (value != known.last))

        # More rows thin out counting noise, but not a signal's own restlessness.
        counting = np.where(signals.is_level, 0, np.minimum(spread, 1))
        variance = counting + (spread - counting) * np.fmax(base / known.usual_base, 1)
        if unusual:
            variance *= np.where(self._no_day_explains(value, expected, base), 1, ON_OCCASIONS**2)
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

    def _no_day_explains(self, value: Floats, expected: Floats, base: Floats) -> Flags:
        """A flaw, a change of unit, or a value that is new."""
        other_unit = self._resized(
            (base > 0) & (self.known.periods > 0) & (np.abs(value - expected) > np.log10(OTHER_UNIT))
        )
        return self.signals.is_flaw | other_unit | (self.signals.is_value & ~self.known.seen)

    def _resized(self, levels: Flags) -> Flags:
        """These levels, and the other signals of size in their columns."""
        signals, levels = self.signals, levels & self.signals.is_level
        return levels | (signals.is_size & np.isin(signals.column, signals.column[levels]))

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
