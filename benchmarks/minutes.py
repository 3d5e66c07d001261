"""How well `score` ranks events that are planted in series of minutes, beside two plain scores.

    python -m benchmarks.minutes TABLE.parquet ... [--seed N]

Each table gives a count and the mean of each numeric column, by its `event_time`. Simulated machines are added.
"""

import argparse
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import ebbline

LENGTH, PROBATION, EVENTS = 4032, 0.15, 3
LEAST_ROWS = 2  # in a usual period


def from_table(path):
    table = pl.read_parquet(path).sort("event_time")
    if table["event_time"].dtype != pl.Datetime:
        return
    means = [name for name, kind in table.schema.items() if kind.is_numeric() and table[name].n_unique() > 100][:3]
    for minutes in (5, 15, 30):
        binned = table.group_by_dynamic("event_time", every=f"{minutes}m").agg(pl.col(means).mean(), rows=pl.len())
        binned = binned.upsample("event_time", every=f"{minutes}m").with_columns(pl.col("rows").fill_null(0))
        part = binned[len(binned) // 3 :][:LENGTH]
        for name in ["rows", *means] if part["rows"].mean() >= LEAST_ROWS else []:
            yield minutes, part["event_time"][0], part[name].cast(pl.Float64).to_numpy(writable=True)


def machine(draw):
    """A gauge with a daily shape or none, noise that runs on or does not, and perhaps usual bursts."""
    noise, carry = draw.normal(0, draw.choice([0.02, 0.1, 0.3]), LENGTH), draw.choice([0, 0.8, 0.98])
    for step in range(1, LENGTH):
        noise[step] = carry * noise[step - 1] + np.sqrt(1 - carry**2) * noise[step]
    shape = draw.choice([0, 0, 0.6]) * np.sin(np.arange(LENGTH) * 2 * np.pi / 288)
    bursts = (draw.random(LENGTH) < draw.choice([0, 0.003, 0.02])) * draw.exponential(1, LENGTH)
    return 5, datetime(2025, 3, 3) + timedelta(days=int(draw.integers(7))), 40 * (np.exp(noise + shape) + bursts)


def plant(values, draw):
    """Spikes, surges and drops, sized by the series' own range. Return the periods of each."""
    windows, size = [], np.nanquantile(values, 0.995) - np.nanmedian(values)
    for places in np.array_split(np.arange(int(PROBATION * LENGTH) + 100, len(values)), EVENTS):
        start = draw.choice([place for place in places[:-300] if values[place] >= np.nanmedian(values)])
        kind = draw.choice(["spike", "surge", "drop"])
        window = slice(start, start + (2 if kind == "spike" else int(draw.integers(12, 150))))
        if kind == "drop":
            values[window] *= draw.uniform(0, 0.6)
        else:
            values[window] += size * draw.uniform(0.7, 3)
        windows.append(window)
    return windows


def z_score(values):
    earlier = pl.Series(values, nan_to_null=True).shift()
    mean, spread = (getattr(earlier, f"rolling_{of}")(LENGTH, min_samples=10).to_numpy() for of in ("mean", "std"))
    return np.nan_to_num(np.abs(values - mean) / (spread + 1e-9))


def against_record(values):
    earlier = pl.Series(values, nan_to_null=True).shift()
    deviation = np.nan_to_num(np.abs(values - earlier.rolling_mean(LENGTH, min_samples=10).to_numpy()))
    return deviation / (np.roll(np.maximum.accumulate(deviation), 1) + 1e-9)


def average_precision(ranked):
    hits = np.array([is_event for _, is_event in sorted(ranked, key=lambda pair: (-pair[0], pair[1]))])
    return (np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    draw = np.random.default_rng(given.seed)
    real = [(*each[:2], each[2].copy()) for path in given.tables for each in from_table(path) for _ in range(3)]
    for title, made in (("tables", real), ("machines", [machine(draw) for _ in range(60)])):
        if made:
            report(title, made, draw)


def report(title, made, draw):
    """An event counts once, by its highest score. Every other period counts against it."""
    planted, frames = [plant(values, draw) for *_, values in made], []
    for number, (minutes, start, values) in enumerate(made):
        times = [start + timedelta(minutes=minutes * step) for step in range(len(values))]
        frames.append(pl.DataFrame({"series": str(number), "timestamp": times, "value": values}))
    judged = ebbline.backtest(pl.concat(frames)).partition_by("series", maintain_order=True)
    ranked, alarms = defaultdict(list), []
    for (*_, values), windows, own in zip(made, planted, judged, strict=True):
        healthy = np.arange(len(values)) >= PROBATION * LENGTH
        for window in windows:
            healthy[window] = False
        scores = {"Ebbline": own["score"].to_numpy(), "z-score": z_score(values), "record": against_record(values)}
        for name, score in scores.items():
            ranked[name] += [(score[window].max(), True) for window in windows]
            ranked[name] += [(each, False) for each in np.sort(score[healthy])[-300:]]
        alarms.append((own["state"] == "fail").to_numpy()[healthy].mean())
    figures = ", ".join(f"{name} {average_precision(own):.2f}" for name, own in ranked.items())
    print(f"{len(made)} series from {title}: {figures}; {1000 * np.mean(alarms):.1f} false alarms per 1,000")


if __name__ == "__main__":
    main()
