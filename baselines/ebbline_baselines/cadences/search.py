"""Looks through a series' past for the schedules on which it has stood out. Days are counted back from the newest."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ebbline_baselines import parameters as p
from ebbline_baselines.arrays import Flags, Floats, Ints
from ebbline_baselines.cadences.schedules import Schedule

PEAK, DIP = 1, -1
OnDay = Callable[[int], frozenset[int]]  # the schedules that fall so many days back


class Cadence(NamedTuple):
    schedules: list[int]  # the codes of all that fit alike so far
    side: int  # `PEAK` or `DIP`
    is_firm: bool  # its absence fails
    hits: list[list[float]]  # the usual level and the value, on its last few dates


class CadenceSearchResult(NamedTuple):
    cadences: list[Cadence]
    ordinary: Floats  # the past without their dates
    deviation: float

    def usual_by_weekday(self, today: int, week: int) -> Floats | None:
        """Return the median of each weekday's latest ordinary values, or None if a weekday has none."""
        by_weekday = (self.ordinary[(today - weekday) % week :: week] for weekday in range(week))
        latest = [values[~np.isnan(values)][: p.RESTART_WEEKS] for values in by_weekday]
        return np.array([np.median(values) for values in latest]) if all(map(len, latest)) else None


class ScheduleFit(NamedTuple):
    evidence: float  # the logarithm of the odds against a coincidence
    codes: list[int]
    hits: list[int]

    @property
    def is_firm(self) -> bool:
        return len(self.hits) >= p.FIRM_HITS and self.evidence > -math.log(p.FIRM_CHANCE)


def find_cadences(
    past: Floats, week: int, on_day: OnDay, unit: float, before: Sequence[Cadence]
) -> CadenceSearchResult:
    """Weigh the cadences that were found `before` again, and look for one that explains the newest day.

    `past` has a logarithm for each day, the newest first. A week has `week` of them.
    """
    cadences = []
    ordinary = past.copy()
    least_deviation = math.inf
    for side in (PEAK, DIP):
        usual = side * _usual(side * ordinary, week)
        excess = side * (ordinary - usual)
        if not len(sizes := np.sort(np.abs(excess[~np.isnan(excess)]))):
            break
        deviation = float(sizes[int(p.SPREAD_QUANTILE * len(sizes))]) / p.SPREAD_QUANTILE_IN_SD
        least_deviation = min(least_deviation, deviation)
        stands_out = excess > max(p.STANDS_OUT * deviation, math.log(p.LEAST_PEAK) * unit)

        known_codes = [cadence.schedules for cadence in before if cadence.side == side]
        # What looks like a dip today may be the usual level, below the last peak.
        days = np.flatnonzero(stands_out[: 1 + (side == PEAK) * p.RECENT_PEAK_WEEKS * week])[:1].tolist()
        for codes, peaks in _candidates(known_codes, days, stands_out, excess, ordinary, on_day):
            if best := _best_of(codes, peaks, ~np.isnan(ordinary), week, on_day):
                hits = [[float(usual[day]), float(past[day])] for day in best.hits[: p.HITS_KEPT]]
                # The absence of a dip is no fault.
                cadences.append(Cadence(best.codes, side, side == PEAK and best.is_firm, hits))
                ordinary[best.hits] = np.nan
    return CadenceSearchResult(cadences, ordinary, least_deviation)


def _usual(past: Floats, week: int) -> Floats:
    """Return a low quantile of each day's like days, which peaks on every other one of them do not reach."""
    padded = np.append(past, np.nan)
    alike = np.sort(padded[_like_days(len(past), week)])
    return np.asarray(alike[np.arange(len(past)), (~np.isnan(alike)).sum(axis=1) // p.USUAL_RANK])


@lru_cache(maxsize=64)
def _like_days(days: int, week: int) -> Ints:
    """Return the places of each day's like days. One that lies outside the past is at the place after its end."""
    places = np.arange(days)[:, None] + week * np.arange(-p.LIKE_DAYS, p.LIKE_DAYS + 1)
    return np.where((places >= 0) & (places < days), places, days)


def _candidates(
    known_codes: list[list[int]], days: list[int], stands_out: Flags, excess: Floats, ordinary: Floats, on_day: OnDay
) -> Iterator[tuple[Iterable[int], Flags]]:
    """Yield sets of rival schedules, each with the days that it should explain and no earlier set has.

    The caller takes each cadence's dates out of `ordinary` before it asks for the next set.
    """
    for codes in known_codes:
        yield codes, stands_out & ~np.isnan(ordinary)
    for day in days:
        is_known = ~np.isnan(ordinary)
        alike = stands_out & is_known & (excess > excess[day] * p.LIKE_PEAK)
        if alike[day]:
            yield _shortlist(day, alike, int(is_known.sum()), on_day), alike


def _shortlist(day: int, stands_out: Flags, days: int, on_day: OnDay) -> Iterator[int]:
    """Yield the schedules of a day that also fall on enough of the last that stood out. This is a generous guess."""
    others = (np.flatnonzero(stands_out[day + 1 :]) + day + 1).tolist()
    shared = defaultdict(list)
    for place, other in enumerate(others[: p.PEAKS_COMPARED]):
        for code in on_day(other) & on_day(day):
            shared[code].append((other, place))
    for code, hits in shared.items():
        schedule = Schedule.of(code)
        for count, (other, place) in enumerate(hits, 1):
            missed = round((other - day) / schedule.interval) - count
            if missed > (count + 1) / 2:
                break
            overall = (len(others) - len(hits) + 1) / (days + p.RATE_PRIOR)
            in_between = (place + 1 - count) / (other - day + p.RATE_PRIOR)
            if max(overall, in_between) ** -count > schedule.odds * p.MISS_ODDS**missed / p.POSSIBLE_CHANCE:
                yield code
                break


def _best_of(codes: Iterable[int], stands_out: Flags, is_known: Flags, week: int, on_day: OnDay) -> ScheduleFit | None:
    """Return the best fit, with the codes of all the rivals that fit alike."""
    fits = [_fit(code, stands_out, is_known, week, on_day) for code in codes]
    fits = [fit for fit in fits if fit.evidence > -math.log(p.POSSIBLE_CHANCE)]
    if not fits:
        return None
    best = max(fits, key=lambda fit: fit.evidence)
    least = best.evidence - p.MOST_MISSES * math.log(p.MISS_ODDS)
    rivals = (fit.codes[0] for fit in fits if set(fit.hits) >= set(best.hits) and fit.evidence > least)
    return best._replace(codes=sorted(rivals, key=Schedule.of))


def _fit(code: int, stands_out: Flags, is_known: Flags, week: int, on_day: OnDay) -> ScheduleFit:
    """Follow a schedule back for as long as it holds, and weigh the evidence for it."""
    hits, misses = list[int](), list[int]()
    misses_in_a_row = 0
    for day in np.flatnonzero(is_known).tolist():
        if code in on_day(day):
            (hits if stands_out[day] else misses).append(day)
            misses_in_a_row = 0 if stands_out[day] else misses_in_a_row + 1
            if misses_in_a_row > p.MOST_MISSES:
                break
    if len(hits) < 2:
        return ScheduleFit(-math.inf, [code], hits)
    missed = sum(day < hits[-1] for day in misses) + p.ENDED_MISSES * any(day > hits[-1] for day in misses)
    if missed > len(hits) / 2:
        return ScheduleFit(-math.inf, [code], hits)
    elsewhere = is_known.copy()
    elsewhere[hits + misses] = False
    chance = _chance(stands_out, elsewhere, np.array(hits), week)
    evidence = (1 - len(hits)) * math.log(chance) - missed * math.log(p.MISS_ODDS) - math.log(Schedule.of(code).odds)
    return ScheduleFit(evidence, [code], hits)


def _chance(stands_out: Flags, elsewhere: Flags, hits: Ints, week: int) -> float:
    """Return the chance that any day stands out: the highest rate of all other days, those between, and like days."""

    def rate(among: Flags, prior: float) -> float:
        return float(((stands_out & among).sum() + p.RATE_PRIOR * prior) / (among.sum() + p.RATE_PRIOR))

    days = np.arange(len(elsewhere))
    overall = rate(elsewhere, prior=1 / 2)
    in_between = rate(elsewhere & (days <= hits[-1]), overall)
    return max(overall, in_between, rate(elsewhere & np.isin(days % week, hits % week), overall))
