"""Times `ebbline diff` on two Parquet files of ten columns, beside one full join in DuckDB and two other tools.

For those, install datacompy, reladiff, duckdb, polars and pyarrow elsewhere, and give that Python as `--peers`.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.rig import EBBLINE, timed

COLUMNS = {
    "placed_at": "TIMESTAMP '2025-01-01' + to_seconds(n % 30000000)",
    "buyer": "(hash(n) % 100000)::BIGINT",
    "country": "['DE', 'FR', 'NL', 'US', 'GB'][1 + (hash(n, 1) % 5)::INT]",
    "status": "['placed', 'paid', 'refunded'][1 + (hash(n, 2) % 3)::INT]",
    "amount": "(hash(n, 3) % 100000 / 100)::DECIMAL(12, 2)",
    "score": "hash(n, 4) % 1000000 / 7",
    "items": "(hash(n, 5) % 10)::INT",
    "is_gift": "hash(n, 6) % 2 = 0",
    "note": "'note ' || hash(n, 7) % 10000000",
}
CHANGED = "(amount + (country = 'NL' AND hash(id, 8) % 10 = 0)::INT)::DECIMAL(12, 2)"
COUNTS = ", ".join(f"count_if(b.{name} IS DISTINCT FROM h.{name})" for name in COLUMNS)
JOIN = f"""import duckdb
print(duckdb.sql('''SELECT count_if(b.id IS NULL), count_if(h.id IS NULL), {COUNTS}
    FROM 'base.parquet' b FULL JOIN 'head.parquet' h ON b.id = h.id''').fetchall())"""
DATACOMPY = """import datacompy, polars as pl
print(datacompy.PolarsCompare(pl.read_parquet('base.parquet'), pl.read_parquet('head.parquet'), 'id').report())"""
# It reads no files, so it is given a database that has both tables already.
RELADIFF = f"""from reladiff import connect_to_table, diff_tables
database = {{'driver': 'duckdb', 'filepath': 'both.duckdb'}}
sides = [connect_to_table(database, name, 'id', extra_columns={tuple(COLUMNS)}) for name in ('base', 'head')]
print(diff_tables(*sides).get_stats_string())"""


def write_files(folder: Path, rows: int, with_database: bool) -> None:
    """The head changes 2% of the amounts, and lacks 0.1% of the rows."""
    cells = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    with duckdb.connect(folder / "both.duckdb") as db:
        db.sql(f"COPY (SELECT n AS id, {cells} FROM range({rows}) AS numbers(n)) TO '{folder}/base.parquet'")
        head = f"SELECT * REPLACE ({CHANGED} AS amount) FROM '{folder}/base.parquet' WHERE hash(id, 9) % 1000 > 0"
        db.sql(f"COPY ({head}) TO '{folder}/head.parquet'")
        for name in ("base", "head") if with_database else ():
            db.sql(f"CREATE TABLE {name} AS FROM '{folder}/{name}.parquet'")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peers", help="a Python that has the other tools")
    args = parser.parse_args()
    commands = {
        "ebbline": [EBBLINE, "diff", "base.parquet", "head.parquet", "--json"],
        "one join": [sys.executable, "-c", JOIN],
    }
    peers = {"datacompy": [args.peers, "-c", DATACOMPY], "reladiff": [args.peers, "-c", RELADIFF]} if args.peers else {}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, args.rows, bool(peers))
        turns = [{name: timed(folder, *command) for name, command in commands.items()} for _ in range(args.runs)]
        turns.append({name: timed(folder, *command) for name, command in peers.items()})
    for name in commands | peers:
        seconds, megabytes, outputs = zip(*(turn[name] for turn in turns if name in turn), strict=True)
        found = json.loads(outputs[0])["tables"][0]["rows"] if name == "ebbline" else " ".join(outputs[0].split())[:100]
        print(f"{name}: {median(seconds):.2f} s, {max(megabytes):,} MB. {found or 'It failed.'}")


if __name__ == "__main__":
    main()
