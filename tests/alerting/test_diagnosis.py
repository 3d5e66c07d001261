"""Each fault is injected into a small pipeline, and the checks must lead to its name."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.world import noon

CHECKS = {
    "complete": {"type": "completeness", "against": "source", "key": "id"},
    "unique": {"type": "unique", "columns": "id"},
    "fresh": {"type": "freshness", "max_age": "9h"},
    "valid": {"type": "valid", "column": "amount", "min": 0},
    "rows": {"type": "volume"},
    "shape": {"type": "distribution", "column": "country"},
    "totals": {"type": "reconciliation", "against": "source", "sum": "amount"},
}
TODAY, LOAD = "at >= '2025-06-10'", "INSERT INTO serving SELECT * FROM source WHERE at >= '2025-06-10'"
FAULTS = {
    "a collector outage": f"{LOAD} AND time(at) NOT BETWEEN '06:00' AND '16:00'",
    "events delivered twice": f"{LOAD}; {LOAD} AND id % 50 = 0",
    "some rows came after closing": f"{LOAD} AND id % 50 > 0",
    "a number arrived as text": f"{LOAD}; UPDATE serving SET amount = amount || ' EUR' WHERE {TODAY} AND id % 50 = 0",
    "a transform is wrong": f"{LOAD}; UPDATE serving SET amount = amount + 1 WHERE {TODAY}",
    "the run was abandoned": f"{LOAD} AND time(at) < '08:00'",
    "skew, or a real change in the business": f"UPDATE source SET country = 'DE' WHERE {TODAY}; {LOAD}",
    "a re-run appended": f"{LOAD}; {LOAD}",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_injected_fault_is_named(world, fault):
    start = noon(-21) - timedelta(hours=12)
    rows = [(n, str(start + n * timedelta(minutes=4)), ("DE", "FR", "NL")[n % 3], 10 + n % 7) for n in range(22 * 360)]
    with closing(sqlite3.connect("shop.db")) as db:
        for table in ("source", "serving"):
            db.execute(f"CREATE TABLE {table} (id INTEGER, at TIMESTAMP, country TEXT, amount NUMERIC)")
        db.executemany("INSERT INTO source VALUES (?, ?, ?, ?)", rows)
        db.executescript(f"INSERT INTO serving SELECT * FROM source WHERE NOT {TODAY}; {FAULTS[fault]}")
    tables = {name: {"source": "shop", "table": name, "time": "at", "checks": {}} for name in ("source", "serving")}
    tables["serving"]["checks"] = {name: dict(check) for name, check in CHECKS.items()}
    world.configure(tables, sources={"shop": {"url": "sqlite:///shop.db"}})
    world.run()
    assert {incident.diagnosis["fault"] for incident in world.incidents()} == {fault}
    told = world.receiver.bodies()[0]["data"]
    if fault.startswith("skew"):  # its cause says more
        assert ("Diagnosis" in told["facts"], "DE" in told["summary"]) == (False, True)
    else:
        assert told["facts"]["Diagnosis"].startswith(f"Likely fault: {fault}. Try: ")
