"""Times one new day of learned checks on Celery, Redis and PostgreSQL, and an alert's delay beside a slow scan."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import psycopg
import sqlalchemy as sa

from benchmarks.rig import EBBLINE, Rig, rigged, wait_for
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.store.context import Context

CHECKS, DAYS, ROWS_A_DAY = 40, 180, 10
FIRST_RUN = date(2025, 7, 1)
WORKER = (EBBLINE, "worker", "--queue", "evaluate", "--concurrency", "1")


def source_statements(tables: int, checks: int) -> Iterator[str]:
    """A table for each dataset, with a weekly rhythm and noise. One in twenty loses most rows on each new day."""
    weekly = "(CASE WHEN EXTRACT(ISODOW FROM day) > 5 THEN 0.6 ELSE 1 END)"
    columns = ", ".join(f"({100 * (c + 1)} * {weekly} * (0.9 + random() / 5))::INT AS m{c}" for c in range(checks))
    days = (
        f"generate_series(DATE '{FIRST_RUN - timedelta(days=DAYS)}', DATE '{FIRST_RUN + timedelta(days=9)}', '1 day')"
    )
    yield "SET jit = off"
    for n in range(tables):
        rows = f"CASE WHEN day >= '{FIRST_RUN}' AND EXTRACT(DAY FROM day) = {n % 20 + 1} THEN 3 ELSE {ROWS_A_DAY} END"
        yield f"CREATE TABLE t{n} AS SELECT day::DATE AS at, {columns} FROM {days} AS day, generate_series(1, {rows})"
        yield f"CREATE INDEX ON t{n} (at)"


def datasets(tables: int, checks: int) -> dict[str, Any]:
    sums = {
        f"m{c}": {"type": "metric", "sql": f"sum(m{c})", "severity": "critical", "reason": "benchmark"}
        for c in range(checks)
    }
    table = {"source": "pg", "time": "at", "history": f"{DAYS}d", "checks": sums}
    return {f"t{n}": table | {"table": f"t{n}"} for n in range(tables)}


def _grow_history(context: Context) -> None:
    """Ten times the stored values, and a result for every one of the 180 days."""
    result = (
        "consumer, slice, state, severity, reason_code, message, "
        "value_exact, details, evidence, evaluated_at, rule_version_id"
    )
    statements = (
        """INSERT INTO observations
        SELECT series_id, period - 200 * n, value, held FROM observations, generate_series(1, 9) AS n""",
        f"""INSERT INTO snapshots (dataset, name, period, period_start, created_at, digests)
        SELECT dataset, 'old ' || n, 'old', period_start - (n + 9) * INTERVAL '1 day', evaluated_at, '{{}}'
        FROM dataset_states, generate_series(1, {10 * DAYS}) AS n""",
        f"""INSERT INTO results (snapshot_id, {result})
        SELECT snapshots.id, {result} FROM snapshots
        JOIN (SELECT dataset, result_id FROM standings) AS newest USING (dataset) JOIN results ON results.id = result_id
        WHERE period = 'old' AND substr(name, 5)::INT <= {DAYS}""",
    )
    with context.store.write() as db:
        for statement in statements:
            db.execute(sa.text(statement))


def _peak_megabytes(worker: "subprocess.Popen[bytes]") -> int:
    """The peaks of a worker's processes, added up."""
    children = Path(f"/proc/{worker.pid}/task/{worker.pid}/children").read_text().split()
    lines = (line for pid in (worker.pid, *children) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) // 1024


def _delay_beside_a_slow_scan(rig: Rig, url: str) -> float:
    check = {"type": "metric", "min": 0, "severity": "critical", "reason": "benchmark"}
    slow = {"source": "pg", "query": "SELECT 1 AS x FROM pg_sleep(120)", "checks": {"c": check | {"sql": "sum(x)"}}}
    rig.configure({"slow": slow, "feed": {"pushed": True, "checks": {"c": check}}}, sources={"pg": {"url": url}})
    context = rig.context()
    feed = context.config.datasets["feed"]
    store_pushes(context, [Push("feed", "c", feed.period.label(feed.newest_period(context.clock())), -1)], "benchmark")
    rig.start(EBBLINE, "worker", "--concurrency", "1")
    rig.start(EBBLINE, "scheduler")

    def scanning() -> bool:
        with context.store.read() as db:
            return bool(db.execute(sa.text("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")).first())

    wait_for(scanning)
    time.sleep(10)
    # The only evaluating process is busy, so the failure comes through a gate, which leaves delivery to the service.
    rig.run("gate", "feed", "--snapshot", "s1")
    wait_for(lambda: any(body["data"]["dataset"] == "feed" for *_, body in rig.receiver.taken))
    with context.store.read() as db:
        delay = "SELECT EXTRACT(EPOCH FROM sent_at - created_at) FROM deliveries WHERE message->>'dataset' = 'feed'"
        wait_for(lambda: db.execute(sa.text(delay)).scalar())
        assert scanning()
        return round(float(db.execute(sa.text(delay)).scalar_one()), 2)


def _time_days(tables: int, whole: bool) -> dict[str, Any]:
    """Unless `whole`, stop after timing two workers."""
    with rigged() as rig:
        url, mornings = rig.start_postgres(), (f"{FIRST_RUN + timedelta(days=n)}T06:00:00Z" for n in range(10))
        rig.start_redis()
        rig.configure(datasets(tables, CHECKS), sources={"pg": {"url": url}})
        with psycopg.connect(url, autocommit=True) as source:
            for statement in source_statements(tables, CHECKS):
                source.execute(statement)
        context = rig.context()

        def days(count: int) -> list[float]:
            with context.store.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
                db.exec_driver_sql("VACUUM ANALYZE")  # as the server would have by the next day
                db.exec_driver_sql("CHECKPOINT")
            return [round(rig.run("run", "--as-of", next(mornings), "--json"), 1) for _ in range(count)]

        workers = [rig.start(*WORKER) for _ in range(2)]
        figures: dict[str, Any] = {"checks": tables * CHECKS, "first_run_seconds": days(1)[0]}
        figures |= {"two_workers_seconds": days(3), "worker_megabytes": max(map(_peak_megabytes, workers))}
        figures["messages"] = len(rig.receiver.taken)
        if whole:
            _grow_history(context)
            figures["tenfold_history_seconds"] = days(3)
            rig.kill(workers.pop())
            figures["one_worker_seconds"] = days(1)[0]
    return figures


def measure(tables: int) -> dict[str, Any]:
    tenth, figures = _time_days(tables // 10, whole=False), _time_days(tables, whole=True)
    usual = median(figures["two_workers_seconds"])
    figures["a_tenth_of_the_checks_seconds"] = tenth["two_workers_seconds"]
    figures["tenfold_checks_ratio"] = round(usual / median(tenth["two_workers_seconds"]), 2)
    figures["tenfold_history_ratio"] = round(median(figures["tenfold_history_seconds"]) / usual, 2)
    with rigged() as rig:
        rig.start_redis()
        return figures | {"delivery_beside_slow_scan_seconds": _delay_beside_a_slow_scan(rig, rig.start_postgres())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=300)
    print(json.dumps(measure(parser.parse_args().datasets)))
