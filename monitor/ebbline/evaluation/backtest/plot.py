"""Draws series with their bands and alarms."""

from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebbline.common.errors import EbblineError

MAX_SERIES = 8


def plot(judged: pl.DataFrame, wall: pl.Series, names: list[str], path: Path) -> None:
    """Save a chart with a panel for each of the first of these series."""
    rows = judged.with_columns(wall=wall, value=pl.col("value").cast(pl.Float64)).sort("wall")
    names = names[:MAX_SERIES]
    figure = Figure(figsize=(12, 1 + 2.6 * len(names)), layout="constrained")
    for name, axes in zip(names, figure.subplots(len(names), squeeze=False)[:, 0], strict=True):
        _draw_series(axes, name, rows.filter(pl.col("series") == name))
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    try:
        figure.savefig(path, dpi=110)
    except ValueError as error:
        raise EbblineError(f"{path}: {error}") from None


def _draw_series(axes: Axes, name: str, rows: pl.DataFrame) -> None:
    times = rows["wall"].to_numpy()
    lower, upper = (rows[edge].fill_null(rows["expected"]).to_numpy() for edge in ("lower", "upper"))
    axes.fill_between(times, lower, upper, step="mid", color="#cfe3f1", linewidth=0, label="passes")
    axes.plot(times, rows["value"].to_numpy(), color="#17324d", linewidth=0.8, label="value")
    # One value a hundred times too large would flatten the rest, so it is drawn on the frame.
    top = 2.5 * float(rows.select(pl.col("value").abs().quantile(0.95)).item() or 0)
    alarms = rows.filter(pl.col("state") == "fail")
    heights = alarms["value"].clip(upper_bound=top or None).to_numpy()
    axes.plot(alarms["wall"].to_numpy(), heights, "x", color="#c62828", label="alarm", clip_on=False, in_layout=False)
    if top and axes.get_ylim()[1] > top:
        axes.set_ylim(min(rows.select(pl.col("value").min()).item(), 0), top)
    axes.set_title(f"{name}: {len(alarms)} alarms in {len(rows):,} periods", loc="left", parse_math=False)
