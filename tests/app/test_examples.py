"""The worked examples in config/, on their own data and with faults put in."""

import shutil
from pathlib import Path

import pytest

from tests.support.world import ROOT, cli

AS_OF = ("--as-of", "2025-06-11T06:00:00Z", "--json")


def example(name, file=None, old="", new=""):
    shutil.copytree(ROOT / "config" / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".ebbline"))
    if file:
        text = Path(file).read_text()
        assert old in text
        Path(file).write_text(text.replace(old, new) if old else text + new)


def not_passing(outcome):
    return {result["check"]: result["state"] for result in outcome.json["results"] if result["state"] != "pass"}


@pytest.mark.parametrize(
    ("check", "file", "old", "new"),
    [
        ("known_currency", "orders.csv", "JPY", "YEN"),
        ("right_unit", "orders.csv", "19.90", "1990"),
        ("real_customer", "orders.csv", "c2", "(not set)"),
        ("key_has_one_namespace", "orders.csv", "c3", "c2"),
        ("no_test_rows", "orders.csv", "19.90,false", "19.90,true"),
        ("one_live_version", "orders.csv", "false,true", "false,false"),
        ("same_day_in_utc", "orders.csv", "T11:00", "T23:00"),
        ("no_fan_out", "orders_with_customers.csv", "", "2,2025-06-10T11:00:00Z,EUR,19.90,trade\n"),
        ("one_row_per_order", "orders_with_customers.csv", "", "2,2025-06-10T11:00:00Z,EUR,19.90,trade\n"),
        ("no_giant_cluster", "entities.csv", "", "4,e1\n" * 19),
    ],
)
def test_each_recipe_catches_its_fault(world, check, file, old, new):
    example("recipes", file, old, new)
    assert not_passing(cli("run", *AS_OF)).get(check) == "fail"


@pytest.mark.parametrize("name", ["recipes", "finance_and_fraud", "go_live"])
def test_each_example_is_valid_and_passes_on_its_own_data(world, name):
    example(name)
    assert cli("validate").code == 0
    assert not_passing(cli("run", *AS_OF)) == {}


@pytest.mark.parametrize(
    ("old", "new", "finance", "fraud"), [("20.20", "20.21", "block", "publish"), ("k2", "", "publish", "quarantine")]
)
def test_finance_and_fraud_read_one_table_differently(world, old, new, finance, fraud):
    example("finance_and_fraud", "payments.csv", old, new)
    gates = [
        cli("gate", "payments", "--consumer", name, "--snapshot", "s", "--file", "payments.csv", *AS_OF)
        for name in ("finance", "fraud")
    ]
    assert [gate.json["response"] for gate in gates] == [finance, fraud]


@pytest.mark.parametrize(
    ("old", "new", "code", "checks"),
    [
        ("", "", 0, {}),
        ("\n3,", "\n4,", 2, {"complete": "fail"}),
        ("", "3,2025-06-10T10:00:00Z,2025-06-10T10:00:01Z,2025-06-10T10:00:01Z,0\n", 2, {"duplicates": "fail"}),
        ("09:00:05Z", "09:00:05.001Z", 2, {"accept_latency": "fail"}),
        ("06-09T09:00:00Z", "06-09T08:59:59Z", 2, {"event_lag": "fail"}),
        ("03Z,0", "03Z,1", 0, {"rejects": "fail"}),
        ("rejected", "other", 2, {"rejects": "unknown"}),
    ],
)
def test_the_go_live_checklist(world, old, new, code, checks):
    example("go_live", "events.csv", old, new)
    outcome = cli("gate", "events", "--snapshot", "trial", "--file", "events.csv", *AS_OF)
    assert (outcome.code, not_passing(outcome)) == (code, checks)
