"""Finds the dates, times and ids that each run fills into compiled SQL, which are no change of it."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from ebbline.common.instants import DAY

WEEK = timedelta(days=7)
NEAR = timedelta(days=4)  # A date so close to its run is the run's, or that of the newest rows.
_OF_A_RUN = re.compile(
    r"(?<![\w-])(?P<id>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b"
    r"|(?<![\d.-])(?P<day>20\d\d[-/]?[01]\d[-/]?[0-3]\d)"
    r"(?:[T _]?\d\d:?\d\d(?::?\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?(?!\d)"
    r"|(?<![\d.])(?P<epoch>1\d{9})(?:\d{3}|\.\d+)?(?!\d)"
)


class RunValue(NamedTuple):
    start: int
    text: str
    form: str  # Values can stand in for each other only if this is the same.
    day: date | None  # None for an id
    run_on: date

    @property
    def names_its_run(self) -> bool:
        """Whether it is the run's id or its own time, and not a date that is worked out from that."""
        return self.day is None or self.day == self.run_on


def run_values(sql: str, at: datetime, template: str = "") -> list[RunValue]:
    """Return what a run at this time may have filled in. A value that the template has is its author's."""
    values = []
    for found in _OF_A_RUN.finditer(sql):
        day = _day_of(found)
        if found[0] not in template and (found["id"] or day):
            form = "id" if found["id"] else f"{re.sub(r'[0-9]', '9', found['day'] or '')} {found[0] == found['day']}"
            values.append(RunValue(found.start(), found[0], form, day, at.date()))
    return values


def _day_of(found: re.Match[str]) -> date | None:
    if found["epoch"]:
        return datetime.fromtimestamp(int(found["epoch"]), UTC).date()
    try:
        return date.fromisoformat(re.sub(r"\D", "", found["day"] or ""))
    except ValueError:
        return None


def with_values_of(sql: str, olds: list[RunValue], news: list[RunValue]) -> str:
    """Return SQL with each of its run's values replaced by the one that took its place in another run."""
    for place, old in reversed(list(enumerate(olds))):
        candidates = [news[place]] if len(olds) == len(news) else news
        if fitting := [new for new in candidates if _has_moved_with_the_clock(old, new)]:
            new = min(fitting, key=lambda new: abs(_lag(new) - _lag(old)))
            sql = sql[: old.start] + new.text + sql[old.start + len(old.text) :]
    return sql


def _lag(value: RunValue) -> timedelta:
    return value.run_on - (value.day or value.run_on)


def _has_moved_with_the_clock(old: RunValue, new: RunValue) -> bool:
    """Say whether a date has kept its distance from the run, in days, weeks or months. A person set any other."""
    if old.form != new.form or not (old.day and new.day):
        return old.form == new.form
    drift = abs(_lag(new) - _lag(old))
    if old.day == new.day or drift <= DAY or max(abs(_lag(old)), abs(_lag(new))) <= NEAR:
        return True
    if old.day.day == new.day.day == 1:
        return _month(new.day) - _month(old.day) == _month(new.run_on) - _month(old.run_on)
    return (
        drift < WEEK and (new.day - old.day) % WEEK == timedelta(0) and old.run_on < new.run_on and _lag(new) < 2 * WEEK
    )


def _month(day: date) -> int:
    return 12 * day.year + day.month
