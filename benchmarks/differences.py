"""Finds 40 changed rows among 10 million, between Parquet and PostgreSQL: how many rows are fetched?"""

import json
import random

import duckdb
import sqlalchemy as sa

from benchmarks.rig import rigged
from ebbline.app.datasets.status import current_results
from ebbline.store import tables as t

ROWS, CHANGED = 10_000_000, 40


def main() -> None:
    changed = sorted(random.Random(1).sample(range(ROWS), CHANGED))
    with rigged() as rig:
        url = rig.start_postgres()
        amount = f"(id % 9973 / 100 + (id IN {tuple(changed)})::INT)::DECIMAL(12, 2)"
        duckdb.execute(
            f"COPY (SELECT id, {amount} AS amount FROM range({ROWS}) AS t(id)) TO '{rig.folder}/copy.parquet'"
        )
        check = {"type": "reconciliation", "against": "ledger", "sum": "amount", "key": "id", "reason": "benchmark"}
        datasets = {
            "copy": {"file": "copy.parquet", "checks": {"same": check}},
            "ledger": {"source": "pg", "table": "ledger"},
        }
        rig.configure(datasets, sources={"pg": {"url": url}})
        context = rig.context()
        with context.store.write() as db:
            db.execute(
                sa.text(
                    "CREATE UNLOGGED TABLE ledger AS SELECT id, (id % 9973 / 100.0)::NUMERIC(12, "
                    f"2) AS amount FROM generate_series(0, {ROWS - 1}) AS id"
                )
            )
            db.execute(sa.text("ALTER TABLE ledger ADD PRIMARY KEY (id)"))
        seconds = rig.run("run", "copy")
        with context.store.read() as db:
            (result,) = current_results(db, context.config, ["copy"], context.clock())
            fetched = int(db.execute(sa.select(sa.func.sum(t.scans.c.rows_fetched))).scalar_one())
    found = (result.details or {})["differing"]["keys"] == list(map(str, changed))
    print(json.dumps({"all_found": found, "rows_fetched": fetched, "share": fetched / ROWS, "seconds": round(seconds)}))


if __name__ == "__main__":
    main()
