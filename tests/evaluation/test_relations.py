"""Relations are learned with no check written, catch plausible faults, and can be read, edited and retired."""

import json

import pytest

from ebbline.service.work import work
from ebbline.store import jobs
from ebbline.store.discovered import search_relations_soon
from tests.sources.engines.sites import light_site
from tests.support.golden import assert_golden
from tests.support.shop import Shop, on
from tests.support.web import serving
from tests.support.world import cli, day

MONEY = "CAST({} AS DECIMAL(12, 2))"
NET, TAX = MONEY.format("amount"), MONEY.format(f"ROUND({MONEY.format('amount')} * 0.2, 2)")
ORDERS = f"""SELECT id AS order_id, placed_at, delivered AS promised_at, id % 40 AS customer_id, country,
    CASE WHEN country = 'DE' THEN 'gold' ELSE 'plain' END AS plan, id % 10 = 0 AS is_test,
    {NET} AS net, {TAX} AS tax, {NET} + {TAX} AS total FROM life WHERE placed_at < {{today}}"""
SALES = "SELECT order_id, placed_at, country, net FROM orders WHERE NOT is_test"
DAILY = "SELECT CAST(placed_at AS DATE) AS day, country, COUNT(*) AS sold, SUM(net) AS revenue FROM sales GROUP BY 1, 2"
CUSTOMERS = "SELECT DISTINCT id % 40 AS id FROM life"
PAYMENTS = f"SELECT id AS order_id, placed_at AS paid_at, {NET} AS paid FROM life WHERE placed_at < {{today}}"
LINES = f"""SELECT id AS order_id, placed_at, {NET} * part / 4 AS worth
    FROM life, (SELECT 1 AS part UNION ALL SELECT 3) AS parts WHERE came < {{now}}"""
# The other standard checks have tests of their own, and take most of a run's time.
ONLY_RELATIONS = {"checks": dict.fromkeys(["everything", "history", "fresh", "rows", "columns"])}


def shop_of(world, site, **tables):
    shop = Shop(world, site, rows=60)
    shop.tables = tables
    configure(shop)
    return shop


def configure(shop, datasets=None, **entry):
    entry = {"source": "site", "exclude": ["life"], "owner": "team"} | ONLY_RELATIONS | entry
    shop.world.configure(datasets or {}, sources=shop.site.sources, discover={"shop": entry})


@pytest.fixture
def duck(tmp_path):
    with light_site("duckdb", tmp_path) as site:
        yield site


def relations(world):
    drafts = world.context.refresh().config.expansion.drafts
    return {f"{name}.{check}": each.definition for name in drafts for check, each in drafts[name].relations.items()}


def failing(results):
    return {".".join(key): result for key, result in results.items() if result.state == "fail"}


def test_each_kind_of_relation_is_learned_and_tells_what_breaks_it(world, database):
    shop = shop_of(world, database, orders=ORDERS, sales=SALES, daily=DAILY, customers=CUSTOMERS)
    assert {result.state for result in shop.morning().values()} == {"pass"}
    learned = relations(world)
    lines = (f"{name}: {json.dumps(keys)}" for name, keys in sorted(learned.items()))
    assert_golden(__file__, "relations", "\n".join(lines))

    new = on(1)
    failed = failing(
        shop.next_morning(
            f"UPDATE orders SET net = tax, tax = net WHERE {new}",
            f"UPDATE orders SET plan = 'plain' WHERE {new} AND country = 'DE'",
            f"UPDATE orders SET customer_id = 77, promised_at = placed_at - INTERVAL '1 day' WHERE {new} AND is_test",
            f"DELETE FROM sales WHERE {new} AND order_id % 25 = 1",
            f"INSERT INTO daily SELECT day, country, 0, 0 FROM daily WHERE day = '{day(1)}' AND country = 'NL'",
        )
    )
    assert_golden(__file__, "broken_relations", "".join(f"{name}: {r.message}\n" for name, r in sorted(failed.items())))
    assert failed["orders.tax_formula"].details["swapped"] == ["tax", "net"]
    assert all(result.details["query"] for name, result in failed.items() if name in learned and "each" not in name)
    assert "It was equal to that of orders on all 43 days" in json.dumps(world.said())


def test_a_child_that_is_built_later_is_late_and_one_that_never_catches_up_is_wrong(world, duck):
    shop = shop_of(world, duck, orders=ORDERS, sales=SALES)
    shop.morning()
    for cut in ("00:00", "15:00"):
        result = shop.next_morning(f"DELETE FROM sales WHERE placed_at > '{world.now:%Y-%m-%d} {cut}'")
        assert result["sales", "rows_match_orders"].reason_code == "pending"
        assert {each.state for each in shop.morning().values()} == {"pass"}
    assert shop.alerts() == []
    lost = f"DELETE FROM sales WHERE {on(3)} AND placed_at > '{day(3)} 15:00'"
    shop.next_morning(lost)
    shop.next_morning(lost)
    assert [f"fails on {day(3)}" in alert for alert in shop.alerts()] == [True]


def test_late_rows_are_awaited_while_the_keys_that_have_come_are_compared_at_once(world, database):
    shop = shop_of(world, database, lines=LINES, payments=PAYMENTS)
    assert shop.mornings(2)["payments", "paid_matches_lines"].state == "pass"
    assert relations(world)["payments.paid_matches_lines"]["key"] == ["order_id"]
    assert world.incidents() == []
    fee = f"UPDATE payments SET paid = paid * 0.97 WHERE paid_at >= '{day(2)}' AND order_id % 3 = 0"
    assert failing(shop.next_morning(fee)).keys() == {"payments.paid_matches_lines"}


def test_a_steady_share_of_another_table_is_a_tie_that_a_quiet_day_does_not_break(world, duck):
    shop = Shop(world, duck, rows=900, days=48)
    shop.tables = {"orders": PAYMENTS, "sales": "SELECT * FROM orders WHERE hash(order_id) % 100 < 89"}
    configure(shop)
    shop.morning()
    assert relations(world)["sales.rows_match_orders"]["ratio"] == pytest.approx(0.89, abs=0.011)
    shop.tables["orders"] += f" AND (NOT {on(1)} OR id % 40 = 0)"
    assert shop.next_morning()["sales", "rows_match_orders"].state == "pass"
    fewer = f"DELETE FROM sales WHERE paid_at >= '{day(2)}' AND order_id % 7 = 0"
    assert shop.next_morning(fewer)["sales", "rows_match_orders"].state == "fail"


def test_new_normal_retires_a_relation_undo_brings_it_back_and_its_successor_is_learned(world, duck):
    shop = Shop(world, duck, rows=30, days=90)
    shop.tables = {"orders": ORDERS}
    configure(shop)
    shop.morning()
    shop.tables["orders"] = ORDERS.replace("* 0.2", f"* CASE WHEN placed_at < '{day(1)}' THEN 0.2 ELSE 0.25 END")
    assert failing(shop.next_morning()).keys() == {"orders.tax_formula"}
    (incident,) = world.incidents()
    assert world.verdict(incident.id, "new-normal").closed_as == "new_normal"
    assert "orders.tax_formula" not in relations(world)
    world.verdict(incident.id, None)
    assert "orders.tax_formula" in relations(world)
    world.verdict(incident.id, "new-normal")
    assert not failing(shop.next_morning())
    world.later("28d")
    assert not failing(shop.morning())
    assert relations(world)["orders.tax_formula"]["equals"] == "0.25 * net"


def test_relations_are_found_as_history_grows_and_tables_appear_but_not_in_a_period_that_failed(world, duck):
    young = f"SELECT total, net, tax, placed_at, order_id, is_test FROM ({ORDERS}) AS o WHERE placed_at >= '{day(-11)}'"
    shop = shop_of(world, duck, orders=young)
    shop.morning()
    assert relations(world) == {}
    spoilt = f"UPDATE orders SET total = NULLIF(order_id % 2, 0) WHERE {on(1)}"
    assert "orders.has_total" in failing(shop.next_morning(spoilt))
    world.later("5d")
    shop.morning(spoilt)
    assert relations(world)["orders.tax_formula"]["equals"] == "total - net"
    shop.tables["sales"] = "SELECT * FROM orders WHERE NOT is_test"
    shop.next_morning(spoilt)
    assert relations(world)["sales.rows_match_orders"]["against_where"] == "NOT is_test"


def test_a_relation_is_edited_or_removed_like_any_check_and_leaves_with_its_other_table(world, duck):
    shop = shop_of(world, duck, orders=ORDERS, sales=SALES)
    shop.morning()
    assert "equals: net + tax" in cli("expand", "orders").out.replace('"', "")
    with serving(world) as client:
        page = client.get("/dataset?name=sales").text
    assert "The row count is the row count in orders where <code>NOT is_test</code>" in page
    assert "It was equal to that of orders on all 43 days" in page
    changes = ONLY_RELATIONS["checks"] | {"tax_formula": None, "total_formula": {"severity": "critical"}}
    configure(shop, checks=changes)
    checks = world.context.refresh().config.datasets["orders"].checks
    assert ("tax_formula" in checks, checks["total_formula"].severity) == (False, "critical")
    configure(shop, exclude=["life", "orders"])
    assert {result.state for result in shop.morning().values()} == {"pass"}
    assert not any("against" in keys for keys in relations(world).values())


def test_no_personal_or_redacted_value_is_kept_for_a_relation(world, duck):
    tagged = f"SELECT * EXCLUDE (plan), 'user' || order_id % 3 || '@example.com' AS contact FROM ({ORDERS})"
    shop = shop_of(world, duck, orders=tagged, sales="SELECT order_id, placed_at FROM orders WHERE country = 'DE'")
    shop.morning()
    assert "'DE'" in str(relations(world))
    shop.next_morning(f"DELETE FROM sales WHERE {on(1)} AND order_id % 2 = 0")
    configure(
        shop,
        {"orders": {"source": "site", "table": "orders", "redact": ["country"], "use": ["standard"], "checks": {}}},
    )
    shop.morning()
    assert not any(word in str(relations(world)) for word in ("'DE'", "@example"))
    assert b"'DE'" not in world.stored_bytes()
    assert b"@example.com" not in world.stored_bytes()


def test_two_columns_that_have_changed_places_are_named_by_a_tie_and_by_watch(world, duck):
    shop = shop_of(world, duck, orders=ORDERS, sales="SELECT placed_at, net, total * 30 AS worth FROM orders")
    configure(shop, checks=ONLY_RELATIONS["checks"] | {"everything": {}})
    shop.morning()
    failed = failing(shop.next_morning(f"UPDATE sales SET net = worth, worth = net WHERE {on(1)}"))
    for check in ("everything", "net_matches_orders"):
        assert "seem to have changed places" in failed[f"sales.{check}"].message


def test_durations_and_rates_by_label_are_written_in_the_engines_own_sql(world, database):
    fees = f"""SELECT id, placed_at, delivered, country, {NET} AS net,
        ROUND({NET} * CASE country WHEN 'DE' THEN 0.19 WHEN 'FR' THEN 0 ELSE 0.055 END, 2) AS fee,
        FLOOR(EXTRACT(EPOCH FROM delivered - placed_at) / 3600) AS hours FROM life WHERE placed_at < {{today}}"""
    shop = shop_of(world, database, fees=fees)
    assert not failing(shop.morning())
    rates = "net * CASE country WHEN 'DE' THEN 0.19 WHEN 'FR' THEN 0 WHEN 'NL' THEN 0.055 END"
    assert relations(world)["fees.fee_formula"]["equals"] == rates
    spoilt = f"UPDATE fees SET fee = fee * 1.02, hours = hours + 2 WHERE {on(1)}"
    assert failing(shop.next_morning(spoilt)).keys() == {"fees.fee_formula", "fees.hours_formula"}


def test_a_gate_holds_a_candidate_that_is_cut_short_or_breaks_a_dependency_of_the_past(world, duck):
    shop = shop_of(world, duck, orders=ORDERS, sales=SALES)
    shop.morning()
    shop.next_morning()
    offers = {
        "orders": f"SELECT * REPLACE ('plain' AS plan) FROM orders WHERE {on(1)}",
        "sales": f"SELECT * FROM sales WHERE {on(1)} AND hour(placed_at) < 19",
    }
    for name, rows in offers.items():
        duck.run(f"COPY ({rows}) TO '{world.folder / name}.parquet'")
        assert world.gate("new", dataset=name, file=world.folder / f"{name}.parquet").decision == "hold"
    assert {"country_decides_plan", "rows_match_orders"} <= {incident.check for incident in world.incidents()}


def test_a_relation_that_only_youth_breaks_does_not_stay(world, duck):
    shop = shop_of(
        world,
        duck,
        orders=ORDERS.replace(f"+ {TAX}", f"+ if(placed_at < {{today}} - INTERVAL 1 DAY, {TAX}, 0)"),
        daily="SELECT DISTINCT placed_at::DATE AS day, country FROM life WHERE day + (country = 'NL')::INT < {today}",
    )
    assert failing(shop.morning()).keys() == {"orders.total_formula"}
    assert not failing(shop.next_morning())
    assert not failing(shop.next_morning())
    assert world.incidents(resolved_too=False) == []


def test_a_renamed_column_gets_its_relations_again(world, duck):
    shop = shop_of(world, duck, orders=ORDERS)
    configure(shop, checks=ONLY_RELATIONS["checks"] | {"columns": {}})
    shop.morning()
    shop.tables["orders"] = ORDERS.replace("AS net", "AS worth")
    shop.next_morning()
    world.verdict(next(each.id for each in world.incidents() if each.check == "columns"), "new-normal")
    assert shop.next_morning()["orders", "tax_formula"].state == "pass"
    assert relations(world)["orders.tax_formula"]["equals"] == "0.2 * worth"


def test_odd_neighbours_stop_no_run(world, duck, caplog):
    sparse = "SELECT id AS order_id, placed_at FROM life WHERE day(placed_at) % 3 = 0 AND placed_at < '2025-06-11'"
    shop = shop_of(world, duck, orders=ORDERS, sparse=sparse)
    own = {"source": "site", "time": "placed_at", "use": ["standard"]}
    absent = {"gone": {"type": "reconciliation", "against": "ledger"}}
    datasets = {name: own | {"table": "orders", "checks": {}} for name in ("orders", "again")}
    configure(shop, datasets | {"sparse": own | {"table": "sparse", "checks": absent}})
    assert shop.morning()["sparse", "gone"].state == "unknown"
    assert not [name for name, keys in relations(world).items() if "against" in keys and "sparse" not in name]
    assert "could not be looked for" not in caplog.text


def test_monthly_totals_are_tied_to_their_rounding_and_judged_before_they_are_last_read(world, duck):
    rows = """SELECT n, (DATE '2022-06-01' + to_months(n::INT % 48))::DATE AS month, hash(n) % 9999 / 7 AS net
        FROM range(2000) AS t(n) WHERE month + INTERVAL 1 MONTH <= {today}"""
    shop = shop_of(world, duck, lines=rows, monthly="SELECT month, round(sum(net)) AS net FROM lines GROUP BY 1")
    shop.morning()
    tie = relations(world)["monthly.net_matches_lines"]
    assert (tie["lateness"], tie["tolerance"]) == ("84d", 3)


def test_a_fault_that_breaks_ties_on_different_days_is_one_alert_whose_query_shows_the_missing_rows(world, duck):
    shop = shop_of(world, duck, orders=ORDERS, sales=SALES)
    shop.morning()
    lost = f"DELETE FROM sales WHERE order_id = (SELECT max(order_id) FROM sales WHERE {on(1)}) - 5"
    results = shop.next_morning(f"UPDATE sales SET net = net + 1 WHERE {on(-1)}", lost)
    assert len(shop.alerts()) == 1
    duck.run(f"COPY ({results['sales', 'rows_match_orders'].details['query']}) TO '{world.folder / 'missing.csv'}'")
    assert len((world.folder / "missing.csv").read_text().splitlines()) == 2


def test_an_accepted_filter_does_not_come_back_as_other_ties(world, duck):
    wide = "SELECT id, placed_at, " + ", ".join(f"(hash(id, {n}) % 999)::INT AS a{n}" for n in range(7))
    shop = shop_of(world, duck, orders=f"{wide} FROM life WHERE placed_at < {{today}}", sales="FROM orders")
    shop.morning()
    shop.tables["sales"] += f" WHERE placed_at < '{day(1)}' OR id % 5 > 0"
    assert len(failing(shop.next_morning())) == 4
    for incident in world.incidents():
        world.verdict(incident.id, "new-normal")
    assert not failing(shop.morning()) | failing(shop.next_morning())
    assert relations(world) == {}


def test_a_dependency_with_a_few_exceptions_fails_when_they_multiply(world, duck):
    plan = f"if(hash(id) % if({on(1)}, 6, 50) = 0, 'other', country)"
    shop = Shop(world, duck)
    shop.tables = {"orders": f"SELECT id, placed_at, country, {plan} AS plan FROM life WHERE placed_at < {{today}}"}
    configure(shop)
    assert not failing(shop.morning())
    assert failing(shop.next_morning()).keys() == {"orders.country_decides_plan"}


def test_rows_that_make_a_relations_query_fail_are_told_and_do_not_drop_it(world, duck):
    numbers = "(1 + id % 9)::INT AS items, (1 + hash(id) % 999)::INT AS cents, items * cents AS worth"
    shop = shop_of(world, duck, orders=f"SELECT id, placed_at, {numbers} FROM life WHERE placed_at < {{today}}")
    shop.morning()
    with world.store.write() as db:
        search_relations_soon(db, "orders")
    world.later("1d")
    results = shop.morning("UPDATE orders SET cents = 2000000000 WHERE items = 9")
    result = results["orders", "worth_formula"]
    assert (result.reason_code, result.severity) == ("query_failed", "warn")
    assert len(shop.alerts()) == 1


def test_a_late_tie_does_not_pass_on_a_minority_of_its_keys(world, duck):
    shop = shop_of(world, duck, lines=LINES, payments=PAYMENTS)
    shop.morning()
    lost = f"DELETE FROM payments WHERE paid_at >= '{day(1)}' AND order_id % 4 > 0 AND hour(paid_at) < 22"
    assert shop.next_morning(lost)["payments", "paid_matches_lines"].reason_code == "pending"


@pytest.mark.parametrize("is_recheck", [False, True])
def test_with_no_lineage_an_alert_waits_for_a_likely_origin_that_is_still_being_judged(world, duck, is_recheck):
    shop = shop_of(world, duck, raw_orders=ORDERS, sales=SALES.replace("FROM orders", "FROM raw_orders"))
    shop.morning()
    duck.run(f"UPDATE sales SET net = net * 2 WHERE {on(0)}")
    with world.store.write() as db:
        jobs.request(db, {"raw_orders": "site"}, None, world.now, is_recheck)
    world.judge("sales")
    assert len(shop.alerts()) == is_recheck
    work(world.context)
    world.settle()
    assert len(shop.alerts()) == 1
