"""Tells from a time column's days how a table is loaded: its period, its usual arrival and its longest gap."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ebbline.common.instants import DAY
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline_baselines.periods import Grain

HOUR, QUARTER_HOUR = timedelta(hours=1), timedelta(minutes=15)
ENOUGH_PERIODS, RECENT_PERIODS = 3, 28
FILLED = {Grain.DAY: 0.55, Grain.WEEK: 0.8, Grain.MONTH: 0.8}  # of recent periods; weekdays alone are 0.71
# Where nothing shows when a load arrives, it is given this long at most.
USUAL_WAIT = {Grain.DAY: 4 * HOUR, Grain.WEEK: 2 * DAY, Grain.MONTH: 5 * DAY}


class Day(NamedTuple):
    rows: int
    newest: datetime
    loaded: datetime | None = None  # when the first of its rows came, or last changed
    completed: datetime | None = None  # and when the last did


class UsualLoad(NamedTuple):
    delay: timedelta  # after a period's end
    is_batch: bool  # no row comes before that end


Days = Mapping[date, Day]


def period_of(grain: Grain, day: date) -> int:
    return grain.number(datetime(day.year, day.month, day.day))


def find_period(days: Days, today: date) -> Grain | None:
    """Return the period in which rows come regularly. A dimension has none: its rows trickle in, or came at once."""
    dates = sorted(days)[-400:]
    gap = _median_gap(dates)
    grain = Grain.MONTH if gap >= 25 else Grain.WEEK if gap >= 6 else Grain.DAY
    if grain is Grain.DAY and _comes_by_the_month(days, today):
        grain = Grain.MONTH
    periods = sorted({period_of(grain, day) for day in dates})
    recent = [period for period in periods if period > periods[-1] - RECENT_PERIODS]
    span = min(periods[-1] - periods[0] + 1, RECENT_PERIODS)
    rows = sum(days[day].rows for day in days if period_of(grain, day) >= recent[0])
    # A row or two a period, at no fixed distance, is a trickle too.
    steady = len({after - before for before, after in pairwise(recent)}) <= 2 or rows >= 3 * len(recent)
    return grain if len(periods) >= ENOUGH_PERIODS and len(recent) >= FILLED[grain] * span and steady else None


def _median_gap(dates: list[date]) -> float:
    return median([(after - before).days for before, after in pairwise(dates)] or [1])


def _comes_by_the_month(days: Days, today: date) -> bool:
    """Tell whether rows of any date are loaded a month at a time."""
    last = max(days)
    if len({period_of(Grain.MONTH, day) for day in days}) < ENOUGH_PERIODS:
        return False
    loads = sorted({rows.loaded.date() for day, rows in days.items() if rows.loaded and day > last - 100 * DAY})
    if len(loads) >= ENOUGH_PERIODS:
        return _median_gap(loads) >= 25
    return (last + 3 * DAY).month != last.month and 5 < (today - last).days < 36


def longest_gap(days: Days) -> timedelta:
    return max((after - before for before, after in pairwise(sorted(days)[-400:])), default=DAY)


def has_ended(days: Days, grain: Grain, today: date) -> bool:
    return today - max(days) > max(30 * DAY, 3 * (longest_gap(days) + grain.nominal))


def usual_arrival(days: Days, dataset: DatasetSpec, now: datetime) -> tuple[timedelta, str]:
    """Return how long after its end a period is whole, and how that is known."""
    current = dataset.period_at(now)
    waited = (now - dataset.starts(current)) // QUARTER_HOUR * QUARTER_HOUR
    guess = _guess_arrival(days, dataset, now, waited)
    if load := _usual_load(days, dataset, current):
        due = (load.delay // HOUR + 2) * HOUR
        due = waited if load.delay <= waited < due else due
        # A time within the period may be the event's own, and then shows only that the wait cannot be shorter.
        if load.is_batch or (load.delay and due > guess[0]):
            return due, "from the times at which recent periods were loaded"
    return guess


def _guess_arrival(days: Days, dataset: DatasetSpec, now: datetime, waited: timedelta) -> tuple[timedelta, str]:
    grain, today, last_day = dataset.period, now.astimezone(dataset.zone).date(), max(days)
    current, last = dataset.period_at(now), period_of(grain, last_day)
    if last >= current:
        return min((now - days[last_day].newest) // HOUR * HOUR, waited, USUAL_WAIT[grain]), "rows come as they happen"
    weekdays = {day.weekday() for day in sorted(days)[-RECENT_PERIODS:]}
    days_since = (last_day + offset * DAY for offset in range(1, (today - last_day).days))
    missing = [day for day in days_since if day.weekday() in weekdays]
    if grain is Grain.DAY and 0 < len(missing) <= 3:
        return (today - missing[0]), f"a guess: {missing[0]} had not come yet"
    if grain is not Grain.DAY and last == current - 2:
        return max((waited // DAY + 1) * DAY, USUAL_WAIT[grain]), "a guess: the last period had not come yet"
    return min(waited, USUAL_WAIT[grain]), "a guess: nothing in the table says when it is loaded"


def _usual_load(days: Days, dataset: DatasetSpec, current: int) -> UsualLoad | None:
    """Return when the recent periods were loaded, leaving out what came late. One backfill tells nothing."""
    times: dict[int, list[datetime]] = {}
    for day, rows in sorted(days.items()):
        if rows.loaded and rows.completed and (period := period_of(dataset.period, day)) < current:
            times.setdefault(period, []).extend([rows.loaded, rows.completed])
    recent = list(times.items())[-8:]
    if len({min(loads).date() for _, loads in recent}) < ENOUGH_PERIODS:
        return None
    firsts, lasts = (sorted(pick(loads) - dataset.starts(n + 1) for n, loads in recent) for pick in (min, max))
    delay, soonest = lasts[len(lasts) * 3 // 4 - 1], max(firsts[0], timedelta(0))  # the upper quartile
    middle = len(recent) // 2
    has_late_rows = lasts[middle] - max(firsts[middle], timedelta(0)) >= dataset.period.nominal / 2
    if has_late_rows or firsts[0] < timedelta(0) < dataset.period.nominal / 2 <= delay:
        delay = soonest
    return UsualLoad(max(delay, timedelta(0)), is_batch=firsts[0] >= timedelta(0))
