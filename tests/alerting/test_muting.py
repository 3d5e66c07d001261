"""An open incident mutes only more of the same, and a silence only delays."""

import json
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import ebbline
from ebbline.alerting.incidents import silences
from ebbline.service.config_versions import Publisher
from tests.support.events import changed, events, on
from tests.support.world import MORNING, cli, day, pushed

PADDED = pl.col("screen") + " "
CENTS = pl.col("amount") * 100


def watch(world, frame):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"all": {"type": "watch"}}}})
    frame.write_parquet("t.parquet")
    world.run()


def alerts(world):
    return [each for each in world.said() if each["event"] in ("opened", "raised")]


def test_a_second_fault_is_told_though_nobody_answered_the_first(world):
    frame = changed(events(30, last=8), "screen", PADDED, on(*range(9)))
    watch(world, changed(frame, "amount", CENTS, on(1, 2, 7)))
    counts = []
    for _ in range(8):
        world.next_day()
        counts.append(len(alerts(world)))
    assert counts == [2, 2, 2, 2, 2, 2, 3, 3]
    assert ["`amount`" in each["summary"] for each in alerts(world)] == [False, True, True]


def test_nulls_in_another_column_of_one_check_are_told(world):
    frame = changed(events(3, last=2), "country", None, on(0, 1) & (pl.col("id") % 5 == 0))
    changed(frame, "amount", None, on(2) & (pl.col("id") % 5 == 0)).write_parquet("t.parquet")
    check = {"type": "not_null", "columns": ["amount", "country"]}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"filled": check}}})
    world.run()
    world.next_day()
    assert len(alerts(world)) == 1
    world.next_day()
    assert [" in amount." in each["summary"] for each in alerts(world)] == [False, True]


def test_a_catch_up_tells_of_each_different_fault(world):
    frame = changed(events(25, last=3), "screen", PADDED, on(1, 2, 3))
    watch(world, changed(changed(frame, "amount", CENTS, on(2)), "country", None, on(3)))
    world.later("3d")
    world.run()
    (alert,) = alerts(world)
    assert all(f"`{column}`" in json.dumps(alert) for column in ("screen", "amount", "country"))


def test_a_whole_table_check_that_gets_far_worse_within_a_period_is_told_again(world):
    check = {"type": "not_null", "column": "amount", "scope": "table"}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"filled": check}}})
    for nulls in (10, 12, 500):
        changed(events(3), "amount", None, pl.col("id") < 10**6 + nulls).write_parquet("t.parquet")
        world.run()
    assert world.told("/chat") == ["opened", "raised"]


def test_a_day_that_is_loaded_again_with_other_values_and_the_same_counts_is_judged_again(world):
    watch(world, frame := events(22, last=1))
    world.next_day()
    changed(frame, "country", "XX", on(0) & (pl.col("country") == "NL")).write_parquet("t.parquet")
    world.run()
    (alert,) = alerts(world)
    assert (alert["snapshot"], "`XX`" in alert["summary"]) == (f"{day(0)}@2", True)


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_day_that_failed_in_a_maintenance_window_is_told_after_it_unless_repaired(world, is_repaired):
    window = {"author": "ops", "reason": "Vacuum.", "start": "05:00", "duration": "2h", "until": "2026-01-01"}
    world.configure({"orders": pushed()}, maintenance=[window])
    world.next_day(orders=0)
    if is_repaired:
        world.push("orders", 100)
    world.next_day(orders=100)
    assert world.told() == []
    world.later("2h")
    world.settle()
    assert world.told() == ([] if is_repaired else ["opened", "resolved"])
    assert all(str(day(1)) in each["facts"]["Still bad"] for each in world.said())


def test_a_failure_that_turns_critical_under_a_silence_pages_afterwards_if_its_day_stays_bad(world):
    world.configure({"orders": pushed()})
    world.next_day(orders=70)
    silences.add(world.context, [{}], world.now, world.now + timedelta(days=2, hours=1), "ops", "Moving.")
    world.next_day(orders=0)
    world.next_day(orders=100)
    world.later("2h")
    world.settle()
    assert (world.told("/chat"), world.told()) == (["opened", "resolved"], ["opened", "resolved"])


@pytest.mark.parametrize("is_run", [True, False])
def test_a_day_that_a_gate_held_under_a_silence_is_told_afterwards_though_the_next_was_published(world, is_run):
    world.configure({"orders": pushed()})
    silences.add(world.context, [{}], world.now, world.now + timedelta(days=2, hours=1), "ops", "Moving.")
    for number, rows in enumerate([7, 100], 1):
        world.later("1d")
        world.push("orders", rows)
        if is_run:
            world.run()
        world.gate(f"load-{number}")
    world.later("2h")
    world.settle()
    (alert,) = alerts(world)
    assert ("is 7" in alert["summary"], str(day(1)) in alert["facts"]["Still bad"]) == (True, True)


def test_a_muted_fault_is_told_though_its_first_day_was_repaired_and_another_fault_followed(world):
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 50, "max": 200}})})
    world.next_day(orders=900)
    silences.add(world.context, [{}], world.now, world.now + timedelta(days=4, hours=1), "ops", "Moving.")
    world.next_day(orders=7)
    world.next_day(orders=8)
    world.push("orders", 100, back=1)
    world.next_day(orders=900)
    world.next_day(orders=900)
    world.later("2h")
    world.settle()
    assert "is 8" in json.dumps(alerts(world)[-1])


def test_a_fault_that_ended_while_a_gate_kept_its_incident_open_is_told_when_it_returns(world):
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 50, "max": 200}})})
    world.next_day(orders=7)
    world.gate("load-1")
    for rows in (100, 100, 900, 8):
        world.next_day(orders=rows)
    assert "is 8" in alerts(world)[-1]["summary"]


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_day_that_never_came_in_a_maintenance_window_is_told_after_it_unless_filled(world, is_filled):
    window = {"author": "ops", "reason": "Vacuum.", "start": "05:00", "duration": "2h", "until": "2026-01-01"}
    world.configure({"orders": pushed()}, maintenance=[window])
    world.next_day(orders=100)
    assert [result.reason_code for result in world.next_day()] == ["push_missing"]
    if is_filled:
        world.push("orders", 100)
    world.next_day(orders=100)
    world.later("2h")
    world.settle()
    assert world.told() == ([] if is_filled else ["opened", "resolved"])
    assert all(str(day(2)) in each["facts"]["Still bad"] for each in world.said())


def two_configs(world):
    world.configure({"orders": pushed()})
    world.push("orders", 0)
    assert cli("run", "--as-of", MORNING.isoformat()).code == 2
    Path("other.yml").write_text(Path("ebbline.yml").read_text().replace("orders", "visits"))


@pytest.mark.both_stores
def test_another_config_is_refused_the_store_until_it_is_adopted(world):
    two_configs(world)
    refused = cli("run", "--config", "other.yml")
    assert (refused.code, "belongs to another config" in refused.err) == (1, True)
    with pytest.raises(ebbline.EbblineError, match="another config"):
        ebbline.Monitor({"datasets": {"notebook": {"pushed": True}}})
    assert [each.resolved_at for each in world.incidents()] == [None]
    assert (cli("db", "adopt", "--config", "other.yml").code, cli("status", "--config", "other.yml").code) == (0, 0)
    assert cli("status").code == 1


def test_a_running_service_does_not_publish_another_config_either(world):
    two_configs(world)
    Publisher(Path("ebbline.yml"), world.store).refresh(world.now)
    assert list(Publisher(Path("other.yml"), world.store).refresh(world.now).datasets) == ["orders"]


def test_a_config_keeps_its_store_when_it_is_renamed_or_named_by_its_folder(world):
    two_configs(world)
    Path("other.yml").unlink()
    assert cli("status", "--config", ".").code == 0
    Path("ebbline.yml").rename("shop.yml")
    assert cli("status", "--config", "shop.yml", "--json").json["open_incidents"] == 1


def test_a_renamed_pushed_check_says_how_to_carry_its_history_over(world):
    def configure(name, **keys):
        world.configure({"shop": pushed(checks={name: {"type": "metric", "severity": "critical", **keys}})})

    configure("revenue")
    world.push("shop", *[50_000] * 28)
    world.run()
    configure("net_revenue")
    (result,) = world.next_day(shop=0)
    assert (result.reason_code, "`renamed_from: revenue`" in result.message) == ("learning", True)
    configure("net_revenue", renamed_from="revenue")
    assert ((result := world.result()).state, round(result.expected), world.told()) == ("fail", 50_000, ["opened"])
