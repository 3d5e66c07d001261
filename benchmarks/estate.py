"""Generates healthy tables, with small segments, rhythms, drifting mixes, growing ids and new app versions."""

from datetime import datetime

import numpy as np
import polars as pl

START = datetime(2025, 1, 6)


def healthy_table(seed: int, days: int, rows_a_day: int, columns: int) -> pl.DataFrame:
    draw = np.random.default_rng(seed)
    weekly = np.where(np.arange(days) % 7 >= 5, draw.uniform(0.3, 1), 1)
    day = np.repeat(np.arange(days), draw.poisson(rows_a_day * weekly * draw.lognormal(0, 0.08, days)))
    count, weekend = len(day), day % 7 >= 5

    def wobble(size: float) -> np.ndarray:
        return draw.normal(0, size, days)[day]

    def category(values: int) -> np.ndarray:
        """Each value's odds have a weekend of their own, a slow drift, and noise from day to day."""
        steps = np.arange(days)[:, None]
        odds = -1.2 * np.log(np.arange(1, values + 1)) + (steps % 7 >= 5) * draw.normal(0, 0.2, values)
        odds = np.exp(odds + steps * draw.normal(0, 0.004, values) + draw.normal(0, 0.04, (days, values)))
        edges = np.cumsum(odds / odds.sum(axis=1, keepdims=True), axis=1)
        return (draw.random(count)[:, None] > edges[day]).sum(axis=1)

    hour = (draw.normal(14 + weekend, 4.5, count) + wobble(0.15)) % 24
    market, release = category(12), ((day - draw.exponential(6, count)) // 30).clip(0).astype(int)
    table = {
        "at": np.datetime64(START) + ((day * 24 + hour) * 3600e6).astype("timedelta64[us]"),
        "id": "o-" + pl.Series(np.arange(count)).cast(pl.String),
        "market": "m" + pl.Series(market).cast(pl.String),
        "app_version": "4." + pl.Series(release + 8).cast(pl.String),
    }
    for number in range(columns - len(table)):
        if (kind := number % 5) == 0:
            level = draw.uniform(0, 8) + draw.normal(0, 0.3, 12)[market] + wobble(0.03) + 0.001 * day
            column = pl.Series(draw.lognormal(level, draw.uniform(0.2, 1.5)).round(2))
        elif kind == 1:
            column = "kind_" + pl.Series(category(int(draw.integers(2, 25)))).cast(pl.String)
        elif kind == 2:
            column = pl.Series(draw.poisson(draw.uniform(0.2, 6) * (1 + 0.2 * weekend)))
        elif kind == 3:
            column = "user" + pl.Series(draw.integers(0, 10**6, count)).cast(pl.String) + "@example.com"
        else:
            column = pl.Series(draw.random(count) < draw.uniform(0.02, 0.6) * np.exp(wobble(0.04)))
        nulls = draw.choice([0, 0, 0.001, 0.02, 0.3]) * np.exp(wobble(0.1))
        table[f"c{number}"] = column.scatter(np.flatnonzero(draw.random(count) < nulls), None)
    return pl.DataFrame(table).sort("at")
