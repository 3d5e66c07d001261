"""A gate knows what Ebbline knows: a failing parent, the warnings where nothing is critical, and each period."""

from pathlib import Path

import duckdb
import polars as pl
import pytest

from tests.evaluation.gates.test_gates import is_held_as_failing
from tests.support.events import changed, events, on
from tests.support.world import cli, day, pushed

GOOD = events(30, rows=200)
CHECKS = {
    "rows": {"type": "volume", "severity": "critical"},
    "all": {"type": "watch", "severity": "critical"},
    "once": {"type": "unique", "columns": ["id"], "severity": "critical"},
    "filled": {"type": "not_null", "column": "amount", "severity": "critical"},
}


def family(world, parent, **child):
    world.configure({"raw": parent, "staged": pushed(upstream="raw"), "orders": pushed(upstream="staged", **child)})
    for name in ("staged", "orders"):
        world.push(name, 100, 100)


@pytest.mark.both_stores
def test_a_parents_critical_failure_holds_that_period_until_it_is_repaired(world):
    family(world, pushed())
    world.push("raw", 100, 0)
    world.run()
    assert world.gate("earlier", period=str(day(-1))).quality == "good"
    held = world.gate("s1")
    assert (held.decision, held.quality, "raw.rows fails" in held.notes[0]) == ("hold", "failing", True)
    assert cli("explain", held.id, "--json").json["replayed_decision"] == "hold"
    world.next_day(raw=100, staged=100, orders=100)
    assert is_held_as_failing(world.gate("s2", period=str(day(0))))
    world.push("raw", 100, back=1)
    world.run()
    assert world.gate("s3", period=str(day(0))).quality == "good"


def test_a_parents_warning_is_passed_on_and_an_accepted_failure_is_not(world):
    family(world, pushed())
    world.push("raw", 70)
    world.run()
    assert ((first := world.gate("s1")).decision, first.quality) == ("publish", "warning")
    world.verdict(1, "expected")
    assert world.gate("s2").quality == "good"


def test_a_consumer_that_is_only_ever_warned_is_not_held_by_a_parent(world):
    family(world, pushed(), severity={"finance": "critical", "dashboard": "warn"}, consumers=["finance", "dashboard"])
    world.push("raw", 0)
    world.run()
    assert [world.gate("s1", name).quality for name in ("finance", "dashboard")] == ["failing", "warning"]


@pytest.mark.parametrize(("factor", "code"), [(1, 0), (100, 2)])
def test_a_gate_with_only_the_standard_checks_holds_on_a_warning(world, factor, code):
    GOOD.filter(~on()).write_parquet("orders.parquet")
    GOOD.filter(on()).with_columns(pl.col("amount") * factor).write_parquet("new.parquet")
    world.configure({"orders": {"file": "orders.parquet", "time": "at", "use": ["standard"], "checks": {}}})
    decided = cli("gate", "orders", "--snapshot", "s1", "--file", "new.parquet", "--as-of", world.now.isoformat())
    assert decided.code == code
    explained = cli("explain", "gate-1", "--json").json
    assert (explained["replayed_decision"], explained["quality"]) == (
        ("hold", "failing") if code else ("publish", "good")
    )


def test_a_check_that_is_still_learning_does_not_hold_such_a_gate(world):
    world.configure({"orders": pushed(checks={"rows": {"type": "volume"}})})
    world.push("orders", 100)
    assert ((decided := world.gate("s1")).decision, decided.quality) == ("publish", "unknown")


def offer_copy(world, name, frame, own=GOOD):
    with duckdb.connect("shop.duckdb") as db:
        for table, rows in (("orders", own), ("staged", frame)):
            rows.write_parquet("rows.parquet")
            db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM 'rows.parquet'")
    orders = {"source": "shop", "table": "orders", "time": "at", "checks": {n: dict(c) for n, c in CHECKS.items()}}
    world.configure({"orders": orders}, sources={"shop": {"url": "duckdb:///shop.duckdb"}})
    return world.gate(name, table="staged")


@pytest.mark.parametrize("has_run", [False, True])
def test_an_identical_copy_is_judged_period_by_period(world, has_run):
    if has_run:
        offer_copy(world, "s0", GOOD)
        world.run()
    decided = offer_copy(world, "s1", GOOD)
    assert (decided.quality, decided.period, world.incidents()) == ("good", str(day(0)), [])


def test_a_copy_of_a_live_table_is_judged_up_to_the_period_that_has_ended(world):
    live = pl.concat(
        [
            GOOD,
            events(1, 20, last=1).with_columns(pl.col("id") + 10**6, at=pl.lit(world.now).dt.replace_time_zone(None)),
        ]
    )
    assert ((decided := offer_copy(world, "s1", live, live)).quality, decided.period) == ("good", str(day(0)))
    assert is_held_as_failing(offer_copy(world, "s2", changed(live, "amount", None, on(1)), live))


@pytest.mark.parametrize(
    "spoilt",
    [GOOD.filter(~on(-9)), changed(GOOD, "amount", pl.col("amount") * 100, on(-9))],
    ids=["a day is gone", "a day in cents"],
)
def test_one_bad_day_holds_a_copy_and_teaches_nothing(world, spoilt):
    held = offer_copy(world, "s1", spoilt)
    assert (held.decision, {r.period for r in held.results if r.state == "fail"}) == ("hold", {str(day(-9))})
    assert str(day(-9)) in world.said("opened")[0]["summary"]
    assert offer_copy(world, "s2", GOOD).quality == "good"
    assert all(each.resolved_at for each in world.incidents())
    assert {result.state for result in world.run()} == {"pass"}


def test_a_day_that_someone_accepted_does_not_hold_the_next_copy(world):
    stormy = GOOD.filter(~(on(-3) & (pl.col("id") % 2 == 0)))
    assert is_held_as_failing(offer_copy(world, "s1", stormy, stormy))
    cli("verdict", *(each.id for each in world.incidents()), "expected")
    assert offer_copy(world, "s2", stormy, stormy).published


def test_a_few_late_rows_are_judged_with_their_period_and_yesterdays_file_is_not_todays(world):
    GOOD.filter(~on()).write_parquet("orders.parquet")
    world.configure({"orders": {"file": "orders.parquet", "time": "at", "checks": {"rows": dict(CHECKS["rows"])}}})
    GOOD.filter(on(-1)).write_parquet("old.parquet")
    assert is_held_as_failing(world.gate("s1", file=Path("old.parquet"), period=str(day(0))))
    GOOD.tail(205).write_parquet("new.parquet")
    assert [(r.value, r.state) for r in world.gate("s2", file=Path("new.parquet")).results] == [(205, "pass")]


def test_a_one_off_upstream_does_not_vouch_for_the_days_after_it(world):
    family(world, pushed())
    world.push("raw", 10)
    world.run()
    world.verdict(1, "expected")
    assert world.gate("s1").published
    world.next_day(raw=10, staged=100, orders=100)
    assert is_held_as_failing(world.gate("s2"))
    world.verdict(1, "expected")
    assert world.gate("s3").published


def test_a_gate_whose_standard_checks_cannot_be_chosen_does_not_say_good(world):
    GOOD.filter(on()).write_parquet("new.parquet")
    world.configure({"orders": {"file": "none.parquet", "time": "at", "use": ["standard"], "checks": {}}})
    assert world.gate("s1", file=Path("new.parquet")).quality == "unknown"
