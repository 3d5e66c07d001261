"""Times a morning's run of one discovered table whose rows are updated late, with 40 days of history and with 400."""

import argparse
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import duckdb
import psycopg

from benchmarks.rig import EBBLINE, rigged, timed

TODAY = date(2025, 6, 11)
MORNINGS, SETTLED_FROM = 8, 5  # The first mornings read more, to learn how the table fills.
CONFIG = "sources: {{w: {{url: '{url}'}}}}\nowners: [data]\ndiscover: {{all: {{source: w, owner: data}}}}\n"
ROWS = """SELECT n AS id, TIMESTAMP '{first}' + (n + 0.5) * {seconds} * INTERVAL '1 second' AS placed_at,
    CASE n % 7 WHEN 0 THEN 'NL' WHEN 1 THEN 'FR' ELSE 'DE' END AS country, n * 7919 % 50021 AS customer_id,
    CAST(n * 31 % 9973 AS DOUBLE PRECISION) / 100 AS amount, n * 13 % 5 + 1 AS items, MD5(CAST(n AS TEXT)) AS note,
    CAST('placed' AS TEXT) AS status FROM generate_series(CAST({start} AS BIGINT), {stop}) AS numbers(n)"""
DELIVER = """UPDATE orders SET status = 'delivered' WHERE status = 'placed'
    AND placed_at < TIMESTAMP '{today}' - (1 + id % 6) * INTERVAL '1 day'"""


def mornings(folder: Path, url: str, execute: Callable[[str], object], days: int, rows: int) -> str:
    folder.mkdir()
    (folder / "ebbline.yml").write_text(CONFIG.format(url=url))
    shape = {"first": TODAY - timedelta(days), "seconds": 86_400 / rows}
    execute(
        f"DROP TABLE IF EXISTS orders; CREATE TABLE orders AS {ROWS.format(**shape, start=0, stop=days * rows - 1)}"
    )
    execute("CREATE INDEX by_time ON orders (placed_at)" if url.startswith("postgres") else "SELECT 1")
    seconds, sizes = [], []
    for morning in range(MORNINGS):
        today, stop = TODAY + timedelta(morning), (days + morning) * rows
        if morning:
            execute(f"INSERT INTO orders {ROWS.format(**shape, start=stop - rows, stop=stop - 1)}")
        execute(f"{DELIVER.format(today=today)}; ANALYZE")
        seconds.append(timed(folder, EBBLINE, "run", "--as-of", f"{today}T06:00:00Z")[0])
        sizes.append(sum(file.stat().st_size for file in (folder / ".ebbline").glob("store.db*")))
    growth = (sizes[-1] - sizes[SETTLED_FROM - 1]) / (MORNINGS - SETTLED_FROM) / 1000
    times = f"first run {seconds[0]:.1f} s, second {seconds[1]:.1f} s, a morning {median(seconds[SETTLED_FROM:]):.1f} s"
    return f"{days} days: {times}; the store grows by {growth:.0f} kB a day"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000, help="in a day")
    rows = parser.parse_args().rows
    with rigged() as rig:
        url, path = rig.start_postgres(), rig.folder / "orders.duckdb"

        def in_duckdb(sql: str) -> None:
            with duckdb.connect(path) as db:
                db.execute(sql)

        with psycopg.connect(url, autocommit=True) as db:
            for name, source, execute in (("DuckDB", f"duckdb:///{path}", in_duckdb), ("PostgreSQL", url, db.execute)):
                for days in (40, 400):
                    print(name, mornings(rig.folder / f"{name}-{days}", source, execute, days, rows), flush=True)


if __name__ == "__main__":
    main()
