"""What the series detector learns from a period once it has been judged.

Many series are stepped together, so where code for one series would have an `if`, this has an array of flags. Each
value is of one of four sorts:

- unusable: missing, or kept out by a verdict or a lasting fault. It teaches nothing.
- an alarm: outside the band. It does not move the forecast, but a run of alarms may become the new level. Its first
  counts towards the noise, and one on a holiday or a schedule's date may teach what such a day is like.
- typical: it shows what an ordinary period is like. The forecast and the noise learn from these.
- the rest: it passed, but on a holiday, as a cadence, or on very few rows. Only the model of that reason learns.

An *outlier* is outside the band, and is an alarm unless a person has called it a false one. A day is *ordinary* if the
calendar does not mark it, whatever its value. A cadence is *due* if a learned schedule falls on the period.
`parameters.py` defines *slot*, *activity* and *continuation*, and `FeedbackLabel` what each verdict does.
"""

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags
from ebbline_baselines.bands import Sensitivity, SeriesDetections
from ebbline_baselines.cadences.search import CadenceSearchResult
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.expectations import Expectation
from ebbline_baselines.faults import is_large
from ebbline_baselines.grid import ScaledRow
from ebbline_baselines.state import SeriesState
from ebbline_baselines.terms import Reason


class LearningStep:
    """One period of every series, sorted by what it may teach. `learn` then changes the state."""

    def __init__(
        self,
        state: SeriesState,
        sample: ScaledRow,
        expected: Expectation,
        detections: SeriesDetections,
        is_outlier: Flags,
        needs_verdict: Flags,
    ) -> None:
        self.state = state
        self.sample = sample
        self.expected = expected
        self.detections = detections
        self.slot = sample.period.slot
        self.error = sample.log - expected.band.centre

        # What the period is like.
        self.is_empty: Flags = sample.value == 0
        self.is_ordinary_day: Flags = sample.period.is_ordinary
        self.is_load_due: Flags = expected.forecast.due.shift > 0  # a cadence requires a peak
        self.was_predicted = state.forecaster.knows(self.slot)  # otherwise its error means nothing

        # How it was judged.
        self.is_outlier = is_outlier
        self.needs_verdict = needs_verdict  # a large change, which may not become the level by lasting
        self.in_doubt: Flags = detections.reason == Reason.UNUSUAL_DAY.value

        # What it may teach, given what a person said of it.
        label = sample.label
        is_kept_out = label.skip | (is_outlier & label.guarded)
        self.is_usable: Flags = sample.is_measured & ~is_kept_out
        self.is_alarm: Flags = is_outlier & ~label.keep
        self.is_new_normal: Flags = self.is_usable & is_outlier & label.new_normal & ~self.is_load_due
        self.is_ordinary = self.is_usable & self.is_ordinary_day & ~self.is_load_due  # an alarm or not
        self.is_typical = self.is_usable & ~self.is_alarm & ~self._is_exceptional()

    def _is_exceptional(self) -> Flags:
        """Return the values that say nothing of ordinary periods, even if they pass."""
        state, sample, expected = self.state, self.sample, self.expected
        band, forecast = expected.band, expected.forecast
        is_special_day = sample.period.is_at_least(DayKind.QUIET)
        is_moved = band.centre != forecast.ordinary  # by a cadence, or by a month's place in the year
        has_few_rows = state.denominators.scarcity(sample) >= p.SCARCE_FOR_LEARNING
        # It is far from the forecast, and passes only because other levels were allowed too.
        is_excused = (np.abs(self.error) > p.EXCUSED_BEYOND * expected.deviation) & (band.high_level > band.low_level)
        is_excused &= self.was_predicted & ~sample.label.keep
        if state.settings.continuation:  # Such bands always allow other levels.
            is_excused &= (forecast.due.code > 0) | (state.totals.shortfall != 0)
        return np.asarray(is_special_day | is_moved | has_few_rows | is_excused)

    def learn(self, sensitivity: Sensitivity) -> None:
        """Update every part of the state. The order matters: a step may read what an earlier one wrote."""
        new_cadences = self._learn_cadences()
        begins_run = self._follow_alarms()
        self._learn_noise(begins_run)
        self._learn_forecast()
        self._learn_holidays()
        self._learn_zeros()
        self._learn_totals()
        slot_moved = self._adopt_new_slot()
        self._look_for_leaks(sensitivity)
        self._adopt_new_level(slot_moved)
        for column, search in new_cadences.items():
            self._unlearn_cadence(column, search)
        if self.state.settings.early_start:
            self.state.forecaster.prepare((self.slot + 1) % self.state.settings.cycle)

    def _learn_cadences(self) -> dict[int, CadenceSearchResult]:
        """Remember the value, and after a surprise look for a schedule. Return the series that have a new one."""
        state, sample, forecast = self.state, self.sample, self.expected.forecast
        state.past.push(np.where(sample.is_measured & ~sample.label.skip, sample.log, np.nan))
        if not state.settings.year:
            return {}
        is_far = (
            self.is_usable & self.was_predicted & (np.abs(self.error) > np.log(p.SURPRISE_FACTOR) * state.scale.unit)
        )
        return state.cadences.learn(sample, forecast.ordinary, forecast.due, self.is_outlier & ~self.in_doubt, is_far)

    def _follow_alarms(self) -> Flags:
        """Extend or end each run of alarms and each outage, and return where a run begins."""
        shifts = self.state.shifts
        # On the team's own dates, anything may pass, so a pass there ends no run.
        passes_on_own_date = ~self.is_alarm & self.sample.period.is_at_least(DayKind.CLOSED)
        begins = shifts.track(
            self.error,
            self.is_alarm,
            self.is_empty,
            self.needs_verdict,
            is_telling=self.is_ordinary_day & (self.expected.activity > p.BUSY),
            where=self.is_usable & ~self.in_doubt & ~self.is_load_due & ~passes_on_own_date,
        )
        shifts.began_ordinary = np.where(begins, self.is_ordinary_day, shifts.began_ordinary)
        self.state.zeros.follow_outage(
            self.is_empty & ~self.is_new_normal, is_unexplained=self.is_alarm & self.is_ordinary, where=self.is_usable
        )
        return begins

    def _learn_noise(self, begins_run: Flags) -> None:
        """Learn from typical values, and from each run's first alarm: a series that often alarms is a wild one."""
        state, expected = self.state, self.expected
        where = (self.is_typical | (begins_run & self.is_ordinary)) & self.was_predicted
        state.noise.learn(self.slot, expected.noise, expected.spread.z_score(self.error), expected.activity, where)
        state.denominators.learn(self.sample)

    def _learn_forecast(self) -> None:
        """Move the smoothers towards typical values, and note the error that may go on into the next period."""
        state, expected = self.state, self.expected
        errors = self.sample.log - expected.forecast.ensemble.predictions
        trust = state.noise.trust(expected.noise) * np.minimum(p.IDLE_TRUST + expected.activity, 1)
        state.forecaster.learn(self.slot, errors, expected.deviation, trust, self.is_typical)
        if state.settings.continuation:
            has_no_reason = ~self.sample.period.is_at_least(DayKind.YEAR_END) & (expected.forecast.due.code == 0)
            lasting = self.error * expected.noise.share * (self.was_predicted & has_no_reason)
            state.last_error = np.where(self.is_usable & ~self.is_alarm, lasting, state.last_error)

    def _learn_holidays(self) -> None:
        """Remember an unusual day's error for the next such day, unless it is plainly a fault."""
        state = self.state
        if not self.sample.period.occasion.any():
            return
        in_longer_fault = (state.shifts.alarms > state.settings.per_day) | (state.zeros.outage > 0)
        in_other_unit = self.is_alarm & ~self.is_empty & (np.abs(self.error) > np.log(p.OTHER_UNIT) * state.scale.unit)
        where = self.is_usable & self.was_predicted & ~in_longer_fault & ~in_other_unit
        state.calendar.learn(self.sample.period, self.error, where)

    def _learn_zeros(self) -> None:
        """Learn which slots are usually empty, and how often a busy one is empty by chance."""
        zeros, expected = self.state.zeros, self.expected
        zeros.learn(self.slot, self.is_empty, self.is_typical, where=self.is_usable & (expected.forecast.due.code == 0))
        zeros.by_chance += self.is_empty & self.is_ordinary & ~self.is_alarm & (expected.activity >= p.CLEAR_OF_ZERO)

    def _learn_totals(self) -> None:
        """Note what a total has failed to gain, so that it may catch up."""
        is_wrong = self.is_alarm | self.sample.label.skip
        self.state.totals.learn(self.sample, self.detections.expected, is_wrong, self.is_typical)

    def _adopt_new_slot(self) -> Flags:
        """Move one weekday or hour that keeps missing alike, or that a person accepts as empty. Return where."""
        state, slot = self.state, self.slot
        moves = self.is_new_normal & self.is_empty
        if state.settings.cycle > 1:
            where = self.is_ordinary & (state.zeros.outage < state.settings.cycle)
            state.shifts.count_miss(slot, self.error, self.expected.deviation, self.is_alarm, where)
            moves |= state.shifts.adopt_slot(
                slot, state.forecaster, self.error, self.is_new_normal, self.needs_verdict, where
            )
        state.zeros.close(slot, moves & self.is_empty)
        return moves

    def _look_for_leaks(self, sensitivity: Sensitivity) -> None:
        """Compare the level with that of weeks ago, and undo a leak that has halved it, which needs a verdict."""
        state, sample, expected = self.state, self.sample, self.expected
        scale, drift, ordinary = state.scale, state.drift, expected.forecast.ordinary
        if not state.settings.leak_horizons:
            return
        is_active = expected.activity > p.ACTIVE
        level = np.where(self.is_typical, sample.log, ordinary) - state.shifts.moved * is_active
        least_loss = -np.log1p(-np.minimum(sensitivity.relative, p.MOST_LEAK_EFFECT)) * scale.unit
        drift.observe(sample, level, expected.noise.spread.variance * is_active, least_loss, scale.unit)
        if drift.loss.any():
            has_halved = (drift.loss > 0) & is_large(scale.value(ordinary), scale.value(ordinary + drift.loss))
            has_halved &= (scale.value(ordinary) > p.BUSY * scale.offset) & sensitivity.down & sample.period.is_watched
            state.shifts.move(state.forecaster, drift.loss * has_halved, has_halved)
            drift.end(has_halved)

    def _adopt_new_level(self, slot_moved: Flags) -> None:
        """Move the whole level where alarms have lasted, or where a person accepts more than one slot's change."""
        state = self.state
        level_moved = state.shifts.adopt_level(state.forecaster, self.error, self.is_new_normal & ~slot_moved)
        state.level_changed |= level_moved & ~self.is_new_normal
        state.faults.end(level_moved | slot_moved)

    def _unlearn_cadence(self, column: int, search: CadenceSearchResult) -> None:
        """Correct one series whose new cadence had been taken for a weekday's level, or for noise."""
        state, expected = self.state, self.expected
        settings, forecaster, unit = state.settings, state.forecaster, state.scale.unit[column]
        usual = search.usual_by_weekday(self.slot // settings.per_day, week=settings.cycle // settings.per_day)
        if usual is None:
            return
        slots = settings.same_time(self.slot)
        learned = expected.forecast.ensemble.blend(forecaster.level + forecaster.season[slots])[:, column]
        margin = p.NOTICEABLE * search.deviation + p.PRIOR_NOISE * unit
        was_misled = np.abs(learned - usual).max() > margin
        if was_misled:
            forecaster.restart(column, slots, usual)
            state.zeros.empty_weeks[slots, column] = p.CLOSED_AFTER * (usual == state.scale.zero[column])
        if settings.per_day == 1 and (was_misled or np.sqrt(expected.noise.pooled[column]) > margin):
            state.noise.restart(column, max(search.deviation, p.LEAST_RESTART_NOISE * unit))
