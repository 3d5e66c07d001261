"""Cadences, totals and periods of every length, on series whose right answer is known."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest

import ebbline
from ebbline_baselines.periods import Grain
from ebbline_baselines.series import judge_series
from ebbline_baselines.terms import DetectorSpec
from tests.baselines.generated import noisy, points_of, states
from tests.baselines.test_cases import replay

START = date(2023, 1, 2)
DAYS = [START + timedelta(days=offset) for offset in range(800)]


def is_last_business_day(day):
    following = day + timedelta(days=3 if day.weekday() == 4 else 1)
    return day.weekday() < 5 and following.month != day.month


def is_payday(day):
    """The 25th, or the Friday before it."""
    return day.weekday() < 5 and (day.day == 25 or (day.weekday() == 4 and day.day in (23, 24)))


CADENCES = {
    "the 15th": (lambda day: day.day == 15, 900, 0),
    "every fortnight": (lambda day: (day - START).days % 14 == 3, 900, 0),
    "every ten days": (lambda day: (day - START).days % 10 == 3, 900, 0),
    "a quarter's first day": (lambda day: day.day == 1 and day.month % 3 == 1, 900, 0),
    "the last business day": (is_last_business_day, 600, 100),
    "the second Tuesday": (lambda day: day.weekday() == 1 and 8 <= day.day <= 14, 600, 100),
    "a date that moves": (is_payday, 900, 100),
}


@pytest.fixture(scope="module")
def cadences():
    """Judge each cadence up to its last load, and again without that load. One batch is far quicker than many."""
    table = []
    for is_due, load, otherwise in CADENCES.values():
        days = DAYS[: max(place for place, day in enumerate(DAYS) if is_due(day)) + 1]
        values = noisy(np.array([load if is_due(day) else otherwise for day in days]), len(days))
        table += [[*values[:-1], last, *[np.nan] * (len(DAYS) - len(days))] for last in (values[-1], otherwise)]
    points = points_of(table, (START - Grain.DAY.origin.date()).days)
    detections = judge_series([DetectorSpec()] * len(table), points).detections
    return points, states(detections), detections.expected


@pytest.mark.parametrize(("place", "name"), list(enumerate(CADENCES)))
def test_a_cadences_load_passes_and_its_absence_fails(cadences, place, name):
    points, state, expected = cadences
    loaded, missed = ((points.series == series) & ~np.isnan(points.value) for series in (2 * place, 2 * place + 1))
    assert set(state[loaded][-250:]) == {"pass"}
    assert expected[loaded][-1] == pytest.approx(CADENCES[name][1], rel=0.1)
    assert state[missed][-1] == "fail"


def test_bursts_at_random_are_no_cadence():
    draw = np.random.default_rng(2)
    values = noisy(np.where(draw.random(800) < 0.03, 900, 100), 800)
    judged = replay(values, START)
    assert judged["expected"].max() < 200


@pytest.mark.parametrize(("rise", "state"), [(4000, "pass"), (0, "fail"), (2000, "fail"), (8000, "fail")])
def test_a_total_is_judged_by_its_increase(rise, state):
    total = 1_000_000 + np.cumsum(noisy(4000, 120))
    judged = replay([*total, total[-1] + rise])
    assert judged["state"][-1] == state
    assert "fail" not in judged["state"][:-1]


def test_a_total_that_catches_up_after_a_stall_has_recovered():
    total = 1_000_000 + np.cumsum(noisy(4000, 120))
    total[-3:-1] = total[-4]
    assert replay(total)["state"][-3:].to_list() == ["fail", "fail", "pass"]


@pytest.mark.parametrize("minutes", [5, 10, 15, 30])
def test_periods_of_minutes_are_judged_by_the_time_of_day_within_a_week(minutes):
    per_day = 1440 // minutes
    count = 4 * per_day + per_day // 4  # it ends at the day's peak
    values = noisy(1000 + 600 * np.sin(np.arange(count) * 2 * np.pi / per_day), count)
    judged = replay([*values, 500], datetime(2025, 2, 3), timedelta(minutes=minutes))
    assert judged["state"][-1] == "fail"
    assert set(judged["state"][2 * per_day : -1]) == {"pass"}


def test_a_rare_event_outranks_usual_bursts_and_its_own_tail():
    values = noisy(100, 1500)
    values[::97] *= 2
    values[1400:1410] *= 5
    score = replay(values, datetime(2025, 2, 3), timedelta(minutes=15))["score"]
    assert score[1400] > 2 * max(score[600:1400].max(), score[1401:].max())


@pytest.mark.parametrize(("of_highest", "state"), [(0.3, "pass"), (1.3, "fail")])
def test_bursts_do_not_widen_the_band_beyond_any_value_that_was_seen(of_highest, state):
    values = 10 * np.exp(np.random.default_rng(1).normal(0, 1, 700))
    judged = replay([*values, of_highest * values.max()], datetime(2025, 2, 3), timedelta(minutes=30))
    assert judged["state"][-1] == state


def test_quarters_are_recognised():
    quarters = [date(2019 + place // 4, place % 4 * 3 + 1, 1) for place in range(21)]
    judged = ebbline.backtest({"timestamp": quarters, "value": [*noisy(9000, 20), 4000]})
    assert judged["state"][-8:].to_list() == ["pass"] * 7 + ["fail"]
