"""Plants faults in generated tables, and scores `init`'s unedited config. It needs no server and no other data."""

import argparse
import json
import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.estate import START, healthy_table
from benchmarks.rig import EBBLINE, timed

CLEAN_DAYS, DAYS, FAULTY_SHARE = 56, 126, 0.15
SHAPES = [(100, 10), (400, 20), (2000, 10)]  # rows a day, and columns
ROW, DAY = pl.int_range(pl.len()), (pl.col("at") - START).dt.total_days()
IN_MARKET = pl.col("market") == "m1"  # about a sixth of the rows
# Each fault's change to a day's rows, and what its first cause must name.
FAULTS = {
    "short load": (lambda rows: rows.filter(ROW % 2 == 0), None),
    "doubled load": (lambda rows: pl.concat([rows, rows]), None),
    "lost hours": (lambda rows: rows.filter(~pl.col("at").dt.hour().is_between(12, 15)), "hours"),
    "lost market": (lambda rows: rows.filter(~IN_MARKET), "market"),
    "nulls in a market": (lambda rows: rows.with_columns(pl.when(~IN_MARKET).then("c3")), "c3"),
    "unit in a market": (
        lambda rows: rows.with_columns(pl.col("c0") * pl.when(IN_MARKET).then(100).otherwise(1)),
        "c0",
    ),
    "default value": (lambda rows: rows.with_columns(pl.col("c0") * (ROW % 10 > 0)), "c0"),
    "changed case": (lambda rows: rows.with_columns(pl.col("c1").str.to_uppercase()), "c1"),
}


def _is_located(cause: dict, place: str) -> bool:
    return bool(cause["hours"]) if place == "hours" else place in (cause["column"], *(cause["segment"] or ()))


def _alarms(healthy: pl.DataFrame, spoilt: pl.DataFrame) -> dict[int, list[dict]]:
    """By day, the first cause of each failing check."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        healthy.filter(DAY < CLEAN_DAYS).write_parquet(folder / "t.parquet")
        timed(folder, EBBLINE, "init", "t.parquet")
        timed(folder, EBBLINE, "run", "--as-of", f"{START + timedelta(days=CLEAN_DAYS):%Y-%m-%d}T06:00Z")
        spoilt.write_parquet(folder / "t.parquet")
        printed = timed(folder, EBBLINE, "run", "--json", "--as-of", f"{START + timedelta(days=DAYS):%Y-%m-%d}T06:00Z")[
            2
        ]
    found: dict[int, list[dict]] = {}
    for result in (
        each for key in ("earlier", "results") for each in json.loads(printed)[key] if each["state"] == "fail"
    ):
        day = (START.fromisoformat(result["period"]) - START).days
        found.setdefault(day, []).extend(result["causes"][:1])
    return found


def _by_row_count(spoilt: pl.DataFrame) -> set[int]:
    """The rule that teams write first: 30% from the same day a week before."""
    rows = dict(spoilt.group_by(DAY).len().iter_rows())
    return {day for day in range(CLEAN_DAYS, DAYS) if abs(rows[day] / rows[day - 7] - 1) > 0.3}


def measure(tables: int, seed: int) -> dict[str, object]:
    draw, tally = np.random.default_rng(seed), Counter[str]()
    for number in range(tables):
        healthy = healthy_table(1000 * seed + number, DAYS, *SHAPES[number % len(SHAPES)])
        planted = {
            day: str(draw.choice(list(FAULTS))) for day in range(CLEAN_DAYS, DAYS) if draw.random() < FAULTY_SHARE
        }
        days = healthy.group_by(DAY.alias("day"), maintain_order=True)
        spoilt = pl.concat(FAULTS[planted[day]][0](rows) if day in planted else rows for (day,), rows in days)
        alarms = _alarms(healthy, spoilt)
        tally.update(faults=len(planted), healthy=DAYS - CLEAN_DAYS - len(planted))
        for monitor, alarmed in (("ebbline", alarms.keys()), ("row_count", _by_row_count(spoilt))):
            tally[f"{monitor} caught"] += len(alarmed & planted.keys())
            tally[f"{monitor} false"] += len(alarmed - planted.keys())
        for day in alarms.keys() & planted.keys():
            if place := FAULTS[planted[day]][1]:
                tally.update(with_place=1, located=any(_is_located(cause, place) for cause in alarms[day]))
    figures: dict[str, object] = {
        "faults": tally["faults"],
        "located": round(tally["located"] / tally["with_place"], 2),
    }
    for monitor in ("ebbline", "row_count"):
        caught, false = tally[f"{monitor} caught"], tally[f"{monitor} false"]
        figures[monitor] = {
            "recall": round(caught / tally["faults"], 2),
            "false_alarms_per_100_days": round(100 * false / tally["healthy"], 1),
            "f1": round(2 * caught / (tally["faults"] + caught + false), 2),
        }
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=9)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    print(json.dumps(measure(given.tables, given.seed), indent=1))
