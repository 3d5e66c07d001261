"""The series detector, which steps many series through time together: forecast, draw the band, judge, learn."""

from collections.abc import Sequence

import numpy as np

from ebbline_baselines import faults
from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Ints
from ebbline_baselines.bands import Band, Sensitivity, SeriesDetections, reasons_for
from ebbline_baselines.calendars import mark_many
from ebbline_baselines.doubt import in_doubt
from ebbline_baselines.expectations import SeriesForecast, expectation_for, forecast_for
from ebbline_baselines.grid import GridRow, PeriodFacts, ScaledRow
from ebbline_baselines.learning import LearningStep
from ebbline_baselines.scores import relative_distance
from ebbline_baselines.state import SeriesState
from ebbline_baselines.terms import DetectorSpec, Reason


class SeriesDetector:
    """A `Detector` for the columns of a grid. It numbers periods from 0, which for each column is at `starts`."""

    def __init__(self, specs: Sequence[DetectorSpec], starts: Ints, length: int) -> None:
        grain = specs[0].grain
        self._specs = specs
        self._starts = starts
        self._first_slot = grain.slot(int(starts[0]), specs[0].calendar.first_weekday)
        self._cycle = grain.per_week
        self._marks = mark_many([spec.calendar for spec in specs], grain, starts, length)
        self._sensitivity = Sensitivity.of(specs)
        self._adds_up = np.array([not spec.is_mean for spec in specs])
        self._watched_from = np.array([spec.adopts_before for spec in specs], float)

    def _facts(self, period: int) -> PeriodFacts:
        """Return what the calendar says of a period."""
        number = self._starts + period
        slot = (self._first_slot + period) % self._cycle
        kind, occasion, length = (marks[period] for marks in self._marks)
        is_watched = number >= self._watched_from
        return PeriodFacts(self._specs, number, slot, kind, occasion, length, is_watched, is_ordinary=kind == 0)

    def predict(self, state: SeriesState, period: int) -> SeriesForecast:
        return forecast_for(state, self._facts(period))

    def update(self, state: SeriesState, forecast: SeriesForecast, row: GridRow) -> SeriesDetections:
        scale, shifts = state.scale, state.shifts
        sample = scale.take(forecast.period, row)
        expected = expectation_for(state, forecast, sample, self._adds_up)
        if (is_back := _has_returned(state, sample, expected.band)).any():
            shifts.move(state.forecaster, shifts.former * is_back, is_back)
            expected = expectation_for(state, forecast_for(state, forecast.period), sample, self._adds_up)

        would_show = state.faults.would_show(expected.activity, expected.deviation)
        band = state.totals.widen(expected.band, sample.value)
        band = state.faults.narrow(band, scale, would_show)
        detections, is_outlier = self._judge(state, expected.forecast, sample, band)

        former_level = band.centre + shifts.former * (shifts.former_for > 0)
        needs_verdict = faults.needs_verdict(sample, detections, scale, former_level)
        is_faulty = state.faults.follow(sample, sample.log - band.centre, detections, needs_verdict, would_show)
        if is_faulty.any():
            sample = sample._replace(label=sample.label.skipping(is_faulty))

        step = LearningStep(state, sample, expected._replace(band=band), detections, is_outlier, needs_verdict)
        step.learn(self._sensitivity)
        return detections

    def _judge(
        self, state: SeriesState, forecast: SeriesForecast, sample: ScaledRow, band: Band
    ) -> tuple[SeriesDetections, Flags]:
        """Return the detections, and the outliers in either direction. A slow leak is no outlier."""
        scale, sensitivity, seen = state.scale, self._sensitivity, state.forecaster.seen
        if (is_leaking := self._is_leaking(state, sample, band)).any():
            band = state.drift.band_before(band, scale, is_leaking)
        may_fall = state.totals.may_fall(band)
        never_zero = state.zeros.are_unheard_of(sample, band.low_level, scale.offset, seen) & ~scale.is_linear
        never_zero &= ~state.denominators.allows_zero(sample, band.low_level, state.zeros.least_events)
        band = band.without_zero(never_zero & ~may_fall, sample.is_count)
        edges = sensitivity.edges(band, sample.value, never_negative=sample.is_count & ~may_fall)

        doubt = in_doubt(state, sample, forecast.ensemble, band)
        reason = reasons_for(sample, band, edges, sensitivity, is_leaking, state.level_changed, doubt)
        state.level_changed &= ~sample.is_measured
        if is_leaking.any():
            state.level_changed |= state.drift.settle(reason == Reason.SLOW_LEAK, is_leaking)

        lower = np.where(sensitivity.down & sample.is_ready, edges.lower, np.nan)
        upper = np.where(sensitivity.up & sample.is_ready, edges.upper, np.nan)
        reference = np.minimum(np.maximum(sample.value, band.low_level), band.high_level)
        is_certain = reason != Reason.UNUSUAL_DAY.value
        is_outside = sample.is_ready & ((edges.under & sensitivity.down) | (edges.over & sensitivity.up))
        error = sample.value - reference
        distance = relative_distance(sample.log, scale, reference, lower, upper)
        score = state.extremes.score(sample, error, distance, is_outside & is_certain)
        state.extremes.learn(sample, error, state.forecaster.knows(sample.period.slot) & is_certain)

        detections = SeriesDetections(
            expected=np.where(sample.is_ready, scale.value(band.centre), np.nan),
            lower=lower,
            upper=upper,
            reference=np.where(sample.is_ready, reference, np.nan),
            score=score,
            base=np.full(len(reason), np.nan),
            history=seen.astype(np.int32),
            cadence=forecast.due.code,
            lasted=np.zeros(len(reason), np.int32),
            reason=reason,
        )
        return detections, sample.is_ready & (edges.under | edges.over) & ~is_leaking

    def _is_leaking(self, state: SeriesState, sample: ScaledRow, band: Band) -> Flags:
        """Return where a leak is being reported, and this is an ordinary period with nothing else wrong."""
        is_leaking: Flags = state.drift.loss > 0
        if is_leaking.any():
            is_leaking &= self._sensitivity.down & sample.is_measured & sample.period.is_ordinary
            is_leaking &= (state.shifts.side == 0) & (sample.value >= band.lower)
            is_leaking &= band.low_level > p.BUSY * state.scale.offset
        return is_leaking


def _has_returned(state: SeriesState, sample: ScaledRow, band: Band) -> Flags:
    """Return where a value is back at the level before an unconfirmed change, which is a repair and no new fault."""
    is_back: Flags = state.shifts.former_for > 0
    if is_back.any():
        at_the_new_level = state.scale.value(sample.log - state.shifts.former)
        is_back &= sample.is_measured & (sample.value != 0) & ~sample.label.skip
        is_back &= ~band.holds(sample.value) & band.holds(at_the_new_level)
    return is_back
