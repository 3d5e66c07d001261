"""Steps a grid of series through time: expect, draw the band, judge, then learn."""

from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.bands import LogBand, Sensitivity, distance_of, limits_of, reasons_for, without_zero
from ebbline_baselines.cadences.tracking import Cadences, Due
from ebbline_baselines.cadences.search import CadenceSearchResult
from ebbline_baselines.calendar_effects import CalendarEffects, is_holiday, needs_evidence, periods_remembered
from ebbline_baselines.calendars import DayKind
from ebbline_baselines.components import Component, Ring
from ebbline_baselines.denominators import TEACHES_UP_TO, Denominators
from ebbline_baselines.doubt import OTHER_UNIT, day_may_explain
from ebbline_baselines.drift import DriftDetector
from ebbline_baselines.faults import LastingFaults, is_large
from ebbline_baselines.forecast import WORKING_DAYS, Forecaster
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import Grid, GridRow
from ebbline_baselines.noise import Noise, NoiseEstimate
from ebbline_baselines.scores import RunningMaximum
from ebbline_baselines.scale import Scale
from ebbline_baselines.shifts import Shifts
from ebbline_baselines.terms import FeedbackLabel, Reason
from ebbline_baselines.totals import Totals
from ebbline_baselines.zeros import Zeros

HOLIDAY_WIDTH = 2.0
SURPRISE = np.log(2.5)  # an error after which a cadence is looked for, even where the band has grown to hold it
YOUNG_WEEKS = 3
NEAR_MISS, AFTER_NEAR_MISS = 0.8, 0.6  # a score below the expected value; the band's width on that side, next time


class SeriesDetections(NamedTuple):
    expected: Floats
    lower: Floats  # the values that pass: the band, stretched to the effect size
    upper: Floats
    reference: Floats  # the acceptable level nearest to the value, from which the effect is measured
    score: Floats
    base: Floats  # the total before, where it is judged by its increase; else NaN
    history: Ints  # periods learned from
    cadence: Ints  # the code of a schedule that is due; else 0
    lasted: Ints  # periods since the start of a fault that only a repair or a verdict ends; else 0
    reason: Ints

    @classmethod
    def blank(cls, *shape: int) -> "SeriesDetections":
        kinds = [np.float64] * 6 + [np.int32, np.int64, np.int32, np.int8]
        return cls(*(np.empty(shape, kind) for kind in kinds))


class SeriesForecast(NamedTuple):
    """What is expected of a period, on the log scale."""

    forecast: Floats  # were it an ordinary one
    due: Due
    usual_spread: NoiseEstimate  # with the usual number of rows behind the value
    spread: NoiseEstimate


class SeriesDetector(Component):
    def __init__(self, profile: GrainSettings, grid: Grid) -> None:
        specs, count = grid.specs, len(grid.specs)
        slices = np.array([spec.slices for spec in specs], float)
        effects = np.array([(spec.effect.relative, spec.effect.absolute) for spec in specs], float).T
        down, up = (np.array([spec.direction != other for spec in specs]) for other in ("up", "down"))
        self.profile, self.grid, self.wishes = profile, grid, Sensitivity(effects[0], effects[1], down, up)
        self._adds_up = np.array([not spec.is_mean for spec in specs])
        self.scale = scale = Scale(profile, grid)
        self.past = Ring(periods_remembered(profile), count)
        self.forecaster = Forecaster(profile, scale.first_log)
        self.noise = Noise(profile, scale.unit, slices)
        self.denominators = Denominators(grid.rows, count)
        self.occasions = CalendarEffects(profile, scale, self.past)
        self.cadences = Cadences(profile, grid, scale, self.past)
        self.shifts = Shifts(profile, count)
        self.faults = LastingFaults(profile, grid)
        self.leaks = DriftDetector(profile, count)
        self.zeros = Zeros(profile, slices)
        self.totals = Totals(grid.is_increase)
        self.records = RunningMaximum(profile, count)
        self.last_error = np.zeros(count)
        self.gap = np.zeros(count)
        self.nearly_low = np.zeros(count, bool)
        self.level_changed = np.zeros(count, bool)

    def step(self, step: int) -> SeriesDetections:
        sample = self.scale.take(step)
        outlook = self.expect(sample)
        band = self.draw_band(sample, outlook)
        if (back := self.has_returned(sample, band)).any():
            self.shifts.move(self.forecaster, self.shifts.former * back, back)
            outlook = self.expect(sample)
            band = self.draw_band(sample, outlook)
        band = self.totals.allow(sample, band)
        would_show = self.faults.would_show(self.scale.activity(outlook.forecast), np.sqrt(outlook.spread.variance))
        if self.faults.error.any():
            band = self.faults.narrow(band, self.scale, would_show)
        judgements, outlier = self.judge(sample, band, outlook.due)
        sample, barred = self.follow_faults(sample, band, judgements, would_show)
        self.learn(sample, outlook, band, judgements, outlier, barred)
        return judgements

    def expect(self, sample: GridRow) -> SeriesForecast:
        scale, forecaster = self.scale, self.forecaster
        closed = self.zeros.is_closed(sample, forecaster)
        forecast = scale.bounded(np.where(closed, scale.zero, forecaster.predict(sample.slot)))
        due = self.cadences.expect(sample, forecast)
        share, counting = scale.noise_at(forecast + due.shift)
        if scale.is_rare_share.any():
            chance = self.denominators.chance(sample, scale.value(forecast + due.shift), scale.offset)
            counting = np.maximum(counting, chance * scale.is_rare_share)
        usual = self.noise.predict(sample.slot, share, counting, forecaster.seen)
        spread = usual._replace(variance=np.maximum(usual.variance, due.variance))
        if self.grid.rows is not None:
            spread = self.denominators.widen(sample, spread, scale.value(forecast + due.shift), scale.offset)
        return SeriesForecast(forecast, due, usual, spread)

    def draw_band(self, sample: GridRow, outlook: SeriesForecast) -> LogBand:
        scale, spread, due = self.scale, outlook.spread, outlook.due
        shift, low, high = self.occasions.allow(sample, self.forecaster, np.sqrt(spread.variance), due.code > 0)
        low, high = self._other_levels(sample, outlook, low, high)
        below, above = self._widths(sample, spread)
        expected = outlook.forecast + due.shift
        centre, edges = scale.bounded(expected + shift), []
        for offset, score in ((low, -below), (high, above)):
            level = scale.bounded(centre + offset)
            counting = self.noise.floor * sample.counts * np.expm1(expected - level)
            reach = NoiseEstimate(spread.variance + counting, spread.power).error_at(score)
            edges += [scale.value(level), scale.value(level + reach)]
        return LogBand(centre, edges[0], edges[2], edges[1], edges[3])

    def _other_levels(
        self, sample: GridRow, outlook: SeriesForecast, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """Add to what the calendar allows. Both are offsets from the expected value."""
        profile, forecaster = self.profile, self.forecaster
        offsets = []
        if (due := outlook.due).code.any():
            low = np.where(due.shift > 0, np.maximum(low, -due.shift / 4), low)  # a holiday excuses no missed load
            offsets.append(due.possible)
        if profile.continuation:
            offsets.append(profile.continuation * self.last_error)
        seen = forecaster.seen_in_slot[sample.slot]
        if profile.early_start:  # the week's shape has not had the time to prove itself
            offsets.append((forecaster.by_weekday() - outlook.forecast) * (seen < YOUNG_WEEKS))
        for offset in offsets:
            low, high = np.minimum(low, offset), np.maximum(high, offset)
        low = low * (self.zeros.outage < profile.cycle)  # nothing excuses another empty day
        if self.faults.error.any():  # or more of a fault that has lasted
            side = self.faults.side * (sample.kind != DayKind.ORDINARY)
            low, high = low * (side >= 0), high * (side <= 0)
        if (closed := (sample.kind == DayKind.CLOSED) & self._adds_up).any():
            low = np.where(closed, np.minimum(low, self.scale.zero - outlook.forecast - due.shift), low)
        if (unseen := (seen == 0) & sample.ready).any():
            least, most = forecaster.on_other_days(sample.slot)
            low, high = low + unseen * least, high + unseen * most
        return low, high

    def _widths(self, sample: GridRow, spread: NoiseEstimate) -> tuple[Floats, Floats]:
        """In standard deviations, below and above."""
        profile = self.profile
        below, above = self.noise.limits(spread, self.forecaster.seen)
        width = np.where(is_holiday(sample), HOLIDAY_WIDTH, 1) * np.sqrt(1 + self.gap / (28 * profile.per_day))
        width *= 2 - self.forecaster.knows(sample.slot)
        # A loss tends to last, and a burst to fade.
        wary = np.where(self.shifts.side < 0, profile.holding, np.where(self.nearly_low, AFTER_NEAR_MISS, 1))
        return below * width * wary, above * width

    def has_returned(self, sample: GridRow, band: LogBand) -> Flags:
        """Going back to the level before a change that nobody confirmed is a repair, not a second fault."""
        if (recent := self.shifts.former_for > 0).any():
            as_now = self.scale.value(sample.log - self.shifts.former)
            recent &= sample.measured & (sample.value != 0) & (sample.lesson != FeedbackLabel.SKIP)
            recent &= ~band.holds(sample.value) & band.holds(as_now)
        return recent

    def against_leaks(self, sample: GridRow, band: LogBand) -> tuple[LogBand, Flags]:
        """Where a leak is being reported, draw the band's lower half from the level before it."""
        scale, leaks = self.scale, self.leaks
        if not (leaking := leaks.loss > 0).any():
            return band, leaking
        leaking &= self.wishes.down & sample.measured & (sample.kind == DayKind.ORDINARY)
        leaking &= (self.shifts.side == 0) & (sample.value >= band.lower) & (band.low_level > 2 * scale.offset)
        centre = band.centre + leaks.loss
        level, lower = scale.value(centre), scale.value(centre - leaks.margin * 0.6)
        before = LogBand(centre, level, level, lower, scale.value(scale.log(band.upper) + leaks.loss))
        return LogBand(*(np.where(leaking, old, new) for old, new in zip(before, band, strict=True))), leaking

    def judge(self, sample: GridRow, band: LogBand, due: Due) -> tuple[SeriesDetections, Flags]:
        """Also say which values must not be learned."""
        scale, wishes, seen = self.scale, self.wishes, self.forecaster.seen
        band, leaking = self.against_leaks(sample, band)
        never_zero = self.zeros.are_unheard_of(sample, band.low_level, scale.offset, seen) & ~self.grid.linear
        never_zero &= ~self.denominators.allows_zero(sample, band.low_level, self.zeros.least)
        may_fall = self.totals.may_fall(band)
        band = without_zero(band, never_zero & ~may_fall, sample.counts)
        limits = limits_of(band, wishes, sample.value, sample.counts & ~may_fall)
        reason = reasons_for(sample, band, limits, wishes, leaking, self.level_changed, self._in_doubt(sample, band))
        self.level_changed &= ~sample.measured
        if leaking.any():
            self.level_changed |= self.leaks.settle(reason == Reason.SLOW_LEAK, leaking)

        blank = np.where(sample.ready, 0, np.nan)
        lower = np.where(wishes.down & sample.ready, limits.lower, np.nan)
        upper = np.where(wishes.up & sample.ready, limits.upper, np.nan)
        reference = np.minimum(np.maximum(sample.value, band.low_level), band.high_level)
        outside = sample.ready & ((limits.under & wishes.down) | (limits.over & wishes.up))
        distance = distance_of(sample, scale, reference, lower, upper)
        is_certain = reason != Reason.UNUSUAL_DAY
        score = self.records.score(sample.value - reference, distance, outside & is_certain)
        self.records.learn(sample.value - reference, sample.measured & self.forecaster.knows(sample.slot) & is_certain)
        judgements = SeriesDetections(
            scale.value(band.centre) + blank, lower, upper, reference + blank, score, blank + np.nan,
            seen.astype(np.int32), due.code, np.zeros(len(reason), np.int32), reason,
        )  # fmt: skip
        return judgements, sample.ready & (limits.under | limits.over) & ~leaking

    def _in_doubt(self, sample: GridRow, band: LogBand) -> Flags:
        """Where the day might explain a value outside the band. It explains no fault that began before it."""
        if not (in_doubt := needs_evidence(sample)).any():
            return in_doubt
        # Some tables are empty on a day off. Where people are at work, rows are due.
        is_weekend = sample.slot >= WORKING_DAYS * self.profile.per_day
        may_be_off = (sample.kind != DayKind.OWN_DATE) & (is_weekend | (sample.kind != DayKind.NEIGHBOUR))
        may_be_empty = may_be_off & self.zeros.has_empty_days(sample) & (self.zeros.outage == 0)
        offsets = [np.zeros(len(in_doubt)), *self.occasions.to_weekend(sample, self.forecaster)]
        to_weekend = np.min(offsets, axis=0), np.max(offsets, axis=0)
        was_seen = ~np.isnan(self.occasions.shown(sample))
        in_doubt &= day_may_explain(sample, band, self.scale, was_seen, to_weekend, may_be_empty)

        side = np.sign(sample.log - band.centre)
        in_doubt &= (self.faults.side != side) & ~(self.shifts.began_ordinary & (self.shifts.side == side))
        return in_doubt

    def follow_faults(
        self, sample: GridRow, band: LogBand, judged: SeriesDetections, would_show: Flags
    ) -> tuple[GridRow, Flags]:
        """Complete the judgements. Return the sample with its lessons, and the values that must not be adopted."""
        faults, reason = self.faults, judged.reason
        failing = ((reason >= Reason.BELOW_BAND) & (reason <= Reason.UNEXPECTED_ZERO)) | (
            reason == Reason.ZERO_BASELINE
        )
        barred = failing & faults.is_watched(sample)
        if barred.any():  # steps that were adopted lately count together
            former = self.scale.value(band.centre + self.shifts.former * (self.shifts.former_for > 0))
            barred &= is_large(sample.value, judged.expected) | is_large(sample.value, former)
        has_lasted = faults.side != 0
        # An empty period is followed as an outage.
        skipped = faults.follow(
            sample, sample.log - band.centre, failing & (sample.value != 0), barred, would_show & ~failing
        )
        if faults.error.any():
            hidden = has_lasted & (faults.error != 0) & (reason <= Reason.BELOW_EFFECT)
            reason[hidden] = Reason.INCONCLUSIVE
            judged.lasted[:] = faults.age * (faults.side != 0)
            skipped = skipped | hidden
        if skipped.any():
            sample = sample._replace(lesson=np.where(skipped, FeedbackLabel.SKIP, sample.lesson))
        return sample, barred

    def learn(
        self,
        sample: GridRow,
        outlook: SeriesForecast,
        band: LogBand,
        judged: SeriesDetections,
        outlier: Flags,
        barred: Flags,
    ) -> None:
        forecaster, shifts, slot, lesson = self.forecaster, self.shifts, sample.slot, sample.lesson
        counted = sample.measured & (lesson != FeedbackLabel.SKIP) & ~(outlier & (lesson == FeedbackLabel.GUARDED))
        error, deviation = sample.log - band.centre, np.sqrt(outlook.spread.variance)
        activity, known, empty = self.scale.activity(outlook.forecast), forecaster.knows(slot), sample.value == 0
        is_due = outlook.due.shift > 0
        told = counted & outlier & (lesson == FeedbackLabel.NEW_NORMAL) & ~is_due
        in_doubt = judged.reason == Reason.UNUSUAL_DAY
        new_cadences = self._learn_cadences(sample, outlook, outlier & ~in_doubt, counted & known, error)
        outlier = outlier & (lesson != FeedbackLabel.KEEP)
        ordinary = counted & (sample.kind == DayKind.ORDINARY) & ~is_due
        learn = counted & ~outlier & self._shows_the_usual(sample, outlook, band, known)

        in_run = counted & ~in_doubt & (outlier | (sample.kind < DayKind.CLOSED)) & ~is_due
        begins = shifts.track(error, outlier, empty, (activity > 2) & (sample.kind == DayKind.ORDINARY), in_run, barred)
        shifts.began_ordinary = np.where(begins, sample.kind == DayKind.ORDINARY, shifts.began_ordinary)
        # An alarm's first period counts towards the spread, clipped: a series that often alarms is a wild one.
        teaches_noise = (learn | begins & ordinary) & known
        self.noise.learn(slot, outlook.usual_spread, outlook.spread.score(error), activity, teaches_noise)
        forecaster.learn(slot, sample.log, deviation, self.noise.trust() * np.minimum(0.05 + activity, 1), learn)
        self.denominators.learn(sample)
        # A holiday that falls in an outage says nothing of the next one.
        self.zeros.follow_outage(counted, empty & ~told, outlier & ordinary)
        isolated = (shifts.alarms <= self.profile.per_day) & (self.zeros.outage == 0)
        other_unit = outlier & ~empty & (np.abs(error) > np.log(OTHER_UNIT) * self.scale.unit)
        self.occasions.learn(sample, error, counted & known & isolated & ~other_unit)

        adopted = told & empty
        if self.profile.cycle > 1:
            may_reshape = ordinary & (self.zeros.outage < self.profile.cycle)
            adopted |= shifts.reshape(slot, forecaster, error, deviation, outlier, may_reshape, barred, told)
        self.zeros.learn(
            sample, counted & (outlook.due.code == 0), learn, adopted, ordinary & ~outlier & (activity >= 4)
        )
        lasting = error * self.noise.share * (known & (sample.kind < DayKind.YEAR_END) & (outlook.due.code == 0))
        self.last_error = np.where(outlier | ~counted, self.last_error, lasting)
        self.nearly_low = (judged.score > NEAR_MISS) & (error < 0) & learn & (self.profile.continuation == 0)
        self.gap = np.where(sample.measured, 0, self.gap + sample.ready)
        self.totals.learn(sample, judged.expected, outlier | (lesson == FeedbackLabel.SKIP), learn)
        self._watch_for_leaks(sample, outlook, learn, activity > 0.5)
        moved = shifts.relevel(forecaster, error, told & ~adopted)
        self.level_changed |= moved & ~told
        self.faults.end(moved | adopted)
        for column, found in new_cadences.items():
            self._unlearn(sample, column, found)

    def _shows_the_usual(self, sample: GridRow, outlook: SeriesForecast, band: LogBand, known: Flags) -> Flags:
        """A value that only the calendar excuses, or that few rows are behind, says nothing about ordinary days."""
        excused = np.abs(sample.log - band.centre) > 4 * np.sqrt(outlook.spread.variance)
        excused &= (band.high_level > band.low_level) & known & (sample.lesson != FeedbackLabel.KEEP)
        if self.profile.continuation:
            excused &= (outlook.due.code > 0) | (self.totals.owed != 0)
        usual: Flags = (
            ~excused & (sample.kind < DayKind.QUIET) & (sample.length < 1.5) & (band.centre == outlook.forecast)
        )
        return usual & (self.denominators.scarcity(sample) < TEACHES_UP_TO)

    def _learn_cadences(
        self, sample: GridRow, outlook: SeriesForecast, outlier: Flags, telling: Flags, error: Floats
    ) -> dict[int, CadenceSearchResult]:
        self.past.push(np.where(sample.measured & (sample.lesson != FeedbackLabel.SKIP), sample.log, np.nan))
        if not self.profile.year:
            return {}
        size = np.abs(error)
        large = size > SURPRISE * self.scale.unit
        if large.any():
            chance = self.scale.noise_at(np.maximum(sample.log, outlook.forecast))[1]
            large &= size > 5 * np.sqrt(chance)
        return self.cadences.learn(sample, outlook.forecast, outlook.due, outlier, telling & large)

    def _unlearn(self, sample: GridRow, column: int, found: CadenceSearchResult) -> None:
        """Before it was known, a cadence may have been taken for a weekday's level, or for noise."""
        profile, forecaster = self.profile, self.forecaster
        week, today = profile.cycle // profile.per_day, sample.slot // profile.per_day
        like_days = (found.ordinary[(today - weekday) % week :: week] for weekday in range(week))
        latest = [values[~np.isnan(values)][:5] for values in like_days]
        if not all(map(len, latest)):
            return
        usual, slots = (
            np.array([np.median(values) for values in latest]),
            slice(sample.slot % profile.per_day, None, profile.per_day),
        )
        learned = forecaster.blend(forecaster.level + forecaster.season[slots])[:, column]
        margin = 3 * found.deviation + 0.1 * self.scale.unit[column]
        is_misled = np.abs(learned - usual).max() > margin
        if is_misled:
            forecaster.restart(column, slots, usual)
            self.zeros.empty_weeks[slots, column] = 2 * (usual == self.scale.zero[column])
        if profile.per_day == 1 and (is_misled or self.noise.deviation[column] > margin):
            self.noise.restart(column, max(found.deviation, 0.03 * self.scale.unit[column]))

    def _watch_for_leaks(self, sample: GridRow, outlook: SeriesForecast, learned: Flags, active: Flags) -> None:
        if self.profile.leak_horizons:
            steady = np.where(learned, sample.log, outlook.forecast) - self.shifts.moved * active
            least = -np.log1p(-np.minimum(self.wishes.relative, 0.99)) * self.scale.unit
            self.leaks.observe(sample, steady, outlook.usual_spread.variance * active, least, self.scale.unit)
            if self.leaks.loss.any():
                self._take_back_large_leaks(sample, outlook)

    def _take_back_large_leaks(self, sample: GridRow, outlook: SeriesForecast) -> None:
        """The baseline returns to the level before a leak that has halved it, so only a verdict accepts the loss."""
        leaks, now = self.leaks, self.scale.value(outlook.forecast)
        large = is_large(now, self.scale.value(outlook.forecast + leaks.loss)) & (now > 2 * self.scale.offset)
        large &= (leaks.loss > 0) & self.wishes.down & self.faults.is_watched(sample)
        self.shifts.move(self.forecaster, leaks.loss * large, large)
        leaks.end(large)
