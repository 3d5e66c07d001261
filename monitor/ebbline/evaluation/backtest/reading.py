"""Reads series from a file or a frame into the columns that `replaying` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ebbline.common.errors import EbblineError
from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.sources.files.records import Records

ISO_TIME = r"^\d{4}-\d\d(-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)?)?)?$"


class InputColumns(NamedTuple):
    timestamp: str = "timestamp"
    value: str = "value"
    series: str | None = None
    country: str | None = None


@dataclass(frozen=True)
class BacktestInput:
    """The rows to replay, in the order in which they were given."""

    shown: pl.DataFrame  # The series, timestamp and value, as they are to be given back.
    wall: pl.Series  # The local time, with no zone.
    number: pl.Series
    country: pl.Series
    at: Callable[[int], str]  # Names a row in an error.


def read_file(path: Path, columns: InputColumns, options: ReadOptions, zone: str | None) -> BacktestInput:
    series_column = columns.series or "series"
    records = Records(path, options, [columns.timestamp, columns.value, series_column])
    records.cells.column(columns.timestamp, "Or name it with --timestamp-column.")
    records.cells.column(columns.value, "Or name it with --value-column.")
    for name in filter(None, (columns.series, columns.country)):
        records.cells.column(name)
    if not len(records):
        raise EbblineError(f"{path}: there is a header, but no rows")
    times = records.times(columns.timestamp)
    values = records.numbers(columns.value)
    records.refuse(times.wall.is_null(), columns.timestamp, "is no time")
    written = records.text(columns.timestamp)
    if not written.unique().str.contains(ISO_TIME).all():
        written = times.wall.dt.to_string("%Y-%m-%dT%H:%M:%S" if times.has_clock else "%Y-%m-%d")
    series = records.text(series_column).fill_null("" if records.has(series_column) else "value")
    shown = pl.DataFrame({"series": series, "timestamp": written, "value": values})
    wall = times.in_zone(zone, zone) if zone and times.offset.count() else times.wall
    return BacktestInput(
        shown, wall, values.cast(pl.Float64), records.text(columns.country or "country"), records.cells.at
    )


def read_frame(frame: pl.DataFrame, zone: str | None) -> BacktestInput:
    if lacking := {"timestamp", "value"} - set(frame.columns):
        raise EbblineError(f"the data needs the columns timestamp and value, and lacks {' and '.join(sorted(lacking))}")
    times, values = frame["timestamp"], frame["value"]
    if not isinstance(times.dtype, pl.Date | pl.Datetime) or times.has_nulls() or not values.dtype.is_numeric():
        raise EbblineError(
            "timestamp must hold dates or times with no nulls, "
            f"and value numbers; they are {times.dtype} and {values.dtype}"
        )
    if getattr(times.dtype, "time_zone", None):
        times = (times.dt.convert_time_zone(zone) if zone else times).dt.replace_time_zone(None)
    defaults = {"series": "value", "country": None}
    frame = frame.with_columns(pl.lit(defaults[name], pl.String).alias(name) for name in defaults if name not in frame)
    shown = frame.select("series", "timestamp", "value")
    country = frame["country"].cast(pl.String)
    return BacktestInput(
        shown, times.cast(pl.Datetime("us")), values.cast(pl.Float64), country, lambda row: f"row {row}"
    )
