"""A verdict outlasts what does not matter, and answers its alert."""

import polars as pl
import pytest

from tests.support.events import changed, events, on
from tests.support.web import serving
from tests.support.world import cli, day, noon, pushed

TENFOLD = changed(events(24, last=2), "amount", pl.col("amount") * 10, on(0, 1, 2))
LATE_ROW = TENFOLD.filter(on()).head(1).with_columns(id=pl.lit(5, pl.Int64), email=pl.lit("person111111@example.com"))
OUTDATED = "has changed since it was accepted"


def accepted(world):
    checks = {"all": {"type": "watch"}, "total": {"type": "metric", "sql": "sum(amount)"}}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks}})
    TENFOLD.write_parquet("t.parquet")
    assert [result.state for result in world.run()] == ["fail", "fail"]
    cli("verdict", 1, 2, "new-normal")
    assert [result.state for result in world.next_day()] == ["pass", "pass"]


def page(world, number):
    with serving(world) as client:
        return client.get(f"/incidents/{number}").text


@pytest.mark.parametrize(
    "frame", [pl.concat([TENFOLD, LATE_ROW]), TENFOLD.with_columns(added=1)], ids=["row", "column"]
)
def test_a_new_normal_survives_a_late_row_and_a_new_column(world, frame):
    accepted(world)
    frame.write_parquet("t.parquet")
    assert [result.state for result in world.next_day()] == ["pass", "pass"]
    assert (len(world.incidents()), OUTDATED in page(world, 1)) == (2, False)


def test_a_new_normal_lapses_when_its_period_changes_materially_and_the_page_says_so(world):
    accepted(world)
    changed(TENFOLD, "amount", pl.col("amount") / 10, on(0)).write_parquet("t.parquet")
    assert [result.state for result in world.next_day()] == ["fail", "fail"]
    assert f"The data of {day(0)} {OUTDATED}" in page(world, 1)


def test_a_verdict_does_not_cover_a_fault_that_reaches_its_period_later(world):
    accepted(world)
    changed(TENFOLD, "email", None, on(0)).write_parquet("t.parquet")
    assert [result.state for result in world.run()] == ["pass", "pass"]
    assert "`email` is null" in world.incidents()[-1].message


def test_an_accepted_backfill_is_accepted_on_the_next_day_too(world):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"past": {"type": "restatement"}}}})
    world.write_counts("t.parquet", [10] * 20)
    world.run()
    world.write_counts("t.parquet", [15] * 5 + [10] * 16, last=1)
    assert world.next_day()[0].state == "fail"
    world.verdict(1, "new-normal")
    world.write_counts("t.parquet", [15] * 5 + [10] * 17, last=2)
    assert world.next_day()[0].state == "pass"
    world.write_counts("t.parquet", [15] * 4 + [10] * 19, last=3)
    assert world.next_day()[0].state == "fail"


def test_an_accepted_schema_stays_accepted_when_a_column_is_added_before_the_next_run(world):
    world.configure({"t": {"file": "t.parquet", "checks": {"columns": {"type": "schema"}}}})
    for columns in ("ab", "a"):
        world.write("t.parquet", **dict.fromkeys(columns, (noon(),)))
        world.run()
    world.verdict(1, "new-normal")
    world.write("t.parquet", a=[noon()], c=[1])
    assert world.result().state == "pass"


def test_a_verdict_ends_reminders_and_escalation_until_it_is_withdrawn(world):
    world.configure({"orders": pushed()}, {"remind_every": "1h", "escalate": {"after": "30m", "to": ["boss"]}})
    world.next_day(orders=0)
    world.verdict(1, "real")
    for _ in range(3):
        world.later("1h")
        world.settle()
    assert (world.told(), world.told("/boss")) == (["opened", "acknowledged"], [])
    world.verdict(1, None)
    world.settle()
    assert (world.told()[-1], world.told("/boss")) == ("reminder", ["opened"])


@pytest.mark.both_stores
@pytest.mark.parametrize(("is_answered", "after"), [(True, "acknowledged"), (False, "reminder")])
def test_reminders_that_queued_while_a_channel_was_down_are_dropped(world, is_answered, after):
    world.configure({"orders": pushed()}, {"remind_every": "1h"})
    world.next_day(orders=0)
    world.receiver.fault = lambda call: (503, "down", {})
    for _ in range(3):
        world.later("1h")
        world.settle()
    if is_answered:
        world.ack(1)
    world.receiver.fault = lambda call: None
    world.later("20m")
    world.settle()
    assert world.told() == ["opened", after]


def test_an_accepted_day_that_becomes_materially_worse_is_told_again(world):
    world.configure({"orders": pushed()})
    world.next_day(orders=20)
    world.verdict(1, "expected")
    world.next_day(orders=100)
    alerts = []
    for rows in (22, 18, 13):
        world.push("orders", rows, back=1)
        world.run()
        alerts.append(world.told().count("opened"))
    assert alerts == [1, 1, 2]


def test_undoing_a_new_normal_leaves_closed_the_incident_of_a_dataset_that_has_left_the_config(world):
    accepted(world)
    world.configure({"orders": pushed()})
    told = world.told("/chat")
    undone = world.verdict(1, None)
    world.settle()
    assert (undone.status, undone.closed_as, undone.verdict) == ("resolved", "rule_changed", None)
    assert (world.incidents(resolved_too=False), world.told("/chat")) == ([], told)
