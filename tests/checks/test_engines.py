"""Every metric on every engine, with the same answers."""

import copy
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa

from tests.support.engines import DATABASES, FILES, place
from tests.support.servers import with_driver

ODD = 'Net "Total" {x}; --'
AT = [datetime(2025, 6, 10, hour) for hour in range(1, 11)]
ORDERS = pl.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8],
        "at": [*AT, datetime(2025, 6, 9, 12)],
        "loaded": [*(at + timedelta(seconds=n) for n, at in enumerate(AT, 1)), datetime(2025, 6, 9, 13)],
        "day": [date(2025, 6, 10)] * 10 + [date(2025, 6, 9)],
        "shop": ["a", "a", "A", "b", "b", "b", "b", "it's", "it's", None, "a"],
        "customer": [1, 1, 2, 2, 9, None, 1, 1, 2, 2, 1],
        "amount": [
            Decimal(text)
            for text in ["0.10", "0.20", "-5.00", "10.00", "20.00", "30.00", "40.00", "50.00", "60.00", "70.00", "1.00"]
        ],
        "paid": [True] * 7 + [False] * 4,
        ODD: list(range(11)),
    }
)
FRAMES = {
    "orders": ORDERS,
    "customers": pl.DataFrame({"id": [1, 2]}),
    "ledger": ORDERS.with_columns(id=pl.col("id") + pl.col("id").eq(7) * 10)[2:],
}
# A check, and its state, value, numerator and denominator.
EXPECTED = {
    "rows": ({"type": "volume", "min": 1}, ("pass", 10, None, None)),
    "paid": ({"type": "volume", "where": "paid", "min": 1}, ("pass", 7, None, None)),
    "sum": ({"type": "metric", "sql": "sum(amount)", "max": 275.3}, ("pass", 275.3, None, 10)),
    "mean": ({"type": "metric", "sql": "avg(amount)", "where": "amount > 15", "max": 40}, ("fail", 45, None, 6)),
    "distinct": ({"type": "metric", "sql": "count(distinct id)", "min": 1}, ("pass", 7, None, 10)),
    "fresh": ({"type": "freshness", "max_age": "20h"}, ("pass", 72_000, None, None)),
    "fresh_date": ({"type": "freshness", "column": "day", "max_age": "24h"}, ("fail", 108_000, None, None)),
    "on_time": ({"type": "freshness", "max_age": "22h", "on_time": "90%"}, ("fail", 0.3, 3, 10)),
    "lag": ({"type": "lag", "column": "loaded", "max_lag": "9s"}, ("fail", 10, None, 10)),
    "lag_median": ({"type": "lag", "column": "loaded", "quantile": "50%", "max_lag": "5s"}, ("pass", 5, None, 10)),
    "schema": (
        {
            "type": "schema",
            "columns": {
                "id": "integer",
                "at": "timestamp",
                "shop": "string",
                "amount": "number",
                "paid": "boolean",
                "day": "date",
            },
        },
        ("pass", None, None, None),
    ),
    "not_null": ({"type": "not_null", "column": "customer"}, ("fail", 0.1, 1, 10)),
    "placeholders": ({"type": "not_null", "column": "shop", "placeholders": ["b"]}, ("fail", 0.5, 5, 10)),
    "unique": ({"type": "unique", "columns": ["id"]}, ("fail", 0.3, 3, 10)),
    "unique_pair": ({"type": "unique", "columns": ["id", "shop"]}, ("fail", 2 / 9, 2, 9)),
    "range": ({"type": "valid", "column": "amount", "min": 0.1, "max": 60}, ("fail", 0.2, 2, 10)),
    "values": ({"type": "valid", "column": "shop", "values": ["a", "it's"]}, ("fail", 0.6, 6, 10)),
    "pattern": ({"type": "valid", "column": "shop", "pattern": "[a-z]", "nullable": True}, ("fail", 0.3, 3, 10)),
    "rule": ({"type": "valid", "sql": "amount < 50 or id = 7"}, ("fail", 0.2, 2, 10)),
    "odd_name": ({"type": "valid", "column": ODD, "max": 8}, ("fail", 0.1, 1, 10)),
    "references": (
        {"type": "references", "column": "customer", "against": "customers", "against_column": "id"},
        ("fail", 1 / 9, 1, 9),
    ),
    "median": ({"type": "distribution", "column": "amount"}, ("unknown", 20, None, 10)),
    "mix": ({"type": "distribution", "column": "shop"}, ("unknown", None, None, 10)),
    "coverage": ({"type": "coverage", "by": "shop", "manifest": "shops.csv"}, ("fail", 2 / 3, 2, 3)),
    "complete": ({"type": "completeness", "against": "ledger", "key": "id"}, ("fail", 6 / 7, 6, 7)),
    "totals": ({"type": "reconciliation", "against": "ledger", "sum": "amount", "key": "id"}, ("fail", 0.3, 10, 8)),
    "broken": ({"type": "metric", "sql": "sum(no_such_column)", "min": 0}, ("unknown", None, None, None)),
}


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def configure(world, origins, sources):
    (world.folder / "shops.csv").write_text("shop\na\nb\nc\n")
    checks = {name: copy.deepcopy(check) for name, (check, _) in EXPECTED.items()} | {
        "sliced": {"type": "volume", "by": "shop", "min": 1}
    }
    datasets = {
        name: origin | {"checks": {}} | ({} if name == "customers" else {"time": "at"})
        for name, origin in origins.items()
    }
    datasets["orders"]["checks"] = checks
    world.configure(datasets, sources=sources)


def assert_expected(results, names=EXPECTED):
    found = {r.check: (r.state, r.value, r.numerator, r.denominator) for r in results if r.check in names}
    wrong = {name for name in names if found[name] != pytest.approx(EXPECTED[name][1])}
    assert {result.check: result.message for result in results if result.check in wrong} == {}
    assert {r.slice["shop"]: r.value for r in results if r.slice} == {"a": 2, "A": 1, "b": 4, "it's": 2, None: 1}


@pytest.mark.parametrize("engine", FILES[1:])
def test_every_metric_gives_the_same_answer(world, stack, engine):
    configure(world, *place(engine, FRAMES, world.folder, stack))
    assert_expected(world.run("orders"))


@pytest.mark.parametrize("other", DATABASES[1:])
def test_two_sources_are_compared_without_a_shared_engine(world, stack, other):
    origins, sources = place(other, FRAMES, world.folder, stack)
    configure(world, origins | place("parquet", {"orders": ORDERS}, world.folder, stack)[0], sources)
    assert_expected(world.run("orders"))


def test_a_frame_gives_the_same_answers(world, stack):
    configure(world, *place("parquet", FRAMES, world.folder, stack))
    assert_expected(world.gate("s1", frame=ORDERS[:10]).results)


@pytest.mark.parametrize("engine", ("parquet", *DATABASES))
def test_the_day_on_which_clocks_go_back_has_25_hours(world, stack, engine):
    hours = pl.datetime_range(datetime(2025, 10, 1), datetime(2025, 10, 28), "1h", eager=True)
    origins, sources = place(engine, {"t": pl.DataFrame({"at": hours})}, world.folder, stack)
    clock = {"time": "at", "timezone": "Europe/Berlin", "stored_timezone": "UTC"}
    world.configure({"t": origins["t"] | clock | {"checks": {"rows": {"type": "volume"}}}}, sources=sources)
    world.now = datetime(2025, 10, 27, 6, tzinfo=UTC)
    assert ((result := world.result()).value, result.state) == (25, "pass")


@pytest.mark.parametrize("engine", ["parquet", "csv", "jsonl", "duckdb", "postgres", "mysql"])
def test_money_and_large_integers_stay_exact_from_source_to_alert(world, stack, engine):
    frame = pl.DataFrame({"amount": [Decimal("0.10"), Decimal("0.20")], "big": [2**62 + 1, 2]})
    origins, sources = place(engine, {"t": frame}, world.folder, stack)
    checks = {
        name: {"type": "metric", "sql": f"sum({name})", "max": 0, "severity": "critical"} for name in frame.columns
    }
    world.configure({"t": origins["t"] | {"checks": checks}}, sources=sources)
    assert [result.value_exact for result in world.run()] == ["0.30", str(2**62 + 3)]
    (alert,) = world.receiver.bodies()
    assert {item["value_exact"] for item in alert["data"]["incidents"]} == {"0.30", str(2**62 + 3)}
    assert "is 0.30;" in alert["data"]["summary"]


@pytest.mark.parametrize("engine", DATABASES[1:])
def test_the_query_for_the_bad_rows_runs_in_the_users_own_client(world, stack, engine):
    origins, sources = place(engine, {"orders": ORDERS}, world.folder, stack)
    check = {"type": "valid", "column": "amount", "min": 10}
    world.configure({"orders": origins["orders"] | {"time": "at", "checks": {"c": check}}}, sources=sources)
    with sa.create_engine(with_driver(sources[engine]["url"]), poolclass=sa.NullPool).connect() as db:
        assert len(db.exec_driver_sql(world.result().details["query"]).all()) == 3


def test_a_source_is_read_only_and_has_a_time_limit(world, stack):
    origins, sources = place("postgres", {"orders": ORDERS}, world.folder, stack)
    with sa.create_engine(with_driver(sources["postgres"]["url"]), poolclass=sa.NullPool).begin() as db:
        db.exec_driver_sql("CREATE SEQUENCE counter")
    sources["postgres"]["timeout"] = "500ms"
    queries = {"writes": "max(nextval('counter'))", "slow": "count(pg_sleep(5))"}
    world.configure(
        {
            name: origins["orders"] | {"checks": {"c": {"type": "metric", "sql": sql, "min": 0}}}
            for name, sql in queries.items()
        },
        sources=sources,
    )
    writes, slow = world.run()
    assert "read-only transaction" in writes.message
    assert slow.reason_code == "timeout"
