"""Measures `watch` on generated tables: its false alarms on healthy ones, and what it costs."""

import argparse
import json
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median

from benchmarks.estate import START, healthy_table
from benchmarks.rig import EBBLINE, timed

SHAPES = [(30, 10), (150, 30), (1000, 15), (300, 100), (5000, 10)]  # rows a day, and columns
LEARNING = 13


def _write(path: Path, *shape: int) -> None:
    healthy_table(*shape).write_parquet(path)


@contextmanager
def _watched(seed: int, days: int, rows_a_day: int, columns: int) -> Iterator[Path]:
    dataset = {"file": "t.parquet", "time": "at", "owner": "o", "checks": {"w": {"type": "watch", "reason": "r"}}}
    with tempfile.TemporaryDirectory() as scratch:
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, Path(scratch) / "t.parquet", seed, days, rows_a_day, columns).result()
        (Path(scratch) / "ebbline.yml").write_text(json.dumps({"owners": ["o"], "datasets": {"t": dataset}}))
        yield Path(scratch)


def _run(folder: Path, day: int) -> tuple[float, int, str]:
    return timed(folder, EBBLINE, "run", "--json", "--as-of", f"{START + timedelta(days=day):%Y-%m-%d}T06:00:00Z")


def false_alarms(tables: int, days: int = 113) -> dict[str, object]:
    alarms, judged = [], 0
    for seed in range(tables):
        with _watched(seed, days, *SHAPES[seed % len(SHAPES)]) as folder:
            _run(folder, LEARNING)
            printed = json.loads(_run(folder, days)[2])
        results = [result for result in printed["results"] + printed["earlier"] if result["state"] != "pass"]
        alarms += [f"table {seed}, {result['period']}: {result['message']}" for result in results]
        judged += days - LEARNING
    return {"table_days": judged, "false_alarms_per_100": round(100 * len(alarms) / judged, 3), "alarms": alarms}


def _learning(folder: Path, days: int) -> tuple[float, int]:
    for file in folder.glob(".ebbline/store.db*"):
        file.unlink()
    seconds, megabytes, output = _run(folder, days)
    assert json.loads(output)["results"][0]["state"] != "unknown", output
    return round(seconds, 2), megabytes


def cost() -> dict[str, object]:
    summarize = "import duckdb; duckdb.execute(\"SUMMARIZE FROM 't.parquet'\").fetchall()"
    with _watched(5, 60, 90_000, 10) as folder:
        pairs = [(_learning(folder, 60)[0], timed(folder, sys.executable, "-c", summarize)[0]) for _ in range(3)]
    figures = {"learning_seconds": median(own for own, _ in pairs)}
    figures["learning_over_summarize"] = round(median(own / floor for own, floor in pairs), 2)
    for columns in (30, 300):
        with _watched(1, 30, 5000, columns) as folder:
            figures[f"seconds_and_megabytes_at_{columns}_columns"] = _learning(folder, 30)
            with closing(sqlite3.connect(folder / ".ebbline" / "store.db")) as db:
                (size,) = db.execute("SELECT AVG(LENGTH(shape)) FROM observations").fetchone()
            figures[f"bytes_a_day_at_{columns}_columns"] = round(size)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["false-alarms", "cost"])
    parser.add_argument("--tables", type=int, default=40)
    given = parser.parse_args()
    print(json.dumps(cost() if given.what == "cost" else false_alarms(given.tables), indent=1))
