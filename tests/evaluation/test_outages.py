"""A series that has stopped never turns green by itself."""

from datetime import date, timedelta
from itertools import groupby

import pytest

import ebbline
from tests.support.world import day, pushed


def states(values, start=date(2023, 1, 2), **options):
    days = [start + timedelta(days=offset) for offset in range(len(values))]
    return ebbline.backtest({"timestamp": days, "value": values}, **options)["state"].to_list()


@pytest.mark.parametrize("good_days", [100, 358])
def test_no_month_end_or_holiday_excuses_an_outage(good_days):
    assert set(states([900] * good_days + [0] * 500, holidays="US")[good_days:]) == {"fail"}


def test_an_outage_of_a_weekday_feed_does_not_close_its_weekdays_one_by_one():
    judged = states(([900] * 5 + [0] * 2) * 8 + [0] * 56)[56:]
    assert {state for offset, state in enumerate(judged) if offset % 7 < 5} == {"fail"}


def test_a_first_day_that_began_late_is_not_its_weekdays_level():
    assert "fail" not in states([30] + [400, 410, 390] * 10)


def learned(**settings):
    return {"checks": {"rows": {"type": "volume", "severity": "critical"}}, **settings}


def test_an_outage_that_outlasts_the_history_stays_open_until_rows_return(world):
    world.configure({"orders": pushed(**learned(history="21d"))})
    world.push("orders", *[900] * 21)
    world.run()
    seen = [world.next_day(orders=0)[0].state for _ in range(48)]
    # Once every day with rows has left the history, there is nothing to judge by.
    assert [state for state, _ in groupby(seen)] == ["fail", "unknown"]
    assert seen.count("fail") >= 14
    assert [incident.status for incident in world.incidents()] == ["open"]
    for _ in range(8):
        world.next_day(orders=900)
    assert [kind for kind, _ in world.receiver.events()] == ["alert.opened", "alert.resolved"]


def test_a_table_that_ended_long_ago_is_not_green_today(world):
    world.write_counts("t.parquet", [50] * 20)
    world.configure({"t": learned(file="t.parquet", time="at", history="21d")})
    assert world.result().state == "pass"
    world.later("200d")
    assert [world.next_day()[0].state for _ in range(2)] == ["unknown"] * 2


def test_an_empty_weekend_is_no_recovery(world):
    world.configure({"orders": pushed(**learned())})
    world.push("orders", *[900 * (day(offset).weekday() < 5) for offset in range(-34, 1)])
    world.run()
    seen = [world.next_day(orders=rows)[0].state for rows in (900, 900, 0, 0, 0, 0)]
    assert seen[2:] == ["fail", "pass", "pass", "fail"]
    assert [incident.status for incident in world.incidents()] == ["open"]
