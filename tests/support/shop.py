"""A shop whose rows come late and are updated in place, as it stands on any morning, in DuckDB or PostgreSQL."""

import random
from datetime import datetime, timedelta

import polars as pl
import psycopg

from tests.support.world import day

FIRST = datetime(2025, 4, 28)
HOURS = "INTERVAL '1 hour'"
TIMES = "CASE WHEN {} < {{now}} THEN {} ELSE {} END"
STATUS = TIMES.format("delivered", "'delivered'", "'placed'")
# `{now}` is the time of the night's load.
TABLES = {
    "prompt": "SELECT id, placed_at, country, amount, note FROM life WHERE placed_at < {now}",
    "synced": f"""SELECT id, placed_at, country, amount, note, {STATUS} AS status,
        {TIMES.format("delivered", "delivered", "NULL")} AS delivered_on,
        {TIMES.format("delivered", "delivered", "placed_at")} + INTERVAL '10 minute' AS _zq
        FROM life WHERE placed_at < {{now}}""",
    "unmarked": f"SELECT id, placed_at, country, amount, {STATUS} AS status FROM life WHERE placed_at < {{now}}",
    "next_day": """SELECT id, placed_at, country, CASE WHEN placed_at < {today} - INTERVAL '1 day' THEN amount END
        AS fee FROM life WHERE placed_at < {today}""",
    "late": "SELECT id, placed_at, country, amount, came AS _zq FROM life WHERE came < {now}",
    "very_late": """SELECT id, placed_at, country, amount FROM life
        WHERE placed_at + INTERVAL '1 day' * GREATEST(id % 5 - 2, 0) < {today}""",
    "daily": """SELECT CAST(placed_at AS DATE) AS day, COUNT(*) AS orders, SUM(amount / 7) AS revenue,
        COALESCE(SUM(CASE WHEN refunded < {now} THEN amount END), 0) AS refunds
        FROM life WHERE came < {now} AND placed_at < {today} GROUP BY 1""",
}


def lives(rows, days, seed):
    """Each order with all that will ever happen to it. 12% come 1 to 3 days late, and a fifth are refunded."""
    draw, orders = random.Random(seed), []
    for number in range(days):
        midnight = FIRST + timedelta(days=number)
        for _ in range(round(draw.gauss(rows, rows / 50))):
            placed = midnight + timedelta(seconds=draw.randrange(86_400))
            late = timedelta(days=draw.randint(1, 3) if draw.random() < 0.12 else 0, minutes=10)
            refunded = placed + timedelta(days=draw.uniform(1, 9)) if draw.random() < 0.2 else None
            country, note = draw.choices(["DE", "FR", "NL"], [5, 3, 2])[0], f"note {draw.randrange(10**6)}"
            delivered = placed + timedelta(days=draw.uniform(1, 11))
            amount = round(draw.uniform(10, 90), 2)
            orders.append((len(orders), placed, placed + late, delivered, refunded, country, amount, note))
    names = ["id", "placed_at", "came", "delivered", "refunded", "country", "amount", "note"]
    return pl.DataFrame(orders, names, orient="row", infer_schema_length=None)


class Shop:
    def __init__(self, world, site, rows=200, days=60, seed=1):
        self.world, self.site, self.tables = world, site, {}
        times = ", ".join(f"{name} TIMESTAMP" for name in ("placed_at", "came", "delivered", "refunded"))
        site.run(f"CREATE TABLE life (id BIGINT, {times}, country TEXT, amount DOUBLE PRECISION, note TEXT)")
        lives(rows, days, seed).write_csv(path := world.folder / "life.csv")
        if site.engine == "duckdb":
            site.run(f"COPY life FROM '{path}'")
        else:
            with psycopg.connect(site.url) as db, db.cursor().copy("COPY life FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(path.read_bytes())

    def watch(self, *names, datasets=None, templates=None, **own):
        """Discover these of `TABLES`, and tables of the test's own."""
        self.tables = {name: TABLES[name] for name in names} | own
        entry = {"source": "site", "exclude": ["life"], "owner": "team"}
        sections = {"discover": {"shop": entry}, "templates": templates or {}}
        self.world.configure(datasets or {}, sources=self.site.sources, **sections)

    def dated(self, sql):
        today = f"TIMESTAMP '{self.world.now:%Y-%m-%d} 00:00:00'"
        return sql.replace("{today}", today).replace("{now}", f"({today} + 3 * {HOURS})")

    def morning(self, *statements):
        """Load the tables, spoil them with these statements, and run. Return the results by dataset and check."""
        loads = (f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} AS {sql}" for name, sql in self.tables.items())
        self.site.run(self.dated("; ".join([*loads, *statements])))
        return {(result.dataset, result.check): result for result in reversed(self.world.run())}

    def next_morning(self, *statements):
        self.world.later("1d")
        return self.morning(*statements)

    def mornings(self, count):
        """Run the first morning and those after it, and return the results of the last."""
        results = self.morning()
        for _ in range(count - 1):
            results = self.next_morning()
        return results

    def alerts(self):
        return [data["summary"] for data in self.world.said() if data["event"] in ("opened", "raised")]


def on(offset):
    """A condition for the orders of a day, counted from the newest on the first morning."""
    return f"CAST(placed_at AS DATE) = '{day(offset)}'"
