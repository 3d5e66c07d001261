"""Finds each series' period, and runs the detector that `run` uses."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from ebbline.common.errors import EbblineError
from ebbline.common.instants import MICROSECOND
from ebbline.common.instants import micros as micros_of
from ebbline.common.settings.values import known_zone, parse_amount
from ebbline.evaluation.backtest.reading import BacktestInput
from ebbline_baselines.arrays import Ints
from ebbline_baselines.bands import SeriesDetections
from ebbline_baselines.calendars import check_country
from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import Calendar, DetectorSpec, Direction, Effect, Reason

LARGE_FILE, WORKERS = 20_000_000, 2  # bytes
BANDS = ("expected", "lower", "upper")
GRAINS = list(Grain)
LENGTHS = np.array([grain.nominal // MICROSECOND for grain in GRAINS])
# The shortest gap that suggests each period after the first. Times may be off by a little, and a day's by a lot.
SHORTEST_GAPS = LENGTHS[1:] * [0.5 if grain is Grain.DAY else 0.85 for grain in GRAINS[1:]]
STATES = pl.Series([reason.state for reason in Reason], dtype=pl.Enum(["pass", "fail", "unknown"]))
CODES = pl.Series([reason.code for reason in Reason], dtype=pl.Enum([reason.code for reason in Reason]))


@dataclass(frozen=True)
class BacktestSettings:
    period: Grain | None
    holidays: str | None
    timezone: str | None
    effect: Effect
    direction: Direction

    @classmethod
    def of(
        cls,
        period: str | None,
        holidays: str | None,
        zone: str | None,
        effects: Sequence[str | float],
        direction: Direction,
    ) -> "BacktestSettings":
        """Parse the options as a user gives them, and raise ValueError for one that cannot be used."""
        size_by_is_share = {amount.is_share: float(amount.value) for amount in map(parse_amount, effects)}
        if direction not in get_args(Direction):
            raise ValueError(f"direction is both, down or up, not {direction!r}")
        return cls(
            period=Grain(period) if period else None,
            holidays=holidays and check_country(holidays),
            timezone=zone and known_zone(zone),
            effect=Effect(size_by_is_share.get(True, 0), size_by_is_share.get(False, 0))
            if size_by_is_share
            else Effect(),
            direction=direction,
        )


@contextmanager
def workers_for(file: Path) -> Iterator[Executor | None]:
    """Start processes to share a large file's series. Threads would mostly wait for the interpreter's lock."""
    if not file.is_file() or file.stat().st_size < LARGE_FILE:
        yield None
        return
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        for _ in range(WORKERS):
            pool.submit(judge_series, [], Points(*np.zeros((3, 0), int)))  # So they get ready while the file is read.
        yield pool


def replay(given: BacktestInput, settings: BacktestSettings, pool: Executor | None = None) -> pl.DataFrame:
    """Judge each value from the earlier ones of its series. Return a row for each input row, in the same order."""
    series = _series_numbers(given.shown["series"])
    micros = given.wall.cast(pl.Int64).to_numpy()
    value = given.number.to_numpy()
    order = _by_series_and_time(series, micros)
    if is_shuffled := (order[1:] < order[:-1]).any():
        series, micros, value = series[order], micros[order], value[order]

    first_rows = order[np.flatnonzero(np.diff(series, prepend=-1))]
    count = len(first_rows)
    grains = np.full(count, GRAINS.index(settings.period)) if settings.period else _grains(series, micros, count)
    period = _periods(micros, grains[series])
    repeated = np.concatenate([[False], (np.diff(period) == 0) & (np.diff(series) == 0)])[: len(period)]
    for row in np.flatnonzero(repeated).tolist():
        _refuse_second_value(given, int(order[row - 1]), int(order[row]), GRAINS[grains[series[row]]])

    specs = _specs(given, settings, first_rows, grains)
    distinct = np.flatnonzero(~repeated) if repeated.any() else slice(None)
    points = Points(series[distinct], period[distinct], value[distinct])
    try:
        judged = judge_series(specs, points, fields=(*BANDS, "reason", "score"), pool=pool).detections
    except ValueError as error:
        origin = given.at(0).rpartition(":")[0] or "the data"
        raise EbblineError(f"{origin}: {error}. Look for a mistyped year.") from None
    if repeated.any():
        judged = _with_repeats(judged, repeated, value)

    back = _inverse(order) if is_shuffled else slice(None)
    bands = {name: pl.Series(getattr(judged, name)[back], nan_to_null=True) for name in BANDS}
    reason = judged.reason[back]
    return given.shown.with_columns(
        **bands, state=STATES.gather(reason), reason_code=CODES.gather(reason), score=judged.score[back]
    )


def _series_numbers(names: pl.Series) -> Ints:
    """Number each row's series in the order of first appearance. Working on runs of one name keeps this quick."""
    runs = names.cast(pl.String).fill_null("").rle().struct.unnest()
    numbers = runs.with_row_index().select(pl.col("index").min().over("value").rank("dense") - 1).to_series()
    return np.repeat(numbers.to_numpy().astype(np.int64), runs["len"].to_numpy())


def _by_series_and_time(series: Ints, micros: Ints) -> Ints:
    order = np.argsort(series, kind="stable")
    in_time = (np.diff(micros[order]) >= 0) | (np.diff(series[order]) > 0)
    return order if in_time.all() else np.lexsort((micros, series))


def _inverse(order: Ints) -> Ints:
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return back


def _grains(series: Ints, micros: Ints, count: int) -> Ints:
    """Infer each series' period as the shortest that over a tenth of its gaps fit, so that holes do not lengthen it."""
    gaps = np.diff(micros)
    counted = (gaps > 0) & (np.diff(series) == 0)
    cells = series[1:][counted] * len(GRAINS) + np.searchsorted(SHORTEST_GAPS, gaps[counted], side="right")
    seen = np.bincount(cells, minlength=count * len(GRAINS)).reshape(count, -1).cumsum(axis=1)
    return np.where(seen[:, -1] > 0, (seen * 10 > seen[:, -1:]).argmax(axis=1), GRAINS.index(Grain.DAY))


def _periods(micros: Ints, grains: Ints) -> Ints:
    period = np.empty_like(micros)
    for index in np.flatnonzero(np.bincount(grains)).tolist():
        grain = GRAINS[index]
        rows = grains == index
        if grain.months:
            period[rows] = (
                micros[rows].astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) // grain.months
            )
        else:
            period[rows] = (micros[rows] - micros_of(grain.origin)) // LENGTHS[index]
    return period


def _refuse_second_value(given: BacktestInput, first: int, second: int, grain: Grain) -> None:
    """Raise for a period's second row, unless it repeats the value or is the hour that a clock going back repeats."""
    when = given.wall[second]
    same_time = given.wall[first] == when
    clock_change = grain.per_day > 1 and when.hour <= 3 and when.weekday() == 6 and when.month in (3, 4, 10, 11)
    zoned_apart = grain.per_day > 1 and given.shown["timestamp"][first] != given.shown["timestamp"][second]
    if not (same_time and (clock_change or zoned_apart or given.number[first] == given.number[second])):
        raise EbblineError(
            f"{given.at(second)}: a second value for the {grain.noun} of {when:%Y-%m-%d %H:%M}; "
            f"the first is at {given.at(first)}. "
            "Give one row for each series and period: add up the rows, name the series column, or set the period."
        )


def _specs(given: BacktestInput, settings: BacktestSettings, first_rows: Ints, grains: Ints) -> list[DetectorSpec]:
    """Return each series' spec. Series with the same country and period share one."""
    specs: dict[tuple[str | None, int], DetectorSpec] = {}
    keys = list(zip(given.country.gather(first_rows).to_list(), grains.tolist(), strict=True))
    for row, (code, grain) in zip(first_rows.tolist(), keys, strict=True):
        if (code, grain) not in specs:
            try:
                country = check_country(code) if code else settings.holidays or None
            except ValueError as error:
                raise EbblineError(f"{given.at(row)}: {error}") from None
            calendar = Calendar(country, settings.timezone or "UTC")
            specs[code, grain] = DetectorSpec(GRAINS[grain], calendar, settings.effect, settings.direction)
    return [specs[key] for key in keys]


def _with_repeats(judged: SeriesDetections, repeated: np.ndarray, value: np.ndarray) -> SeriesDetections:
    """Add a row for each repeat of a period, which is judged against the band of the period's first row."""
    judged = SeriesDetections(*(column[np.cumsum(~repeated) - 1] for column in judged))
    differs = repeated & (value != np.roll(value, 1)) & ~np.isnan(judged.expected)
    outside = [np.isnan(value), value < judged.lower, value > judged.upper]
    reason = np.select(outside, [Reason.NOT_MEASURED, Reason.BELOW_BAND, Reason.ABOVE_BAND], Reason.WITHIN_BAND)
    edge = np.where(value < judged.expected, judged.lower, judged.upper)
    score = np.abs(value - judged.expected) / np.maximum(np.abs(edge - judged.expected), 1e-12)
    judged.reason[differs] = reason[differs]
    judged.score[differs] = np.nan_to_num(score[differs])
    return judged
