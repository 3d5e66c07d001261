"""Real workers, schedulers and servers."""

import configparser
import json
import re
import shlex
import signal
from pathlib import Path

import httpx
import pytest
import redis
import yaml

from benchmarks import faults
from ebbline.service.broker import LONGEST_QUEUE, Broker, build_app
from ebbline.service.config_versions import Follower, Publisher
from ebbline.service.health import gauges
from ebbline.store.context import wall_clock
from tests.app.test_command_line import morning, storm
from tests.support.servers import absent, eventually, free_port, require
from tests.support.world import ROOT, cli, pushed

DEPLOY = ROOT / "deploy"
HTTP = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))  # a new one loads certificates


def healthy(port):
    try:
        return HTTP.get(f"http://127.0.0.1:{port}/healthz").is_success
    except httpx.TransportError:
        return False


@pytest.mark.both_stores(sqlite=pytest.mark.repeat)
def test_run_hands_its_work_to_a_celery_worker(world, monkeypatch):
    monkeypatch.setenv("EBBLINE_BROKER_URL", require("redis"))
    storm(world)
    worker = world.spawn("worker", "--queue", "evaluate", "--concurrency", 1)
    assert [cli("run", *morning(offset)).code for offset in (-1, 0, 0, 1, 3)] == [0, 2, 2, 2, 0]
    assert [kind for kind, _ in world.receiver.events()] == ["alert.opened", "alert.resolved"]
    worker.terminate()
    assert worker.wait(60) == 0
    logged = [json.loads(line) for line in Path("process-0.log").read_text().splitlines() if line.startswith("{")]
    assert sum(entry["message"] == "evaluated" for entry in logged) == 5


def test_run_says_so_when_no_worker_comes(world, monkeypatch):
    monkeypatch.setenv("EBBLINE_BROKER_URL", require("redis"))
    world.configure({"orders": pushed()}, service={"lease": "1s"})
    assert "no worker has taken the work" in cli("run").err


def test_the_broker_does_not_fill_up_while_no_worker_runs(world):
    broker = Broker(build_app(url := require("redis")), world.store)
    for _ in range(LONGEST_QUEUE + 50):
        broker.wake_sender("pager")
    with redis.Redis.from_url(url) as server:
        waiting = server.llen(broker.queues["deliver"])
        server.delete(broker.queues["deliver"])
    assert waiting == LONGEST_QUEUE


def test_run_says_so_when_the_broker_is_away(world, monkeypatch):
    monkeypatch.setenv("EBBLINE_BROKER_URL", f"redis://:broker-secret@127.0.0.1:{free_port()}/0")
    world.configure({"orders": pushed()})
    refused = cli("run")
    assert (refused.code, "the broker cannot be reached" in refused.err) == (1, True)
    assert "broker-secret" not in refused.err


def test_serve_alone_schedules_delivers_and_keeps_the_last_good_config(world):
    world.configure({"orders": pushed()}, service={"tick": "200ms"})
    server = world.spawn("serve", "--port", port := free_port())
    eventually(lambda: healthy(port) and world.receiver.events())
    Path("ebbline.yml").write_text("datasets: [")
    eventually(lambda: "ebbline_config_refused 1.0" in HTTP.get(f"http://127.0.0.1:{port}/metrics").text)
    orders = world.context.config.datasets["orders"]
    value = {"dataset": "orders", "period": orders.period.label(orders.newest_period(wall_clock())), "value": 100}
    assert HTTP.post(f"http://127.0.0.1:{port}/api/v1/pushes", json=[value]).is_success
    assert eventually(lambda: world.receiver.events()[1:]) == [("alert.resolved", "orders")]
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0


def test_every_process_follows_the_published_config_and_not_its_own_file(world, tmp_path_factory):
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 0.10, "reason": "null"}})})
    (copy := tmp_path_factory.mktemp("worker") / "ebbline.yml").write_text(Path("ebbline.yml").read_text())
    publisher, follower = Publisher(Path("ebbline.yml"), world.store), Follower(copy, world.store)
    assert publisher.refresh(world.now).datasets == world.context.config.datasets
    world.configure({"orders": pushed(), "new": pushed()})
    assert list(follower.current().datasets) == ["orders"]
    publisher.refresh(world.now)
    assert list(follower.current().datasets) == ["orders", "new"]
    assert follower.current().channels == world.context.config.channels


def compose_commands():
    return [
        service["command"]
        for service in yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"].values()
        if "build" in service
    ]


def systemd_commands():
    commands = [["db", "upgrade"]]
    for path in sorted((DEPLOY / "systemd").glob("*.service")):
        (unit := configparser.ConfigParser(interpolation=None)).read(path)
        starts = (unit["Service"]["ExecStart"].replace("%i", queue) for queue in ("evaluate", "deliver"))
        commands += [shlex.split(start)[1:] for start in dict.fromkeys(starts)]
    return commands


def docker_commands():
    return [json.loads(re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1])]


@pytest.mark.parametrize(
    "commands", [compose_commands, pytest.param(systemd_commands, marks=pytest.mark.repeat), docker_commands]
)
@pytest.mark.parametrize("world", ["postgres"], indirect=True)
@pytest.mark.slow
def test_the_deployment_files_commands_make_a_working_service(world, commands):
    world.configure({"orders": pushed()}, service={"tick": "500ms"})
    port, broker = free_port(), {} if commands is docker_commands else {"EBBLINE_BROKER_URL": require("redis")}
    local = {"8080": port, "0.0.0.0": "127.0.0.1"}
    started = [
        world.spawn(*(local.get(word, word) for word in command), EBBLINE_API_TOKEN="a-token", **broker)
        for command in commands()
    ]
    assert eventually(lambda: healthy(port) and world.receiver.events()) == [("alert.opened", "orders")]
    for process in started:
        process.terminate()
    assert {process.wait(60) for process in started} <= {0, -signal.SIGTERM}


def test_the_prometheus_rules_use_only_metrics_that_exist(world):
    world.configure({"orders": pushed()})
    (group,) = yaml.safe_load((DEPLOY / "prometheus-rules.yml").read_text())["groups"]
    with world.store.read() as db:
        known = {f"ebbline_{gauge.name}" for gauge in gauges(db, world.context)}
    assert {name for rule in group["rules"] for name in re.findall(r"ebbline_\w+", rule["expr"])} <= known


@pytest.mark.slow
def test_nothing_is_lost_or_doubled_through_each_kind_of_fault():
    if missing := faults.missing_programs():
        absent(f"{missing} not installed")
    figures = faults.measure(snapshots=24, least_faults=len(faults.FAULTS), seed=1)
    assert (
        figures["results_lost"],
        figures["alerts_lost"],
        figures["incidents_doubled"],
        figures["repeats_with_a_new_id"],
        figures["deploys_not_named"],
    ) == (0, 0, 0, 0, 0)


def test_serve_as_of_a_past_time_shows_the_pages_and_does_no_work(world):
    world.configure({"orders": pushed()}, service={"tick": "200ms"})
    world.push("orders", 100)
    world.run()
    world.spawn("serve", "--port", port := free_port(), "--as-of", world.now.isoformat())
    eventually(lambda: "Ebbline is at" in Path("process-0.log").read_text())
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        assert "Shown as of 2025-06-11 06:00 UTC" in client.get("/").text
        assert client.get("/api/v1/datasets").json()[0]["state"] == "pass"
        assert client.get("/healthz").json()["problems"] == ["no scheduler is ticking"]
