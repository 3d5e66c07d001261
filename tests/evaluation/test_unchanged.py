"""A table that is proven unchanged is not scanned, and its results stay true."""

import os
from contextlib import ExitStack

import polars as pl
import pytest

from ebbline import Monitor
from ebbline.sources.engines import versions
from ebbline.store import tables as t
from tests.support.engines import place
from tests.support.world import MORNING, noon

FRAME = pl.DataFrame({"at": [noon(-1), noon()], "x": [1, 2]})


@pytest.fixture(autouse=True)
def files_settle_at_once(monkeypatch):
    monkeypatch.setattr(versions, "SETTLES", 0)


def scans(world):
    with world.store.read() as db:
        return len(t.scans.find(db))


def checks():
    fresh = {"type": "freshness", "column": "at", "max_age": "19h"}
    return {"rows": {"type": "volume", "min": 1}, "x": {"type": "not_null", "column": "x"}, "fresh": fresh}


@pytest.mark.parametrize("engine", ["csv", "parquet", "sqlite", "duckdb"])
def test_an_unchanged_table_is_not_scanned_and_still_grows_stale(world, engine):
    origins, sources = place(engine, {"t": FRAME}, world.folder, ExitStack())
    world.configure({"t": origins["t"] | {"time": "at", "checks": checks()}}, sources=sources)
    first, before = world.run(), scans(world)
    assert world.run() == first
    world.later("2h")
    assert ([result.state for result in world.run()], scans(world)) == (["pass", "pass", "fail"], before)


def test_a_table_with_no_time_is_not_scanned_on_a_new_day_either(world):
    FRAME.write_parquet("t.parquet")
    world.configure({"t": {"file": "t.parquet", "checks": {"all": {"type": "watch"}, "rows": {"type": "volume"}}}})
    world.run()
    before = scans(world)
    for _ in range(14):
        results = world.next_day()
    assert ([(r.state, r.period) for r in results], scans(world)) == ([("pass", "2025-06-25")] * 2, before)


def test_a_file_that_keeps_its_size_and_its_time_is_read_again(world):
    world.configure({"t": {"file": "t.csv", "checks": {"x": {"type": "valid", "column": "x", "max": 5}}}})
    for value, state in ((1, "pass"), (9, "fail")):
        (world.folder / "t.csv").write_text(f"x,y\n{value},1\n")
        os.utime("t.csv", (0, 0))
        assert world.result().state == state


def test_a_rule_that_reads_the_clock_or_another_table_is_measured_every_time(world):
    FRAME.write_parquet("t.parquet")
    world.configure(
        {"t": {"file": "t.parquet", "checks": {"x": {"type": "volume", "min": 1, "where": '"at" < now()'}}}}
    )
    world.run()
    world.run()
    assert scans(world) == 2


def test_an_update_in_postgresql_is_seen_whatever_its_counters_say(world, warehouse):
    warehouse.events("shop.t", columns=", 1 AS x, at")
    warehouse.configure({"t": {"source": "warehouse", "table": "shop.t", "time": "at", "checks": checks()}})
    assert world.run() == world.run()
    warehouse.sql("UPDATE shop.t SET x = NULL; SELECT pg_stat_reset()")
    assert warehouse.failing().keys() == {("t", "x")}


def test_the_services_beat_leaves_a_whole_table_that_passes_to_the_next_period(world):
    own = {"x": {"type": "not_null", "column": "x", "scope": "table"}}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": own}})
    world.write("t.parquet", at=[noon(-9)], x=[1])
    world.tick()
    world.write("t.parquet", at=[noon(-9)], x=[None])
    world.later("20m")
    world.tick()
    assert (world.incidents(), world.result().state) == ([], "fail")


def test_a_notebook_gives_a_dict_and_gets_frames(world):
    world.write_counts("t.parquet", [100] * 20 + [1])
    rows = {"rows": {"type": "volume", "reason": "It matters."}}
    config = {
        "owners": ["me"],
        "datasets": {"t": {"file": world.folder / "t.parquet", "time": "at", "owner": "me", "checks": rows}},
    }
    with Monitor(config, clock=lambda: MORNING) as monitor:
        assert monitor.incidents().is_empty()
        monitor.run()
        assert monitor.incidents().select("check", "value").rows() == [("rows", 1)]
        history = monitor.history("t", "rows")
    assert history["value"].to_list() == [100] * 20 + [1]
    assert history.tail(1).select("period", "state").rows() == [("2025-06-10", "fail")]
