"""Chooses a table's time column, and with it the keys that place its rows in time."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime

from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import DAY, MICROSECOND, from_micros, micros
from ebbline.common.settings.values import write_duration
from ebbline.common.words import fold
from ebbline.config.discovered import Keys
from ebbline.config.discovery.rhythm import ENOUGH_PERIODS, Day, Days, find_period, has_ended, period_of, usual_arrival
from ebbline.sources.engines.dialect import only_if
from ebbline.sources.table import Table
from ebbline_baselines.periods import Grain

MOST_CANDIDATES, MOSTLY_FILLED = 4, 0.9
OF_A_THING = re.compile(r"birth|dob|due|expir|until|valid_to|(^|_)(first|last|next|end|ends|deleted)(_|$)")
CHANGED = re.compile(r"updat|modif|chang|edit")
LOADED = re.compile(r"load|ingest|sync|import|etl|insert|extract|emitted")
SNAPSHOT = re.compile(r"snapshot|as_?of|^(ds|dt|date|day|week|month|period)$")
EVENT = re.compile(r"creat|event|occur|order|schedul|start|^(time|timestamp|ts|at)$")


@dataclass
class Timing:
    keys: Keys = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    changed_at: str | None = None
    period: Grain = Grain.DAY
    days: Days = field(default_factory=dict)
    may_change: bool = False  # a time column may yet prove to be one

    def set(self, key: str, value: object, reason: str) -> None:
        self.keys[key], self.reasons[key] = value, reason

    @property
    def periods(self) -> int:
        return len({period_of(self.period, day) for day in self.days})


def find_timing(table: Table, now: datetime, keeps_ended: bool) -> Timing:
    """What the dataset itself gives is kept. With `keeps_ended`, a table whose rows have stopped keeps its time."""
    dataset, found, times = table.dataset, Timing(), _time_columns(table)
    given, today = dataset.model_fields_set, now.astimezone(dataset.zone).date()
    changed, loaded = (next((name for name in times if kind.search(fold(name))), None) for kind in (CHANGED, LOADED))
    names = [table.time().column.name] if dataset.time else [] if "time" in given else _candidates(times)
    found.reasons["time"] = "no column puts its rows in periods, so it is judged as a whole"
    for name in names[:MOST_CANDIDATES]:
        days, filled = _days(table, name, loaded, now)
        grain = find_period(days, today) if days and filled > MOSTLY_FILLED else None
        # An export of a day or two has nothing else to show.
        brief = dataset.file and days and filled > MOSTLY_FILLED and len(days) < ENOUGH_PERIODS
        if grain and not keeps_ended and not dataset.time and has_ended(days, grain, today):
            found.may_change, found.reasons["time"] = True, f"{name} ended on {max(days)}, so it is judged as a whole"
        elif grain or brief or dataset.time:
            found.time, found.days = name, days
            found.period = dataset.period if "period" in given else grain or Grain.DAY
            break
        found.may_change |= len(days) < ENOUGH_PERIODS and (not days or today - max(days) < 40 * DAY)
    if found.time:
        found.may_change = False
        found.set("time", found.time, "rows come regularly by this column")
        if found.period is not Grain.DAY:
            found.set("period", str(found.period), f"rows come once a {found.period}")
        _add_arrival(found, table, now)
        found.changed_at = dataset.changed_at if "changed_at" in given else None if changed == found.time else changed
        if found.changed_at:
            found.set("changed_at", found.changed_at, "by its name, it says when a row was last changed")
    return found


def _add_arrival(found: Timing, table: Table, now: datetime) -> None:
    """A daily file's arrival is not guessed, since an export is often made long before it is read."""
    layout = table.dataset.model_copy(update={"period": found.period})
    if found.days and found.period in (Grain.DAY, Grain.WEEK, Grain.MONTH):
        due, reason = usual_arrival(found.days, layout, now)
        if due and not (layout.file and found.period is Grain.DAY):
            found.set("due_after", write_duration(due), reason)


def _time_columns(table: Table) -> list[str]:
    usable = []
    for column in table.columns:
        named_so = re.search(r"time|date|day|month|_at$|_on$|^ts$|^d[st]$|^at$|when", fold(column.name))
        if column.kind in ("date", "timestamp") or (named_so and column.kind in ("string", "integer")):
            with suppress(Unmeasurable):
                usable.append(table.time(column.name).column.name)
    return usable


def _candidates(times: list[str]) -> list[str]:
    """A snapshot's date, then the time of the event, and only then that of loading. A birthday is none of these."""

    def rank(name: str) -> int:
        return 3 if LOADED.search(name) else 0 if SNAPSHOT.search(name) else 1 if EVENT.search(name) else 2

    own = (name for name in times if not OF_A_THING.search(fold(name)) and not CHANGED.search(fold(name)))
    return sorted(own, key=lambda name: rank(fold(name)))


def _days(table: Table, name: str, loaded: str | None, now: datetime) -> tuple[Days, float]:
    """Up to now. Also the share of the rows that have such a time."""
    time, dataset = table.time(name), table.dataset
    instant, clock = time.instant(now), time.on_clock(dataset.zone, now - dataset.history, now)
    day = table.sql("divide", clock, DAY // MICROSECOND)
    load = f"MAX({table.time(loaded).instant(now)})" if loaded and loaded != name else "NULL"
    newest = only_if(instant, f"{instant} <= {micros(now)}")
    rows = table.engine.fetch(f"SELECT {day}, COUNT(*), MAX({newest}), {load} FROM {table.relation} GROUP BY {day}")
    days = {
        date(1970, 1, 1) + int(number) * DAY: Day(count, from_micros(last), from_micros(at) if at else None)
        for number, count, last, at in rows
        if number is not None and last is not None and number > 0
    }
    total = sum(count for _, count, *_ in rows)
    return days, sum(count for number, count, *_ in rows if number is not None) / max(total, 1)
