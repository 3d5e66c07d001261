"""`ebbline.backtest`, the Python call that replays a frame or arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import polars as pl

from ebbline.common.errors import EbblineError
from ebbline.evaluation.backtest.reading import read_frame
from ebbline.evaluation.backtest.replaying import BacktestSettings, replay


def backtest(
    data: pl.DataFrame | Mapping[str, Collection[object]],
    *,
    min_effect: str | float | Sequence[str | float] = (),
    direction: Literal["both", "down", "up"] = "both",
    period: Literal["5m", "10m", "15m", "30m", "hour", "day", "week", "month", "quarter"] | None = None,
    holidays: str | None = None,
    timezone: str | None = None,
) -> pl.DataFrame:
    """Judge each value from the earlier ones of its series.

    `data` has `timestamp` and `value`, and may have `series` and `country`. The result has a row for each of its
    rows, with `expected`, `lower`, `upper`, `state`, `reason_code` and `score`.
    """
    try:
        effects = [min_effect] if isinstance(min_effect, str | int | float) else min_effect
        settings = BacktestSettings.of(period, holidays, timezone, effects, direction)
        frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(dict(data), strict=False)
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise EbblineError(str(error)) from None
    return replay(read_frame(frame, timezone), settings).with_columns(pl.col("state", "reason_code").cast(pl.String))
