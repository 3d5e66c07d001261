"""A failure is folded only under a cause that could have made it, and whatever stays bad is told in the end."""

import polars as pl
import pytest

from ebbline.alerting.incidents.slack_clicks import take_click
from tests.support.events import changed, events, on
from tests.support.web import serving
from tests.support.world import cli, day, pushed

COUNT = {"rows": {"type": "volume", "severity": "critical"}}


def family(world, **team):
    child = pushed(checks={"rows": dict(COUNT["rows"])}, upstream="orders", owner="marts")
    world.configure(
        {"orders": pushed(checks={"rows": dict(COUNT["rows"])}), "mart": child},
        team,
        owners={"marts": {"critical": ["boss"]}},
    )
    for name in ("orders", "mart"):
        world.push(name, *[1000] * 28)
    world.run()


def test_one_null_upstream_does_not_hide_an_empty_view(world, warehouse):
    warehouse.events("shop.orders")
    warehouse.sql("CREATE VIEW shop.recent AS SELECT * FROM shop.orders WHERE created_at < '2025-06-12'")
    warehouse.discover()
    world.run()

    def load(offset):
        shift = f"id + {offset * 1000}, created_at + INTERVAL '{offset} day', country, amount"
        warehouse.sql(f"INSERT INTO shop.orders SELECT {shift} FROM shop.orders WHERE created_at::date = '{day(0)}'")
        return world.next_day()

    warehouse.sql("UPDATE shop.orders SET country = NULL WHERE id = 89500")
    world.run()
    assert [each["dataset"] for each in world.said("opened")] == ["orders"]
    cli("ack", *(each.id for each in world.incidents() if each.dataset == "orders"))
    load(1)
    load(2)
    assert "rows" in [
        item["check"] for each in world.said() if each["dataset"] == "recent" for item in each["incidents"]
    ]


def test_a_change_of_unit_is_told_although_the_parent_has_a_flaw(world):
    checks = {"all": {"type": "watch", "severity": "critical"}}
    total = {"revenue": {"type": "metric", "sql": "sum(amount)", "severity": "critical"}}
    world.configure(
        {
            "orders": {"file": "orders.parquet", "time": "at", "checks": checks},
            "mart": {"file": "mart.parquet", "time": "at", "upstream": "orders", "checks": total},
        }
    )
    changed(events(), "screen", None, on() & (pl.col("id") % 3 == 0)).write_parquet("orders.parquet")
    changed(events(), "amount", pl.col("amount") * 98, on()).write_parquet("mart.parquet")
    world.run()
    assert [each["dataset"] for each in world.said("opened")] == ["orders", "mart"]


def test_a_folded_child_that_gets_much_worse_is_told(world):
    family(world)
    world.next_day(orders=700, mart=700)
    world.next_day(orders=700, mart=700)
    assert world.told("/boss") == []
    world.next_day(orders=700, mart=100)
    assert world.told("/boss") == ["opened"]


@pytest.mark.both_stores
def test_the_childs_owner_hears_of_a_day_that_stays_empty_after_the_parents_repair(world):
    family(world)
    world.next_day(orders=0, mart=0)
    world.push("orders", 1000)
    world.next_day(orders=1000, mart=1000)
    recovery = next(each for each in world.said("resolved") if each["dataset"] == "orders")
    childs = [each for each in world.said() if each["dataset"] == "mart"]
    assert f"mart ({day(1)})" in recovery["facts"]["Still bad downstream"]
    assert world.told("/boss") == ["opened", "resolved"]
    assert all(each["incidents"][0]["unrepaired"] == [str(day(1))] for each in childs)


def test_a_child_waits_while_its_parents_day_is_bad_too_and_is_told_after_that_repair(world):
    family(world)
    world.next_day(orders=0, mart=0)
    for _ in range(3):
        world.next_day(orders=1000, mart=1000)
    assert world.told("/boss") == []
    world.push("orders", 1000, back=3)
    world.run()
    world.run()
    assert world.told("/boss") == ["opened", "resolved"]


def test_a_child_that_is_repaired_with_its_parent_is_never_told(world):
    family(world)
    world.next_day(orders=0, mart=0)
    world.next_day(orders=1000, mart=1000)
    for name in ("orders", "mart"):
        world.push(name, 1000, back=1)
    world.run()
    assert world.told("/boss") == []


def test_a_cause_that_was_found_right_explains_nothing_more(world):
    family(world)
    world.next_day(orders=500, mart=500)
    cli("verdict", 1, "expected")
    world.run()
    assert world.told("/boss") == []
    world.next_day(orders=500, mart=500)
    assert world.told("/boss") == ["opened"]


@pytest.mark.parametrize("way", ["command", "slack", "api"])
def test_an_answer_covers_what_is_folded(world, way):
    family(world)
    world.next_day(orders=3000, mart=3000)
    if way == "command":
        assert "1 incident downstream" in cli("verdict", 1, "new-normal").out
    elif way == "slack":
        action = {"action_id": "new-normal", "value": world.said()[0]["alert"]}
        take_click(world.context, {"type": "block_actions", "user": {"id": "U1"}, "actions": [action]})
    else:
        with serving(world) as client:
            assert client.post("/api/v1/incidents/1/verdict", json={"verdict": "new-normal"}).json()["id"] == 1
    assert [each.state for each in world.next_day(orders=3000, mart=3000)] == ["pass", "pass"]
    assert ([each.closed_as for each in world.incidents()], world.told("/boss")) == (["new_normal"] * 2, [])


def test_a_verdict_on_the_cause_does_not_answer_a_child_that_comes_to_page(world):
    family(world, remind_every="1h")
    world.next_day(orders=0, mart=0)
    cli("verdict", 1, "real")
    world.next_day(orders=1000, mart=0)
    world.settle()
    assert world.told("/boss") == ["opened"]


def test_a_hold_upstream_explains_no_loss_in_a_child_that_had_the_rows(world):
    checks = {"rows": {"type": "volume", "by": "shop", "min": 50, "max": 200, "severity": "critical"}}
    world.configure({"raw": pushed(checks=checks), "child": pushed(checks=checks, upstream=["raw"])})
    for name in ("raw", "child"):
        world.push(name, 900, shop="a")
        world.push(name, 100, shop="b")
    world.run()
    assert not world.gate("load-1", dataset="raw").published
    world.push("child", 0, shop="b")
    world.run()
    assert [each["dataset"] for each in world.said("opened")] == ["raw", "child"]
