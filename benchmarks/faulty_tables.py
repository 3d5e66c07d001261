"""For `faults`: discovered tables whose newest day is spoilt and repaired in turn, which only `watch` can see."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

DAYS, ROWS_A_DAY = 21, 60


class FaultyTables:
    def __init__(self, folder: Path) -> None:
        self.path, self.changes = folder / "warehouse.db", dict[str, int]()  # an odd count leaves a table spoilt
        self.last_rows: dict[str, list[tuple[int, str, float | None]]] = {}
        # A zone in which it is about noon, so that no day closes while this runs.
        self.hours_east = 12 - datetime.now(UTC).hour
        self.today = (datetime.now(UTC) + timedelta(hours=self.hours_east)).date()
        self.add()

    @property
    def config(self) -> dict[str, object]:
        keys = {"timezone": f"Etc/GMT{-self.hours_east:+}", "recheck_every": "3s", "use": ["standard", "paging"]}
        return {
            "sources": {"warehouse": {"url": f"sqlite:///{self.path}"}},
            "templates": {"paging": {"checks": {"everything": {"severity": "critical"}}}},
            "discover": {"all": {"source": "warehouse", "owner": "team", **keys}},
        }

    def add(self) -> None:
        name, draw = f"table{len(self.changes)}", random.Random(len(self.changes))
        days = [self.today - timedelta(days=back) for back in range(DAYS, 0, -1) for _ in range(ROWS_A_DAY)]
        rows = [(n, f"{day} {n % 24:02}:30:00", draw.uniform(5, 50) if n % 30 else None) for n, day in enumerate(days)]
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            db.execute("BEGIN")
            db.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, created_at TIMESTAMP, amount REAL)")
            db.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", rows)
        self.changes[name], self.last_rows[name] = 0, rows[-ROWS_A_DAY // 2 :]

    def is_spoilt(self, name: str) -> bool:
        return self.changes[name] % 2 == 1

    def flip(self, name: str) -> None:
        self.changes[name] += 1
        values = [(None if self.is_spoilt(name) else amount, number) for number, _, amount in self.last_rows[name]]
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            db.executemany(f"UPDATE {name} SET amount = ? WHERE id = ?", values)
