"""A generated PostgreSQL warehouse of 40 varied tables and views, loaded a night at a time."""

from collections.abc import Iterator
from datetime import date, timedelta

FIRST_DAY = date(2025, 1, 6)
EVENTS = {  # rows on a usual day
    "orders": 600, "payments": 500, "page_views": 2000, "sessions": 900, "clicks": 1200, "searches": 700,
    "emails": 400, "logins": 300, "reviews": 60, "refunds": 25, "carts": 350, "ad_views": 1500, "downloads": 150,
    "messages": 250, "scans": 450, "signups": 40,
}  # fmt: skip
ON_WEEKDAYS = {"trades": 500, "invoices": 120, "timesheets": 80, "bank_lines": 200}
IN_PLACE = {"shipments": 300, "tickets": 120, "claims": 80}
SNAPSHOTS = {"stock": 200, "balances": 400, "prices": 100}
MONTHLY = {"payroll": 150, "rent": 30}
WEEKLY = {"forecasts": 50}
DIMENSIONS = {"customers": 3000, "products": 800, "shops": 40, "suppliers": 120, "countries": 5, "staff": 150}
VIEWS = {
    "paid_orders": "SELECT * FROM shop.orders WHERE amount > 10",
    "daily_revenue": "SELECT created_at::date AS day, country, SUM(amount) AS revenue FROM shop.payments GROUP BY 1, 2",
    "active_products": "SELECT * FROM shop.products WHERE id % 10 > 0",
    "mobile_sessions": "SELECT * FROM shop.sessions WHERE platform <> 'web'",
}
ARCHIVE = "orders_2023"

COUNTRY = "(ARRAY['DE', 'DE', 'DE', 'FR', 'FR', 'NL', 'NL', 'ES', 'IT', 'IT'])[1 + floor(random() * 10)]"
AMOUNT = "round(exp(2.5 + random() + random())::numeric, 2)"


def create_events(name: str) -> str:
    return f"""CREATE TABLE shop.{name} (id bigserial PRIMARY KEY, created_at timestamptz NOT NULL, customer_id int,
        country text, platform text, app_version text, channel text, amount numeric(12, 2), loaded_at timestamptz)"""


def load_events(name: str, day: date, rows: int) -> str:
    busy, release = 0.7 if day.weekday() > 4 else 1, f"4.' || floor(({(day - FIRST_DAY).days} + 9 * random()) / 35)"
    return f"""INSERT INTO shop.{name}
        (created_at, customer_id, country, platform, app_version, channel, amount, loaded_at)
        SELECT '{day}'::timestamptz + (random() + random()) * interval '12h', 1 + floor(random() * 2000), {COUNTRY},
            (ARRAY['web', 'web', 'ios', 'android'])[1 + floor(random() * 4)], '{release},
            CASE WHEN random() > 0.03 THEN (ARRAY['ad', 'mail', 'direct'])[1 + floor(random() * 3)] END, {AMOUNT},
            '{day}'::timestamptz + interval '26h' + random() * interval '5min'
        FROM generate_series(1, (SELECT round({rows * busy} * (0.94 + 0.12 * random()))::int))"""


def create() -> Iterator[str]:
    yield "CREATE SCHEMA shop; SET TIME ZONE 'UTC'; SELECT setseed(0.5)"
    yield from map(create_events, [*EVENTS, *ON_WEEKDAYS, ARCHIVE])
    yield from (load_events(ARCHIVE, date(2023, 12, day), 100) for day in range(1, 32))
    for name in IN_PLACE:
        yield f"""CREATE TABLE shop.{name} (id bigserial, created_at timestamp, updated_at timestamp, status text,
            closed_at timestamp, country text, amount numeric)"""
    for name in SNAPSHOTS:
        yield f"CREATE TABLE shop.{name} (snapshot_date date, item_id int, country text, quantity int)"
    for name in (*MONTHLY, *WEEKLY):
        yield f"CREATE TABLE shop.{name} ({'month' if name in MONTHLY else 'week'} date, unit_id int, amount numeric)"
    yield from (
        _load_lump(name, date(2024, month, 1), rows) for name, rows in MONTHLY.items() for month in range(1, 13)
    )
    for name, rows in DIMENSIONS.items():
        yield f"""CREATE TABLE shop.{name} (id serial PRIMARY KEY, name text, country text, first_order_at timestamp);
            INSERT INTO shop.{name} (name, country, first_order_at) SELECT md5(n::text), {COUNTRY},
            '{FIRST_DAY}'::timestamp - random() * interval '700d' FROM generate_series(1, {rows}) n"""
    yield "ALTER TABLE shop.orders ADD FOREIGN KEY (customer_id) REFERENCES shop.customers"
    yield from (f"CREATE VIEW shop.{name} AS {query}" for name, query in VIEWS.items())


def _load_lump(name: str, start: date, rows: int) -> str:
    return f"INSERT INTO shop.{name} SELECT '{start}', n, {AMOUNT} FROM generate_series(1, {rows}) n"


def load(day: date) -> Iterator[str]:
    """The night after this day."""
    tomorrow = day + timedelta(days=1)
    for name, rows in (EVENTS | (ON_WEEKDAYS if day.weekday() < 5 else {})).items():
        yield load_events(name, day, rows)
    for name, rows in IN_PLACE.items():
        yield f"""INSERT INTO shop.{name} (created_at, updated_at, status, country, amount)
            SELECT at, at, 'open', {COUNTRY}, {AMOUNT} FROM (SELECT '{day}'::timestamp + random() * interval '24h' AS at
            FROM generate_series(1, (SELECT round({rows} * (0.94 + 0.12 * random()))::int))) AS new;
            UPDATE shop.{name} SET status = 'closed', closed_at = '{day} 20:00', updated_at = '{day} 20:00'
            WHERE status = 'open' AND created_at < '{day}' AND random() < 0.4"""
    for name, rows in SNAPSHOTS.items():
        yield f"""INSERT INTO shop.{name} SELECT '{day}', n, (ARRAY['DE', 'FR', 'NL'])[1 + n % 3],
            n % 50 + floor(random() * 9) FROM generate_series(1, {rows}) n"""
    yield from (_load_lump(name, day.replace(day=1), rows) for name, rows in MONTHLY.items() if tomorrow.day == 1)
    yield from (_load_lump(name, day - timedelta(days=6), rows) for name, rows in WEEKLY.items() if day.weekday() == 6)
    yield f"""INSERT INTO shop.customers (name, country, first_order_at)
        SELECT md5(random()::text), {COUNTRY}, '{day} 12:00'
        FROM generate_series(1, (SELECT floor(random() * 9)::int))"""
