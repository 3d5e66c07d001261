"""Times each page on the embedded store, and counts its queries, at two sizes of estate and on a large graph."""

import asyncio
import gc
import json
import random
import statistics
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import duckdb
import httpx
import sqlalchemy as sa

from benchmarks.rig import Rig, rigged
from ebbline.alerting.incidents import responses
from ebbline.app.cli.main import COLLECT_AFTER
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.app.web.app import create_app
from ebbline.service import runs
from ebbline.store import tables
from ebbline.store.context import Context

CHECKS, DAYS, OWNERS, TABLES = 40, 84, 8, 2000
PAGES = (
    *("/", "/incidents/1", "/incidents", "/incidents?find=c7+d1", "/verdicts", "/search?q=c1"),
    *("/datasets", "/datasets?find=c3", "/datasets?trust=bad", "/dataset?name=d1", "/check?dataset=d1&name=c0"),
    *("/dataset?name=shops", "/check?dataset=shops&name=sales", "/check?dataset=shops&name=sales&find=shop-77"),
    "/check?dataset=new&name=sales",
    *(f"/reports/{name}" for name in ("noise", "budget", "coverage", "slo", "cost")),
)
GRAPH_PAGES = (
    *("/", "/incidents/1", "/datasets", "/datasets?trust=suspect", "/check?dataset=t0&name=everything"),
    *("/dataset?name=t0", "/dataset?name=t1999", "/lineage?dataset=t0&column=amount", "/lineage?dataset=t1999"),
)


def _configure(rig: Rig, datasets: int) -> Context:
    checks = {
        f"c{c}": {"type": "metric", "min": 1, "severity": "critical" if c % 2 else "warn", "reason": "benchmark"}
        for c in range(CHECKS)
    }
    shared = {
        "pushed": True,
        "checks": checks,
        "consumers": {"default": {"objective": {"target": "99%", "within": "1d"}}},
    }
    estate = {
        f"d{n}": shared | {"owner": f"team{n % OWNERS}", "upstream": [f"d{n // 10}"] * bool(n)} for n in range(datasets)
    }
    sales = {"type": "metric", "by": "shop", "min_effect": "20%", "reason": "benchmark"}
    rig.configure(
        estate | {name: {"pushed": True, "owner": "team0", "checks": {"sales": sales}} for name in ("shops", "new")},
        owners={f"team{n}": {"critical": ["pager"]} for n in range(OWNERS)},
    )
    return rig.context()


def _judge_one_day(context: Context, datasets: int, slices: int) -> None:
    """One check in forty fails, and one slice in a hundred."""
    dataset, draw = context.config.datasets["d0"], random.Random(1)
    newest, label = dataset.newest_period(context.clock()), dataset.period.label
    values = (
        Push(f"d{n}", f"c{c}", label(newest), int(c != (n + 1) % CHECKS))
        for n in range(datasets)
        for c in range(CHECKS)
    )
    store_pushes(context, values, "benchmark")
    sales = (
        Push(
            "shops",
            None,
            label(newest - back),
            draw.randint(950, 1050) // (1 if back or n % 100 else 3),
            {"shop": f"shop-{n}"},
        )
        for n in range(slices)
        for back in range(DAYS)
    )
    store_pushes(context, sales, "benchmark")
    years = (Push("new", None, label(newest - back), draw.randint(950, 1050), {"shop": "only"}) for back in range(730))
    store_pushes(context, years, "benchmark")  # of which all but the last day is drawn with a replayed band
    runs.run(context)
    responses.give_verdict(context, [1], "real", "benchmark")


def _copy_back(db: sa.Connection) -> None:
    """That day, copied over those before it, with a fifth of its incidents and a verdict on most of them."""
    copied = (tables.snapshots, tables.results, tables.period_results, tables.validations, tables.incidents)
    snapshots, results, summaries, validations, opened = (
        [dict(row) for row in db.execute(table.sql.select()).mappings()] for table in copied
    )
    newest, draw = max(row["period_start"] for row in snapshots), random.Random(1)
    snapshots, summaries, validations = (
        [row for row in rows if row["period_start"] == newest and row["dataset"] != "new"]
        for rows in (snapshots, summaries, validations)
    )
    own = {row["id"] for row in snapshots}
    results = [row for row in results if row["snapshot_id"] in own]
    snapshot_step, result_step = tables.snapshots.last_id(db), tables.results.last_id(db)
    ended = {"id": None, "status": "resolved", "closed_as": "recovered", "to_route": False, "cause_id": None}
    for back in range(1, DAYS):
        ago, snapshot, result = timedelta(days=back), back * snapshot_step, back * result_step
        start = {"period_start": newest - ago}
        day = [
            [row | start | {"id": row["id"] + snapshot, "name": f"{row['name']}-{back}"} for row in snapshots],
            [row | {"id": row["id"] + result, "snapshot_id": row["snapshot_id"] + snapshot} for row in results],
            [row | start | {"result_id": row["result_id"] + result} for row in summaries],
            [row | start | {"period": row["period"] - back, "delay": 0} for row in validations],
            [
                row
                | ended
                | {"check": f"c{draw.randrange(CHECKS)}", "verdict": draw.choice(["real", "false-alarm", None])}
                | {"opened_at": row["opened_at"] - ago, "resolved_at": row["opened_at"] - ago + timedelta(hours=5)}
                | {"alert_group": f"{row['alert_group']}-{back}"}
                for row in draw.sample(opened, len(opened) // 5)
            ],
        ]
        for table, rows in zip(copied, day, strict=True):
            db.execute(table.sql.insert().prefix_with("OR REPLACE"), rows)


def build(rig: Rig, datasets: int, slices: int) -> Context:
    _judge_one_day(context := _configure(rig, datasets), datasets, slices)
    with context.store.write() as db:
        _copy_back(db)
    return context


async def _visit(context: Context, pages: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    """By page: the milliseconds of the median and of the first view, and the queries."""
    queries, figures = [], {}
    sa.event.listen(context.store.engine, "before_cursor_execute", lambda *_: queries.append(1))
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(create_app(lambda: context)), base_url="http://localhost"
    ) as client:
        for page in pages:
            seconds = []
            for _ in range(7):
                queries.clear()
                started = time.perf_counter()
                (await client.get(page)).raise_for_status()
                seconds.append(time.perf_counter() - started)
            figures[page] = round(1000 * statistics.median(seconds)), round(1000 * seconds[0]), len(queries)
    return figures


def build_graph(rig: Rig) -> Context:
    """Models that each join two earlier ones, all below one table of 30 columns, of which one has just gone null."""
    draw, today = random.Random(1), datetime.now(UTC).date()
    wide = ", ".join(f"CAST(hash(n, {column}) % 1000 AS INTEGER) AS c{column}" for column in range(28))
    amount = "CASE WHEN n >= 500 THEN n % 90 END AS amount"
    rows = (
        f"SELECT {amount}, TIMESTAMP '{today}' - (n + 1) * INTERVAL 172 SECOND AS placed, {wide} FROM range(40000) r(n)"
    )
    nodes, datasets = {}, {}
    with duckdb.connect(rig.folder / "site.duckdb") as db:
        db.execute(f"CREATE TABLE t0 AS {rows}")
        for number in range(TABLES):
            name, parents = f"t{number}", [f"t{draw.randrange(number)}" for _ in "ab"] if number else []
            nodes[f"model.site.{name}"] = {"resource_type": "model", "name": name}
            datasets[name] = {"source": "site", "table": name, "checks": {"columns": {"type": "schema", "reason": "b"}}}
            if parents:
                db.execute(f"CREATE TABLE {name} AS SELECT 1 AS c0, 1 AS amount")
                sql = "select a.c0, a.amount + b.amount as amount from {} a join {} b on a.c0 = b.c0".format(*parents)
                above = {"nodes": [f"model.site.{parent}" for parent in parents]}
                nodes[f"model.site.{name}"] |= {"raw_code": sql, "compiled_code": sql, "depends_on": above}
    checks = {"everything": {"type": "watch"}, "filled": {"type": "not_null", "columns": ["amount"]}}
    datasets["t0"] |= {"time": "placed", "checks": {key: check | {"reason": "b"} for key, check in checks.items()}}
    (rig.folder / "manifest.json").write_text(json.dumps({"metadata": {}, "nodes": nodes}))
    rig.configure(datasets, sources={"site": {"url": "duckdb:///site.duckdb"}}, lineage={"dbt": "manifest.json"})
    runs.run(context := rig.context())
    return context


def main() -> None:
    gc.set_threshold(*COLLECT_AFTER)  # as under `ebbline serve`
    for datasets, slices in ((10, 200), (500, 10_000)):
        with rigged() as rig:
            context = build(rig, datasets, slices)
            with context.store.read() as db:
                size = {
                    table.name: db.execute(sa.select(sa.func.count()).select_from(table)).scalar()
                    for table in (tables.results.sql, tables.incidents.sql)
                }
                sliced = tables.incidents.last(db, dataset="shops", check="sales")
            pages = asyncio.run(_visit(context, (*PAGES, f"/incidents/{sliced.id}")))
            print(json.dumps({"checks": datasets * CHECKS, "slices": slices, **size, "pages": pages}))
    with rigged() as rig:
        print(json.dumps({"tables": TABLES, "pages": asyncio.run(_visit(build_graph(rig), GRAPH_PAGES))}))


if __name__ == "__main__":
    main()
