"""Fails and repairs pushed and discovered datasets while the service's parts are killed, paused and restarted."""

import argparse
import json
import os
import random
import signal
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from benchmarks.faulty_tables import DAYS, FaultyTables
from benchmarks.rig import EBBLINE, Rig, program, rigged, wait_for
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.common.errors import StoreUnavailable
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.results import newest_results

LEASE, MOST_OWED = 4, 100
FAULTS_A_NEW_TABLE = 100
WORKER = (EBBLINE, "worker", "--concurrency", "1")
FAULTS = ("kill worker", "kill scheduler", "pause worker", "restart redis", "restart postgres", 429, 500, "hang")
NEWEST_ID = 2000  # in each of these tables, so row 1990 is of the newest day, and row 1500 has long settled
# By dataset: the check that must fail, the SQL that spoils it, and the SQL that repairs it.
PLANTED = {
    "invoices": (
        "total_formula",
        "UPDATE invoices SET total = total + 1 WHERE id = 1990",
        "UPDATE invoices SET total = total - 1 WHERE id = 1990",
    ),
    "sales": (
        "rows_match_raw_sales",
        "DELETE FROM sales WHERE id = 1990",
        "INSERT INTO sales SELECT * FROM raw_sales WHERE id = 1990",
    ),
    "fees": (
        "deploy",
        "DROP VIEW fees; CREATE VIEW fees AS SELECT id, created_at, net * 0.021 AS fee FROM raw_sales",
        "DROP VIEW fees; CREATE VIEW fees AS SELECT id, created_at, net * 0.02 AS fee FROM raw_sales",
    ),
    "ledger": (
        "history",
        "UPDATE ledger SET net = net * 2 WHERE id BETWEEN 1500 AND 1520",
        "UPDATE ledger SET net = net / 2 WHERE id BETWEEN 1500 AND 1520",
    ),
}


def missing_programs() -> list[str]:
    return [name for name in ("initdb", "pg_ctl", "redis-server") if not program(name)]


class DiscoveredTables(FaultyTables):
    """Adds a table each with a broken formula, a broken tie, a deploy and a rewrite to those for `watch`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        for name in ("invoices", "raw_sales", "ledger"):
            self._create(name)
        self._execute(
            "CREATE TABLE sales (id INTEGER PRIMARY KEY, created_at TIMESTAMP, net REAL, tax REAL, total REAL);"
            "INSERT INTO sales SELECT * FROM raw_sales;"
            "CREATE VIEW fees AS SELECT id, created_at, net * 0.02 AS fee FROM raw_sales"
        )
        self.changes |= dict.fromkeys(PLANTED, 0)

    @property
    def config(self) -> dict[str, object]:
        checks = {self.check_of(name): {"severity": "critical"} for name in self.changes}
        return super().config | {"templates": {"paging": {"checks": checks}}}

    def _create(self, name: str) -> None:
        """Each table has counts of its own, so that only a copy is tied to it."""
        draw = random.Random(name)
        days = [self.today - timedelta(back) for back in range(DAYS, 0, -1) for _ in range(draw.randint(30, 60))]
        rows = [
            (n, f"{day} {n % 24:02}:30:00", draw.randint(50, 500), draw.randint(5, 50))
            for n, day in enumerate(days, NEWEST_ID + 1 - len(days))
        ]
        self._execute(
            f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, created_at TIMESTAMP, net REAL, tax REAL, total REAL);"
            f"INSERT INTO {name} SELECT *, column3 + column4 FROM (VALUES {', '.join(map(str, rows))})"
        )

    def _execute(self, script: str) -> None:
        with closing(sqlite3.connect(self.path, timeout=60)) as db:
            db.executescript(f"BEGIN IMMEDIATE; {script}; COMMIT")

    def check_of(self, name: str) -> str:
        return PLANTED[name][0] if name in PLANTED else "everything"

    def is_judged(self, name: str, states: dict[tuple[str, str], str]) -> bool:
        check = self.check_of(name)
        if check == "deploy" and not self.changes[name]:  # that check comes with the first change
            check = "everything"
        return states.get((name, check)) == ("fail" if self.is_spoilt(name) else "pass")

    def flip(self, name: str) -> None:
        if name not in PLANTED:
            return super().flip(name)
        _, spoil, repair = PLANTED[name]
        self.changes[name] += 1
        return self._execute(spoil if self.is_spoilt(name) else repair)


class Saboteur(threading.Thread):
    """Every kind of fault in turn, in a shuffled order, until it is told to stop."""

    def __init__(self, rig: Rig, seed: int, workers: int) -> None:
        super().__init__(daemon=True)
        self.rig, self.draw, self.done, self.stopping = rig, random.Random(seed), Counter[str](), threading.Event()
        self.workers = [rig.start(*WORKER) for _ in range(workers)]
        self.schedulers = [rig.start(EBBLINE, "scheduler") for _ in range(2)]

    def run(self) -> None:
        while True:
            for fault in self.draw.sample(FAULTS, len(FAULTS)):
                if self.stopping.wait(self.draw.uniform(0.3, 2.5)):
                    return
                self.inflict(fault, self.draw.randrange(len(self.workers)))
                self.done[str(fault)] += 1

    def inflict(self, fault: int | str, which: int) -> None:
        rig = self.rig
        if fault == "kill worker":
            rig.kill(self.workers[which])
            self.workers[which] = rig.start(*WORKER)
        elif fault == "kill scheduler":
            rig.kill(self.schedulers[which % 2])
            self.schedulers[which % 2] = rig.start(EBBLINE, "scheduler")
        elif fault == "pause worker":
            os.killpg(self.workers[which].pid, signal.SIGSTOP)
            time.sleep(LEASE + 2)
            os.killpg(self.workers[which].pid, signal.SIGCONT)
        elif fault == "restart redis":
            rig.kill(rig.redis)
            rig.start_redis()
        elif fault == "restart postgres":
            rig.postgres("pg_ctl", "restart", "-m", "immediate")
        else:
            rig.receiver.mood = fault
            time.sleep(2)
            rig.receiver.mood = 200


def _flip_tables(tables: DiscoveredTables, states: dict[tuple[str, str], str], faults: int, enough: bool) -> bool:
    """Change each table whose last change has been judged. Say whether all have had a fault, and are done."""
    if len(tables.changes) - len(PLANTED) <= faults // FAULTS_A_NEW_TABLE and not enough:
        tables.add()
    ready = [name for name in tables.changes if tables.is_judged(name, states)]
    going = [name for name in ready if not enough or tables.is_spoilt(name) or not tables.changes[name]]
    for name in going:
        tables.flip(name)
    return len(ready) == len(tables.changes) and not going


def _drive(
    context: Context, tables: DiscoveredTables, cycles: int, saboteur: Saboteur, least_faults: int
) -> dict[str, list[int]]:
    """Push each dataset's next value once the last is judged: negative ones fail, positive ones repair."""
    pushed: dict[str, list[int]] = {name: [] for name in context.config.datasets if name not in tables.changes}

    def advance() -> bool:
        with suppress(StoreUnavailable):
            with context.store.read() as db:
                newest = newest_results(db)
                owed = len(t.deliveries.find(db, status="pending"))
            if owed > MOST_OWED:  # a channel sends one message at a time, and workers can outrun it
                time.sleep(1)
                return False
            judged = {result.dataset: result.value_exact for result in newest}
            ready = [name for name, values in pushed.items() if not values or judged.get(name) == str(values[-1])]
            enough = saboteur.done.total() >= least_faults
            going = [
                name for name in ready if not (enough and len(pushed[name]) >= 2 * cycles and pushed[name][-1] > 0)
            ]
            values = {name: (len(pushed[name]) + 1) * (1 if len(pushed[name]) % 2 else -1) for name in going}
            if values:
                period = context.config.datasets[going[0]].period.label(
                    context.config.datasets[going[0]].newest_period(context.clock())
                )
                store_pushes(context, [Push(name, "c", period, value) for name, value in values.items()], "benchmark")
            for name, value in values.items():
                pushed[name].append(value)
            states = {(result.dataset, result.check): result.state for result in newest}
            tables_are_done = _flip_tables(tables, states, saboteur.done.total(), enough)
            if tables.is_spoilt("ledger") and not tables.is_judged("ledger", states):
                # By itself the service reads old rows once a period. So queue the job that `ebbline run ledger` would.
                with context.store.write() as db:
                    jobs.request(db, {"ledger": "warehouse"}, None, context.clock())
            time.sleep(0.3)
            return tables_are_done and len(ready) == len(pushed) and not going
        return False

    advance()
    saboteur.start()
    wait_for(advance, 3600 + 5 * least_faults)  # a fault takes about three seconds
    return pushed


def _announced(body) -> list[int]:
    """Return the incidents that a message notifies of. One that returns while its alert is open raises that alert."""
    event, incidents = body["data"]["event"], body["data"]["incidents"]
    return [each["id"] for each in incidents if event == "opened" or (event, each["status"]) == ("raised", "open")]


def measure(snapshots: int, least_faults: int, seed: int, workers: int = 2) -> dict[str, object]:
    count = max(min(snapshots // 8, 20), 1)
    # Months, so that no period closes while this runs.
    dataset = {
        "pushed": True,
        "period": "month",
        "checks": {"c": {"type": "metric", "min": 0, "severity": "critical", "reason": "benchmark"}},
    }
    with rigged() as rig:
        tables, service = DiscoveredTables(rig.folder), {"tick": "1s", "lease": f"{LEASE}s"}
        rig.configure({f"d{n}": dataset for n in range(count)}, service=service, **tables.config)
        rig.start_postgres()
        rig.start_redis()
        context, saboteur, started = rig.context(), Saboteur(rig, seed, workers), time.monotonic()
        pushed = _drive(context, tables, -(-snapshots // count), saboteur, least_faults)
        saboteur.stopping.set()
        saboteur.join()

        def settled() -> bool:
            with context.store.read() as db:
                return not t.deliveries.last(db, status="pending") and not t.incidents.last(db, to_route=True)

        wait_for(settled, 600)
        with context.store.read() as db:
            results, incidents = t.results.find(db), t.incidents.find(db)
        context.store.close()
    # A pushed fault is known by its value, and a table's by its place among the table's incidents.
    failing = {(name, str(value)) for name, values in pushed.items() for value in values if value < 0}
    failing |= {(name, str(place)) for name, changes in tables.changes.items() for place in range(changes // 2)}
    faults_of = {row.id: (row.dataset, str(row.value_exact)) for row in incidents if row.dataset in pushed}
    for name in tables.changes:
        own = (row.id for row in incidents if (row.dataset, row.check) == (name, tables.check_of(name)))
        faults_of |= {number: (name, str(place)) for place, number in enumerate(own)}
    stored = {(row.dataset, row.value_exact, row.state) for row in results}
    due = [(name, str(value), "fail" if value < 0 else "pass") for name, values in pushed.items() for value in values]
    lost = sum(result not in stored for result in due)
    seen = Counter(row.dataset for row in results if (row.check, row.state) == (tables.check_of(row.dataset), "fail"))
    lost += sum(max(changes // 2 - seen[name], 0) for name, changes in tables.changes.items())
    ids, last_word, named, told = defaultdict(list), {}, set(), set()
    for _, delivery, body in rig.receiver.taken:
        told |= {faults_of.get(number) for number in _announced(body)}
        for fault in (faults_of[item["id"]] for item in body["data"]["incidents"] if item["id"] in faults_of):
            ids[*fault, body["type"]].append(delivery)
            last_word[fault] = body["type"]
            if (fault[0], body["type"]) == ("fees", "alert.opened") and body["data"]["origin"]["dataset"] == "fees":
                # An alert also lists the day's earlier deploys, so each must bring a change of its own.
                named.add(max((each["id"] for each in body["data"]["changes"] if each["dataset"] == "fees"), default=0))
    return {
        "failing_snapshots": len(failing),
        "of_discovered_tables": {name: changes // 2 for name, changes in tables.changes.items()},
        "faults": dict(saboteur.done),
        "results_lost": lost,
        "alerts_lost": sum(key not in told or last_word[key] != "alert.resolved" for key in failing),
        "incidents_doubled": len(faults_of) - len(failing & set(faults_of.values())),
        "deploys_not_named": tables.changes["fees"] // 2 - len(named - {0}),
        "messages": len(ids),
        "repeats": len(rig.receiver.taken) - len(ids),
        "repeats_with_a_new_id": sum(len(set(listed)) - 1 for listed in ids.values()),
        "seconds": round(time.monotonic() - started),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    print(json.dumps(measure(given.snapshots, given.faults, given.seed, given.workers)))
