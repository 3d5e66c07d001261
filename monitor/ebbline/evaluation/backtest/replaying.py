"""Finds each series' period, and runs the detector that `run` uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
import polars as pl

from ebbline.common.errors import EbblineError
from ebbline.common.instants import MICROSECOND
from ebbline.common.instants import micros as micros_of
from ebbline.common.settings.values import known_zone, parse_amount
from ebbline.evaluation.backtest.reading import Input
from ebbline_baselines.arrays import Ints
from ebbline_baselines.calendars import check_country
from ebbline_baselines.detector import SeriesDetections
from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import Calendar, DetectorSpec, Direction, Effect, Reason

GRAINS = list(Grain)
LENGTHS = np.array([grain.nominal // MICROSECOND for grain in GRAINS])
# From which a gap is taken for each period but the shortest. Times may be off by a little, and a day's by a lot.
SHORTEST_GAPS = LENGTHS[1:] * [0.5 if grain is Grain.DAY else 0.85 for grain in GRAINS[1:]]
STATES = pl.Series([reason.state for reason in Reason], dtype=pl.Enum(["pass", "fail", "unknown"]))
CODES = pl.Series([reason.code for reason in Reason], dtype=pl.Enum([reason.code for reason in Reason]))


@dataclass(frozen=True)
class BacktestSettings:
    period: Grain | None = None
    holidays: str | None = None
    timezone: str | None = None
    effect: Effect = field(default_factory=Effect)
    direction: Direction = "both"

    @classmethod
    def of(
        cls,
        period: str | None,
        holidays: str | None,
        zone: str | None,
        effects: Sequence[str | float],
        direction: Direction,
    ) -> "BacktestSettings":
        """Raise ValueError for what cannot be used."""
        sizes = {amount.is_share: float(amount.value) for amount in map(parse_amount, effects)}
        if direction not in get_args(Direction):
            raise ValueError(f"direction is both, down or up, not {direction!r}")
        effect = Effect(sizes.get(True, 0), sizes.get(False, 0)) if sizes else Effect()
        return cls(
            Grain(period) if period else None,
            holidays and check_country(holidays),
            zone and known_zone(zone),
            effect,
            direction,
        )


def replay(given: Input, settings: BacktestSettings) -> pl.DataFrame:
    """A row for each input row, in the same order."""
    runs = given.shown["series"].cast(pl.String).fill_null("").rle().struct.unnest()
    numbers = runs.with_row_index().select(pl.col("index").min().over("value").rank("dense") - 1).to_series()
    series = np.repeat(numbers.to_numpy().astype(np.int64), runs["len"].to_numpy())
    micros, value = given.wall.cast(pl.Int64).to_numpy(), given.number.to_numpy()
    order = _by_series_and_time(series, micros)
    if is_shuffled := (order[1:] < order[:-1]).any():
        series, micros, value = series[order], micros[order], value[order]
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    grains = (
        np.full(len(starts), GRAINS.index(settings.period)) if settings.period else _grains(series, micros, len(starts))
    )
    period = _periods(micros, grains[series])
    repeated = np.concatenate([[False], (np.diff(period) == 0) & (np.diff(series) == 0)])[: len(period)]
    for row in np.flatnonzero(repeated).tolist():
        _refuse_second_value(given, int(order[row - 1]), int(order[row]), GRAINS[grains[series[row]]])
    specs = _specs(given, settings, order, starts, grains)
    try:
        first = np.flatnonzero(~repeated) if repeated.any() else slice(None)
        judged = judge_series(specs, Points(series[first], period[first], value[first])).judgements
    except ValueError as error:
        raise EbblineError(
            f"{given.at(0).rpartition(':')[0] or 'the data'}: {error}. Look for a mistyped year."
        ) from None
    if repeated.any():
        judged = _with_repeats(judged, repeated, value)
    back = _inverse(order) if is_shuffled else slice(None)
    bands = {name: pl.Series(getattr(judged, name)[back], nan_to_null=True) for name in ("expected", "lower", "upper")}
    reason = judged.reason[back]
    return given.shown.with_columns(
        **bands, state=STATES.gather(reason), reason_code=CODES.gather(reason), score=judged.score[back]
    )


def _by_series_and_time(series: Ints, micros: Ints) -> Ints:
    order = np.argsort(series, kind="stable")
    in_time = (np.diff(micros[order]) >= 0) | (np.diff(series[order]) > 0)
    return order if in_time.all() else np.lexsort((micros, series))


def _inverse(order: Ints) -> Ints:
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return back


def _grains(series: Ints, micros: Ints, count: int) -> Ints:
    """The shortest period that at least a tenth of a series' gaps fit, so that holes do not lengthen it."""
    gaps = np.diff(micros)
    counted = (gaps > 0) & (np.diff(series) == 0)
    cells = series[1:][counted] * len(GRAINS) + np.searchsorted(SHORTEST_GAPS, gaps[counted], side="right")
    seen = np.bincount(cells, minlength=count * len(GRAINS)).reshape(count, -1).cumsum(axis=1)
    return np.where(seen[:, -1] > 0, (seen * 10 > seen[:, -1:]).argmax(axis=1), GRAINS.index(Grain.DAY))


def _periods(micros: Ints, grains: Ints) -> Ints:
    period = np.empty_like(micros)
    for place in np.flatnonzero(np.bincount(grains)).tolist():
        grain, own = GRAINS[place], grains == place
        if grain.months:
            period[own] = micros[own].astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) // grain.months
        else:
            period[own] = (micros[own] - micros_of(grain.origin)) // LENGTHS[place]
    return period


def _refuse_second_value(given: Input, first: int, second: int, grain: Grain) -> None:
    """A period may come twice only with the same value, or as the hour that a clock going back repeats."""
    when, same_time = given.wall[second], given.wall[first] == given.wall[second]
    clock_change = grain.per_day > 1 and when.hour <= 3 and when.weekday() == 6 and when.month in (3, 4, 10, 11)
    zoned_apart = grain.per_day > 1 and given.shown["timestamp"][first] != given.shown["timestamp"][second]
    if not (same_time and (clock_change or zoned_apart or given.number[first] == given.number[second])):
        raise EbblineError(
            f"{given.at(second)}: a second value for the {grain.noun} of {when:%Y-%m-%d %H:%M}; "
            f"the first is at {given.at(first)}. "
            "Give one row for each series and period: add up the rows, name the series column, or set the period."
        )


def _specs(given: Input, settings: BacktestSettings, order: Ints, starts: Ints, grains: Ints) -> list[DetectorSpec]:
    known: dict[tuple[str | None, int], DetectorSpec] = {}
    codes = given.country.gather(order[starts]).to_list()
    for row, code, grain in zip(order[starts].tolist(), codes, grains.tolist(), strict=True):
        if (code, grain) not in known:
            try:
                country = check_country(name) if (name := code or settings.holidays) else None
            except ValueError as error:
                raise EbblineError(f"{given.at(row)}: {error}" if code else str(error)) from None
            known[code, grain] = DetectorSpec(
                GRAINS[grain], Calendar(country, settings.timezone or "UTC"), settings.effect, settings.direction
            )
    return [known[key] for key in zip(codes, grains.tolist(), strict=True)]


def _with_repeats(judged: SeriesDetections, repeated: np.ndarray, value: np.ndarray) -> SeriesDetections:
    """A repeated period is held to the band of its first row."""
    judged = SeriesDetections(*(column[np.cumsum(~repeated) - 1] for column in judged))
    differs = repeated & (value != np.roll(value, 1)) & ~np.isnan(judged.expected)
    outside = [np.isnan(value), value < judged.lower, value > judged.upper]
    judged.reason[differs] = np.select(
        outside, [Reason.NOT_MEASURED, Reason.BELOW_BAND, Reason.ABOVE_BAND], Reason.WITHIN_BAND
    )[differs]
    edge = np.where(value < judged.expected, judged.lower, judged.upper)
    judged.score[differs] = np.nan_to_num(
        np.abs(value - judged.expected) / np.maximum(np.abs(edge - judged.expected), 1e-12)
    )[differs]
    return judged
