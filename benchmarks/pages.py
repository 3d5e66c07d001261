"""Times each page on the embedded store, and counts its queries, at two sizes of estate."""

import asyncio
import gc
import json
import random
import statistics
import time
from datetime import timedelta

import httpx
import sqlalchemy as sa

from benchmarks.rig import Rig, rigged
from monitor.cli.main import COLLECT_AFTER
from monitor.context import Context
from monitor.datasets.pushes import Push, store_pushes
from monitor.incidents import responses
from monitor.operations import runs
from monitor.store import tables
from monitor.web.app import create_app

CHECKS, DAYS = 40, 84
PAGES = ("/", "/incidents/1", "/incidents", "/verdicts", "/datasets", "/dataset?name=d1", "/check?dataset=d1&name=c0")
REPORTS = tuple(f"/reports/{name}" for name in ("noise", "budget", "coverage", "slo"))


def _estate(rig: Rig, datasets: int) -> Context:
    """One real day in which one check in forty fails, copied back over 84 days with a verdict on most incidents."""
    checks = {
        f"c{c}": {"type": "metric", "min": 1, "severity": "critical" if c % 2 else "warn", "reason": "benchmark"}
        for c in range(CHECKS)
    }
    consumers = {"default": {"objective": {"target": "99%", "within": "1d"}}}
    rig.configure(
        {
            f"d{n}": {"pushed": True, "checks": checks, "consumers": consumers, "upstream": [f"d{n // 10}"] * bool(n)}
            for n in range(datasets)
        }
    )
    context, draw = rig.context(), random.Random(1)
    dataset = context.config.datasets["d0"]
    period = dataset.period.label(dataset.newest_period(context.clock()))
    store_pushes(
        context,
        (Push(f"d{n}", f"c{c}", period, int(c != (n + 1) % CHECKS)) for n in range(datasets) for c in range(CHECKS)),
        "benchmark",
    )
    runs.run(context)
    responses.give_verdict(context, [1], "real", "benchmark")
    with context.store.write() as db:
        snapshots, results, opened, validations = (
            [dict(row) for row in db.execute(table.select()).mappings()]
            for table in (tables.snapshots.sql, tables.results.sql, tables.incidents.sql, tables.validations.sql)
        )
        top = max(row["id"] for row in snapshots)
        for back in range(1, DAYS):
            ago, shift = timedelta(days=back), back * top
            db.execute(
                tables.snapshots.sql.insert(),
                [
                    row
                    | {
                        "id": row["id"] + shift,
                        "name": f"{row['name']}-{back}",
                        "period_start": row["period_start"] - ago,
                    }
                    for row in snapshots
                ],
            )
            db.execute(
                tables.results.sql.insert(),
                [row | {"id": None, "snapshot_id": row["snapshot_id"] + shift} for row in results],
            )
            db.execute(
                tables.validations.sql.insert(),
                [
                    row | {"period_start": row["period_start"] - ago, "period": row["period"] - back, "delay": 0}
                    for row in validations
                ],
            )
            ended = {"id": None, "status": "resolved", "closed_as": "recovered", "to_route": False, "cause_id": None}
            past = [
                row
                | ended
                | {"check": f"c{draw.randrange(CHECKS)}", "verdict": draw.choice(["real", "false-alarm", None])}
                | {"opened_at": row["opened_at"] - ago, "resolved_at": row["opened_at"] - ago + timedelta(hours=5)}
                for row in draw.sample(opened, len(opened) // 5)
            ]
            db.execute(tables.incidents.sql.insert(), past)
    return context


async def _visit(context: Context) -> dict[str, tuple[int, int]]:
    queries, figures = [], {}
    sa.event.listen(context.store.engine, "before_cursor_execute", lambda *_: queries.append(1))
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(create_app(lambda: context)), base_url="http://localhost"
    ) as client:
        for page in PAGES + REPORTS:
            seconds = []
            for _ in range(7):
                queries.clear()
                started = time.perf_counter()
                (await client.get(page)).raise_for_status()
                seconds.append(time.perf_counter() - started)
            figures[page] = round(1000 * statistics.median(seconds)), len(queries)
    return figures


def main() -> None:
    gc.set_threshold(*COLLECT_AFTER)  # as under `ebbline serve`
    for datasets in (10, 300):
        with rigged() as rig:
            context = _estate(rig, datasets)
            with context.store.read() as db:
                size = {
                    table.name: db.execute(sa.select(sa.func.count()).select_from(table)).scalar()
                    for table in (tables.results.sql, tables.incidents.sql)
                }
            print(
                json.dumps(
                    {"checks": datasets * CHECKS, **size, "milliseconds_and_queries": asyncio.run(_visit(context))}
                )
            )


if __name__ == "__main__":
    main()
