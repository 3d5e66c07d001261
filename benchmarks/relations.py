"""Times the first run and the mornings after it, on 500 discovered tables and on one table of 300 columns."""

import argparse
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.rig import EBBLINE, timed

TODAY, HISTORY = date(2025, 6, 11), 60
CONFIG = "sources: {w: {url: 'duckdb:///w.duckdb'}}\nowners: [data]\ndiscover: {all: {source: w, owner: data}}\n"
Statements = Callable[[date], Iterator[str]]


def _rows(seed: int, today: date, a_day: int) -> str:
    """The rows before a day, each with its time and a number `n`. A day's size varies, and is the same on each load."""
    return f"""(SELECT d * 10000 + i AS n, TIMESTAMP '{TODAY - timedelta(HISTORY)}' + to_days(d::INT)
        + to_seconds((hash(d, i, {seed}) % 86400)::INT) AS created_at
        FROM range({HISTORY + (today - TODAY).days}) AS days(d), range({2 * a_day}) AS rows(i)
        WHERE i < {a_day} * (0.9 + hash(d, {seed}) % 200 / 1000))"""


def _amount(*seeds: int) -> str:
    return f"(1 + hash(n, {', '.join(map(str, seeds))}) % 9000 / 100)::DECIMAL(12, 2)"


def many_tables(count: int) -> Statements:
    """Chains of five: a dimension, two raw tables, a model of one of them, and its daily summary."""

    def statements(today: date) -> Iterator[str]:
        for k in range(count // 5):
            country = f"['DE', 'FR', 'NL', 'SE'][1 + (hash(n, {k}) % 4)::INT]"
            yield f"shop{k}s AS SELECT n AS id, {country} AS country FROM range(200) AS shops(n)"
            yield f"""orders{k} AS SELECT n AS id, created_at, (hash(n, 1, {k}) % 200)::INT AS shop{k}_id,
                {country} AS country, 1 + (hash(n, 2, {k}) % 5)::INT AS items, {_amount(3, k)} AS price,
                hash(n, 4, {k}) % 10 = 0 AS is_test FROM {_rows(k, today, 200)}"""
            yield f"""visits{k} AS SELECT n AS id, created_at, {country} AS country, {_amount(5, k)} AS seconds
                FROM {_rows(-1 - k, today, 200)}"""
            yield f"""sales{k} AS SELECT id, created_at, country, items * price AS net, round(net * 0.2, 2) AS tax,
                net + tax AS total FROM orders{k} WHERE NOT is_test"""
            yield f"""daily{k} AS SELECT created_at::DATE AS day, country, COUNT(*) AS sales, SUM(net) AS net
                FROM sales{k} GROUP BY 1, 2"""

    return statements


def wide_table(today: date) -> Iterator[str]:
    amounts = [f"{_amount(k)} AS a{k}" for k in range(230)]
    derived = [f"a{k} {'+*-'[k % 3]} a{k + 100} AS d{k}" for k in range(28)]
    labels = [f"'v' || hash(n, -{k}) % {3 + k} AS l{k}" for k in range(40)]
    yield f"wide AS SELECT n AS id, created_at, {', '.join(amounts + derived + labels)} FROM {_rows(0, today, 500)}"


def measure(statements: Statements, command: str, mornings: int) -> str:
    seconds = []
    with TemporaryDirectory() as name:
        (Path(name) / "ebbline.yml").write_text(CONFIG)
        for today in (TODAY + timedelta(number) for number in range(mornings + 1)):
            with duckdb.connect(Path(name) / "w.duckdb") as db:
                for statement in statements(today):
                    db.execute(f"CREATE OR REPLACE TABLE {statement}")
            taken, _, output = timed(Path(name), command, "run", "--as-of", f"{today}T06:00:00Z")
            seconds.append(taken)
    summary = next(line for line in output.splitlines() if " checks for " in line)
    return f"first run {seconds[0]:.1f} s, a morning {median(seconds[1:]):.1f} s. {summary}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("--mornings", type=int, default=3)
    parser.add_argument("--command", default=EBBLINE, help="the program to time, such as another release's")
    given = parser.parse_args()
    print("300 columns:", measure(wide_table, given.command, given.mornings), flush=True)
    print(f"{given.tables} tables:", measure(many_tables(given.tables), given.command, given.mornings))


if __name__ == "__main__":
    main()
