"""The database that the store of format 0002 watched. Day 0 is 10 June 2025.

Prices rise tenfold on day 1, which was accepted. From day 3 one customer's rows have no amount, which was called real.
0002.json is what that release printed, less the check `known_customer_email`, which listed addresses and is gone.
"""

import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

TABLES = """DROP TABLE IF EXISTS orders; DROP VIEW IF EXISTS amounts;
    CREATE TABLE orders (id INTEGER, created_at TIMESTAMP, customer_email TEXT, amount REAL);
    CREATE VIEW amounts AS SELECT created_at, amount FROM orders"""


def build(file, last_day):
    draw, rows = random.Random(1), []
    for day in range(-19, last_day + 1):
        for number in range(60):
            at = datetime(2025, 6, 10) + timedelta(days=day, minutes=24 * number)
            amount = round((20 + 30 * draw.random()) * (10 if day >= 1 else 1), 2)
            is_lost = day >= 3 and number % 4 == 1
            rows.append((len(rows), str(at), f"buyer{number % 4}@example.com", None if is_lost else amount))
    with closing(sqlite3.connect(file)) as db, db:
        db.executescript(TABLES)
        db.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", rows)
