"""The demo's sample shop: a SQLite file that grows by a day at a time."""

import random
import sqlite3
from datetime import date, datetime, time, timedelta
from pathlib import Path

WEEK = (1.0, 1.04, 1.02, 1.05, 1.12, 0.8, 0.76)
COUNTRIES = ("DE", "FR", "DE", "NL")  # in turn, so that no unlucky day changes the story
REVENUE = "round(sum(amount), 2)"
ORDERS = "(order_id INTEGER NOT NULL, created_at TIMESTAMP NOT NULL, country TEXT, amount NUMERIC)"


class Shop:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None)
        self.random = random.Random(7)
        self.orders = 0
        self.db.executescript(
            f"PRAGMA synchronous = OFF; CREATE TABLE raw_orders {ORDERS}; CREATE TABLE orders {ORDERS};"
            "CREATE TABLE visits (day DATE NOT NULL, visits INTEGER NOT NULL);"
            "CREATE INDEX raw_by_time ON raw_orders (created_at); CREATE INDEX by_time ON orders (created_at);"
        )
        self.deploy(REVENUE)

    def deploy(self, revenue: str) -> None:
        """Define the view that reports read, with this expression for a day's revenue."""
        self.db.executescript(
            f"""DROP VIEW IF EXISTS revenue; CREATE VIEW revenue AS
            SELECT date(created_at) AS day,
              count(*) AS orders,
              {revenue} AS revenue
            FROM orders GROUP BY 1"""
        )

    def trade(self, day: date, collected: float = 1, refunds: int = 0, visits: float = 1, cents: str = "") -> None:
        """Add a day. The collector is up for the share `collected` of it, and the country `cents` sends cents."""
        draw = self.random
        count = round(400 * WEEK[day.weekday()] * draw.gauss(1, 0.02))
        rows: list[tuple[int, str, str, float]] = []
        for seconds in sorted(draw.randrange(86400) for _ in range(count)):
            self.orders += 1
            amount = round(draw.lognormvariate(3.6, 0.5), 2) * (-1 if len(rows) < refunds else 1)
            when = datetime.combine(day, time()) + timedelta(seconds=seconds)
            country = COUNTRIES[self.orders % len(COUNTRIES)]
            if seconds >= 86400 * (1 - collected):
                rows.append((self.orders, str(when), country, round(amount * 100) if country == cents else amount))
        self.db.execute("BEGIN")
        self.db.executemany("INSERT INTO raw_orders VALUES (?, ?, ?, ?)", rows)
        self.db.execute("INSERT INTO visits VALUES (?, ?)", (str(day), round(40_000 * visits * draw.gauss(1, 0.008))))
        self.db.execute("COMMIT")
        self.load(day)

    def load(self, day: date, share: float = 1, replace: bool = True) -> None:
        """Copy a share of the day's raw orders into `orders`."""
        of_day = f"WHERE created_at >= '{day}' AND created_at < '{day + timedelta(days=1)}'"
        if replace:
            self.db.execute(f"DELETE FROM orders {of_day}")
        self.db.execute(f"INSERT INTO orders SELECT * FROM raw_orders {of_day} AND order_id % 100 < ?", [share * 100])
