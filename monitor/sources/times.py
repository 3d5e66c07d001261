"""Turns a time column into period numbers in plain integer SQL, so that no engine needs time zone tables."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from baselines.periods import Grain
from monitor.engines.base import Column, Engine, Row
from monitor.errors import Unmeasurable
from monitor.instants import DAY, MICROSECOND, micros
from monitor.settings.layout import Layout

UNIVERSAL = ZoneInfo("UTC")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[+-]\d\d(:?\d\d)?)?)?")


class TimeColumn:
    """`raw` is microseconds since 1970 on the clock of `zone`."""

    def __init__(self, column: Column, dataset: Layout, engine: Engine, relation: str) -> None:
        self.column, self.dataset, self.sql = column, dataset, engine.sql
        self.name = self.sql.quote(column.name)
        self.zone = ZoneInfo(dataset.stored_timezone or dataset.timezone)
        self.dates_only, self.text, self.per_unit = column.kind == "date", False, 0
        if column.first_flaw:
            raise Unmeasurable(
                "unreadable_time", f"{column.first_flaw}. Correct it, or set `read: {{date_format: ...}}`."
            )
        if column.kind in ("date", "timestamp") and not self.sql.has("text_micros"):
            self.raw = self.sql("micros", self.name)
            self.zone = UNIVERSAL if column.zoned else dataset.zone if self.dates_only else self.zone
        else:
            self._from_sample(engine.peek(f"SELECT {self.name} FROM {relation} WHERE {self.name} IS NOT NULL"))

    def _from_sample(self, rows: list[Row]) -> None:
        sample = rows[0][0] if rows else "1970-01-01"
        if isinstance(sample, int | float) and 1e8 < sample < 1e14:  # Unix seconds, or milliseconds
            self.per_unit, self.zone, self.dates_only = 10**6 if sample < 1e11 else 1000, UNIVERSAL, False
            self.raw = f"({self.sql('integer', self.name)} * {self.per_unit})"
            return
        if not (match := _ISO.fullmatch(str(sample))):
            cause = (
                f"The column {self.column.name} holds {str(sample)[:40]!r}, which is not an ISO date or a Unix time."
            )
            raise Unmeasurable("unreadable_time", f"{cause} Convert it in a `query`.")
        self.text, self.dates_only = True, not match["time"]
        self.zone = self.dataset.zone if self.dates_only else self.zone
        self.written_zone = UNIVERSAL if match["zone"] else self.zone
        if self.sql.has("text_micros"):
            self.raw, self.zone = self.sql("text_micros", self.name, self.sql.literal(self.zone.key)), UNIVERSAL
        elif match["zone"] and not self.sql.reads_offsets and match["zone"] not in ("Z", "+00:00"):
            raise Unmeasurable(
                "unreadable_time", f"The column {self.column.name} is text with offsets. Convert it in a `query`."
            )
        else:
            self.raw = self.sql("micros", self.sql("timestamp", self.name if rows else self.sql("text", self.name)))
            self.zone = self.written_zone

    def on_clock(self, zone: ZoneInfo, since: datetime, until: datetime) -> str:
        """Microseconds on another zone's clock, right for times in the span given."""
        if zone.key == self.zone.key:
            return self.raw

        def shift(stored: datetime) -> int:
            return micros(stored.replace(tzinfo=self.zone).astimezone(zone).replace(tzinfo=None)) - micros(stored)

        start = (since - 2 * DAY).replace(tzinfo=None, hour=0, minute=0, second=0, microsecond=0)
        days = [start + offset * DAY for offset in range(0, (until - since).days + 12, 7)]
        cases = "".join(
            f" WHEN {self.raw} < {micros(_change(shift, before, after))} THEN {shift(before)}"
            for before, after in pairwise(days)
            if shift(before) != shift(after)
        )
        return f"({self.raw} + {f'CASE{cases} ELSE {shift(days[-1])} END' if cases else shift(start)})"

    def instant(self, now: datetime) -> str:
        return self.on_clock(UNIVERSAL, now - max(self.dataset.history, 400 * DAY), now + 30 * DAY)

    def _wall(self, first: int, last: int) -> str:
        return self.on_clock(self.dataset.zone, self.dataset.starts(first), self.dataset.starts(last + 1) + 7 * DAY)

    def hour(self, first: int, last: int) -> str:
        """The hour of the day, right within these periods."""
        return f"({self.sql('divide', self._wall(first, last), 3600 * 10**6)} % 24)"

    def period(self, first: int, last: int) -> str:
        grain, wall = self.dataset.period, self._wall(first, last)
        if grain is not Grain.MONTH:
            start = f" + {-micros(grain.origin)}" if grain is Grain.WEEK else ""
            return self.sql("divide", wall + start, grain.nominal // MICROSECOND)
        # Counted from March 1968, leap days fall last and months repeat in a pattern of 153 days to five.
        quarters = f"(4 * {self.sql('divide', wall, DAY // MICROSECOND)} + 2687)"
        day = self.sql("divide", f"{quarters} % 1461", 4)
        return f"(12 * {self.sql('divide', quarters, 1461)} + {self.sql('divide', f'5 * {day} + 2', 153)} - 22)"

    def between(self, first: int, last: int | None) -> str:
        """The rows of these periods, in a form that an index or a file's statistics can serve."""
        dataset = self.dataset
        bounds = [(">=", dataset.starts(first), -2 * DAY)]
        if last is not None:
            bounds.append(("<", dataset.starts(last + 1), 2 * DAY))
        return " AND ".join(self._compare(*bound) for bound in bounds)

    def between_for_people(self, period: int, hours: Sequence[int] | None = None) -> str:
        """A period's rows, or those from one hour of it to another, in SQL that any client of the engine runs."""
        start, end = self.dataset.starts(period), self.dataset.starts(period + 1)
        if hours:
            midnight = start.astimezone(self.dataset.zone)
            start, end = midnight + timedelta(hours=hours[0]), midnight + timedelta(hours=hours[1] + 1)
        if not (self.text and self.sql.has("text_moment")):
            return f"{self._compare('>=', start, -2 * DAY)} AND {self._compare('<', end, 2 * DAY)}"
        start, end = start.astimezone(self.written_zone), end.astimezone(self.written_zone)
        moment = self.sql.clause("text_moment", self.name)
        return f"{moment} >= '{start:%Y-%m-%d %H:%M:%S}' AND {moment} < '{end:%Y-%m-%d %H:%M:%S}'"

    def _compare(self, operator: str, instant: datetime, margin: timedelta) -> str:
        stored = instant.astimezone(self.zone).replace(tzinfo=None)
        if self.per_unit:
            return f"{self.name} {operator} {micros(stored) // self.per_unit}"
        if self.text:
            # Text sorts by its date whatever follows it. What cannot be read is let through, to be reported.
            exact = f"COALESCE({self.raw}, {micros(stored) - (operator == '<')}) {operator} {micros(stored)}"
            return f"{self.name} {operator} '{(stored + margin).date()}' AND {exact}"
        written = (stored + DAY - MICROSECOND).date() if self.dates_only else stored
        suffix = self.sql.utc_suffix if self.column.zoned else ""
        return f"{self.name} {operator} {self.sql('moment', self.sql.literal(f'{written}{suffix}'))}"


def _change(shift: Callable[[datetime], int], before: datetime, after: datetime) -> datetime:
    """The first minute at which the shift differs from that at `before`."""
    minute = timedelta(minutes=1)
    while after - before > minute:
        middle = before + (after - before) // minute // 2 * minute
        before, after = (middle, after) if shift(middle) == shift(before) else (before, middle)
    return after
