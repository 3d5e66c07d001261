"""Expects each series' cadences when they fall due, and looks for new ones after a surprise."""

import math
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.cadences.schedules import schedules_on
from ebbline_baselines.cadences.search import HITS_KEPT, Cadence, CadenceSearchResult, find_cadences
from ebbline_baselines.components import Component, Ring
from ebbline_baselines.parameters import GrainSettings
from ebbline_baselines.grid import Grid, GridRow
from ebbline_baselines.scale import Scale
from ebbline_baselines.terms import FeedbackLabel

REACH = 400  # days, or longer periods, that are searched
LARGE_ERRORS_FOR = 20  # days
LEEWAY = 0.2  # on the log scale, beyond the size of a cadence that is only possible


class Due(NamedTuple):
    """On the log scale, from the ordinary forecast."""

    shift: Floats  # of one that must come
    possible: Floats  # of one that may
    variance: Floats  # of its size
    code: Ints  # of its schedule; 0 where none is due


def size_of(cadence: Cadence, usual: float) -> tuple[float, float]:
    """Its offset from the usual level, and how much that varies.

    It multiplies the usual value, adds to it or takes its place: whichever has fitted its dates best.
    """
    ratio = median(value - then for then, value in cadence.hits)
    extra = median(math.exp(value) - math.exp(then) for then, value in cadence.hits)
    level = median(value for _, value in cadence.hits)

    def sizes(base: float) -> tuple[float, float, float]:
        return ratio, math.log(max(math.exp(base) + extra, math.exp(base + min(ratio, 0)))) - base, level - base

    errors = [[(then + size - value) ** 2 for size in sizes(then)] for then, value in cadence.hits]
    variance, size = min(zip(map(sum, zip(*errors, strict=True)), sizes(usual), strict=True))
    return size, variance / max(len(cadence.hits) - 1, 1)


class Cadences(Component):
    def __init__(self, profile: GrainSettings, grid: Grid, scale: Scale, past: Ring) -> None:
        count = len(grid.specs)
        self.profile, self._grid, self._scale, self._past = profile, grid, scale, past
        self.alarms, self.large_errors = np.zeros((2, count))  # of late
        self.reach = np.zeros(count)  # periods that may be searched
        # By series, and then by the time of day.
        self.kept: dict[int, dict[int, list[Cadence]]] = {}

    def _due(self, sample: GridRow) -> Iterator[tuple[int, Cadence, list[int]]]:
        time = sample.slot % self.profile.per_day
        for column, by_time in self.kept.items():
            if time in by_time:
                calendar, period = self._grid.specs[column].calendar, int(self._grid.starts[column]) + sample.step
                today = schedules_on(calendar, self.profile.grain, period)
                for cadence in by_time[time]:
                    if not today.isdisjoint(cadence.schedules):
                        yield column, cadence, [code for code in cadence.schedules if code in today]

    def expect(self, sample: GridRow, forecast: Floats) -> Due:
        shift, possible, variance = np.zeros((3, len(forecast)))
        code = np.zeros(len(forecast), np.int64)
        for column, cadence, falling in self._due(sample):
            size, varies = size_of(cadence, float(forecast[column]))
            if not (cadence.is_firm and falling == cadence.schedules):
                possible[column] = size + math.copysign(LEEWAY * self._scale.unit[column] + math.sqrt(varies), size)
                code[column] = code[column] or falling[0]
            elif size > shift[column]:
                shift[column], variance[column], code[column] = size, varies, falling[0]
        return Due(shift, possible, variance, code)

    def learn(
        self, sample: GridRow, forecast: Floats, due: Due, outlier: Flags, large: Flags
    ) -> dict[int, CadenceSearchResult]:
        """Call it once the period is in the past. Return the series in which a firm cadence is new."""
        self.reach += self._scale.usable > 0
        self.alarms += outlier - self.alarms / (REACH * self.profile.per_day)
        self.large_errors += large - self.large_errors / (LARGE_ERRORS_FOR * self.profile.per_day)
        # A cadence that comes often is soon taken for noise, and raises no alarm.
        surprise = (outlier & (self.alarms > 1)) | (large & (self.large_errors > 3))
        teaches = sample.measured & (sample.lesson != FeedbackLabel.SKIP)
        as_expected = teaches & (due.shift > 0) & ~outlier
        for column, cadence, _ in self._due(sample) if as_expected.any() else ():
            if as_expected[column] and cadence.is_firm:
                cadence.hits[:] = [[float(forecast[column]), float(sample.log[column])], *cadence.hits][:HITS_KEPT]
        unsettled = (teaches & (due.code > 0) & ~as_expected) | (teaches & surprise)
        self.reach[unsettled & (due.shift > 0) & (sample.lesson == FeedbackLabel.NEW_NORMAL)] = 1
        found = {column: self._search(sample, column) for column in np.flatnonzero(unsettled).tolist()}
        return {column: own for column, own in found.items() if own}

    def _search(self, sample: GridRow, column: int) -> CadenceSearchResult | None:
        profile, scale, per_day = self.profile, self._scale, self.profile.per_day
        calendar, period = self._grid.specs[column].calendar, int(self._grid.starts[column]) + sample.step
        back = np.arange(1, min(int(self.reach[column]), len(self._past.values)) + 1, per_day)[:REACH]
        days: dict[int, frozenset[int]] = {}

        def on_day(day: int) -> frozenset[int]:
            return days.get(day) or days.setdefault(day, schedules_on(calendar, profile.grain, period - day * per_day))

        past, week = self._past.back(back, column), profile.cycle // per_day
        by_time, time = self.kept.setdefault(column, {}), sample.slot % per_day
        before = by_time.pop(time, [])
        found = find_cadences(past, week, on_day, float(scale.unit[column]), bool(scale.whole[column]), before)
        if found.cadences:
            by_time[time] = found.cadences
        elif not by_time:
            del self.kept[column]
        is_new = sum(each.is_firm for each in found.cadences) > sum(each.is_firm for each in before)
        return found if is_new else None
