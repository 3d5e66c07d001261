"""A message is true when it is sent, and a recovery names the periods that stay bad."""

import pytest

from ebbline.common.readings import NO_ROWS_MESSAGE
from tests.alerting.wording import assert_messages
from tests.checks.test_mix import SOME, stormy, surge, watch
from tests.support.events import changed, on
from tests.support.web import serving
from tests.support.world import cli, noon

MEAN = {"type": "metric", "sql": "avg(amount)", "max": 100, "severity": "critical"}


def load(world, amounts):
    """By day. None is a day with no rows."""
    days = {day: amount for day, amount in amounts.items() if amount is not None}
    world.write("t.parquet", at=[noon(day) for day in days], amount=list(days.values()))
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"mean": dict(MEAN)}}})


def left_bad(world):
    load(world, amounts := dict.fromkeys(range(-5, 12), 10) | {0: 1000})
    world.run()
    world.next_day()
    return amounts


@pytest.mark.both_stores
@pytest.mark.parametrize("days_later", [0, 8])
def test_a_day_that_stays_bad_is_named_until_it_is_repaired(world, days_later):
    amounts = left_bad(world)
    assert_messages(world, "still_bad")
    for _ in range(days_later):
        world.next_day()
    assert world.incidents()[0].unrepaired == ["2025-06-10"]
    assert "Still bad: 2025-06-10 of t.mean" in cli("status").out
    assert cli("status", "--json").json["unrepaired_checks"][0]["periods"] == ["2025-06-10"]
    with serving(world) as client:
        assert "Still bad: 2025-06-10" in client.get("/dataset?name=t").text
    load(world, amounts | {0: 10})
    world.run()
    assert (world.incidents()[0].unrepaired, world.told()) == ([], ["opened", "resolved"])
    assert "Still bad" not in cli("status").out


@pytest.mark.parametrize(("steps", "alerts"), [([1001], 1), ([10, 1000], 2), ([5000], 2)])
def test_a_bad_day_alerts_again_only_when_it_breaks_anew_or_gets_worse(world, steps, alerts):
    amounts = left_bad(world)
    for amount in steps:
        load(world, amounts | {0: amount})
        world.run()
    assert world.told().count("opened") == alerts


def test_the_message_quotes_the_result_that_fails(world):
    load(world, amounts := {-2: 10, -1: 10, 0: None})
    world.run()
    load(world, amounts | {-1: 1000})
    world.run()
    world.run()
    message = world.said()[-1]
    assert (message["snapshot"], message["incidents"][0]["value"]) == ("2025-06-09@2", 1000)
    (incident,) = world.incidents()
    assert (incident.state, incident.value, incident.message) == ("fail", 1000, message["incidents"][0]["message"])
    assert message["summary"].endswith(incident.message)
    load(world, amounts)
    world.run()
    assert [(i.state, i.message) for i in world.incidents(False)] == [("unknown", NO_ROWS_MESSAGE)]


def test_the_service_rechecks_an_earlier_day_that_fails(world):
    load(world, amounts := dict.fromkeys(range(-5, 2), 10))
    world.tick()
    load(world, amounts | {0: 1000})
    world.later("1d")
    world.tick()
    load(world, amounts)
    world.later("15m")
    world.tick()
    assert world.told() == ["opened", "resolved"]


def test_once_the_data_passes_a_page_says_that_only_the_gate_remains(world):
    dataset = {"file": "t.parquet", "time": "at", "consumers": ["finance"], "checks": {"mean": dict(MEAN)}}
    world.write("t.parquet", at=[noon()], amount=[1000])
    world.configure({"t": dataset}, {"remind_every": "2h"})
    assert world.gate("nightly", "finance", dataset="t").decision == "hold"
    world.write("t.parquet", at=[noon()], amount=[10])
    world.later("1h")
    world.tick()
    world.later("1h")
    world.settle()
    assert world.told() == ["opened", "reminder"]
    assert_messages(world, "awaits_gate")


def test_an_incident_that_pages_no_longer_says_that_it_is_only_noted(world):
    watch(world, t=changed(surge(stormy(last=3), 0, 1, 2, 3), "email", None, on(2) & SOME))
    world.run()
    world.next_day()
    assert "so this is only noted" in world.incidents()[0].message
    world.next_day()
    (alert,) = world.said("opened")
    assert "This table has such changes of mix." in alert["facts"]["Period"]
    assert "only noted" not in str(alert)
    world.next_day()
    (incident,) = world.incidents()
    assert (incident.severity, "only noted" in f"{incident.message} {incident.opened_with}") == ("critical", False)
