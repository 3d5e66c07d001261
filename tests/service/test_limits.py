"""Nothing waits for ever, and one fault stays one."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ebbline.alerting.alerts import delivery
from ebbline.service import health
from ebbline.service import work as working
from ebbline.service.scheduler import Scheduler
from ebbline.store import jobs
from tests.support.servers import eventually, require
from tests.support.stalls import drip, listening, say_nothing, silent_after_a_query
from tests.support.world import cli, noon, pushed


def behind(world, url, timeout, **sections):
    stuck = {"source": "w", "query": "select 1 as id", "checks": {"rows": {"type": "volume", "min": 1}}}
    world.configure({"stuck": stuck, "orders": pushed()}, sources={"w": {"url": url, "timeout": timeout}}, **sections)


def test_a_source_that_goes_silent_is_unknown_at_its_limit(world):
    with silent_after_a_query(require("postgres")) as url:
        behind(world, url, "200ms")
        stuck, _ = cli("run", "--json").json["results"]
    assert (stuck["state"], "no answer within the time limit" in stuck["message"]) == ("unknown", True)
    assert world.receiver.events() == [("alert.opened", "orders")]


def test_alerts_go_out_while_another_dataset_is_stuck(world, monkeypatch):
    monkeypatch.setattr(working, "SLOW_SECONDS", 0.5)
    with ThreadPoolExecutor(1) as pool, silent_after_a_query(require("postgres")) as url:
        behind(world, url, "10m")
        run = pool.submit(cli, "run")
        assert eventually(world.receiver.events) == [("alert.opened", "orders")]
        assert not run.done()


def test_work_past_the_time_limit_is_given_up(world, monkeypatch):
    monkeypatch.setattr(working, "SLOW_SECONDS", 0.5)
    with silent_after_a_query(require("postgres")) as url:
        behind(world, url, "10m", service={"time_limit": "200ms", "lease": "1s"})
        assert "past the time limit" in cli("run", "stuck", "--json").json["results"][0]["message"]


def test_health_notices_a_job_that_renews_its_lease_for_ever(world):
    world.configure({"orders": pushed()})
    Scheduler().tick(world.context)
    with world.store.write() as db:
        jobs.claim(db, world.now, timedelta(days=1), {})
    world.later("61m")
    Scheduler().tick(world.context)
    with world.store.read() as db:
        assert "an evaluation has run for over 1h" in health.stalls(db, world.context)


@pytest.mark.parametrize("serve", [drip, say_nothing])
def test_a_webhook_that_never_finishes_is_left_for_its_fallback(world, serve, monkeypatch):
    monkeypatch.setattr(delivery, "WHOLE_CALL", 1)
    monkeypatch.setattr(delivery, "TIMEOUT", 1)
    with listening(serve) as port:
        slow = {"type": "webhook", "url": f"http://127.0.0.1:{port}/hook", "fallback": "boss"}
        world.configure({"a": pushed(), "b": pushed()}, channels={"pager": slow})
        ran = cli("run", "--json").json
    assert world.receiver.events("/boss") == [("alert.opened", "a"), ("alert.opened", "b")]
    assert [entry["channel"] for entry in ran["undelivered"]] == ["pager", "pager"]


@pytest.mark.parametrize("usual", [0.001, 10.0, 1e308])
def test_a_huge_value_is_judged_and_stops_no_other_check(world, usual):
    world.write("t.parquet", at=[noon(-back) for back in range(30)], x=[1e308] + [usual] * 29)
    checks = {"top": {"type": "metric", "sql": "max(x)"}, "rows": {"type": "volume"}}
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks}})
    top, rows = cli("run", "--as-of", world.now.isoformat(), "--json").json["results"]
    assert (top["state"], rows["state"]) == ("pass" if usual == 1e308 else "fail", "pass")
    assert len(top["message"]) < 300
