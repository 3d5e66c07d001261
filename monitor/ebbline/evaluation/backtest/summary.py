"""Summarises a replay, or writes it as CSV."""

from pathlib import Path

import polars as pl

from ebbline.common.projections import Json
from ebbline.common.settings.values import WEEKDAYS
from ebbline.common.words import FORMULA
from ebbline.sources.files.exports import guarded

RECENT_WEEKS = 8
HARDLY_FIRES = 0.9  # A check that catches no smaller drop can hardly fire.
LISTED_ALARMS = 5


def summarise(judged: pl.DataFrame, wall: pl.Series) -> list[Json]:
    """Return each series' counts and latest alarms, and the smallest drop that it would catch on each weekday.

    The series with most alarms come first. A drop is a share of the expected value.
    """
    rows = judged.with_columns(wall=wall).sort("wall")
    failed = pl.col("state") == "fail"
    ordinary = (pl.col("state") == "pass") & (pl.col("expected") > 0)
    recent = pl.col("wall") >= pl.col("wall").filter(ordinary).max() - pl.duration(weeks=RECENT_WEEKS)
    drop = (1 - pl.col("lower") / pl.col("expected")).filter(ordinary & recent)
    weekday = pl.col("wall").dt.weekday().filter(ordinary & recent)
    summary = rows.group_by("series", maintain_order=True).agg(
        periods=pl.len(),
        alarms=failed.sum(),
        unknown=(pl.col("state") == "unknown").sum(),
        level_changes=(pl.col("reason_code") == "level_changed").sum(),
        latest_alarms=pl.struct("timestamp", pl.col("value").cast(pl.Float64), "expected", "reason_code")
        .filter(failed)
        .tail(LISTED_ALARMS),
        # Where zero is inside the band, no drop at all is caught.
        smallest_drop=pl.struct(
            drop.filter(weekday == number).median().round(3).alias(day) for number, day in enumerate(WEEKDAYS, 1)
        ),
        can_hardly_fire=(drop.median() >= HARDLY_FIRES).fill_null(False),
    )
    return summary.sort("alarms", descending=True, maintain_order=True).to_dicts()


def write_csv(judged: pl.DataFrame, path: Path) -> None:
    if judged["series"].rle().struct.field("value").str.contains(FORMULA).any():
        judged = judged.with_columns(guarded(pl.col("series")))
    rounded = pl.col("expected", "lower", "upper").round_sig_figs(7), pl.col("score").round(4)
    judged.lazy().with_columns(rounded).sink_csv(path)
