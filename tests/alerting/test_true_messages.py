"""A message is true when it is sent, and a recovery names the periods that stay bad."""

import sqlite3
from contextlib import closing

import pytest

from ebbline.app.onboarding.demo import Demo
from tests.support.web import serving
from tests.support.world import MORNING, cli, noon

MEAN = {"type": "metric", "sql": "avg(amount)", "max": 100, "severity": "critical"}


def load(world, amounts):
    """By day. None is a day with no rows."""
    days = {day: amount for day, amount in amounts.items() if amount is not None}
    world.write("t.parquet", at=[noon(day) for day in days], amount=list(days.values()))
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"mean": dict(MEAN)}}})


def left_bad(world):
    load(world, amounts := dict.fromkeys(range(-5, 12), 10) | {0: 1000})
    world.run()
    world.next_day()
    return amounts


def summary(world):
    return world.receiver.bodies()[-1]["data"]["summary"]


@pytest.mark.both_stores
@pytest.mark.parametrize("days_later", [0, 8])
def test_a_day_that_stays_bad_is_named_until_it_is_repaired(world, days_later):
    amounts = left_bad(world)
    assert summary(world) == "t: mean closed (recovered); still bad: 2025-06-10"
    for _ in range(days_later):
        world.next_day()
    assert world.incidents()[0].unrepaired == ["2025-06-10"]
    assert "Still bad: 2025-06-10 of t.mean" in cli("status").out
    assert cli("status", "--json").json["unrepaired_checks"][0]["periods"] == ["2025-06-10"]
    with serving(world) as client:
        assert "Still bad: 2025-06-10" in client.get("/dataset?name=t").text
    load(world, amounts | {0: 10})
    world.run()
    assert (world.incidents()[0].unrepaired, world.told()) == ([], ["opened", "resolved"])
    assert "Still bad" not in cli("status").out


def test_a_verdict_that_accepts_a_day_takes_it_off_the_list(world):
    left_bad(world)
    listed = [world.verdict(1, verdict).unrepaired for verdict in ("real", "expected", None)]
    assert listed == [["2025-06-10"], [], ["2025-06-10"]]


@pytest.mark.parametrize(("steps", "alerts"), [([1001], 1), ([10, 1000], 2), ([5000], 2)])
def test_a_bad_day_alerts_again_only_when_it_breaks_anew_or_gets_worse(world, steps, alerts):
    amounts = left_bad(world)
    for amount in steps:
        load(world, amounts | {0: amount})
        world.run()
    assert world.told().count("opened") == alerts


def test_the_message_quotes_the_result_that_fails(world):
    load(world, amounts := {-2: 10, -1: 10, 0: None})
    world.run()
    load(world, amounts | {-1: 1000})
    world.run()
    world.run()
    assert summary(world) == "t: mean fails on 2025-06-09@2. avg(amount) is 1,000; expected at most 100."
    assert world.incidents()[0].message == "avg(amount) is 1,000; expected at most 100."
    load(world, amounts)
    world.run()
    assert [(i.state, i.message) for i in world.incidents(False)] == [("unknown", "There are no rows to check.")]


def test_the_service_rechecks_an_earlier_day_that_fails(world):
    load(world, amounts := dict.fromkeys(range(-5, 2), 10))
    world.tick()
    load(world, amounts | {0: 1000})
    world.later("1d")
    world.tick()
    load(world, amounts)
    world.later("15m")
    world.tick()
    assert world.told() == ["opened", "resolved"]


@pytest.mark.slow
def test_once_the_data_passes_a_page_says_that_only_the_gate_remains(world, tmp_path_factory):
    demo = Demo(folder := tmp_path_factory.mktemp("demo"), MORNING)
    list(demo.story())
    with closing(sqlite3.connect(folder / "shop.db", isolation_level=None)) as demo.shop.db:
        demo.shop.db.execute("DELETE FROM raw_orders WHERE created_at >= ?", [str(demo.last_day)])
        demo.shop.db.execute("DELETE FROM visits WHERE day = ?", [str(demo.last_day)])
        demo.shop.trade(demo.last_day)
    world.context = demo.context
    for _ in range(3):
        demo.now = demo.now.replace(hour=demo.now.hour + 1)
        world.tick()
    page = (folder / "pager.log").read_text().split("--- ")[-1].splitlines()[1]
    assert "orders: rows waits for its gate for finance" in page
    assert "The data passes now." in page
    demo.context.store.close()
