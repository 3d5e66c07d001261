"""Times four kinds of daily work, each beside another release's command in the same run.

    python -m benchmarks.speed --reference /path/to/another/ebbline [WORK ...]

Each command gets a folder and a store of its own, on the same source. They take turns, so both meet the same noise.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from shutil import copytree
from statistics import median
from typing import NamedTuple

import duckdb
import psycopg

from benchmarks import history, relations, scale, warehouse
from benchmarks.rig import EBBLINE, Rig, rigged


class Step(NamedTuple):
    as_of: str
    is_timed: bool = True


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the command's own process, so without PostgreSQL's


def morning_of(day: date) -> str:
    return f"{day}T06:00:00Z"


def new_day(rig: Rig, folder: Path) -> Iterator[Step]:
    """2,000 learned checks on 100 PostgreSQL tables with 180 days of history. Five of the tables fail each day."""
    url, tables, checks = warehouse.start_source(rig), 100, 20
    with psycopg.connect(url, autocommit=True) as db:
        for statement in scale.source_statements(tables, checks):
            db.execute(statement)
        db.execute("VACUUM ANALYZE")
    rig.configure(scale.datasets(tables, checks), folder, sources={"pg": {"url": url}})
    for number in range(6):
        yield Step(morning_of(scale.FIRST_RUN + timedelta(number)), is_timed=number > 0)


def discovered(rig: Rig, folder: Path) -> Iterator[Step]:
    """Ten discovered DuckDB tables with 60 days of history, which are rebuilt each morning."""
    path = rig.folder / "w.duckdb"
    (folder / "ebbline.yml").write_text(relations.CONFIG.replace("w.duckdb", str(path)))
    for number in range(10):
        today = relations.TODAY + timedelta(number)
        with duckdb.connect(path) as db:
            for statement in relations.many_tables(10)(today):
                db.execute(f"CREATE OR REPLACE TABLE {statement}")
        # The first mornings read more, to learn how the tables fill.
        yield Step(morning_of(today), is_timed=number >= 5)


def idle(rig: Rig, folder: Path) -> Iterator[Step]:
    """500 small PostgreSQL tables of four checks each, in which nothing has changed since the last run."""
    url, tables = warehouse.start_source(rig), 500
    today = warehouse.create_idle_tables(url, tables)
    rig.configure(warehouse.idle_datasets(tables), folder, sources={"w": {"url": url}})
    for minute in range(6):
        yield Step(f"{today}T06:{minute:02}:00Z", is_timed=minute > 0)


def first_run(rig: Rig, folder: Path) -> Iterator[Step]:
    """100 series of five minutes with eight weeks of history, on an empty store."""
    rig.configure(history.sales(rig, 100, "5m", timedelta(minutes=5), 56), folder)
    yield Step(history.NOW.isoformat())


Work = Callable[[Rig, Path], Iterator[Step]]
WORKS: dict[str, Work] = {"new-day": new_day, "discovered": discovered, "idle": idle, "first-run": first_run}


def run(rig: Rig, command: str, folder: Path, as_of: str) -> Cost:
    started = time.perf_counter()
    arguments = [command, "run", "--as-of", as_of]
    with subprocess.Popen(arguments, cwd=folder, env=rig.environment, stdout=rig.log, stderr=rig.log) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 2):
        raise RuntimeError(f"{command} failed")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime)


def measure(work: Work, commands: list[str]) -> list[Cost]:
    """Return each command's median cost."""
    costs: list[list[Cost]] = [[] for _ in commands]
    with rigged() as rig:
        (written := rig.folder / "config").mkdir()
        for step in work(rig, written):
            for number, command in enumerate(commands):
                folder = rig.folder / f"command-{number}"
                if not folder.exists():
                    copytree(written, folder)
                cost = run(rig, command, folder, step.as_of)
                if step.is_timed:
                    costs[number].append(cost)
    return [Cost(*map(median, zip(*each, strict=True))) for each in costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; by default all")
    parser.add_argument("--reference", help="the command of the release to compare with")
    given = parser.parse_args()
    for name in given.works or WORKS:
        own, *others = measure(WORKS[name], [EBBLINE, *filter(None, [given.reference])])
        line = f"{name}: {own.seconds:.1f} s, and {own.cpu_seconds:.1f} s of CPU"
        for other in others:
            line += f". The reference: {other.seconds:.1f} s and {other.cpu_seconds:.1f} s"
            line += f". Ratios: {own.seconds / other.seconds:.2f} and {own.cpu_seconds / other.cpu_seconds:.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
