"""Seeded inputs for the detectors, made without a store, a config or a query engine."""

from collections import Counter

import numpy as np

from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import DetectorSpec, Reason

MONDAY = 20_157  # 10 March 2025
MARKETS = ["a", "b", "c", "d"]


def noisy(level, count, spread=0.03, seed=1):
    return np.round(level * np.exp(np.random.default_rng(seed).normal(0, spread, count)))


def points_of(table, first=MONDAY, **columns):
    """Return the points of a table with a row for each series."""
    table = np.atleast_2d(np.array(table, float))
    series, steps = np.indices(table.shape)
    return Points(series.ravel(), first + steps.ravel(), table.ravel(), **columns)


def judged(values, grain=Grain.DAY, labels=None, rows=None, **spec):
    """Return the detections of one series that starts on a Monday."""
    first = MONDAY * grain.per_day if grain.per_week > 1 else 200
    points = points_of(values, first)._replace(rows=None if rows is None else np.array(rows, float))
    if labels is not None:
        points = Points(*points[:3], np.array(labels, np.int8), points.rows)
    return judge_series([DetectorSpec(grain, **spec)], points).detections


def states(detections):
    return np.array([Reason(reason).state for reason in detections.reason])


def orders(draw, rows):
    """Return a day's orders, whose mix and prices wobble a little from day to day."""
    odds = np.array([8, 4, 2, 1]) * draw.lognormal(0, 0.04, len(MARKETS))
    return {
        "hour": (draw.normal(14, 4.5, rows) % 24).astype(int),
        "market": draw.choice(MARKETS, rows, p=odds / odds.sum()).astype(object),
        "amount": np.where(draw.random(rows) < 0.02, np.nan, draw.lognormal(draw.normal(3, 0.03), 0.6, rows)),
    }


def profile_of(day):
    """Return the `TableProfile` of a day's orders."""
    amount, market = day["amount"], day["market"]
    is_null = np.isnan(amount)
    logs = np.log10(np.where(amount > 0, amount, np.nan))
    has_log = np.isfinite(logs)
    markets = Counter(market)
    traits = {"null": int(is_null.sum()), "default": int((amount == 0).sum())}

    def by_market(flags):
        return [int((flags & (market == name)).sum()) for name in markets]

    return {
        "rows": len(amount),
        "repeated": 0,
        "hours": np.bincount(day["hour"], minlength=24).tolist(),
        "columns": {
            "market": {"scale": "text", "traits": {}, "sizes": [], "values": [list(pair) for pair in markets.items()]},
            "amount": {
                "scale": "number",
                "traits": {trait: rows for trait, rows in traits.items() if rows},
                "sizes": [list(pair) for pair in Counter(np.floor(2 * logs[has_log]).astype(int).tolist()).items()],
                "level": float(logs[has_log].mean()),
            },
        },
        "segments": {
            "market": {
                "values": list(markets),
                "rows": list(markets.values()),
                "null": {"amount": by_market(is_null)},
                "default": {},
                "level": {"amount": [round(100 * logs[has_log & (market == name)].mean()) for name in markets]},
            }
        },
    }


def _kept(day, flags):
    return {name: column[flags] for name, column in day.items()}


def _every(day, nth):
    return np.arange(len(day["hour"])) % nth == 0


TABLE_FAULTS = {
    "lost hours": lambda day: _kept(day, (day["hour"] < 12) | (day["hour"] > 14)),
    "lost market": lambda day: _kept(day, day["market"] != "c"),
    "renamed market": lambda day: day | {"market": np.where(day["market"] == "c", "x", day["market"])},
    "nulls": lambda day: day | {"amount": np.where(_every(day, 7), np.nan, day["amount"])},
    "zeros": lambda day: day | {"amount": np.where(_every(day, 12), 0, day["amount"])},
    "cents in a market": lambda day: day | {"amount": day["amount"] * np.where(day["market"] == "d", 100, 1)},
}
