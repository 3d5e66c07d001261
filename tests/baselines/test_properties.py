from datetime import date, timedelta

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from statsmodels.tsa.seasonal import STL

import ebbline

SEEDS = st.integers(0, 2**32)


def series(seed, name="a", days=75):
    """Any size from sparse to large, with weekends, faults, gaps and sometimes negatives."""
    draw = np.random.default_rng(seed)
    week = np.where(np.arange(days) % 7 < 5, 1, draw.choice([0, 0.3, 1]))
    faults = draw.choice([1, 0, 0.5, 100, np.nan], days, p=[0.9, 0.02, 0.03, 0.02, 0.03])
    values = draw.poisson(10 ** draw.uniform(0, 5) * week) * faults - draw.choice([0, 0, 50.5])
    start = date(2024, 11, 1) + timedelta(days=int(draw.integers(60)))
    days = [start + timedelta(days=offset) for offset in range(days)]
    return pl.DataFrame({"series": name, "timestamp": days, "value": values, "country": draw.choice(["US", "DE"])})


@given(SEEDS, st.integers(8, 70))
def test_later_data_changes_no_answer(seed, cut):
    whole = series(seed)
    assert_frame_equal(ebbline.backtest(whole[:cut]), ebbline.backtest(whole)[:cut])


@given(SEEDS, SEEDS)
def test_other_series_and_the_order_of_rows_change_no_answer(seed, other):
    mixed = pl.concat([series(seed), series(other, "b", 90)]).sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(ebbline.backtest(mixed).filter(series="a").sort("timestamp"), ebbline.backtest(series(seed)))


@given(SEEDS)
def test_a_score_is_finite_and_a_failure_lies_outside_its_band(seed):
    judged = ebbline.backtest(series(seed))
    assert judged["score"].is_finite().all()
    assert judged["score"].min() >= 0
    assert judged.filter(pl.col("value").is_between(pl.col("lower"), pl.col("upper")), state="fail").is_empty()


def test_the_expected_value_agrees_with_a_seasonal_decomposition():
    days = np.arange(210)
    week = np.array([1, 1.1, 1.05, 1, 1.3, 0.5, 0.4])[days % 7]
    values = np.round(5000 * week * 1.001**days * np.exp(np.random.default_rng(3).normal(0, 0.04, len(days))))
    fit = STL(np.log(values), period=7, seasonal=35, trend=35, robust=True).fit()
    expected = ebbline.backtest({"timestamp": np.datetime64("2025-02-03") + days, "value": values})[
        "expected"
    ].to_numpy()
    assert np.abs(np.log(expected) - fit.trend - fit.seasonal)[42:].mean() < 0.025
