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
    loaded: datetime | None = None  # when the last of its rows was loaded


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
    grain = dataset.period
    today = now.astimezone(dataset.zone).date()
    last_day = max(days)
    current, last = dataset.period_at(now), period_of(grain, last_day)
    waited = (now - dataset.starts(current)) // QUARTER_HOUR * QUARTER_HOUR
    if (delay := _usual_load_delay(days, dataset, current)) is not None:
        due = (delay // HOUR + 2) * HOUR
        return waited if delay <= waited < due else due, "from the times at which recent periods were loaded"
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


def _usual_load_delay(days: Days, dataset: DatasetSpec, current: int) -> timedelta | None:
    """Return the upper quartile of the time from a recent period's end to its load. One backfill tells nothing."""
    loaded: dict[int, datetime] = {}
    for day, rows in sorted(days.items()):
        if rows.loaded and (period := period_of(dataset.period, day)) < current:
            loaded[period] = max(rows.loaded, loaded.get(period, rows.loaded))
    recent = list(loaded.items())[-8:]
    if len({at.date() for _, at in recent}) < ENOUGH_PERIODS:
        return None
    delays = sorted(at - dataset.starts(period + 1) for period, at in recent)
    return max(delays[len(delays) * 3 // 4 - 1], timedelta(0))
