"""Who is told, and when."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ebbline.alerting.incidents import responses, silences
from ebbline.app.incidents.story import explain_incident
from ebbline.service.scheduler import Scheduler
from ebbline.service.work import work
from tests.alerting.wording import assert_messages
from tests.support.world import cli, noon, pushed

OPENED, UPDATED, RESOLVED = "alert.opened", "alert.updated", "alert.resolved"


def kinds(world, path="/pager"):
    return [kind for kind, _ in world.receiver.events(path)]


def failing(world, team=None, **settings):
    world.configure({"orders": pushed(**settings)}, team)
    world.push("orders", 0)
    world.run()


def family(world, parent="critical", child="critical"):
    world.configure(
        {
            "raw": pushed(parent),
            "middle": {"pushed": True, "upstream": "raw", "checks": {}},
            "mart": pushed(child, upstream="middle", consumers=["finance"]),
        }
    )
    world.push("raw", 0)
    world.push("mart", 0)


def silence(world, dataset, hours=2):
    silences.add(
        world.context, [{"dataset": dataset}], world.now, world.now + timedelta(hours=hours), "ops", "A migration."
    )


@pytest.mark.both_stores
def test_five_runs_at_once_and_a_failing_next_day_make_one_alert_for_each_destination(world):
    world.configure({"orders": pushed()}, {"critical": ["pager", "chat"]})
    world.push("orders", 0)
    world.context.sleep = lambda seconds: None
    with ThreadPoolExecutor(5) as pool:
        assert {results[0].state for results in pool.map(lambda _: world.run(), range(5))} == {"fail"}
    world.next_day(orders=0)
    assert kinds(world) == kinds(world, "/chat") == [OPENED]
    assert [incident.snapshot for incident in world.incidents()] == ["2025-06-11@1"]


def test_each_consumer_has_its_own_tier(world):
    failing(
        world,
        severity={"finance": "critical", "dashboard": "warn", "lab": "info"},
        consumers=["finance", "dashboard", "lab"],
    )
    told = {
        path: [item["consumer"] for item in world.receiver.bodies(path)[0]["data"]["incidents"]]
        for path in ("/pager", "/chat")
    }
    assert told == {"/pager": ["finance"], "/chat": ["dashboard"]}
    assert [incident.notice for incident in world.incidents()] == ["routed", "routed", "recorded"]


@pytest.mark.parametrize("order", [("mart", "raw"), ("raw", "mart")])
def test_parent_and_child_make_one_page_in_any_order(world, order):
    family(world)
    for name in order:
        world.judge(name)
        world.later("5s")
        family(world)  # as after a restart
    assert world.receiver.events() == [(OPENED, "raw")]
    assert "mart: finance" in world.receiver.bodies()[0]["data"]["consumers"]
    by_name = {incident.dataset: incident for incident in world.incidents()}
    assert by_name["mart"].cause == by_name["raw"].id
    assert_messages(world, f"folded_{order[0]}_first")
    assert "Nobody was paged" in cli("explain", by_name["mart"].id).out


@pytest.mark.parametrize(("severity", "deadline", "path"), [("critical", 120, "/pager"), ("warn", 900, "/chat")])
def test_a_stalled_parent_delays_the_notice_only_until_the_deadline(world, severity, deadline, path):
    family(world, child=severity)
    world.judge("mart")
    world.later(f"{deadline - 1}s")
    world.settle()
    assert not kinds(world, path)
    world.later("1s")
    world.settle()
    assert kinds(world, path) == [OPENED]


def test_a_command_sends_its_delayed_notices_before_it_ends(world):
    family(world)
    world.run("mart")
    assert world.receiver.events() == [(OPENED, "mart")]


def test_a_lesser_silenced_or_undelivered_cause_hides_nothing(world):
    family(world, parent="warn")
    world.run()
    assert world.receiver.events() == [(OPENED, "mart")]
    world.next_day(raw=100, mart=100)
    family(world)
    world.receiver.fault = lambda call: (400, "no", {}) if call.body["data"]["dataset"] == "raw" else None
    world.next_day(raw=0, mart=0)
    assert world.receiver.events()[-1] == (OPENED, "mart")


def test_a_child_that_heals_just_after_its_parent_never_pages(world):
    family(world)
    world.run()
    for name in ("raw", "mart"):
        world.later("20s")
        world.push(name, 100)
        world.judge(name)
    assert world.receiver.events() == [(OPENED, "raw"), (RESOLVED, "raw")]


def test_a_fault_found_and_ended_while_catching_up_is_still_told_once(world):
    family(world)
    world.push("raw", 100)
    world.push("mart", 100)
    world.run()
    world.later("3d")
    for name in ("raw", "mart"):
        world.push(name, 0, 100, 100)
    world.run()
    assert world.receiver.events() == [(OPENED, "raw"), (RESOLVED, "raw")]


def test_what_still_fails_is_sent_when_the_silence_ends(world):
    world.configure({"a": pushed(), "b": pushed()})
    silence(world, None)
    for a, b in ((0, 0), (0, 100)):
        world.push("a", a)
        world.push("b", b)
        assert world.run()[0].state == "fail"
    assert not kinds(world)
    world.later("2h")
    world.settle()
    assert world.receiver.events() == [(OPENED, "a")]


def test_a_maintenance_window_is_a_silence_that_returns(world):
    window = {
        "author": "ops",
        "reason": "Vacuum.",
        "days": ["wed"],
        "start": "05:00",
        "duration": "2h",
        "until": "2026-01-01T00:00",
    }
    world.configure({"orders": pushed()}, maintenance=[window])
    world.run()
    assert not kinds(world)
    world.later("1h")
    world.settle()
    assert kinds(world) == [OPENED]


def test_flapping_makes_one_page_and_one_recovery(world):
    world.configure(
        {"orders": pushed(checks={"rows": {"type": "metric", "min": 1, "severity": "critical", "recover_after": 3}})}
    )
    for value in (0, 1, 0, 1, 0, 1, 1):
        world.next_day(orders=value)
        world.run()  # a second look at one snapshot is no second pass
    assert kinds(world) == [OPENED]
    world.next_day(orders=1)
    assert kinds(world) == [OPENED, RESOLVED]


def test_a_page_that_waited_is_followed_by_its_recovery_in_order(world):
    world.receiver.fault = lambda call: (503, "busy", {})
    failing(world)
    assert "Not delivered to pager" in cli("explain", 1).out
    assert "Undelivered: 1 message to pager (HTTP 503 busy)" in cli("status").out
    world.next_day(orders=100)
    world.receiver.fault = lambda call: None
    world.run()
    assert kinds(world) == [OPENED, RESOLVED]
    assert len({call.headers["webhook-id"] for call in world.receiver.attempts}) == 2


def test_an_acknowledgement_after_recovery_is_recorded_and_changes_nothing(world):
    failing(world)
    world.next_day(orders=100)
    assert cli("ack", 1, "--author", "night-shift", "--json").json[0]["status"] == "resolved"
    assert cli("explain", 1, "--json").json["timeline"][-1]["author"] == "night-shift"
    assert kinds(world) == [OPENED, RESOLVED]


def test_a_restart_sends_nothing_until_the_reminder_is_due(world):
    def start():
        world.configure({f"d{n}": pushed() for n in range(20)}, {"remind_every": "4h"})
        world.run()

    start()
    world.later("239m")
    start()
    assert kinds(world) == [OPENED] * 20
    responses.acknowledge(world.context, [1], "on-call")
    world.later("1m")
    world.settle()
    assert (
        sorted(body["data"]["event"] for body in world.receiver.bodies()[20:]) == ["acknowledged"] + ["reminder"] * 19
    )


def test_warnings_can_wait_for_one_digest(world):
    world.configure({"a": pushed("warn"), "b": pushed("warn")}, {"digest_every": "1d"})
    world.run()
    assert not kinds(world, "/chat")
    world.later("18h")
    world.settle()
    assert_messages(world, "digest")


def test_a_loosened_rule_closes_as_changed_and_going_back_is_a_third_version(world):
    failing(world)
    world.configure({"orders": pushed(checks={"rows": {"type": "metric", "min": 0}})})
    assert world.result().rule_version == 2
    assert world.incidents()[0].closed_as == "rule_changed"
    failing(world)
    assert world.result().rule_version == 3
    assert_messages(world, "rule_changed")


def test_neither_an_unknown_nor_an_older_pass_resolves(world):
    world.configure({"orders": pushed()})
    world.push("orders", 100, 0)
    world.run()
    world.push("orders", 99, back=1)
    world.run()
    assert world.next_day()[0].state == "unknown"
    assert ([incident.status for incident in world.incidents()], kinds(world)) == (["open"], [OPENED])


def test_after_an_outage_of_ours_everything_is_measured_again_first(world):
    fresh = {"type": "freshness", "column": "at", "max_age": "1h", "severity": "critical"}
    files = {name: [f"d{n}" for n in numbers] for name, numbers in {"stale": range(2), "live": range(2, 20)}.items()}
    world.configure(
        {
            name: {"file": f"{file}.parquet", "checks": {"fresh": dict(fresh)}}
            for file, names in files.items()
            for name in names
        }
    )

    def tick(*loaded):
        for file in loaded:
            world.write(f"{file}.parquet", at=[world.now])
        Scheduler().tick(world.context)
        while work(world.context):
            world.settle()

    tick("stale", "live")
    world.later("3h")
    tick("live")
    assert sorted(world.receiver.events()) == [(OPENED, "d0"), (OPENED, "d1")]
    assert kinds(world, "/chat") == ["monitor.gap"]


def test_a_source_that_is_down_is_one_alert_and_holds_its_gates(world):
    checks = {f"c{n}": {"type": "volume", "min": 0, "severity": "critical"} for n in range(3)}
    world.configure(
        {f"d{n}": {"source": "w", "table": "t", "checks": checks} for n in range(5)},
        sources={"w": {"url": "sqlite:///w.db"}},
    )
    assert {result.reason_code for result in world.run()} == {"source_unreachable"}
    assert world.gate("s1", dataset="d0").decision == "hold"
    sqlite3.connect("w.db").execute("CREATE TABLE t (id)").connection.close()
    world.run()
    assert kinds(world) == ["source.down", "source.recovered"]


def test_a_day_that_is_rightly_empty_pages_nobody_for_its_unknowns(world):
    world.write("t.parquet", at=[noon(-1)])
    checks = {
        "rows": {"type": "volume", "max": 5},
        "nulls": {"type": "not_null", "column": "at", "where": "1 = 1", "severity": "critical"},
    }
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": checks}})
    assert [result.state for result in world.run()] == ["pass", "unknown"]
    assert not world.receiver.attempts


def test_an_alert_leaves_out_the_questions_that_have_nothing_to_report_and_explain_answers_them(world):
    check = {"type": "volume", "severity": "critical", "runbook": "https://wiki.example.com/orders"}
    world.configure(
        {"raw": pushed(), "orders": pushed(checks={"rows": check}, upstream="raw")}, public_url="https://dq.example.com"
    )
    world.push("raw", 100)
    world.push("orders", *[1000] * 28, 10)
    world.run()
    data = world.receiver.bodies()[0]["data"]
    assert (data["url"], data["snapshot"], data["owner"]) == (
        "https://dq.example.com/incidents/1",
        "2025-06-10@1",
        "team",
    )
    assert (data["incidents"][0]["value"], round(data["incidents"][0]["expected"])) == (10, 1000)
    assert_messages(world, "learned_volume")
    assert list(data["facts"]) == ["Why it matters", "Runbook", "Unusual?", "Owner"]
    with world.store.read() as db:
        facts = explain_incident(db, world.context, 1)["facts"]
    assert facts["Trouble upstream?"] == "No: nothing is open on raw."
    assert facts.keys() >= {"Jobs ran?", "Rule changed?", "Runbook", "Held"}


def test_an_incident_whose_check_or_dataset_is_removed_is_closed(world):
    world.configure({"a": pushed(), "b": pushed()})
    world.run()
    world.configure({"a": {"pushed": True, "checks": {}}})
    world.run()
    assert [incident.closed_as for incident in world.incidents()] == ["rule_changed"] * 2
    assert kinds(world).count(RESOLVED) == 2
