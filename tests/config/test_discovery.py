import json
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from ebbline.common.errors import EbblineError
from ebbline.config import loader
from ebbline.service.config_versions import Publisher
from ebbline.service.retention import prune
from ebbline.service.workers.loop import ServiceLoop
from ebbline.store import tables as t
from tests.support.engines import DATABASES, place
from tests.support.events import changed, events, on
from tests.support.servers import eventually
from tests.support.world import MORNING, cli, noon, pushed

AS_OF = "--as-of", MORNING.isoformat()


def names(world):
    return {result.dataset for result in world.run()}


@pytest.mark.both_stores
def test_a_new_table_is_watched_and_one_that_vanishes_is_told_once_and_kept(world, warehouse):
    warehouse.events("shop.orders")
    warehouse.discover(shop={"tables": ["shop.*"], "exclude": ["*_tmp"]})
    assert (names(world), world.incidents()) == ({"orders"}, [])
    warehouse.sql("CREATE TABLE shop.shops AS SELECT 1 AS id; CREATE TABLE shop.load_tmp (); CREATE TABLE other ()")
    assert names(world) == {"orders", "shops"}
    warehouse.sql("DROP TABLE shop.shops")
    for _ in range(2):
        assert {(r.state, r.reason_code) for r in world.run("shops")} == {("unknown", "missing_table")}
        world.later("1d")
    assert world.told("/chat") == ["opened"]
    world.verdict(world.incidents()[0].id, "new-normal")
    assert names(world) == {"orders"}


def test_a_source_that_is_down_removes_nothing_and_is_never_green(world, warehouse):
    warehouse.events("shop.orders")
    live, warehouse.url = warehouse.url, warehouse.url + "_absent"
    for url, expected in ((warehouse.url, {"shop"}), (live, {"orders"}), (warehouse.url, {"orders"})):
        warehouse.url = url
        warehouse.discover()
        results = world.run()
        assert ({r.dataset for r in results}, "pass" in {r.state for r in results}) == (expected, url == live)
    assert world.told("/chat") == ["opened", "resolved", "opened"]


def test_a_name_once_given_stays_and_a_written_dataset_takes_its_tables_place(world, warehouse):
    warehouse.sql("CREATE TABLE shop.orders AS SELECT 1 AS id")
    warehouse.discover(raw={"tables": ["raw.*"]}, shop={"tables": ["shop.*"]})
    assert names(world) == {"orders", "raw"}  # an entry that finds nothing is unknown
    warehouse.sql("CREATE TABLE raw.orders AS SELECT 1 AS id")
    assert names(world) == {"orders", "raw_orders"}
    mine = {"source": "warehouse", "table": '"shop"."orders"', "checks": {"rows": {"type": "volume", "min": 1}}}
    warehouse.discover({"mine": mine}, raw={"tables": ["raw.*"]}, shop={"tables": ["shop.*"]})
    assert names(world) == {"mine", "raw_orders"}
    assert "mine takes the place of a discovered dataset, and has none of its standard checks" in cli("run").err
    warehouse.discover({"mine": mine | {"use": ["standard"]}}, raw={"tables": ["raw.*"]}, shop={"tables": ["shop.*"]})
    assert "takes the place" not in cli("run").err


def test_what_is_inferred_does_not_drift_with_bad_data_and_can_be_pasted(world, warehouse):
    warehouse.events("shop.orders")
    warehouse.discover(
        templates={"paging": {"checks": {"rows": {"severity": "critical"}, "history": None}}},
        shop={"tables": ["shop.*"], "use": ["standard", "paging"]},
    )
    world.run()
    shown, digests = cli("expand", "orders", *AS_OF).out, world.context.config.datasets["orders"].rules_digest
    assert "severity: critical   # template paging" in shown
    assert ("time: created_at   # standard" in shown, "restatement" in shown) == (True, False)
    warehouse.sql("UPDATE shop.orders SET country = NULL, id = 1")
    world.later("30d")
    assert {("orders", "has_country"), ("orders", "one_row_per_id")} <= warehouse.failing().keys()
    assert cli("expand", "orders").out == shown
    written = f"owners: [team]\nsources: {{warehouse: {{url: '{warehouse.url}'}}}}\n{shown}"
    assert loader.parse({"pasted": written}, world.folder).datasets["orders"].rules_digest == digests
    assert "has_country" not in cli("expand", "orders", "--reinfer", *AS_OF).out


KINDS = """
    CREATE TABLE shop.customers AS SELECT n AS id, TIMESTAMP '2025-06-10' - n * INTERVAL '5h' AS first_order_at
        FROM generate_series(1, 500) n;
    CREATE TABLE shop.suppliers AS SELECT n AS id, TIMESTAMP '2025-06-01' - n * n * INTERVAL '1 day' AS created_at
        FROM generate_series(1, 30) n;
    CREATE TABLE shop.stock AS SELECT DATE '2025-06-10' - back AS snapshot_date, n AS item_id, n + back AS quantity
        FROM generate_series(0, 20) back, generate_series(1, 30) n;
    CREATE TABLE shop.payroll AS SELECT (DATE '2025-05-01' - back * INTERVAL '1 month')::date AS month, n AS staff_id
        FROM generate_series(0, 11) back, generate_series(1, 30) n;
    CREATE TABLE shop.lines (order_no int, line int, PRIMARY KEY (order_no, line));
    INSERT INTO shop.lines VALUES (1, 1), (1, 2);
    DELETE FROM shop.trades WHERE EXTRACT(isodow FROM created_at) > 5;
    CREATE VIEW shop.big_trades AS SELECT * FROM shop.trades WHERE amount > 20;
    CREATE TABLE shop.parted (at date) PARTITION BY RANGE (at); CREATE TABLE shop.part PARTITION OF shop.parted DEFAULT;
    CREATE MATERIALIZED VIEW shop.totals AS SELECT count(*) AS n FROM shop.big_trades"""


def test_each_kind_of_table_is_understood_and_passes(world, warehouse):
    warehouse.events("shop.trades", days=28, columns=", DATE_TRUNC('day', at) + INTERVAL '27h 10min' AS loaded_at")
    closed = "at < '2025-06-09'"
    changes = f", CASE WHEN {closed} THEN 'closed' ELSE 'open' END AS status"
    warehouse.events("shop.tickets", columns=f"{changes}, at + INTERVAL '40h' * ({closed})::int AS updated_at")
    warehouse.sql(KINDS)
    warehouse.discover()
    assert (warehouse.failing(), world.incidents()) == ({}, [])
    config = world.context.config
    found = config.datasets
    assert [found[name].time for name in ("customers", "suppliers", "stock")] == [None, None, "snapshot_date"]
    assert (found["stock"].checks["one_row_per_item_id"].scope, found["trades"].due_after) == (
        "period",
        timedelta(hours=5),
    )
    assert (found["payroll"].period, found["payroll"].checks["fresh"].max_age >= timedelta(days=62)) == ("month", True)
    assert (found["tickets"].changed_at, "known_status" in found["tickets"].checks) == ("updated_at", False)
    assert found["lines"].checks["one_row_per_order_no_line"].columns == ("order_no", "line")
    assert ("parted" in found, "part" in found) == (True, False)
    assert config.graph.lineage.ancestors("totals") == ["big_trades", "trades"]
    world.later("19d")  # the last day before the next month is due
    assert not warehouse.failing("payroll")


def test_a_table_that_starts_empty_gets_its_time_once_it_has_a_rhythm(world, warehouse):
    warehouse.events("shop.orders", days=0)
    warehouse.discover()
    assert not warehouse.failing()
    warehouse.sql("DROP TABLE shop.orders")
    warehouse.events("shop.orders")
    world.now += timedelta(hours=20)
    world.run()
    assert world.context.config.datasets["orders"].time == "created_at"


def test_a_table_that_cannot_be_read_is_unknown_and_stops_no_other(world, warehouse):
    warehouse.events("shop.orders")
    warehouse.sql("CREATE VIEW shop.broken AS SELECT 1 / (id - id) AS x FROM shop.orders")
    warehouse.discover()
    results = {(r.dataset, r.state): r.message for r in world.run()}
    assert (results.keys(), "division by zero" in results["broken", "unknown"]) == (
        {("orders", "pass"), ("broken", "unknown")},
        True,
    )


@pytest.mark.parametrize("engine", DATABASES)
def test_init_writes_a_short_config_for_any_engine(world, engine):
    frame = pl.DataFrame({"id": range(200), "at": [noon(-(n % 20)) for n in range(200)]})
    with ExitStack() as stack:
        _, sources = place(engine, {f"t{n}": frame for n in range(3)}, world.folder, stack)
        assert cli("init", sources[engine]["url"]).code == 0
        assert len(Path("ebbline.yml").read_text().splitlines()) <= 20
        assert "3 datasets" in cli("validate").out
        results = cli("run", "--json", *AS_OF).json["results"]
    assert {(r["dataset"], r["state"]) for r in results} == {(f"t{n}", "pass") for n in range(3)}


@pytest.mark.parametrize("flags", [(), ("--expand",)])
def test_init_adds_a_second_schema_with_the_same_table_and_its_views(world, warehouse, flags):
    warehouse.sql("CREATE TABLE shop.orders AS SELECT 1 AS id; CREATE VIEW raw.orders AS SELECT 1 AS id")
    cli("init", warehouse.url, "--schema", "shop", *flags)
    assert cli("init", warehouse.url, "--schema", "raw", "--add", *flags).code == 0
    assert {result["dataset"] for result in cli("run", "--json").json["results"]} == {"orders", "raw_orders"}
    assert "already" in cli("init", warehouse.url, "--schema", "raw", "--add", *flags).err


def test_all_of_300_columns_are_profiled(world, warehouse):
    warehouse.sql(
        f"CREATE TABLE shop.wide AS SELECT {''.join(f'NULL::int AS c{n}, ' for n in range(299))} 1 AS last_id"
    )
    warehouse.discover()
    assert "one_row_per_last_id" in {result.check for result in world.run()}


def test_the_running_service_takes_up_a_new_table(world, warehouse):
    warehouse.sql("CREATE TABLE shop.first AS SELECT 1 AS id")
    warehouse.configure(
        {}, discover={"shop": {"source": "warehouse", "tables": "shop.*", "owner": "team"}}, service={"tick": "100ms"}
    )
    service = ServiceLoop(Publisher(Path("ebbline.yml"), world.store), broker=None)

    def passes(name):
        with world.store.read() as db:
            return t.newest_results.find(db, dataset=name, check="rows", state="pass")

    service.start()
    try:
        eventually(lambda: passes("first"))
        warehouse.sql("CREATE TABLE shop.second AS SELECT 1 AS id")
        assert eventually(lambda: passes("second"))
    finally:
        service.stop()


def test_the_reports_give_each_datasets_cost_and_the_tables_that_nothing_watches(world, warehouse):
    warehouse.events("shop.orders", rows=600)
    warehouse.sql("CREATE TABLE raw.forgotten (); ANALYZE shop.orders")
    orders = {"source": "warehouse", "table": "shop.orders", "time": "created_at", "checks": {"n": {"type": "volume"}}}
    warehouse.configure({"orders": orders})
    world.run()
    assert [row["table"] for row in cli("report", "coverage", "--json").json["unwatched"]] == ["raw.forgotten"]
    (cost,) = cli("report", "cost", "--json", *AS_OF).json["datasets"]
    assert (cost["statements"], cost["rows_fetched"], "created_at" in cost["advice"]) == (1, 21, True)
    warehouse.sql("CREATE INDEX ON shop.orders (created_at)")
    assert cli("report", "cost", "--json").json["datasets"][0]["advice"] is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("templates:\n  a: {perod: day}\ndatasets: {d: {pushed: true}}", r"c:3: templates.a.perod: .*'period'"),
        ("templates:\n  a: {use: b}\n  b: {use: a}\ndatasets: {d: {pushed: true}}", "templates use each other"),
        ("datasets:\n  d: {pushed: true, use: [standrd]}", "c:3: datasets.d.use: .*Did you mean 'standard'"),
        ("discover:\n  a: {source: s, owner: o}", "c:3: discover.a.source: no source named 's'"),
        ("discover:\n  a: {dbt: m.json}", "c:3: discover.a: it needs an `owner`"),
        ("discover:\n  a: {dbt: m.json, owner: o, tabels: x}", "c:3: discover.a.tabels: unknown key"),
        ("templates:\n  a: {owner: x}\ndatasets: {d: {pushed: true, use: a}}", "c:3: templates.a.owner: no owner"),
    ],
)
def test_a_mistake_in_a_template_or_an_entry_is_named_where_it_stands(text, said):
    with pytest.raises(EbblineError, match=said):
        loader.parse({"c": f"owners: [o]\n{text}"}, Path())


def test_a_dataset_that_has_left_the_config_is_pruned_after_retention(world):
    world.configure({"old": pushed(), "kept": pushed()})
    world.push("old", 100, 100)
    world.run()
    world.next_day(old=0)
    world.configure({"kept": pushed()})
    world.later("89d")
    assert not prune(world.store, world.context.config, world.now)["observations"]
    world.later("2d")
    assert prune(world.store, world.context.config, world.now)["observations"] == 3
    own = next(incident for incident in world.incidents() if incident.dataset == "old")
    assert json.loads(cli("explain", own.id, "--json").out)["message"] == own.message


def test_the_figures_of_a_summary_with_one_row_a_day_are_followed(world, warehouse):
    warehouse.sql(
        """CREATE TABLE shop.daily AS SELECT DATE '2025-06-10' - n AS day,
        CASE n WHEN 0 THEN 400000 ELSE 15000 + n * 37 % 900 END AS "Net Revenue" FROM generate_series(0, 30) n"""
    )
    warehouse.discover()
    assert list(warehouse.failing()) == [("daily", "total_net_revenue")]


def test_init_starts_a_config_even_with_add_and_notices_exports_that_overlap(world):
    for name in ("monday", "tuesday"):
        world.write(f"{name}.parquet", **{"Order Nr.": range(40), "at": [noon(-n // 4) for n in range(40)]})
    assert "40 rows are exact copies of others" in cli("init", "*day.parquet", "--add").out
    assert cli("init", "monday.parquet", "--force").code == 0
    assert "type: unique" in Path("ebbline.yml").read_text()


def test_the_standard_checks_pass_a_missing_measurement_and_one_more_rare_value(world):
    frame = events(22, last=1).with_columns(pl.col("screen").fill_null("home"))
    frame = changed(frame, "screen", "help", pl.col("id") == 10**6)
    frame = changed(frame, "screen", "terms", pl.col("id") == frame["id"].max())
    frame = changed(frame, "amount", None, pl.col("id") == frame["id"].max())
    frame.filter(~on(1)).write_parquet("t.parquet")
    world.configure({"t": {"file": "t.parquet", "time": "at", "use": "standard", "checks": {}}})
    assert {"known_country", "amount_not_negative"} <= {result.check for result in world.run()}
    frame.write_parquet("t.parquet")
    assert [result.message for result in world.next_day() if result.state == "fail"] == []


def test_a_table_with_a_dot_in_its_name_is_watched_like_any_other(world, warehouse):
    for table in ('shop."sales.eu"', 'shop."sales.tmp"'):
        warehouse.events(table)
    warehouse.sql('CREATE VIEW shop.recent AS SELECT * FROM shop."sales.eu"')
    warehouse.discover(shop={"tables": ["shop.*"], "exclude": ["*tmp"]})
    results = world.run()
    assert {result.dataset for result in results} == {"sales_eu", "recent"}
    assert {result.state for result in results if result.check == "rows"} == {"pass"}
    assert world.context.config.graph.lineage.parents["recent"] == ["sales_eu"]
