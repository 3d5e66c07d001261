"""Turns a time column into period numbers in plain integer SQL, so that no engine needs time zone tables."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from zoneinfo import ZoneInfo

from ebbline.common.errors import Unmeasurable
from ebbline.common.instants import DAY, MICROSECOND, from_micros, micros
from ebbline.common.personal import quoted
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.sources.engines.base import Engine, Row
from ebbline.sources.engines.columns import Column
from ebbline_baselines.periods import Grain

UNIVERSAL = ZoneInfo("UTC")
SPREADSHEET_DAYS = "If these are a spreadsheet's day numbers, set `read: {date_format: spreadsheet}`."
_DIGITS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[+-]\d\d(:?\d\d)?)?)?")


class TimeColumn:
    """`raw` is microseconds since 1970 on the clock of `zone`."""

    def __init__(self, column: Column, dataset: DatasetSpec, engine: Engine, relation: str) -> None:
        self.column, self.dataset, self.sql = column, dataset, engine.sql
        self.name = column.stored
        self.zone = ZoneInfo(dataset.stored_timezone or dataset.timezone)
        self.dates_only, self.text, self.per_unit = column.kind == "date", False, Fraction(0)
        self.digits = ""  # the format of a number that spells a time, such as 20260601
        if column.first_flaw:
            raise Unmeasurable(
                "unreadable_time", f"{column.first_flaw}. Correct it, or set `read: {{date_format: ...}}`."
            )
        if column.kind in ("date", "timestamp") and not self.sql.has("text_micros"):
            self.raw = column.fill(column.type.micros) if column.type.micros else self.sql("micros", self.name)
            self.zone = UNIVERSAL if column.zoned else dataset.zone if self.dates_only else self.zone
        else:
            self._from_sample(engine.peek(f"SELECT {self.name} FROM {relation} WHERE {self.name} IS NOT NULL"))

    def _from_sample(self, rows: list[Row]) -> None:
        sample = rows[0][0] if rows else "1970-01-01"
        if layout := _spelt_as_digits(sample):
            return self._from_digits(layout, isinstance(sample, str))
        if isinstance(sample, int | float | Decimal) and 1e8 < sample < 1e20:  # from Unix seconds to nanoseconds
            self.per_unit = next(Fraction(10**6, 1000**step) for step in range(4) if sample < 1e11 * 1000**step)
            whole, self.zone, self.dates_only = self.sql("integer", self.name), UNIVERSAL, False
            self.raw = f"({whole} * {self.per_unit})" if self.per_unit >= 1 else self.sql("divide", whole, 1000)
            return None
        if not (match := _ISO.fullmatch(str(sample))):
            cell = quoted(sample, self.column.name, self.dataset.redacted)
            cause = f"The column {self.column.name} holds {cell}, which is not an ISO date or a Unix time."
            is_day_number = self.dataset.file and isinstance(sample, int | float | Decimal) and 10_000 < sample < 80_000
            advice = SPREADSHEET_DAYS if is_day_number else "Convert it in a `query`."
            raise Unmeasurable("unreadable_time", f"{cause} {advice}")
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
        return None

    def _from_digits(self, layout: str, is_text: bool) -> None:
        self.digits, self.digits_are_text, self.dates_only = layout, is_text, "%H" not in layout
        self.zone, sql = self.dataset.zone if self.dates_only else self.zone, self.sql
        number = f"{sql('integer', self.name)} * {100 ** (6 - layout.count('%'))}"
        year, month, day, hour, minute, second = (
            sql("remainder", sql("divide", number, 100**place), 100 if place < 5 else 10_000)
            for place in range(5, -1, -1)
        )
        # Counted from March, as in `period`. Between 1901 and 2099, every fourth year is a leap year.
        months = f"(12 * {year} + {month} - 3)"
        years, within = sql("divide", months, 12), sql("remainder", months, 12)
        days = f"({sql('divide', f'1461 * {years}', 4)} + {sql('divide', f'153 * {within} + 2', 5)} + {day} - 719484)"
        self.raw = f"(((({days} * 24 + {hour}) * 60 + {minute}) * 60 + {second}) * 1000000)"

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

    def on_the_wall(self, zone: ZoneInfo, now: datetime) -> str:
        """As a date of that zone would be, at any time since 1970."""
        has_zone = self.column.zoned or self.per_unit or self.text or self.dataset.stored_timezone
        own = self.dataset.zone if self.dates_only else zone
        return self.on_clock(own, from_micros(0) + 2 * DAY, now + 3650 * DAY) if has_zone else self.raw

    def instant(self, now: datetime) -> str:
        return self.on_clock(UNIVERSAL, now - max(self.dataset.history, 400 * DAY), now + 30 * DAY)

    def _wall(self, first: int, last: int) -> str:
        return self.on_clock(self.dataset.zone, self.dataset.starts(first), self.dataset.starts(last + 1) + 7 * DAY)

    def hour(self, first: int, last: int) -> str:
        """The hour of the day, right within these periods."""
        return self.sql("remainder", self.sql("divide", self._wall(first, last), 3600 * 10**6), 24)

    def period(self, first: int, last: int) -> str:
        grain, wall = self.dataset.period, self._wall(first, last)
        if not grain.months:
            start = f" + {-micros(grain.origin)}" if grain is Grain.WEEK else ""
            return self.sql("divide", wall + start, grain.nominal // MICROSECOND)
        # Counted from March 1968, leap days fall last and months repeat in a pattern of 153 days to five.
        quarters = f"(4 * {self.sql('divide', wall, DAY // MICROSECOND)} + 2687)"
        day = self.sql("divide", self.sql("remainder", quarters, 1461), 4)
        month = f"(12 * {self.sql('divide', quarters, 1461)} + {self.sql('divide', f'5 * {day} + 2', 153)} - 22)"
        return month if grain is Grain.MONTH else self.sql("divide", month, grain.months)

    def between(self, first: int, last: int | None) -> str:
        """The rows of these periods, in a form that an index or a file's statistics can serve."""
        dataset = self.dataset
        bounds = [(">=", dataset.starts(first), -2 * DAY)]
        if last is not None:
            bounds.append(("<", dataset.starts(last + 1), 2 * DAY))
        return " AND ".join(self._compare(*bound) for bound in bounds)

    def among(self, periods: Sequence[int]) -> str:
        """The range around them comes first, since engines skip files and partitions by that alone."""
        each = " OR ".join(f"({self.between(period, period)})" for period in periods)
        return each if len(periods) == 1 else f"{self.between(min(periods), max(periods))} AND ({each})"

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
        if self.digits:
            last = (stored - MICROSECOND).strftime(self.digits)  # the last value before the bound
            bound = self.sql.literal(last) if self.digits_are_text else last
            return f"{self.name} {'>' if operator == '>=' else '<='} {bound}"
        if self.text:
            # Text sorts by its date whatever follows it. What cannot be read is let through, to be reported.
            exact = f"COALESCE({self.raw}, {micros(stored) - (operator == '<')}) {operator} {micros(stored)}"
            return f"{self.name} {operator} '{(stored + margin).date()}' AND {exact}"
        written = (stored + DAY - MICROSECOND).date() if self.dates_only else stored
        return f"{self.name} {operator} {self.sql.moment(self.column, str(written))}"


def _spelt_as_digits(value: object) -> str | None:
    """As a Unix time, such a number would be after 2033."""
    layout = _DIGITS.get(len(text := str(value)))
    with suppress(ValueError):
        if layout and text.isdigit() and text.startswith("20" if len(text) > 8 else ("19", "20")):
            return layout if datetime.strptime(text, layout).strftime(layout) == text else None
    return None


def _change(shift: Callable[[datetime], int], before: datetime, after: datetime) -> datetime:
    """The first minute at which the shift differs from that at `before`."""
    minute = timedelta(minutes=1)
    while after - before > minute:
        middle = before + (after - before) // minute // 2 * minute
        before, after = (middle, after) if shift(middle) == shift(before) else (before, middle)
    return after
