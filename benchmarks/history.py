"""What a long history costs: a new period of five minutes, a run with nothing new, and a first run of many slices."""

import resource
from datetime import UTC, datetime, timedelta
from statistics import mean

import duckdb

from benchmarks.rig import rigged

NOW = datetime(2026, 6, 10, tzinfo=UTC)
NEW_PERIODS = 8  # a state is stored once in so many


def sales(rig, slices, period, step, days):
    """Write a file with a row for each slice and period, and return its dataset."""
    periods = timedelta(days=days) // step
    duckdb.execute(
        f"""COPY (
            SELECT TIMESTAMP '{NOW - timedelta(days=days):%F}' + to_seconds(n * {step.total_seconds()}) AS at,
                'shop ' || shop AS shop, 1000 + hash(n, shop) % 100 AS amount
            FROM range({periods + NEW_PERIODS}) AS a(n), range({slices}) AS b(shop) ORDER BY n
        ) TO '{rig.folder}/sales.parquet'"""
    )
    check = {"type": "metric", "sql": "sum(amount)", "by": "shop", "reason": "benchmark"}
    dataset = {"file": f"{rig.folder}/sales.parquet", "time": "at", "period": period, "history": f"{days}d"}
    return {"sales": {**dataset, "checks": {"amount": check}}}


def run_at(rig, moment):
    return rig.run("run", "--as-of", moment.isoformat())


def main() -> None:
    with rigged() as rig:  # first, since the peak is that of all processes so far
        rig.configure(sales(rig, 10_000, "day", timedelta(days=1), 400))
        seconds, peak = run_at(rig, NOW), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        print(f"10,000 slices of 400 days, first run: {seconds:.0f} s, {peak} MB")
    for weeks in (1, 8):
        with rigged() as rig:
            rig.configure(sales(rig, 100, "5m", step := timedelta(minutes=5), 7 * weeks))
            first = run_at(rig, NOW)
            later = mean(run_at(rig, NOW + step * (n + 1)) for n in range(NEW_PERIODS))
            print(f"100 series of five minutes, {weeks} weeks: first run {first:.0f} s, a new period {later:.1f} s")
    for weeks in (17, 170):
        with rigged() as rig:
            rig.configure(sales(rig, 1, "hour", timedelta(hours=1), 7 * weeks))
            run_at(rig, NOW)
            print(f"one hourly series, {weeks} weeks: nothing new {run_at(rig, NOW):.1f} s")


if __name__ == "__main__":
    main()
