"""Series whose right answer is known."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ebbline
from tests.baselines.generated import noisy

MONDAY = date(2025, 2, 3)
WEEK = [1000] * 5 + [200] * 2


def replay(values, start=MONDAY, step=timedelta(days=1), **options):
    return ebbline.backtest({"timestamp": [start + i * step for i in range(len(values))], "value": values}, **options)


def last(values, **options):
    return replay(values, **options).row(-1, named=True)


def test_the_tested_value_never_moves_its_own_band():
    row = last([100] * 9 + [0])
    assert (row["state"], row["expected"]) == ("fail", pytest.approx(100))


def test_the_first_zero_is_not_learned():
    assert replay([100] * 12 + [0, 0])["state"][-2:].to_list() == ["fail", "fail"]


@pytest.mark.parametrize(
    ("values", "state"),
    [
        ([1_000_000] * 13 + [1_000_001], "pass"),
        (WEEK * 5 + [200], "fail"),
        (WEEK * 5 + [1000] * 5 + [200], "pass"),
        (WEEK * 5 + [1000] * 5 + [200, 1000], "fail"),
        (([1000] * 5 + [0, 0]) * 5 + [1000] * 5 + [0], "pass"),
        (([1000] * 5 + [0, 0]) * 5 + [1000, 0], "fail"),
        ([2, 1, 3, 2, 2, 1, 4, 2, 3, 1] * 4 + [0], "pass"),
        ([100] * 20 + [0, 100], "pass"),
        ([100] * 6, "unknown"),
    ],
)
def test_the_last_value_is_judged_against_its_weekday(values, state):
    assert last(values)["state"] == state


def test_a_wild_count_still_fails_at_zero_and_its_band_is_never_negative():
    judged = replay([100, 1900] * 14 + [0])
    assert judged["state"][-1] == "fail"
    assert judged["lower"].min() >= 0


@pytest.mark.parametrize(("rate", "state"), [(0.005, "pass"), (0.05, "fail")])
def test_a_rate_of_zero_is_judged_by_its_absolute_floor(rate, state):
    assert last([0.0] * 28 + [rate], min_effect=0.01)["state"] == state


def test_a_change_from_zero_has_no_percentage():
    row = last([0] * 28 + [10])
    assert (row["state"], row["reason_code"]) == ("unknown", "zero_baseline")


@pytest.mark.parametrize(("value", "state"), [(500, "pass"), (100, "fail")])
def test_a_month_end_is_learned(value, state):
    days = pl.date_range(date(2025, 1, 1), date(2025, 7, 30), eager=True)
    values = [500 if (day + timedelta(days=1)).day == 1 else 100 for day in days]
    assert last([*values, value], start=days[0])["state"] == state


@pytest.mark.parametrize(("value", "holidays", "state"), [(200, "US", "pass"), (0, "US", "fail"), (200, None, "fail")])
def test_a_holiday_may_look_like_a_weekend_but_not_like_an_outage(value, holidays, state):
    memorial_day = date(2025, 5, 26)
    assert last(WEEK * 8 + [value], start=memorial_day - timedelta(weeks=8), holidays=holidays)["state"] == state


def test_a_lasting_step_is_one_run_of_alarms_and_ends_as_a_change_of_level():
    judged = replay([*noisy(1000, 42), *noisy(1600, 42, seed=2)])[42:]
    assert judged["state"].rle().struct.field("value").to_list() == ["fail", "pass"]
    assert judged.filter(state="pass")["reason_code"][0] == "level_changed"


def test_a_long_outage_never_becomes_normal():
    assert set(replay([*noisy(1000, 42), *[0] * 30])["state"][42:]) == {"fail"}


def test_a_slow_leak_is_reported():
    judged = replay(np.round(noisy(10_000, 200) * 0.992 ** np.maximum(np.arange(200) - 140, 0)))
    assert "slow_leak" in judged["reason_code"][140:]
    assert "fail" not in judged["state"][:140]


def test_steady_growth_is_followed():
    assert "fail" not in replay(np.round(noisy(1000, 200) * 1.005 ** np.arange(200)))["state"]


def test_a_gap_is_not_a_zero():
    judged = replay([100.0] * 21 + [None] * 10 + [100.0])
    assert set(judged["reason_code"][21:31]) == {"not_measured"}
    assert (judged["state"][-1], judged["expected"][-1]) == ("pass", pytest.approx(100))


@pytest.mark.parametrize(("value", "state"), [(-520.5, "pass"), (-2000.5, "fail"), (500.5, "fail")])
def test_values_may_be_negative(value, state):
    assert last([*(-noisy(500, 42) - 0.25), value])["state"] == state


@pytest.mark.parametrize(
    ("direction", "value", "state"), [("down", 300, "pass"), ("down", 30, "fail"), ("up", 30, "pass")]
)
def test_only_the_watched_direction_fails(direction, value, state):
    assert last([100] * 21 + [value], direction=direction)["state"] == state


@pytest.mark.parametrize(("effect", "state"), [(["30%"], "fail"), (["30%", 5000], "pass"), (["50%", 100], "pass")])
def test_a_change_must_exceed_both_parts_of_the_effect(effect, state):
    assert last([10_000] * 21 + [6000], min_effect=effect)["state"] == state


def test_an_hour_is_judged_against_the_same_hour():
    values = noisy(np.tile([50] * 7 + [900] * 17, 29)[:-11], 24 * 29 - 11)
    options = {"start": datetime(2025, 2, 3), "step": timedelta(hours=1)}
    assert last([*values, 50], **options)["state"] == "fail"
    assert "fail" not in replay(values, **options)["state"]


def test_weeks_and_months_are_recognised():
    assert last([*noisy(7000, 20), 3000], step=timedelta(weeks=1))["state"] == "fail"
    months = pl.date_range(date(2020, 1, 1), date(2023, 12, 1), "1mo", eager=True)
    values = noisy(np.array([20_000 if month.month == 12 else 10_000 for month in months]), len(months))
    assert ebbline.backtest({"timestamp": months, "value": values})["state"][-1] == "pass"
    values[-1] = 10_000
    assert ebbline.backtest({"timestamp": months, "value": values})["state"][-1] == "fail"


def test_the_hour_that_the_clock_repeats_gets_a_row_of_its_own():
    hours = pl.datetime_range(
        datetime(2025, 10, 1), datetime(2025, 10, 28), "1h", time_zone="Europe/Berlin", eager=True
    )
    judged = ebbline.backtest({"timestamp": hours, "value": noisy(1000, len(hours))})
    assert len(judged) == len(hours)
    assert "fail" not in judged["state"]
