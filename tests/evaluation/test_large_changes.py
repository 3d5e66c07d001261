"""A change that halves or doubles a number becomes the baseline only by a verdict."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from ebbline_baselines.periods import Grain
from ebbline_baselines.series import Points, judge_series
from ebbline_baselines.terms import DetectorSpec, FeedbackLabel, Reason
from tests.support.events import changed, events, on
from tests.support.world import cli, day, noon, pushed

MONDAY = 20_157  # 10 March 2025
WEEKS = {"flat": [1] * 7, "quiet weekends": [1] * 5 + [0.3] * 2, "closed weekends": [1] * 5 + [0] * 2}


def reasons(values, grain=Grain.DAY, feedback=None):
    periods = MONDAY * grain.per_day + np.arange(len(values))
    points = Points(np.zeros(len(values), int), periods, np.array(values, float), feedback)
    return [Reason(each) for each in judge_series([DetectorSpec(grain, adopts_before=0)], points).detections.reason]


def assert_fail_unless_empty(found, has_rows):
    """A period that is usually all but empty may show nothing either way. Every other must fail."""
    assert {reason.state for reason, must_fail in zip(found, has_rows, strict=True) if must_fail} == {"fail"}
    assert {reason for reason in found if reason.state != "fail"} <= {Reason.INCONCLUSIVE}


def weeks(count, shape="flat", noise=0.05):
    return 1000 * np.tile(WEEKS[shape], count) * np.exp(np.random.default_rng(3).normal(0, noise, 7 * count))


@pytest.mark.parametrize("shape", WEEKS)
@pytest.mark.parametrize(("factor", "noise"), [(0.1, 0.05), (0.5, 0.05), (0.4, 0.12), (2, 0.05), (100, 0.12)])
def test_it_never_passes_however_long_it_lasts_and_the_repair_passes_at_once(shape, factor, noise):
    values = weeks(28, shape, noise)
    values[56:189] *= factor
    found = reasons(values.round())
    assert_fail_unless_empty(found[56:189], values[56:189])
    assert {each.state for each in found[189:]} == {"pass"}


def test_an_hourly_loss_is_not_learned_through_the_quiet_hours():
    shape = np.tile(np.r_[[2] * 6, [200] * 18], 49)
    values = np.random.default_rng(1).poisson(shape * np.where(np.arange(len(shape)) < 28 * 24, 1, 0.1))
    found = reasons(values, Grain.HOUR)[-7 * 24 :]
    assert_fail_unless_empty(found, shape[-7 * 24 :] == 200)


def test_two_steps_that_halve_a_count_between_them_are_one_large_change():
    assert reasons((weeks(14, noise=0.02) * np.r_[[1] * 56, [0.68] * 14, [0.46] * 28]).round())[-1] is Reason.BELOW_BAND


def test_one_weekday_that_falls_needs_a_verdict_which_moves_that_weekday_alone():
    values, feedback = weeks(16), np.zeros(112, np.int8)
    values[56::7] /= 10
    assert {each.state for each in reasons(values.round())[56::7]} == {"fail"}
    feedback[70] = FeedbackLabel.NEW_NORMAL
    assert {each.state for each in reasons(values.round(), feedback=feedback)[70:]} == {"pass"}


def learned(world, history=(1000,) * 28, **keys):
    world.configure({"orders": pushed(checks={"rows": {"type": "volume", "severity": "critical"}}, **keys)})
    world.push("orders", *history)
    return world.result()


def test_it_is_one_incident_that_shows_a_further_loss_and_is_closed_by_the_repair(world):
    learned(world)
    results = [world.next_day(orders=rows)[0] for rows in [100] * 10 + [10] * 2 + [1000]]
    assert [result.state for result in results] == ["fail"] * 12 + ["pass"]
    assert (world.told(), world.incidents()[0].closed_as) == (["opened", "raised", "resolved"], "recovered")


def test_an_empty_weekend_does_not_close_it(world):
    learned(world, np.tile([1000] * 3 + [0] * 2 + [1000] * 2, 5).tolist())
    for offset in range(1, 15):
        world.next_day(orders=100 * (day(offset).weekday() < 5))
    assert world.told() == ["opened"]


def test_it_outlasts_the_history_that_the_baseline_sees(world):
    learned(world, history=[1000] * 40)
    for _ in range(3):
        world.later("20d")
        world.configure({"orders": pushed(checks={"rows": {"type": "volume"}}, history="30d")})
        world.push("orders", *[100] * 20)
        assert world.result().state == "fail"


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("rows", [100, 700])
def test_after_the_verdict_real_nothing_is_adopted_whether_days_are_judged_singly_or_together(world, at_once, rows):
    learned(world)
    world.next_day(orders=rows)
    world.verdict(1, "real")
    for days in [9] if at_once else [1] * 9:
        world.later(f"{days}d")
        world.push("orders", *[rows] * days)
        result = world.result()
    assert (result.state, round(result.expected), world.incidents()[0].resolved_at) == ("fail", 1000, None)


@pytest.mark.parametrize(("days_ago", "state"), [(9, "fail"), (60, "pass")])
def test_a_first_run_adopts_only_a_change_that_is_old_history(world, days_ago, state):
    assert learned(world, [1000] * 40 + [100] * days_ago).state == state


def test_backtest_adopts_a_level_and_says_so(tmp_path):
    rows = "".join(f"{day(n)},{1000 if n < 40 else 100}\n" for n in range(60))
    (tmp_path / "s.csv").write_text(f"timestamp,value\n{rows}")
    assert "new-normal" in " ".join(cli("backtest", "s.csv").out.split())


@pytest.mark.parametrize("at_once", [False, pytest.param(True, marks=pytest.mark.repeat)])
def test_amounts_in_cents_fail_every_kind_of_learned_check_until_they_are_repaired(world, at_once):
    checks = {"all": {"type": "watch"}, "total": {"type": "metric", "sql": "sum(amount)"}}
    checks["prices"] = {"type": "distribution", "column": "amount"}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks}})
    changed(events(32, last=11), "amount", pl.col("amount") * 100, on(*range(1, 11))).write_parquet("t.parquet")
    world.run()
    for days in [10] if at_once else [1] * 10:
        world.later(f"{days}d")
        results = world.run()
    assert [result.state for result in results] == ["fail"] * 3
    assert [result.state for result in world.next_day()] == ["pass"] * 3
    assert world.told("/chat") == ["opened", "resolved"]
    assert {incident.closed_as for incident in world.incidents()} == {"recovered"}


@pytest.mark.parametrize(("usual", "weeks_of_it"), [pytest.param(0.0, 4, marks=pytest.mark.repeat), (0.02, 1.3)])
def test_nulls_in_a_small_hourly_table_keep_failing(world, usual, weeks_of_it):
    hours, draw = int((1 + weeks_of_it) * 168), np.random.default_rng(2)
    at = [noon(0.5) + timedelta(hours=hour - 168, minutes=2 * row) for hour in range(hours) for row in range(30)]
    is_null = draw.random(len(at)) < np.where(np.arange(len(at)) < 168 * 30, usual, 0.25)
    world.write("t.parquet", at=at, x=pl.Series(draw.integers(10, 99, len(at))).scatter(np.flatnonzero(is_null), None))
    world.configure({"t": {"file": "t.parquet", "time": "at", "period": "hour", "checks": {"all": {"type": "watch"}}}})
    world.now -= timedelta(hours=6)
    world.run()
    for _ in range(2):
        world.later(f"{(hours - 168) // 2}h")
        result = world.result()
    assert result.state == "fail" or result.reason_code == "inconclusive"
    assert (world.incidents()[-1].state, world.incidents()[-1].resolved_at) == ("fail", None)
    assert len(world.incidents()) <= 2


@pytest.mark.parametrize("shape", WEEKS)
@pytest.mark.parametrize("ending", ["repair", "verdict"])
def test_a_slow_leak_that_has_halved_the_series_fails_until_it_is_repaired_or_accepted(shape, ending):
    level = 0.99 ** np.clip(np.arange(385) - 200, 0, 100)
    feedback = np.zeros(385, np.int8)
    if ending == "repair":
        level[350:] = 1
    else:
        feedback[350] = FeedbackLabel.NEW_NORMAL
    values = (weeks(55, shape, 0.02) * level).round()
    found = reasons(values, feedback=feedback)
    assert level[found.index(Reason.SLOW_LEAK)] > 0.7
    assert_fail_unless_empty(found[280:350], values[280:350])
    assert {each.state for each in found[351:]} == {"pass"}
