"""`mornings`: what init's unedited config catches in a warehouse. `idle`: a run of 500 tables with nothing new."""

import argparse
import json
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

import psycopg

from benchmarks import warehouse_tables as tables
from benchmarks.rig import Rig, rigged

HISTORY, MORNINGS = 70, 20  # days; the mornings cross the end of a month
NEW_TABLE, NEW_ON, DROPPED_ON = "coupons", 9, 13


class Fault(NamedTuple):
    name: str
    table: str
    sql: str  # {day} is the condition for the newest day's rows
    place: tuple[str, ...]  # what its alert must say


FAULTS = {
    2: Fault("a lost country", "orders", "DELETE FROM {table} WHERE {day} AND country = 'NL'", ("country = NL",)),
    4: Fault(
        "a column null in one segment",
        "page_views",
        "UPDATE {table} SET channel = NULL WHERE {day} AND platform = 'ios'",
        ("channel", "platform = ios"),
    ),
    6: Fault(
        "a unit change in one segment",
        "payments",
        "UPDATE {table} SET amount = 100 * amount WHERE {day} AND country = 'FR'",
        ("amount", "country = FR"),
    ),
    8: Fault("a double load", "shipments", "INSERT INTO {table} SELECT * FROM {table} WHERE {day}", ("repeat",)),
    11: Fault(
        "late rows", "sessions", "DELETE FROM {table} WHERE {day} AND extract(hour FROM created_at) >= 15", ("15:00",)
    ),
    DROPPED_ON: Fault("a dropped column", "emails", "ALTER TABLE {table} DROP channel", ("channel is missing",)),
    15: Fault("a shrunken dimension", "products", "DELETE FROM {table} WHERE id % 10 > 6", ("had 800 rows",)),
    17: Fault(
        "deleted history",
        "clicks",
        "DELETE FROM {table} WHERE created_at >= '2025-02-01' AND created_at < '2025-03-01'",
        ("2025-02-01 to 2025-02-28",),
    ),
}


def start_source(rig: Rig) -> str:
    url = rig.start_postgres()
    del rig.environment["EBBLINE_DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE DATABASE warehouse")
    return url.rpartition("/")[0] + "/warehouse"


def _morning(day: date) -> str:
    return f"{day + timedelta(days=1)}T06:00:00Z"


def mornings(rig: Rig) -> dict[str, object]:
    url, days = start_source(rig), [tables.FIRST_DAY + timedelta(days=n) for n in range(HISTORY + MORNINGS)]
    with psycopg.connect(url, autocommit=True) as db:
        for sql in (*tables.create(), *(sql for day in days[:HISTORY] for sql in tables.load(day))):
            db.execute(sql)
        figures: dict[str, object] = {"init_seconds": round(rig.run("init", url, "--schema", "shop"))}
        figures["config_lines"] = len((rig.folder / "ebbline.yml").read_text().splitlines())
        seconds, found, false_alarms, seen = [], {}, [], 0
        for number, day in enumerate(days[HISTORY:]):
            db.execute("ALTER TABLE shop.emails ADD IF NOT EXISTS channel text DEFAULT 'ad'")  # for the loader
            for sql in tables.load(day):
                db.execute(sql)
            if number > DROPPED_ON:
                db.execute("ALTER TABLE shop.emails DROP channel")
            if number == NEW_ON:
                db.execute(tables.create_events(NEW_TABLE))
            if number >= NEW_ON:
                db.execute(tables.load_events(NEW_TABLE, day, 200))
            if fault := FAULTS.get(number):
                db.execute(fault.sql.format(table=f"shop.{fault.table}", day=f"created_at >= '{day}'"))
            seconds.append(rig.run("run", "--as-of", _morning(day)))
            incidents = sorted(json.loads(rig.output("incidents", "--all", "--json")), key=lambda each: each["id"])
            new, seen = [each for each in incidents[seen:] if each["cause"] is None], len(incidents)
            own = [each for each in new if fault and each["dataset"] == fault.table]
            if fault:
                said = " ".join(each["message"] for each in own if each["state"] == "fail")
                found[fault.name] = "placed" if all(part in said for part in fault.place) else said or "missed"
            below = [name for name, query in tables.VIEWS.items() if fault and f"shop.{fault.table}" in query]
            others = {each["dataset"]: each for each in new if each not in own and each["dataset"] not in below}
            false_alarms += [f"{day} {name}.{each['check']}: {each['message']}" for name, each in others.items()]
    watched = {result["dataset"] for result in json.loads(rig.output("status", "--json"))["results"]}
    figures |= {"datasets": len(watched), "took_up_the_new_table": NEW_TABLE in watched, "faults": found}
    return figures | {
        "false_alarms": false_alarms,
        "first_run_seconds": round(seconds[0]),
        "run_seconds": round(median(seconds)),
    }


def idle_datasets(count: int) -> dict[str, object]:
    checks = {
        "rows": {"type": "volume"},
        "fresh": {"type": "freshness", "max_age": "2d"},
        "one_row_per_id": {"type": "unique", "columns": ["id"]},
        "has_amount": {"type": "not_null", "column": "amount"},
    }
    own = {"source": "w", "time": "at", "checks": {name: c | {"reason": "benchmark"} for name, c in checks.items()}}
    return {f"t{n}": own | {"table": f"t{n}"} for n in range(count)}


def create_idle_tables(url: str, count: int) -> date:
    """Give each table 60 days of rows, and return the day after those."""
    with psycopg.connect(url, autocommit=True) as db:
        for number in range(count):
            db.execute(
                f"""CREATE TABLE t{number} AS SELECT n AS id, random() AS amount,
                '{tables.FIRST_DAY}'::timestamp + n * interval '72min' AS at FROM generate_series(0, 1199) n"""
            )
        db.execute("VACUUM ANALYZE")
    return tables.FIRST_DAY + timedelta(days=60)


def idle(rig: Rig, count: int = 500) -> dict[str, object]:
    url = start_source(rig)
    today = create_idle_tables(url, count)
    rig.configure(idle_datasets(count), sources={"w": {"url": url}})
    figures = {"first_run_seconds": rig.run("run", "--as-of", f"{today}T06:00:00Z")}
    figures["quiet_server_seconds"] = rig.run("run", "--as-of", f"{today}T07:00:00Z")
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE TABLE elsewhere ()")  # after any write, PostgreSQL proves nothing
    figures["busy_server_seconds"] = rig.run("run", "--as-of", f"{today}T08:00:00Z")
    return {name: round(seconds, 1) for name, seconds in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["mornings", "idle"])
    with rigged() as started:
        print(json.dumps({"mornings": mornings, "idle": idle}[parser.parse_args().what](started), indent=1))
