"""Reads a column of text as dates or times. Day and month are never swapped on a guess."""

from typing import NamedTuple

import polars as pl

from ebbline.sources.files.numbers import NULL_WORDS, first_true

_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:cut]: str(month) for month, name in enumerate(_NAMES.split(), 1) for cut in (3, 9)} | {"sept": "9"}
LARGEST_OFFSET = 1800  # as hours and minutes
_PART = r"\d{1,4}|[a-z]{3,9}"
PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day|s|rs?)?,? )?"
    rf"(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?(?P<b>{_PART})(?:st|nd|rd|th)?"
    r"(?:[-/., ]+(?P<c>\d{1,4}))?"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?[0-5]\d)?)?)?$"
).replace(r"\d", "[0-9]")  # Other scripts' digits cannot be cast.
SPREADSHEET = "spreadsheet"  # as a format: days since the end of 1899
_ISO = r"^[1-9]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?$"
ORDERS = {"%d/%m/%Y": "cba", "%m/%d/%Y": "cab", "%y/%m/%d": "abc"}  # the parts that hold year, month and day


class Times(NamedTuple):
    wall: pl.Series  # as written, or null
    offset: pl.Series  # minutes east of UTC, or null where no zone is written
    wrong: pl.Series
    has_clock: bool
    ambiguous: int | None  # the first row whose day and month could be swapped, where nothing decides

    def in_zone(self, zone: str, unless_written: str) -> pl.Series:
        """Return wall-clock times in `zone`. Those with no zone of their own are read in `unless_written`."""
        offset = (self.offset.cast(pl.Int64) * 60_000_000).cast(pl.Duration("us"))
        written = (self.wall - offset).dt.replace_time_zone("UTC")
        local = self.wall.dt.replace_time_zone(unless_written, ambiguous="earliest", non_existent="null")
        converted = written.fill_null(local.dt.convert_time_zone("UTC")).dt.convert_time_zone(zone)
        return converted.dt.replace_time_zone(None).fill_null(self.wall)


def read_times(text: pl.Series, date_format: str | None) -> Times:
    if not date_format and (plain := _all_iso(text)):
        return plain
    spellings = text.unique(maintain_order=True).drop_nulls().to_frame("text")
    cleaned = pl.col("text").str.strip_chars().replace(NULL_WORDS, None)
    read = _by_format(spellings, cleaned, date_format) if date_format else None
    if read is None or not read["wall"].count():
        read = _by_pattern(spellings, cleaned)
    read = read.with_columns(pl.when(pl.col("wall").dt.year().is_between(1, 9999)).then("wall"))
    read = read.with_columns(wrong=cleaned.is_not_null() & pl.col("wall").is_null())
    rows = text.to_frame("text").join(read, "text", "left", maintain_order="left")
    has_clock = bool(read["clock"].any())
    return Times(rows["wall"], rows["offset"], rows["wrong"].fill_null(False), has_clock, first_true(rows["unclear"]))


def _all_iso(text: pl.Series) -> Times | None:
    """Read a column that has only the commonest spelling, many times faster."""
    if not text.count() or not text.str.contains(_ISO).all():
        return None
    spaced = text.str.replace("T", " ", literal=True)
    wall = spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    offset = pl.repeat(None, len(text), dtype=pl.Int32, eager=True)
    wrong = pl.repeat(False, len(text), eager=True)
    return Times(wall, offset, wrong, has_clock=True, ambiguous=None) if wall.count() == text.count() else None


def _by_format(spellings: pl.DataFrame, cleaned: pl.Expr, date_format: str) -> pl.DataFrame | None:
    if date_format == SPREADSHEET:
        days = cleaned.str.replace(",", ".").cast(pl.Float64, strict=False)
        seconds = (pl.when(days.is_between(1, 2_958_465)).then(days) * 86400).round().cast(pl.Int64)
        wall = pl.datetime(1899, 12, 30) + pl.duration(seconds=seconds)
        return spellings.with_columns(
            wall=wall, offset=pl.lit(None, pl.Int32), clock=seconds % 86400 > 0, unclear=False
        )
    layouts = [date_format]
    if "%M" not in date_format:
        layouts += [f"{date_format} %H:%M:%S%.f", f"{date_format} %H:%M"]
    try:
        wall = pl.coalesce(
            cleaned.str.to_datetime(f, time_unit="us", strict=False).dt.replace_time_zone(None) for f in layouts
        )
        offset = pl.lit(0 if "z" in date_format else None, pl.Int32)
        return spellings.with_columns(
            wall=wall, offset=offset, clock=cleaned.str.contains(":") | ("%H" in date_format), unclear=False
        )
    except pl.exceptions.PolarsError:
        return None


def _by_pattern(spellings: pl.DataFrame, cleaned: pl.Expr) -> pl.DataFrame:
    """Read each spelling by `PATTERN`, with the order of day, month and year that fits the most."""
    compact = cleaned.str.to_lowercase().str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)($|[t ])", "$1-$2-$3$4")
    parts = spellings.with_columns(compact.str.extract_groups(PATTERN).alias("parts")).unnest("parts")
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    named_first, named_second = a.str.contains("[a-z]"), b.str.contains("[a-z]")
    parts = parts.with_columns(
        plain=pl.when(a.str.contains(r"^\d{4}$") & (c.is_not_null() | (pl.col("mark") == "-")))
        .then(_day(a, b, c.fill_null("1")))
        .when(named_first & c.is_null() & (b.str.len_bytes() == 4))
        .then(_day(b, a, pl.lit("1")))
        .when(named_first)
        .then(_day(c, a, b))
        .when(named_second)
        .then(_day(c, b, a)),
        **{
            name: pl.when(~named_first & ~named_second & (a.str.len_bytes() <= 2)).then(_day(*map(pl.col, order)))
            for name, order in ORDERS.items()
        },
    )
    counts = {name: parts[name].count() for name in ORDERS}
    fitting = [name for name in ORDERS if counts[name] == max(counts.values())]
    if "%d/%m/%Y" in fitting and (parts["mark"].drop_nulls() == ".").all():
        fitting = fitting[:1]  # Nobody writes the month first with dots.
    clock, offset = _clock_and_offset()
    return parts.select(
        "text",
        wall=pl.coalesce("plain", fitting[0]).cast(pl.Datetime("us")) + clock.cast(pl.Duration("us")),
        offset=offset,
        clock=pl.col("hour").is_not_null(),
        unclear=(pl.col(fitting[0]) != pl.col(fitting[-1])).fill_null(False),
    )


def _clock_and_offset() -> tuple[pl.Expr, pl.Expr]:
    """Return the microseconds since midnight, or null for an impossible time, and the minutes east of UTC."""
    hour = pl.col("hour").cast(pl.Int64)
    in_half = hour % 12 + 12 * (pl.col("half") == "pm")
    hour = pl.when(pl.col("half").is_null()).then(hour).when((hour <= 12) | (hour == in_half)).then(in_half)
    minute = pl.col("minute").cast(pl.Int64)
    second = pl.col("second").cast(pl.Int64).fill_null(0)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    since_midnight = ((hour * 60 + minute) * 60 + second) * 10**6 + fraction
    zone = pl.col("zone").str.replace(r"^[a-z]+$", "+00").str.replace(":", "").str.pad_end(5, "0").cast(pl.Int32)
    is_a_time = (since_midnight <= 86_400 * 10**6) & (minute < 60) & (second <= 60)
    is_a_time &= zone.abs().fill_null(0) <= LARGEST_OFFSET
    clock = pl.when(pl.col("hour").is_null()).then(0).when(is_a_time).then(since_midnight)
    return clock, zone.sign() * (zone.abs() // 100 * 60 + zone.abs() % 100)


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    century = pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year.str.len_bytes() == 2)
    prefix = century.then(pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19")))
    number = month.replace(MONTHS)
    written = pl.concat_str(prefix + year, number, pl.when(day.str.len_bytes() <= 2).then(day), separator="-")
    return written.str.to_date("%Y-%m-%d", strict=False)


def ambiguity(place: str, column: str, value: str) -> str:
    mark = next((char for char in value if not char.isdigit()), "/")
    year = "%Y" if len(value.split()[0].split(mark)[-1]) == 4 else "%y"
    options = f'"%d{mark}%m{mark}{year}" or "%m{mark}%d{mark}{year}"'
    return (
        f"{place}: {value!r} in {column} can be read as more than one date. "
        f"Set the option `date_format`, such as {options}."
    )
