"""Calendars, totals, rates and small slices inside `run`."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from ebbline.evaluation.backtest import replaying
from tests.baselines.generated import noisy
from tests.support.golden import assert_golden
from tests.support.web import serving
from tests.support.world import cli, day, noon, pushed


def orders(world, checks, **keys):
    world.configure({"orders": {"file": "t.parquet", "time": "at", "checks": checks, **keys}})


def test_a_missed_load_is_told_with_its_cadence(world):
    world.later("5d")
    world.configure({"orders": pushed(checks={"rows": {"type": "volume", "severity": "critical"}})})
    world.push("orders", *[900 * (day(5 - back).day == 15) for back in range(390, 0, -1)], 0)
    result = world.result()
    assert (result.state, result.value, round(result.expected)) == ("fail", 0, 900)
    headline = result.message.partition(" Normal is")[0]  # The band's edges are the detector's affair.
    assert_golden(__file__, "missed_load", f"{headline}\n{world.said('opened')[0]['facts']['Unusual?']}")


def grow(world, rows):
    world.write("t.parquet", id=np.zeros(rows, np.int8))
    return world.result()


def test_a_table_with_no_time_column_fails_when_it_stops_growing(world):
    world.configure({"users": {"file": "t.parquet", "checks": {"rows": {"type": "volume"}}}})
    for total in 100_000 + np.cumsum(noisy(400, 22)):
        world.later("1d")
        assert grow(world, int(total)).state != "fail"
    world.later("1d")
    stalled = world.result()
    assert stalled.state == "fail"
    assert "rows, unchanged; expected a rise of about" in stalled.message
    assert stalled.value < stalled.lower < stalled.expected


def test_a_total_that_is_read_before_its_load_has_the_day_to_rise(world):
    world.configure({"users": {"file": "t.parquet", "checks": {"rows": {"type": "volume"}}}})
    for total in range(100_000, 108_000, 400):
        assert grow(world, total).state != "fail"
        world.later("6h")
        assert grow(world, total + 400).state != "fail"
        world.later("18h")
    assert "by the end of the day" in world.result().message
    world.later("1d")
    assert world.result().state == "fail"


@pytest.mark.parametrize(
    ("bad", "rows", "state"), [(1, 4, "pass"), (0, 4, "pass"), (500, 2000, "fail"), (0, 2000, "fail")]
)
def test_a_rate_knows_how_many_rows_are_behind_it(world, bad, rows, state):
    days = [(noon(-back), count, 2000) for back, count in enumerate(np.random.default_rng(1).binomial(2000, 0.1, 40))]
    days.append((noon(1), bad, rows))
    failed = [place < count for _, count, size in days for place in range(size)]
    world.write("t.parquet", at=[at for at, _, size in days for _ in range(size)], failed=np.array(failed, int))
    orders(world, {"rate": {"type": "metric", "sql": "avg(failed)"}})
    assert world.result().state == "pass"
    assert world.next_day()[0].state == state


def test_small_slices_may_be_empty_by_chance_and_a_large_one_may_not(world):
    draw = np.random.default_rng(3)
    rows = [(noon(ahead), f"s{shop}") for ahead in range(-30, 12) for shop in range(30) for _ in range(draw.poisson(3))]
    rows += [(noon(ahead), "large") for ahead in range(-30, 11) for _ in range(draw.poisson(60))]
    world.write("t.parquet", at=[at for at, _ in rows], shop=[shop for _, shop in rows], id=range(len(rows)))
    orders(world, {"rows": {"type": "volume", "by": "shop"}, "ids": {"type": "not_null", "column": "id", "by": "shop"}})
    for _ in range(10):
        assert [result.message for result in world.next_day() if result.state != "pass"] == []
    missed = {(r.check, r.slice["shop"], r.state, r.reason_code) for r in world.next_day() if r.state != "pass"}
    assert missed == {("rows", "large", "fail", "slice_vanished"), ("ids", "large", "unknown", "slice_vanished")}


@pytest.mark.parametrize(
    ("keys", "state"),
    [({}, "fail"), ({"weekend": ["Fri", "saturday"]}, "pass"), ({"closed": ["2025-06-06"]}, "pass")],
)
def test_the_teams_weekend_and_closed_days_are_no_business_days(world, keys, state):
    world.now = datetime(2025, 6, 8 if "weekend" in keys else 9, 9, tzinfo=UTC)  # the week's first business day
    world.write("t.parquet", at=[datetime(2025, 6, 5, 15)])  # a Thursday
    orders(world, {"fresh": {"type": "freshness", "max_age": "1bd"}}, **keys)
    assert world.result().state == state


def test_an_empty_closed_day_is_no_outage(world):
    world.write_counts("t.parquet", [100] * 30 + [0])
    orders(world, {"rows": {"type": "volume"}}, closed=str(day(0)))
    assert world.result().state == "pass"


@pytest.mark.parametrize(("code", "warned"), [("GB", True), ("GB-ENG", False), ("DE", False)])
def test_validate_says_where_a_region_would_be_more_exact(world, code, warned):
    world.write_counts("t.parquet", [1])
    orders(world, {"rows": {"type": "volume"}}, holidays=code)
    outcome = cli("validate")
    assert (outcome.code, "GB-ENG" in outcome.out) == (0, warned)


def test_a_monthly_table_loaded_in_arrears_passes_under_inits_config(world):
    today = date.today()
    months = [
        date(n // 12, n % 12 + 1, 1)
        for n in range(12 * today.year + today.month - 29, 12 * today.year + today.month + 3)
    ]
    for count in range(28, 32):  # the 29th month is this one
        world.write("t.parquet", month=[month for month in months[:count] for _ in range(200)], id=range(200 * count))
        if count == 28:
            assert cli("init", "t.parquet").code == 0
        for at in (2, 28):
            results = cli("run", "--as-of", f"{months[count].replace(day=at)}T09:00", "--json").json["results"]
            assert {result["state"] for result in results} == {"pass"}


@pytest.mark.parametrize(
    ("period", "step", "label"),
    [("15m", "15m", "2025-06-11T05:45"), ("quarter", "1q", "2025-Q1")],
)
def test_a_table_is_divided_into_minutes_or_quarters(world, period, step, label):
    first = datetime(2025, 6, 7) if period == "15m" else datetime(2020, 1, 1)
    starts = pl.datetime_range(first, datetime(2025, 6, 11, 6), step, eager=True).to_list()[:-1]
    world.write("t.parquet", at=[at for at in starts for _ in range(40 if at == starts[-1] else 200)])
    orders(world, {"rows": {"type": "volume"}, "all": {"type": "watch"}}, period=period)
    result = world.run()[0]
    assert (result.period, result.state, round(result.expected)) == (label, "fail", 200)
    assert cli("why", "orders", "--period", label, "--as-of", world.now.isoformat(), "--json").json["period"] == label


def test_a_configured_check_is_replayed_and_nothing_is_stored(world):
    world.write_counts("t.parquet", [100] * 30 + [30] + [100] * 5)
    orders(world, {"rows": {"type": "volume"}, "floor": {"type": "volume", "min": 50, "learn": False}})
    for name in ("orders.rows", "orders.floor"):
        (found,) = cli("backtest", "--check", name, "--as-of", world.now.isoformat(), "--json").json["series"]
        assert (found["periods"], [alarm["timestamp"] for alarm in found["latest_alarms"]]) == (36, [str(day(-5))])
        assert "1 alarm in 36 periods" in cli("backtest", "--check", name, "--as-of", world.now.isoformat()).out
    assert "orders.rows" in cli("backtest", "--check", "orders.row").err
    assert "t.parquet" in cli("backtest", "--check", "orders.rows", "--as-of", str(day(1)), "--output", "t.parquet").err
    assert not world.incidents()


def test_the_history_before_the_first_run_has_a_band_and_no_state(world):
    world.write_counts("t.parquet", [100] * 30)
    orders(world, {"rows": {"type": "volume"}})
    world.run()
    with serving(world) as client:
        point = client.get("/api/v1/history?dataset=orders&check=rows").json()["points"][-5]
    assert point["state"] is None
    assert point["lower"] < point["value"] < point["upper"]


def test_a_large_file_is_shared_between_processes_and_gets_the_same_answers(world, monkeypatch):
    rows = [(name, day(-back), 1000 + 37 * back % 50) for name in "abc" for back in range(1, 40)]
    frame = pl.DataFrame([*rows, ("b", day(0), 300)], ["series", "timestamp", "value"], orient="row")
    frame.write_csv("series.csv")
    assert "1 alarm in" in cli("backtest", "series.csv", "--output", "alone.csv").out
    monkeypatch.setattr(replaying, "LARGE_FILE", 0)
    assert cli("backtest", "series.csv", "--output", "shared.csv").code == 0
    assert pl.read_csv("shared.csv").equals(pl.read_csv("alone.csv"))
