"""A table of app events, and the faults that tests do to its days."""

from datetime import datetime

import numpy as np
import polars as pl

from tests.support.world import day

HOUR = pl.col("at").dt.hour()


def events(days=21, rows=300, last=0, seed=1):
    draw, count = np.random.default_rng(seed), days * rows
    start = np.datetime64(datetime.combine(day(last - days + 1), datetime.min.time()))
    seconds = np.repeat(np.arange(days), rows) * 86400 + draw.integers(0, 86400, count)
    screens = pl.Series(draw.choice(["home", "cart", "search"], count))
    return pl.DataFrame(
        {
            "at": (start + seconds.astype("timedelta64[s]")).astype("datetime64[us]"),
            "id": np.arange(count) + 10**6,
            "country": draw.choice(["DE", "FR", "NL"], count, p=[0.5, 0.3, 0.2]),
            "app_version": draw.choice(["4.8", "4.9"], count, p=[0.85, 0.15]),
            "paid": draw.random(count) < 0.3,
            "screen": screens.scatter(np.flatnonzero(draw.random(count) < 0.02), None),
            "email": [f"person{number}@example.com" for number in draw.integers(10**5, 10**6, count)],
            "amount": draw.lognormal(3, 0.4, count).round(2),
        }
    )


def on(*offsets):
    return pl.col("at").dt.date().is_in([day(offset) for offset in offsets or [0]])


def changed(frame, column, value, where):
    value = value if isinstance(value, pl.Expr) else pl.lit(value)
    return frame.with_columns(pl.when(where).then(value).otherwise(pl.col(column)).alias(column))
