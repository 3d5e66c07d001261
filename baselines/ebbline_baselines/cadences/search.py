"""Looks through a series' past for the schedules on which it has stood out."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.cadences.schedules import Schedule

AROUND = 4  # like days on either side, which say what is usual
STANDS_OUT, LEAST_SIZE = 4.0, math.log(1.2)  # in standard deviations; on the log scale
# The chance that a coincidence is taken for a cadence: for one whose absence fails, and for one that is only allowed.
FIRM, POSSIBLE = 0.005, 0.2
MISS = math.log(10)  # what a missed date counts against a schedule
MOST_MISSES = 2  # in a row
HITS_KEPT, COMPARED = 5, 12

OnDay = Callable[[int], frozenset[int]]  # the schedules that fall so many days back


class Cadence(NamedTuple):
    schedules: list[int]  # the codes of all that fit alike so far
    side: int  # 1 for a peak, -1 for a dip
    is_firm: bool
    hits: list[list[float]]  # the usual level and the value, on its last few dates


class CadenceSearchResult(NamedTuple):
    cadences: list[Cadence]
    ordinary: Floats  # the past without their dates
    deviation: float


def find_cadences(
    past: Floats, week: int, on_day: OnDay, unit: float, are_counts: bool, before: Sequence[Cadence] = ()
) -> CadenceSearchResult:
    """Weigh those that were found `before` again, and look for one that explains the newest day.

    `past` has a logarithm for each day, the newest first. A week has `week` of them.
    """
    cadences, ordinary, least = [], past.copy(), math.inf
    for side in (1, -1):
        usual = side * _usual(side * ordinary, week)
        excess = side * (ordinary - usual)
        if not len(sizes := np.sort(np.abs(excess[~np.isnan(excess)]))):
            break
        deviation = float(sizes[int(0.4 * len(sizes))]) / 0.45  # as many as half the days may be peaks
        stands_out = excess > max(STANDS_OUT * deviation, LEAST_SIZE * unit)
        if are_counts:
            stands_out &= side * 2 * (np.exp(ordinary / 2) - np.exp(usual / 2)) > STANDS_OUT + 1
        least = min(least, deviation)
        # What looks like a dip today may be the usual level, below the last peak.
        newest = np.flatnonzero(stands_out)[:1].tolist() if side > 0 and not stands_out[0] else []
        own = [each.schedules for each in before if each.side == side]
        for day, codes in [*((None, codes) for codes in own), *((day, ()) for day in [0, *newest] if day <= 2 * week)]:
            known = ~np.isnan(ordinary)
            alike = stands_out & known if day is None else stands_out & known & (excess > excess[day] / 4)
            if day is not None:
                codes = list(_hopeful(day, alike, int(known.sum()), on_day)) if alike[day] else []
            if best := _best_of(codes, alike, known, week, on_day):
                hits = [[float(usual[each]), float(past[each])] for each in best.hits[:HITS_KEPT]]
                # The absence of a dip is no fault.
                cadences.append(Cadence(best.codes, side, side > 0 and best.is_firm, hits))
                ordinary[best.hits] = np.nan
    return CadenceSearchResult(cadences, ordinary, least)


def _usual(past: Floats, week: int) -> Floats:
    """A low quantile of each day's like days, which peaks on every other one of them do not reach."""
    margin = np.full(AROUND * week, np.nan)
    alike = np.sort(sliding_window_view(np.concatenate([margin, past, margin]), 2 * len(margin) + 1)[:, ::week])
    usual: Floats = alike[np.arange(len(past)), (~np.isnan(alike)).sum(axis=1) // 3]
    return usual


class ScheduleFit(NamedTuple):
    evidence: float  # the logarithm of the odds against a coincidence
    codes: list[int]
    hits: list[int]

    @property
    def is_firm(self) -> bool:
        return len(self.hits) >= 3 and self.evidence > -math.log(FIRM)


def _hopeful(day: int, stands_out: Flags, days: int, on_day: OnDay) -> Iterator[int]:
    """The schedules of a day that also fall on enough of the last that stood out. A quick, generous guess."""
    others, shared = (np.flatnonzero(stands_out[day + 1 :]) + day + 1).tolist(), defaultdict(list)
    for place, other in enumerate(others[:COMPARED]):
        for code in on_day(other) & on_day(day):
            shared[code].append((other, place))
    for code, hits in shared.items():
        schedule = Schedule.of(code)
        for count, (other, place) in enumerate(hits, 1):
            missed, between = round((other - day) / schedule.interval) - count, place + 1 - count
            if missed > (count + 1) / 2:
                break
            chance = max((len(others) - len(hits) + 1) / (days + 2), between / (other - day + 2))
            if chance**-count > schedule.odds * 10**missed / POSSIBLE:
                yield code
                break


def _best_of(codes: Collection[int], stands_out: Flags, known: Flags, week: int, on_day: OnDay) -> ScheduleFit | None:
    """With its rivals, which fit alike."""
    fits = [_fit(code, stands_out, known, week, on_day) for code in codes]
    fits = [fit for fit in fits if fit.evidence > -math.log(POSSIBLE)]
    if not fits:
        return None
    best = max(fits, key=lambda fit: fit.evidence)
    rivals = (
        fit.codes[0] for fit in fits if set(fit.hits) >= set(best.hits) and fit.evidence > best.evidence - 2 * MISS
    )
    return best._replace(codes=sorted(rivals, key=Schedule.of))


def _fit(code: int, stands_out: Flags, known: Flags, week: int, on_day: OnDay) -> ScheduleFit:
    """Follow a schedule back for as long as it holds."""
    hits, misses, in_a_row = list[int](), list[int](), 0
    for day in np.flatnonzero(known).tolist():
        if code in on_day(day):
            (hits if stands_out[day] else misses).append(day)
            if (in_a_row := 0 if stands_out[day] else in_a_row + 1) > MOST_MISSES:
                break
    if len(hits) < 2:
        return ScheduleFit(-math.inf, [code], hits)
    missed = sum(day < hits[-1] for day in misses) + 0.5 * (misses[-1:] > hits[-1:])
    if missed > len(hits) / 2:
        return ScheduleFit(-math.inf, [code], hits)
    elsewhere = known.copy()
    elsewhere[hits + misses] = False
    chance = _chance(stands_out, elsewhere, np.array(hits), week)
    evidence = (1 - len(hits)) * math.log(chance) - missed * MISS - math.log(Schedule.of(code).odds)
    return ScheduleFit(evidence, [code], hits)


def _chance(stands_out: Flags, elsewhere: Flags, hits: Ints, week: int) -> float:
    """That any day stands out: the highest rate among all the other days, those in between, and the same weekdays."""
    overall = ((stands_out & elsewhere).sum() + 1) / (elsewhere.sum() + 2)
    days = np.arange(len(elsewhere))
    groups = (elsewhere & (days <= hits[-1]), elsewhere & np.isin(days % week, hits % week))
    return float(max(overall, *(((stands_out & group).sum() + 2 * overall) / (group.sum() + 2) for group in groups)))
