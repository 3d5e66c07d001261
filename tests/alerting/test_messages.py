"""What on-call can do with one message."""

import re

from tests.alerting.wording import assert_messages
from tests.support.web import serving
from tests.support.world import cli, noon, pushed

LIMIT = {"type": "metric", "min": 50, "severity": "critical"}


def last(world, path="/pager"):
    return world.receiver.bodies(path)[-1]["data"]


def test_the_command_in_an_alert_acknowledges_all_of_it(world):
    world.configure({"orders": pushed(checks={"a": dict(LIMIT), "b": dict(LIMIT)})}, {"remind_every": "1h"})
    for check in "ab":
        world.push("orders", 0, check=check)
    world.run()
    assert cli(*re.search("`ebbline (ack.*?)`", last(world)["facts"]["Next"])[1].split()).code == 0
    world.later("2h")
    world.settle()
    assert [body["data"]["event"] for body in world.receiver.bodies()] == ["opened", "acknowledged"]


def test_a_recovery_for_one_consumer_says_who_is_still_held(world):
    check = {"type": "not_null", "column": "x", "severity": {"finance": "critical"}}
    orders = {"file": "t.parquet", "time": "at", "consumers": ["finance", "dashboard"], "checks": {"x": check}}
    world.configure({"orders": orders})
    world.write("t.parquet", at=[noon()] * 2, x=[1, None])
    world.gate("nightly", "finance")
    world.run()
    assert ("Held" in last(world)["facts"], "Held" in last(world, "/chat")["facts"]) == (True, False)

    world.write("t.parquet", at=[noon()] * 2, x=[1, 2])
    assert "stay open until a gate publishes" in " ".join(cli("run", "--as-of", world.now.isoformat()).out.split())
    assert_messages(world, "two_consumers")


def test_an_empty_table_is_one_fault_however_many_checks_it_leaves_without_rows(world):
    world.write("t.parquet", at=[noon(-1)], x=[1])
    idle = {"filled": {"type": "not_null", "column": "x"}, "once": {"type": "unique", "columns": "x"}}
    datasets = {"counted": {"rows": {"type": "volume", "min": 1}, **idle}, "uncounted": idle}
    world.configure({name: {"file": "t.parquet", "time": "at", "checks": checks} for name, checks in datasets.items()})
    world.run()
    assert_messages(world, "empty_table")


def test_a_long_incident_keeps_the_evidence_and_the_rule_that_opened_it(world):
    world.configure({"orders": pushed()})
    for value in (1, 20, 49, 100):
        world.next_day(orders=value)
    world.configure({"orders": pushed(checks={"rows": LIMIT | {"min": 5}})})
    world.run()
    explained = cli("explain", 1, "--json").json
    assert explained["facts"]["Period"].startswith(
        "2025-06-11 to 2025-06-13. It opened with 2025-06-11@1: The value is 1;"
    )
    assert re.match("No: version 1.*edited afterwards", explained["facts"]["Rule changed?"])
    assert "It opened with" in cli("incidents", "--all").out


def test_a_guess_at_the_fault_does_not_contradict_the_evidence(world):
    world.write("t.parquet", x=[None, 1])
    short = {"type": "volume", "min": 5}
    datasets = {"short": short, "nulls": {"type": "not_null", "column": "x"}}
    world.configure({name: {"file": "t.parquet", "checks": {"c": check}} for name, check in datasets.items()})
    world.run()
    guesses = {incident.dataset: incident.diagnosis["candidates"] for incident in world.incidents()}
    assert "a collector outage" in guesses["short"]
    assert ("a re-run appended" in guesses["short"], guesses["nulls"]) == (False, [])


def test_a_past_incident_shows_its_own_value_and_blames_no_later_trouble(world):
    world.configure({"raw": pushed(), "orders": pushed(upstream="raw")})
    world.next_day(raw=100, orders=7)
    world.push("orders", 100)
    world.run()
    world.next_day(raw=0, orders=100)
    assert cli("explain", 1, "--json").json["facts"]["Trouble upstream?"] == "No: nothing was open on raw at the time."
    with serving(world) as client:
        assert "which failed" in client.get("/incidents/1").text
