"""The table detector, which judges all of a table's signals in each period from earlier periods alone."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags
from ebbline_baselines.calendars import NEEDS_EVIDENCE, DayKind, occasion
from ebbline_baselines.periods import HOURS_A_DAY
from ebbline_baselines.protocol import detect
from ebbline_baselines.terms import STATE_VERSION, DetectorSpec, FeedbackLabel
from ebbline_baselines.watch.ageing import in_late_segments, is_gross, of_subjects, youth_explains
from ebbline_baselines.watch.contributors import explain
from ebbline_baselines.watch.deviations import Deviations, measure, with_sizes
from ebbline_baselines.watch.faults import SignalFaults
from ebbline_baselines.watch.signal_model import SignalForecast, SignalModel
from ebbline_baselines.watch.signals import SignalCounts, Signals, signals_of
from ebbline_baselines.watch.terms import Signal, SignalSubject, TableDetection, TableProfile, Value, Youth
from ebbline_baselines.watch.tolerance import MixTolerance
from ebbline_baselines.watch.verdicts import SignalVerdict, TableFeedback, verdict_on_signals


class ProfiledPeriod(NamedTuple):
    number: int
    profile: TableProfile
    verdict: TableFeedback | None = None
    is_held: bool = False  # by a gate, or for a fault that needs a verdict
    is_of_other_age: bool = False  # than the period that is judged, so what depends on age is left out
    youth: Youth | None = None


class TableObservation(NamedTuple):
    """A `ProfiledPeriod`, with its profile turned into signals."""

    period: int
    counts: SignalCounts
    verdict: TableFeedback | None = None
    is_held: bool = False
    youth: Youth | None = None


def survey(
    periods: Sequence[ProfiledPeriod],
    spec: DetectorSpec,
    guarded_from: int | None = None,
    late: Collection[SignalSubject] = (),
    familiar: Collection[tuple[str, Value]] | None = None,
) -> list[TableDetection]:
    """Return a detection for each period. `spec.effect.relative` is the share of the rows that a change must concern.

    From the period `guarded_from` on, only a verdict moves the baseline to a new level. `late` is what depends on age,
    apart from any value that is not among the `familiar` ones, which is news at every age.
    """
    return list(detect(*_set_up(periods, spec, guarded_from, late, familiar)))


def usual_signals(
    periods: Sequence[ProfiledPeriod], spec: DetectorSpec, late: Collection[SignalSubject] = ()
) -> dict[Signal, float]:
    """Return what the earlier periods lead `survey` to expect of each signal in the last."""
    detector, state, observations = _set_up(periods, spec, None, late, None)
    for observation in observations[:-1]:
        detector.update(state, detector.predict(state, observation.period), observation)
    expected = detector.predict(state, periods[-1].number).expected
    model = state.model
    return {signal: float(expected[place]) for place, signal in enumerate(model.signals.names) if model.periods[place]}


def _set_up(
    periods: Sequence[ProfiledPeriod],
    spec: DetectorSpec,
    guarded_from: int | None,
    late: Collection[SignalSubject],
    familiar: Collection[tuple[str, Value]] | None,
) -> tuple["TableDetector", "TableState", list[TableObservation]]:
    signals, counts = signals_of([period.profile for period in periods])
    is_late = of_subjects(signals, late, familiar) if late else None
    is_unused = in_late_segments(signals, late) if late else False
    observations = []
    for period, of_period in zip(periods, counts, strict=True):
        if is_late is not None:
            is_used = ~(is_unused | (is_late & period.is_of_other_age))
            of_period = of_period._replace(amount=of_period.amount * is_used, base=of_period.base * is_used)
        observations.append(TableObservation(period.number, of_period, period.verdict, period.is_held, period.youth))
    detector = TableDetector(spec, math.inf if guarded_from is None else guarded_from, is_late)
    return detector, TableState(signals, spec), observations


class TableState:
    """All that has been learned of a table's signals."""

    def __init__(self, signals: Signals, spec: DetectorSpec) -> None:
        count = len(signals.names)
        slots = min(spec.grain.per_week, HOURS_A_DAY)  # weekdays, or hours of the day
        self.version = STATE_VERSION
        self.model = SignalModel(signals, slots)
        self.faults = SignalFaults(count)
        self.tolerance = MixTolerance()
        self.volumes = [list[float]() for _ in range(slots)]  # the latest in each slot
        self.run = np.zeros(count)  # periods in a row in which each signal was out
        self.is_confirmed = np.zeros(count, bool)  # a person has kept its current run out of the baseline
        self.history = 0  # periods learned from
        self.level_changed = False  # and no detection has said so yet


@dataclass(frozen=True)
class TableDetector:
    """A `Detector` of a table's signals."""

    spec: DetectorSpec
    guarded_from: float = math.inf
    is_late: Flags | None = None  # the signals that depend on age

    @np.errstate(divide="ignore", invalid="ignore")
    def predict(self, state: TableState, period: int) -> SignalForecast:
        return state.model.predict(period % len(state.volumes))

    @np.errstate(divide="ignore", invalid="ignore")
    def update(self, state: TableState, forecast: SignalForecast, observed: TableObservation) -> TableDetection:
        signals, counts = state.model.signals, observed.counts
        state.model.unkept = counts.unkept
        day = occasion(self.spec.calendar, self.spec.grain, observed.period)
        deviations, in_doubt = self._judge(state, forecast, counts, day.kind)
        verdict = verdict_on_signals(observed.verdict, signals, deviations.value, deviations.fired)
        is_kept_out = verdict.label is FeedbackLabel.SKIP or (observed.is_held and verdict.label is FeedbackLabel.NONE)
        if is_kept_out and state.history < p.LEARNS_FOR:
            return TableDetection(state.history, [])

        if observed.youth and deviations.fired.any():
            is_explained = youth_explains(signals, deviations, observed.youth)
            if not (deviations.fired & ~is_explained).any():
                return TableDetection(state.history, explain(state.model, deviations, counts, 1), too_young=True)
            deviations = deviations._replace(strength=deviations.strength * ~is_explained)

        deviations = self._with_lasting_faults(state, forecast, counts, deviations)
        fired = deviations.fired
        in_doubt = in_doubt and not (fired & state.faults.goes_on).any()
        is_tolerated = (
            state.tolerance.allows(deviations) and not (fired & (state.faults.goes_on | state.is_confirmed)).any()
        )
        needs_verdict = fired & (signals.is_flaw | self._is_resized(signals, deviations, observed.period))
        needs_verdict &= not (in_doubt or is_tolerated)
        unaccepted = deviations._replace(strength=deviations.strength * ~verdict.is_new_normal)
        volume = counts.volume / median(state.volumes[forecast.slot] or [counts.volume])
        detection = TableDetection(
            history=state.history,
            shifts=explain(state.model, unaccepted, counts, volume),
            level_changed=state.level_changed or bool((fired & verdict.is_new_normal).any()),
            needs_verdict=bool(needs_verdict.any()),
            occasion=day.name,
            in_doubt=in_doubt,
            inconclusive=bool((state.faults.has_lasted & ~fired & ~verdict.covers & (counts.base > 0)).any()),
            outdates_verdict=bool(observed.verdict) and not verdict.covers.any(),
            only_mix=not (fired & (deviations.is_fault | needs_verdict)).any(),
            is_tolerated=is_tolerated,
            tolerance=round(state.tolerance.limit, 2),
            volume=round(volume, 3),
        )
        if state.history >= p.LEARNS_FOR:
            state.tolerance.learn(deviations, is_wrong=deviations.is_fault | needs_verdict | verdict.is_skipped)
        state.faults.follow(deviations.value, needs_verdict, verdict.is_accepted)
        may_adopt = not (detection.needs_verdict or observed.is_held or observed.period >= self.guarded_from)
        self._learn(state, forecast, counts, deviations, verdict, day.kind, in_doubt, may_adopt)
        return detection

    def _judge(
        self, state: TableState, forecast: SignalForecast, counts: SignalCounts, day: DayKind
    ) -> tuple[Deviations, bool]:
        """Return the deviations, and whether an unusual day might explain all those that fired."""
        may_differ = day in (DayKind.HOLIDAY, DayKind.CLOSED) or not state.volumes[forecast.slot]
        deviations = measure(state.model, forecast, counts, may_differ)
        is_judged = (state.model.periods >= p.LEARNS_FOR / 2) & (state.history >= p.LEARNS_FOR)
        is_judged &= deviations.effect > self.spec.effect.relative
        if self.is_late is not None:
            is_new = self.is_late & (state.model.periods < p.SHORT_HISTORY)
            is_judged &= ~is_new | is_gross(state.model.signals, deviations)
        if day is DayKind.CLOSED:  # Any mix will do among the few rows of such a day.
            is_judged &= deviations.is_inexcusable
        deviations = deviations._replace(strength=deviations.strength * is_judged)
        if day not in NEEDS_EVIDENCE or not deviations.fired.any():
            return deviations, False
        is_emptied = deviations.value == 0
        if day in (DayKind.QUIET, DayKind.YEAR_END):  # Some hours or a segment may have the day off, as on a holiday.
            is_emptied &= measure(state.model, forecast, counts, mix_may_differ=True).fired
        return deviations, not (deviations.fired & (deviations.is_inexcusable | is_emptied)).any()

    def _is_resized(self, signals: Signals, deviations: Deviations, period: int) -> Flags:
        """Return the signals of a typical size that has about halved or doubled, where a person could accept that."""
        is_large = np.abs(deviations.value - deviations.expected) > np.log10(p.LARGE)
        return with_sizes(signals, is_large & (deviations.strength > p.SUSPECT) & (period >= self.spec.adopts_before))

    def _with_lasting_faults(
        self, state: TableState, forecast: SignalForecast, counts: SignalCounts, deviations: Deviations
    ) -> Deviations:
        """Make a signal fire where it looks like more of its fault, which in a small period may not stand out."""
        if not state.faults.goes_on.any():
            return deviations
        from_fault = state.model.deviance(forecast._replace(expected=state.faults.value), deviations.value, counts.base)
        for_recovery = (from_fault - deviations.deviance) / deviations.dispersion
        is_faulty = state.faults.weigh(for_recovery, counts.base > 0, deviations.fired)
        is_faulty &= deviations.effect > self.spec.effect.relative
        return deviations._replace(strength=np.maximum(deviations.strength, is_faulty * p.LASTING_STRENGTH))

    def _learn(
        self,
        state: TableState,
        forecast: SignalForecast,
        counts: SignalCounts,
        deviations: Deviations,
        verdict: SignalVerdict,
        day: DayKind,
        in_doubt: bool,
        may_adopt: bool,
    ) -> None:
        """Learn the signals that were as usual, and restart those whose change has lasted or been accepted."""
        model, fired = state.model, deviations.fired
        is_measured = counts.base > 0
        # What an alarm drags along with it is no more normal than what raised it.
        is_out = (deviations.strength > p.SUSPECT) & fired.any()
        if not in_doubt:
            state.run = np.where(is_measured, (state.run + 1) * is_out, state.run)
        # A verdict covers the later failures of its incident, whether they are judged one by one or in one run.
        state.is_confirmed = (
            (state.is_confirmed | (fired & verdict.is_skipped)) & (state.run > 0) & ~verdict.is_accepted
        )
        is_unanswered = verdict.label is FeedbackLabel.NONE and not state.is_confirmed.any()

        relevel_after = p.GRAIN_SETTINGS[self.spec.grain].relevel_after
        state.level_changed = may_adopt and is_unanswered and bool(state.run.max() >= relevel_after)
        restarts = is_out & (verdict.is_new_normal | (state.level_changed & (state.run >= relevel_after - 1)))
        is_ordinary_day = day < DayKind.QUIET or state.history < p.LEARNS_FOR
        is_typical = (model.signals.is_flaw | is_ordinary_day) & ~state.faults.goes_on
        model.learn(forecast, counts, deviations.deviance, is_measured & np.where(is_out, verdict.is_kept, is_typical))
        model.restart(counts, restarts)
        state.run *= ~restarts
        state.volumes[forecast.slot] = [*state.volumes[forecast.slot], counts.volume][-p.VOLUME_VISITS :]
        state.history += 1
