"""Steps a grid of series through time: draw the band from earlier periods, judge, then learn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from baselines.arrays import Flags, Floats, Ints
from baselines.calendars import Kind, Marks
from baselines.forecast import Forecaster
from baselines.leaks import Leaks
from baselines.noise import Noise, Spread
from baselines.occasions import Occasions
from baselines.profiles import Profile
from baselines.scale import Scale
from baselines.shifts import Shifts
from baselines.terms import Lesson, Reason

NEVER_ZERO_FROM = 8  # a count expected to be this large is not zero by chance
HOLIDAY_WIDTH = 2.0
SLACK = 1e-9  # a value on a limit passes, whatever the rounding of the limit


@dataclass(frozen=True)
class Grid:
    """Series side by side. Row 0 is the first period of a week for each of them; NaN is a gap."""

    values: Floats
    lessons: Ints
    marks: Marks
    relative: Floats
    absolute: Floats
    watch_down: Flags
    watch_up: Flags
    counts: Flags
    linear: Flags


class Judgements(NamedTuple):
    expected: Floats
    lower: Floats  # the values that pass: the band, stretched to the effect size
    upper: Floats
    reference: Floats  # the acceptable level nearest to the value, from which the effect is measured
    score: Floats
    history: Ints  # periods learned from
    reason: Ints


class Band(NamedTuple):
    centre: Floats  # on the log scale
    low_level: Floats  # the rest in the series' own units
    high_level: Floats
    lower: Floats
    upper: Floats


class Detector:
    def __init__(self, profile: Profile, grid: Grid) -> None:
        steps, count = grid.values.shape
        self.profile, self.grid = profile, grid
        self.scale = scale = Scale(grid.values, grid.lessons, grid.counts, grid.linear, profile.cycle)
        self.forecaster = Forecaster(profile, scale.first_log)
        self.noise = Noise(profile, scale.unit)
        teaches = scale.measured & (grid.lessons != Lesson.SKIP) & (grid.values != 0)
        self.occasions = Occasions(profile, grid.marks, np.where(teaches, scale.logs, np.nan), scale.unit)
        self.shifts = Shifts(profile, count)
        self.leaks = Leaks(profile, steps, count)
        self.empty_weeks = np.zeros((profile.cycle, count))
        self.chance_zeros = np.zeros(count)
        self.outage = np.zeros(count)  # empty periods in a row, from one that no calendar explains
        self.last_error = np.zeros(count)
        self.gap = np.zeros(count)
        self.level_changed = np.zeros(count, bool)

    def run(self) -> Judgements:
        rows = [self._step(step) for step in range(len(self.grid.values))]
        return Judgements(*(np.stack(column) for column in zip(*rows, strict=True)))

    def _step(self, step: int) -> Judgements:
        scale, forecaster, slot = self.scale, self.forecaster, step % self.profile.cycle
        forecast = scale.bounded(np.where(self._closed(step), scale.zero, forecaster.predict(slot)))
        spread = self.noise.predict(slot, *scale.noise_at(step, forecast), forecaster.seen)
        band = self._band(step, forecast, spread)
        if (back := self._returned(step, band)).any():
            self.shifts.move(forecaster, self.shifts.former * back, back)
            return self._step(step)
        judgements, outlier = self._judge(step, band)
        self._learn(step, forecast, band, spread, outlier)
        return judgements

    def _closed(self, step: int) -> Flags:
        """Where this weekday has been empty of late, in a series too busy for that to be chance."""
        slot = step % self.profile.cycle
        empty: Flags = self.empty_weeks[slot] >= np.clip(self.forecaster.seen_in_slot[slot], 1, 2)
        if empty.any():
            empty &= ~self.scale.counts[step] | (self.forecaster.level[0] > np.log(10))
        return empty

    def _band(self, step: int, forecast: Floats, spread: Spread) -> Band:
        scale, forecaster, profile = self.scale, self.forecaster, self.profile
        shift, low, high = self.occasions.allow(step, forecaster, np.sqrt(spread.variance))
        low *= self.outage < profile.cycle  # no holiday excuses another empty day
        if profile.continuation:
            going_on = profile.continuation * self.last_error
            low, high = np.minimum(low, going_on), np.maximum(high, going_on)
        below, above = self.noise.limits(spread, forecaster.seen)
        width = np.where(self.grid.marks.kind[step] >= Kind.HOLIDAY, HOLIDAY_WIDTH, 1)
        width *= np.sqrt(1 + self.gap / (28 * profile.per_day))
        if (unseen := forecaster.seen_in_slot[step % profile.cycle] == 0).any():
            weekdays = forecaster.blend(forecaster.season)
            low, high = low + unseen * weekdays.min(axis=0), high + unseen * weekdays.max(axis=0)
            width *= 1 + unseen
        below *= width * np.where(self.shifts.side < 0, profile.holding, 1)
        above *= width * np.where(self.shifts.side > 0, profile.holding, 1)

        centre = scale.bounded(forecast + shift)
        edges = []
        for offset, score in ((low, -below), (high, above)):
            level = scale.bounded(centre + offset)
            counting = self.noise.floor * scale.counts[step] * np.expm1(forecast - level)
            reach = Spread(spread.variance + counting, spread.power).error_at(score)
            edges += [scale.value(level), scale.value(level + reach)]
        return Band(centre, edges[0], edges[2], edges[1], edges[3])

    def _judge(self, step: int, band: Band) -> tuple[Judgements, Flags]:
        grid, scale = self.grid, self.scale
        value, ready, measured = grid.values[step], scale.ready[step], scale.measured[step]
        band, leaking = self._against_leaks(step, band)
        never_zero = self._never_zero(step, band)
        floor = np.maximum(band.lower, np.where(scale.counts[step], 1, band.low_level / 1000))
        band_lower = np.where(never_zero, floor, band.lower)
        lower = np.minimum(band_lower, band.low_level - self._effect(band.low_level))
        lower = np.where(scale.counts[step], np.maximum(lower, 0), lower)
        upper = np.maximum(band.upper, band.high_level + self._effect(band.high_level))
        under, over = value < lower - SLACK * np.abs(lower), value > upper + SLACK * np.abs(upper)
        own_date = grid.marks.kind[step] == Kind.OWN_DATE
        outlier = ready & (under | over)

        reference = np.minimum(np.maximum(value, band.low_level), band.high_level)
        reason = np.full(len(value), Reason.WITHIN_BAND, np.int8)
        reason[(value < band_lower) | (value > band.upper)] = Reason.BELOW_EFFECT
        reason[self.level_changed] = Reason.LEVEL_CHANGED
        if outlier.any():
            reason[over & grid.watch_up] = Reason.ABOVE_BAND
            reason[(under := under & grid.watch_down)] = Reason.BELOW_BAND
            reason[under & (value == 0)] = Reason.UNEXPECTED_ZERO
            reason[under & leaking] = Reason.SLOW_LEAK
            reason[(under | over & grid.watch_up) & (reference == 0) & (grid.absolute == 0)] = Reason.ZERO_BASELINE
            reason[outlier & own_date] = Reason.OWN_DATE
            reason[outlier & (grid.lessons[step] == Lesson.NEW_NORMAL)] = Reason.LEVEL_CHANGED
        reason[~ready] = Reason.LEARNING
        reason[~measured] = Reason.NOT_MEASURED
        self.level_changed &= ~measured
        if leaking.any():
            self.level_changed |= self.leaks.settle(step, reason == Reason.SLOW_LEAK, leaking)

        lower = np.where(grid.watch_down & ~own_date, lower, np.nan)
        upper = np.where(grid.watch_up & ~own_date, upper, np.nan)
        blank = np.where(ready, 0, np.nan)
        score = np.where(ready & measured & ~own_date, self._score(step, reference, lower, upper), 0)
        judgements = Judgements(
            scale.value(band.centre) + blank, lower + blank, upper + blank, reference + blank, score,
            self.forecaster.seen.astype(np.int32), reason,
        )  # fmt: skip
        return judgements, outlier & ~leaking

    def _effect(self, level: Floats) -> Floats:
        return np.maximum(self.grid.relative * np.abs(level), self.grid.absolute)

    def _score(self, step: int, reference: Floats, lower: Floats, upper: Floats) -> Floats:
        """The distance from expected as a multiple of the distance to the band's edge: above 1 is outside."""
        start = self.scale.log(reference)
        distance = self.scale.logs[step] - start
        edge = self.scale.log(np.where(distance < 0, lower, upper)) - start
        score = np.abs(distance) / np.maximum(np.abs(edge), 1e-12)
        return np.where(np.isnan(score), 0, np.minimum(score, 1000))

    def _never_zero(self, step: int, band: Band) -> Flags:
        least = np.where(self.scale.counts[step], NEVER_ZERO_FROM, NEVER_ZERO_FROM / 2 * self.scale.offset)
        usual = (self.empty_weeks[step % self.profile.cycle] == 0) & (self.chance_zeros <= self.forecaster.seen / 100)
        never: Flags = (band.low_level >= least) & usual & ~self.scale.linear
        return never

    def _returned(self, step: int, band: Band) -> Flags:
        """Going back to the level before a change that nobody confirmed is a repair, not a second fault."""
        shifts, scale, value = self.shifts, self.scale, self.grid.values[step]
        recent = shifts.former_until > step
        if not recent.any():
            return recent
        as_now = scale.value(scale.logs[step] - shifts.former)
        recent &= (value != 0) & (self.grid.lessons[step] != Lesson.SKIP)
        recent &= ((value < band.lower) | (value > band.upper)) & (as_now >= band.lower) & (as_now <= band.upper)
        return recent

    def _against_leaks(self, step: int, band: Band) -> tuple[Band, Flags]:
        """Where a leak is being reported, draw the band's lower half from the level before it."""
        scale, leaks = self.scale, self.leaks
        leaking = leaks.loss > 0
        if not leaking.any():
            return band, leaking
        leaking &= self.grid.watch_down & scale.measured[step] & (self.grid.marks.kind[step] == Kind.ORDINARY)
        leaking &= (
            (self.shifts.side == 0) & (self.grid.values[step] >= band.lower) & (band.low_level > 2 * scale.offset)
        )
        centre = band.centre + leaks.loss
        lower = scale.value(centre - leaks.margin * 0.6)
        level = scale.value(centre)
        before = Band(centre, level, level, lower, scale.value(scale.log(band.upper) + leaks.loss))
        return Band(*(np.where(leaking, old, new) for old, new in zip(before, band, strict=True))), leaking

    def _learn(self, step: int, forecast: Floats, band: Band, spread: Spread, outlier: Flags) -> None:
        grid, scale, forecaster, shifts = self.grid, self.scale, self.forecaster, self.shifts
        slot, lesson, kind = step % self.profile.cycle, grid.lessons[step], grid.marks.kind[step]
        counted = scale.measured[step] & (lesson != Lesson.SKIP) & ~(outlier & (lesson == Lesson.GUARDED))
        observed, empty = scale.logs[step], grid.values[step] == 0
        error, deviation, activity = observed - band.centre, np.sqrt(spread.variance), scale.activity(forecast)
        known = forecaster.seen_in_slot[slot] > 0
        told = counted & outlier & (lesson == Lesson.NEW_NORMAL)
        outlier = outlier & (lesson != Lesson.KEEP)
        ordinary = counted & (kind == Kind.ORDINARY)
        # A value that only the calendar excuses says nothing about ordinary days.
        excused = np.abs(error) > 4 * deviation
        excused &= (band.high_level - band.low_level > 0) & known & (self.profile.continuation == 0)
        usual = ~outlier & (kind < Kind.QUIET) & ~(excused & (lesson != Lesson.KEEP)) & (grid.marks.length[step] < 1.5)
        learn = counted & usual & (band.centre == forecast)

        begins = shifts.track(error, outlier, empty, (activity > 2) & (kind == 0), counted & (kind != Kind.OWN_DATE))
        # An alarm's first period counts towards the spread, clipped: a series that often alarms is a wild one.
        self.noise.learn(slot, spread, spread.score(error), activity, (learn | begins & ordinary) & known)
        trust = self.noise.trust() * np.minimum(0.05 + activity, 1)
        forecaster.learn(slot, observed, deviation, trust, learn)
        # A holiday or a month end that falls in an outage says nothing of the next one.
        unexplained = outlier & ordinary & (grid.marks.month_edge[step] == 0)
        self.outage = np.where(
            counted, (self.outage + 1) * (empty & ~told & (unexplained | (self.outage > 0))), self.outage
        )
        isolated = (shifts.length <= self.profile.per_day) & (self.outage == 0)
        self.occasions.learn(step, observed - forecast, counted & known & isolated)

        adopted = told & empty
        if self.profile.cycle > 1:
            adopted |= shifts.reshape(
                slot, forecaster, error, deviation, outlier, ordinary & (self.outage < self.profile.cycle)
            )
        emptier = np.where(
            empty, np.minimum(self.empty_weeks[slot] + learn, 3), np.maximum(self.empty_weeks[slot] - 2, 0)
        )
        self.empty_weeks[slot] = np.where(adopted & empty, 2, np.where(counted, emptier, self.empty_weeks[slot]))
        self.chance_zeros += ordinary & empty & ~outlier & (activity >= 4)
        self.last_error = np.where(
            outlier | ~counted, self.last_error, error * self.noise.share * (known & (kind < Kind.HOLIDAY))
        )
        self.gap = np.where(scale.measured[step], 0, self.gap + scale.ready[step])

        steady = np.where(learn, observed, forecast) - shifts.moved * (activity > 0.5)
        least = -np.log1p(-np.minimum(grid.relative, 0.99)) * scale.unit
        self.leaks.observe(step, steady, spread.variance * (activity > 0.5), scale.ready[step], least)
        self.level_changed |= shifts.relevel(step, forecaster, error, told & ~empty) & ~told
