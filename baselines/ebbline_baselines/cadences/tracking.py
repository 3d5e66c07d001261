"""Expects each series' cadences when they fall due, and looks for new ones after a surprise."""

import math
from collections.abc import Iterator
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.cadences.schedules import schedules_on
from ebbline_baselines.cadences.search import Cadence, CadenceSearchResult, find_cadences
from ebbline_baselines.components import Component, Ring
from ebbline_baselines.grid import PeriodFacts, ScaledRow
from ebbline_baselines.scale import Scale


class DueCadences(NamedTuple):
    """The cadences that fall on a period, as offsets from the ordinary forecast on the log scale."""

    shift: Floats  # of one that must come
    possible: Floats  # of one that may
    variance: Floats  # of its size
    code: Ints  # of its schedule; 0 where none is due


def size_of(cadence: Cadence, usual: float) -> tuple[float, float]:
    """Return its offset from the usual level, and the variance of that.

    It multiplies the usual value, adds to it or takes its place: whichever has fitted its dates best.
    """
    ratio = median(value - then for then, value in cadence.hits)
    extra = median(math.exp(value) - math.exp(then) for then, value in cadence.hits)
    level = median(value for _, value in cadence.hits)

    def offsets(base: float) -> tuple[float, float, float]:
        added = math.log(max(math.exp(base) + extra, math.exp(base + min(ratio, 0))))
        return ratio, added - base, level - base

    errors = [[(then + offset - value) ** 2 for offset in offsets(then)] for then, value in cadence.hits]
    totals = map(sum, zip(*errors, strict=True))
    total, offset = min(zip(totals, offsets(usual), strict=True))
    return offset, total / max(len(cadence.hits) - 1, 1)


class Cadences(Component):
    def __init__(self, settings: p.GrainSettings, scale: Scale, past: Ring) -> None:
        self._settings = settings
        self._scale = scale
        self._past = past
        self.alarms = np.zeros(len(scale.unit))  # of late
        self.surprises = np.zeros(len(scale.unit))  # of late
        self.reach = np.zeros(len(scale.unit))  # periods that may be searched
        self.known: dict[int, dict[int, list[Cadence]]] = {}  # by column, and then by the time of day

    def _falling_on(self, period: PeriodFacts) -> Iterator[tuple[int, Cadence, list[int]]]:
        """Yield each cadence that may be due, between its column and those of its schedules that say so."""
        time = period.slot % self._settings.per_day
        for column, by_time in self.known.items():
            if time in by_time:
                today = schedules_on(period.specs[column].calendar, self._settings.grain, int(period.number[column]))
                for cadence in by_time[time]:
                    if codes := [code for code in cadence.schedules if code in today]:
                        yield column, cadence, codes

    def due(self, period: PeriodFacts, ordinary: Floats) -> DueCadences:
        shift, possible, variance = np.zeros((3, len(ordinary)))
        code = np.zeros(len(ordinary), np.int64)
        for column, cadence, codes in self._falling_on(period):
            size, size_variance = size_of(cadence, float(ordinary[column]))
            if not (cadence.is_firm and codes == cadence.schedules):
                possible[column] = size + math.copysign(math.sqrt(size_variance), size)
                code[column] = code[column] or codes[0]
            elif size > shift[column]:
                shift[column] = size
                variance[column] = size_variance
                code[column] = codes[0]
        return DueCadences(shift, possible, variance, code)

    def learn(
        self, sample: ScaledRow, ordinary: Floats, due: DueCadences, is_outlier: Flags, is_surprise: Flags
    ) -> dict[int, CadenceSearchResult]:
        """Learn from a sample that is already in the past, and return the columns that have a new firm cadence."""
        per_day = self._settings.per_day
        self.reach += self._scale.usable > 0
        self.alarms += is_outlier - self.alarms / (p.CADENCE_REACH * per_day)
        # A cadence that comes often is soon taken for noise, and raises no alarm. So large errors are counted too.
        self.surprises += is_surprise - self.surprises / (p.SURPRISE_MEMORY * per_day)
        has_recurred = (is_outlier & (self.alarms > 1)) | (is_surprise & (self.surprises > p.SURPRISES))

        is_usable = sample.is_measured & ~sample.label.skip
        came_as_due = is_usable & (due.shift > 0) & ~is_outlier
        for column, cadence, _ in self._falling_on(sample.period) if came_as_due.any() else ():
            if came_as_due[column] and cadence.is_firm:
                cadence.hits[:] = [[float(ordinary[column]), float(sample.log[column])], *cadence.hits][: p.HITS_KEPT]

        needs_search = is_usable & (has_recurred | ((due.code > 0) & ~came_as_due))
        # Where a person accepts a load as it now is, the dates before no longer count.
        self.reach[needs_search & (due.shift > 0) & sample.label.new_normal] = 1
        results = {column: self._search(sample.period, column) for column in np.flatnonzero(needs_search).tolist()}
        return {column: result for column, result in results.items() if result}

    def _search(self, period: PeriodFacts, column: int) -> CadenceSearchResult | None:
        """Replace a column's cadences at this time of day, and return the result if a firm one is new."""
        settings, scale, per_day = self._settings, self._scale, self._settings.per_day
        calendar, number = period.specs[column].calendar, int(period.number[column])
        on_day = cache(lambda back: schedules_on(calendar, settings.grain, number - back * per_day))
        reach = min(int(self.reach[column]), len(self._past.values))
        past = self._past.back(np.arange(1, reach + 1, per_day)[: p.CADENCE_REACH], column)

        by_time = self.known.setdefault(column, {})
        before = by_time.pop(period.slot % per_day, [])
        week = settings.cycle // per_day
        result = find_cadences(past, week, on_day, float(scale.unit[column]), before)
        if result.cadences:
            by_time[period.slot % per_day] = result.cadences
        elif not by_time:
            del self.known[column]
        is_new = sum(cadence.is_firm for cadence in result.cadences) > sum(cadence.is_firm for cadence in before)
        return result if is_new else None
