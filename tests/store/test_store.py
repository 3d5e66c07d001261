"""Leases, locks and retention."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from ebbline.service import work as working
from ebbline.service.retention import prune
from ebbline.store import jobs, tables
from ebbline.store.connection import Store
from ebbline.store.locks import JOBS, dataset_lock
from tests.support.world import cli, noon, pushed


def claim(world, **caps):
    with world.store.write() as db:
        return jobs.claim(db, world.now, timedelta(seconds=60), caps)


def request(world, **sources):
    with world.store.write() as db:
        jobs.request(db, sources, None, world.now)


@pytest.mark.both_stores
def test_a_claim_that_outlived_its_lease_is_refused(world):
    request(world, orders=None)
    (stale,) = claim(world)
    assert claim(world) == []
    world.later("61s")
    (fresh,) = claim(world)
    with world.store.write() as db:
        assert [bool(jobs.finish(db, [job], world.now)) for job in (stale, fresh, fresh)] == [False, True, False]


def test_a_source_takes_only_so_many_queries_at_once(world):
    request(world, a="warehouse", b="warehouse", c="warehouse", d="other")
    assert [[job.dataset for job in claim(world, warehouse=2)] for _ in range(4)] == [["a"], ["b"], ["d"], []]


def test_work_that_dies_every_time_becomes_unknown_and_is_routed(world):
    world.configure({"orders": pushed()})
    world.push("orders", 100)
    request(world, orders=None)
    for _ in range(working.MAX_ATTEMPTS):
        assert claim(world)
        world.later("61s")
    assert world.result().reason_code == "evaluation_died"
    assert world.receiver.events() == [("alert.opened", "orders")]
    assert world.result().state == "pass"


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
def test_a_writer_frozen_in_its_transaction_does_not_stop_the_others(world):
    other = Store(world.store.url, timedelta(seconds=1))
    with pytest.raises(Exception, match="cannot be used"), world.store.write(JOBS) as frozen:
        with other.write() as db:
            jobs.request(db, {"orders": None}, None, world.now)
        frozen.execute(tables.jobs.sql.delete())
    other.close()
    assert len(claim(world)) == 1


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
def test_a_writer_of_one_dataset_holds_up_neither_the_results_nor_the_alerts_of_another(world):
    world.configure({"busy": pushed(), "free": pushed()})
    for name in ("busy", "free"):
        world.push(name, 0)
    request(world, busy=None)
    working.work(world.context)
    with world.store.write(dataset_lock("busy")):
        world.judge("free")
        assert world.receiver.events() == [("alert.opened", "free")]
    world.settle()
    assert world.receiver.events()[1:] == [("alert.opened", "busy")]


@pytest.mark.both_stores
def test_retention_bounds_the_store_and_keeps_what_is_still_needed(world):
    objective = {"default": {"objective": {"target": "90%", "within": "7h", "window": "20d"}}}
    gated = {"file": "absent.parquet", "checks": {"rows": {"type": "volume", "min": 1}}}
    learned = pushed(checks={"rows": {"type": "volume", "severity": "critical"}}, history="21d", consumers=objective)
    world.configure({"feed": learned, "orders": gated}, service={"retention": "5d"})
    for number in range(3):
        location = Path(world.gate(f"s{number}", file=world.write("c.parquet", at=[noon(number)])).location)
        os.utime(location.parent, (0, 0))
    world.push("feed", *[100] * 20)
    for values in ([], [0], [100] * 20, [100] * 20):
        world.later(f"{len(values)}d")
        world.push("feed", *values)
        world.run("feed")
    world.verdict(1, "real")

    def readings():
        commands = (["report", "noise"], ["report", "slo", "--as-of", world.now.isoformat()], ["explain", "gate-1"])
        return [cli(*command, "--json").json for command in commands], world.result("feed").expected

    before, removed = readings(), prune(world.store, world.context.config, world.now)
    assert removed.keys() >= {"results", "snapshots", "observations", "pushes", "jobs", "deliveries"}
    assert readings() == before
    assert (removed["snapshot files"], cli("rollback", "orders", "--reason", "A test.").code) == (1, 0)
    with world.store.read() as db:
        assert db.execute(sa.select(sa.func.count()).select_from(tables.results.sql)).scalar() < 15


@pytest.mark.both_stores
def test_any_text_in_the_data_can_be_stored(world):
    world.write("t.parquet", name=["a\0b", "\\u0000", "ünï 🙂"], amount=[-1] * 3)
    check = {"type": "valid", "column": "amount", "min": 0, "by": "name", "show_rows": 3}
    world.configure({"t": {"file": "t.parquet", "checks": {"c": check}}})
    assert {(result.slice["name"], result.state) for result in world.run()} == {
        (name, "fail") for name in ("a\0b", "\\u0000", "ünï 🙂")
    }
    assert len(world.receiver.bodies()) == 1
