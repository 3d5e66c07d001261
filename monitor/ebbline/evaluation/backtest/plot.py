"""Draws series with their bands and alarms."""

from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from ebbline.common.errors import EbblineError

MOST_SERIES = 8


def plot(judged: pl.DataFrame, wall: pl.Series, names: list[str], path: Path) -> None:
    rows, names = (
        judged.with_columns(wall=wall, value=pl.col("value").cast(pl.Float64)).sort("wall"),
        names[:MOST_SERIES],
    )
    figure = Figure(figsize=(12, 1 + 2.6 * len(names)), layout="constrained")
    for name, axes in zip(names, figure.subplots(len(names), squeeze=False)[:, 0], strict=True):
        line = rows.filter(pl.col("series") == name)
        time, alarms = line["wall"].to_numpy(), line.filter(pl.col("state") == "fail")
        lower, upper = (line[edge].fill_null(line["expected"]).to_numpy() for edge in ("lower", "upper"))
        axes.fill_between(time, lower, upper, step="mid", color="#cfe3f1", linewidth=0, label="passes")
        axes.plot(time, line["value"].to_numpy(), color="#17324d", linewidth=0.8, label="value")
        # One value a hundred times too large would flatten the rest, so it is drawn on the frame.
        top = 2.5 * float(line.select(pl.col("value").abs().quantile(0.95)).item() or 0)
        axes.plot(
            alarms["wall"].to_numpy(),
            alarms["value"].clip(upper_bound=top or None).to_numpy(),
            "x",
            color="#c62828",
            label="alarm",
            clip_on=False,
            in_layout=False,
        )
        if top and axes.get_ylim()[1] > top:
            axes.set_ylim(min(line.select(pl.col("value").min()).item(), 0), top)
        axes.set_title(f"{name}: {len(alarms)} alarms in {len(line):,} periods", loc="left", parse_math=False)
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    try:
        figure.savefig(path, dpi=110)
    except ValueError as error:
        raise EbblineError(f"{path}: {error}") from None
