"""What the series detector expects of a period: a forecast, the noise around it, and the band that they give."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats
from ebbline_baselines.bands import Band
from ebbline_baselines.cadences.tracking import DueCadences
from ebbline_baselines.calendar_effects import CalendarLeeway, is_day_off
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.denominators import rare_share_variance
from ebbline_baselines.forecast import Ensemble
from ebbline_baselines.grid import PeriodFacts, ScaledRow
from ebbline_baselines.noise import NoiseEstimate, Spread
from ebbline_baselines.state import SeriesState


class SeriesForecast(NamedTuple):
    """What the past says of a period, on the log scale."""

    period: PeriodFacts
    ensemble: Ensemble
    ordinary: Floats  # its level, were no cadence due
    due: DueCadences

    @property
    def level(self) -> Floats:
        return self.ordinary + self.due.shift


class Expectation(NamedTuple):
    """A forecast, completed for a sample: its noise depends on the rows behind it, and on whether it is a count."""

    forecast: SeriesForecast
    noise: NoiseEstimate
    spread: Spread  # with the sample's own rows, and any cadence that is due
    deviation: Floats  # the root of that variance
    activity: Floats  # of the ordinary level
    band: Band


def forecast_for(state: SeriesState, period: PeriodFacts) -> SeriesForecast:
    scale = state.scale
    ensemble = state.forecaster.predict(period.slot)
    is_closed = state.zeros.is_closed(period.slot, state.forecaster)
    ordinary = scale.bounded(np.where(is_closed, scale.zero, ensemble.blend(ensemble.predictions)))
    return SeriesForecast(period, ensemble, ordinary, state.cadences.due(period, ordinary))


def expectation_for(state: SeriesState, forecast: SeriesForecast, sample: ScaledRow, adds_up: Flags) -> Expectation:
    """`adds_up` marks the counts and sums, which fall to zero on a closed day."""
    scale = state.scale
    noise, spread = _noise(state, forecast, sample)
    deviation = np.sqrt(spread.variance)
    leeway = _leeway(state, forecast, sample, deviation, adds_up)
    centre = scale.bounded(forecast.level + leeway.shift)

    def level_and_edge(offset: Floats, z_score: Floats) -> tuple[Floats, Floats]:
        level = scale.bounded(centre + offset)
        # A lower level has relatively more counting noise.
        counting = noise.counting * sample.is_count * np.expm1(forecast.level - level)
        reach = Spread(spread.variance + counting, spread.power).error_at(z_score)
        return scale.value(level), scale.value(level + reach)

    below, above = _widths(state, forecast.period, spread)
    low_level, lower = level_and_edge(leeway.low, -below)
    high_level, upper = level_and_edge(leeway.high, above)
    band = Band(centre, low_level, high_level, lower, upper)
    if trims_after := state.settings.trims_after:
        least_reach = state.noise.normal_reach(deviation, (low_level + scale.offset, high_level + scale.offset))
        is_ordinary = forecast.period.is_ordinary & (forecast.due.code == 0)
        band = state.extremes.trim(band, least_reach, is_ordinary & (state.forecaster.seen >= trims_after))
    return Expectation(forecast, noise, spread, deviation, scale.activity(forecast.ordinary), band)


def _noise(state: SeriesState, forecast: SeriesForecast, sample: ScaledRow) -> tuple[NoiseEstimate, Spread]:
    scale = state.scale
    share, poisson = scale.noise_at(forecast.level)
    if sample.rows is not None and scale.is_rare_share.any():
        binomial = rare_share_variance(sample.rows, scale.value(forecast.level), scale.offset)
        poisson = np.maximum(poisson, binomial * scale.is_rare_share)
    noise = state.noise.estimate(forecast.period.slot, share, poisson, state.forecaster.seen)
    spread = Spread(np.maximum(noise.spread.variance, forecast.due.variance), noise.spread.power)
    if sample.rows is not None:
        spread = state.denominators.widen(sample, spread, scale.value(forecast.level), scale.offset)
    return noise, spread


def _leeway(
    state: SeriesState, forecast: SeriesForecast, sample: ScaledRow, deviation: Floats, adds_up: Flags
) -> CalendarLeeway:
    """Return the range of levels that are as good as expected: what the calendar allows, and the rules beside it."""
    settings, forecaster = state.settings, state.forecaster
    period, due = forecast.period, forecast.due
    shift, low, high = state.calendar.leeway(period, forecast.ensemble, deviation, has_cadence=due.code > 0)
    visits = forecaster.seen_in_slot[period.slot]

    offsets = []
    if due.code.any():
        # A holiday excuses no missed load.
        low = np.where(due.shift > 0, np.maximum(low, -due.shift * p.LOAD_EXCUSED), low)
        offsets.append(due.possible)
    if settings.continuation:
        offsets.append(settings.continuation * state.last_error)
    if settings.early_start and (is_young := visits < p.YOUNG_WEEKS).any():  # The week's shape is not proven yet.
        offsets.append((forecaster.by_weekday(forecast.ensemble) - forecast.ordinary) * is_young)
    for offset in offsets:
        low = np.minimum(low, offset)
        high = np.maximum(high, offset)

    # Nothing excuses more of a long outage, and no unusual day excuses more of a fault that has lasted.
    low = low * (state.zeros.outage < settings.cycle)
    if state.faults.error.any():
        side = state.faults.side * ~period.is_ordinary
        low = low * (side >= 0)
        high = high * (side <= 0)

    if not period.is_ordinary.all():
        is_closed = (period.kind == DayKind.CLOSED) & adds_up
        low = np.where(is_closed, np.minimum(low, state.scale.zero - forecast.level), low)
    if (is_unseen := (visits == 0) & sample.is_ready).any():
        least, most = forecaster.on_other_days(period.slot, forecast.ensemble)
        low = low + is_unseen * least
        high = high + is_unseen * most
    return CalendarLeeway(shift, low, high)


def _widths(state: SeriesState, period: PeriodFacts, spread: Spread) -> tuple[Floats, Floats]:
    """Return how many standard deviations the band reaches below and above."""
    below, above = state.noise.widths(spread, state.forecaster.seen)
    if not period.is_ordinary.all():
        factor = np.where(is_day_off(period), p.HOLIDAY_WIDTH, 1)
        below, above = below * factor, above * factor
    # A loss tends to last, and a burst to fade.
    return np.where(state.shifts.side < 0, below * state.settings.holding, below), above
