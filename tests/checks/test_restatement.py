"""The past stands still: `restatement` by period and by key."""

import re
import zlib
from datetime import timedelta

import pytest

from ebbline.service import runs
from ebbline.sources.engines.duck import Duck
from ebbline.store import tables as t
from tests.sources.engines.sites import light_site
from tests.support.shop import TABLES, Shop, on
from tests.support.world import day

TENFOLD = f"UPDATE orders SET amount = amount * 10 WHERE {on(-20)}"
PRODUCTS = "SELECT id AS product_id, country, amount AS price, note FROM life WHERE placed_at < '2025-05-08'"


def started(world, site, sql=TABLES["prompt"], time="placed_at", **keys):
    shop = Shop(world, site, rows=50)
    shop.tables = {"orders": sql}
    orders = {"source": "site", "table": "orders", "time": time, "checks": {"past": {"type": "restatement", **keys}}}
    world.configure({"orders": orders}, sources=site.sources)
    assert shop.morning()["orders", "past"].state == "pass"
    return shop


def next_result(shop, *statements):
    return shop.next_morning(*statements)["orders", "past"]


@pytest.fixture
def duck(tmp_path):
    with light_site("duckdb", tmp_path) as site:
        yield site


def test_a_rewrite_names_its_period_and_column_with_the_totals(world, database):
    shop = started(world, database)
    ((total,),) = database.run(f"SELECT SUM(amount) FROM orders WHERE {on(-20)}")
    message = f"The total of `amount` on {day(-20)} was {total:,.2f}, and is now {10 * total:,.2f}."
    assert (next_result(shop, TENFOLD).message, next_result(shop).state) == (message, "pass")


def test_rows_that_were_removed_are_said_to_be_with_no_guess_at_late_ones(world, database):
    shop = Shop(world, database, rows=50)
    shop.watch(orders=TABLES["prompt"])
    shop.morning()
    shop.next_morning(f"DELETE FROM orders WHERE id % 25 = 0 AND placed_at < '{day(-5)}'")
    (alert,) = world.said()
    assert ("Rows were removed" in alert["summary"], "Perhaps" in str(alert)) == (True, False)


def test_one_changed_value_is_seen_and_the_dust_of_floats_is_not(world, database):
    shop = started(world, database)
    assert next_result(shop, "UPDATE orders SET amount = (amount / 7 + 0.1) * 7 - 0.7").state == "pass"
    first, second = (row[0] for row in database.run(f"SELECT id FROM orders WHERE {on(-9)} ORDER BY id LIMIT 2"))
    pair = f"WHERE id IN ({first}, {second})"
    for statement, said in (
        (f"SET note = 'other' WHERE id = {first}", "`note` has other values"),
        (f"SET note = NULL WHERE id = {first}", "The number of values in `note`"),
        (f"SET amount = amount + 0.01 WHERE id = {first}", "The total of `amount`"),
        (f"SET amount = amount + 5 * SIGN(id - {first} - 0.5) {pair}", "`amount` has other values"),
        (f"SET id = {first + second} - id {pair}", "Values have moved between rows"),
    ):
        result = next_result(shop, f"UPDATE orders {statement}")
        assert (result.state, result.message.partition(f" on {day(-9)}")[0]) == ("fail", said)


def test_a_backfill_is_accepted_once_and_withdrawing_the_verdict_brings_it_back(world, duck):
    shop = started(world, duck)
    next_result(shop, TENFOLD)
    world.verdict(1, "new-normal")
    assert [next_result(shop, TENFOLD).state for _ in range(2)] == ["pass", "pass"]
    world.verdict(1, None)
    assert next_result(shop, TENFOLD).state == "fail"
    world.verdict(world.incidents()[-1].id, "new-normal")
    assert [next_result(shop, *again).state for again in ([TENFOLD], [])] == ["pass", "fail"]


def test_another_column_is_news_to_an_open_incident_and_the_same_one_is_not(world, duck):
    shop = started(world, duck)
    for statements in ([TENFOLD], [TENFOLD], [TENFOLD, f"UPDATE orders SET country = 'XX' WHERE {on(-30)}"]):
        next_result(shop, *statements)
    assert ["`country`" in alert for alert in shop.alerts()] == [False, True]


def test_one_rewrite_is_one_alert_across_checks_periods_and_views(world, duck):
    shop = Shop(world, duck, rows=100)
    shop.watch(orders=TABLES["prompt"])
    view = "CREATE OR REPLACE VIEW sales AS SELECT id, placed_at, amount FROM orders"
    shop.morning(view)
    for _ in range(2):
        results = shop.next_morning("UPDATE orders SET amount = amount * 100")
    assert {results[name, check].state for name in ("orders", "sales") for check in ("history", "everything")} == {
        "fail"
    }
    assert len(shop.alerts()) == 1


def test_a_column_that_always_changes_is_quiet_and_hides_no_other(world, duck):
    stamped = "SELECT id, placed_at, amount, {now} AS built_at, {today}::DATE - placed_at::DATE AS age"
    shop = started(world, duck, f"{stamped} FROM life WHERE placed_at < {{now}}")
    assert [next_result(shop).state for _ in range(3)] == ["unknown", "pass", "pass"]
    assert world.incidents() == []
    assert next_result(shop, TENFOLD).message.startswith("The total of `amount`")


def test_a_first_change_of_every_period_that_does_not_come_again_was_a_rewrite(world, duck):
    shop = started(world, duck)
    assert [next_result(shop, "UPDATE orders SET note = UPPER(note)").state for _ in range(2)] == ["unknown", "fail"]


def test_a_column_is_covered_from_the_age_at_which_it_settles(world, duck):
    shop = started(world, duck, TABLES["unmarked"])
    for _ in range(8):
        next_result(shop)
    assert world.incidents() == []
    young_amounts = f"UPDATE orders SET amount = amount * 10 WHERE {on(2)}"
    result = next_result(shop, f"UPDATE orders SET status = 'placed' WHERE {on(-30)}", young_amounts)
    assert f"`amount` on {day(2)}" in result.message
    assert f"`status` has other values on {day(-30)}." in result.message


def test_a_false_alarm_teaches_changes_of_that_size_and_no_larger_ones(world, duck):
    shop = started(world, duck)
    next_result(shop, "DELETE FROM orders WHERE id = 200")
    world.verdict(1, "false-alarm")
    assert next_result(shop, "DELETE FROM orders WHERE id IN (200, 400)").state == "pass"
    assert next_result(shop, f"DELETE FROM orders WHERE id IN (200, 400) OR {on(-20)}").state == "fail"


def test_the_repair_of_a_failing_period_is_no_restatement(world, duck):
    shop = Shop(world, duck, rows=100)
    shop.watch(orders=TABLES["prompt"])
    shop.morning()
    for _ in range(6):
        shop.next_morning(f"DELETE FROM orders WHERE {on(1)} AND id % 4 > 0")
    assert shop.next_morning()["orders", "history"].state == "pass"


def test_a_change_of_type_or_a_new_column_is_no_change_of_value(world, duck):
    shop = started(world, duck)
    assert (
        next_result(shop, "ALTER TABLE orders ALTER id TYPE DECIMAL(18, 0)", "ALTER TABLE orders ADD x INT").state
        == "pass"
    )


def test_a_large_table_is_read_in_turn_within_its_budget_and_the_result_says_so(world, duck, monkeypatch):
    monkeypatch.setattr(Duck, "cells_a_run", 5 * 50 * 10)
    shop = started(world, duck)
    for _ in range(5):
        result = next_result(shop)
    assert re.search(r"the values of 1\d of 45 periods were read", result.message)
    assert next_result(shop, f"DELETE FROM orders WHERE {on(-21)}").state == "fail"
    states = [next_result(shop, TENFOLD, f"UPDATE orders SET amount = 1 WHERE {on(-35)}").state for _ in range(7)]
    assert (states[-1], states == sorted(states, reverse=True), len(shop.alerts())) == ("fail", True, 2)


def test_a_table_with_no_time_is_followed_by_key(world, database):
    shop = started(world, database, PRODUCTS, time=None)
    ((keys,),) = database.run("SELECT COUNT(*) FROM orders")
    assert next_result(shop, "UPDATE orders SET note = 'edited' WHERE product_id = 7").state == "pass"
    swapped = next_result(shop, "UPDATE orders SET product_id = -product_id WHERE product_id IN (1, 2, 3)")
    assert swapped.message.startswith(f"Rows were removed, for 3 of {keys} keys (`product_id`)")
    repriced = next_result(shop, "UPDATE orders SET price = price * 2 WHERE product_id < 100")
    assert repriced.message.startswith(f"`price` changed for 100 of {keys} keys: its total was")
    assert next_result(shop).state == "pass"


def test_keys_and_columns_that_always_turn_over_are_quiet(world, duck):
    queue = "SELECT id, {today}::DATE - placed_at::DATE AS waited FROM life"
    shop = started(world, duck, f"{queue} WHERE placed_at BETWEEN {{now}} - INTERVAL 9 DAY AND {{now}}", time=None)
    assert [next_result(shop).state for _ in range(4)] == ["unknown", "pass", "pass", "pass"]


def test_of_many_keys_a_sample_is_followed_and_the_store_stays_small(world, duck):
    shop = started(world, duck, "SELECT n AS id, n % 97 AS size FROM range(200000) t(n)", time=None)
    assert "A sample of" in next_result(shop).message
    assert next_result(shop, "UPDATE orders SET size = -1 WHERE id % 10 = 0").message.startswith(
        "`size` changed for about"
    )
    with world.store.read() as db:
        assert len(t.memories.one(db).packed) < 400_000


def test_the_total_of_a_redacted_column_is_neither_said_nor_stored(world, duck):
    shop = Shop(world, duck, rows=50)
    shop.tables = {"orders": TABLES["prompt"]}
    orders = {"source": "site", "table": "orders", "time": "placed_at", "redact": "amount"}
    world.configure({"orders": orders | {"checks": {"past": {"type": "restatement"}}}}, sources=duck.sources)
    shop.morning()
    result = next_result(shop, TENFOLD)
    assert (result.message, result.details["rewrites"][0]["figure"]) == (
        f"`amount` has other values on {day(-20)}.",
        None,
    )


def test_the_standard_template_lets_a_straggler_come_but_no_row_go(world, duck):
    shop = Shop(world, duck, rows=50)
    shop.watch(orders=TABLES["prompt"])
    shop.morning("DELETE FROM orders WHERE id = 200")
    assert shop.next_morning()["orders", "history"].state == "pass"
    assert shop.next_morning("DELETE FROM orders WHERE id = 200")["orders", "history"].state == "fail"


@pytest.mark.parametrize(
    ("taught", "fault"),
    [
        ("DELETE FROM orders WHERE id % 40 = 0", "DELETE FROM orders WHERE id % 10 > 0"),
        ("UPDATE orders SET amount = amount + 0.01", "UPDATE orders SET amount = NULL"),
    ],
)
def test_a_false_alarm_on_every_period_does_not_switch_the_check_off(world, duck, taught, fault):
    shop = started(world, duck)
    next_result(shop)
    next_result(shop, taught)
    world.verdict(1, "false-alarm")
    assert [next_result(shop, statement).state for statement in (taught, fault)] == ["pass", "fail"]


@pytest.mark.parametrize("days", [-15, 900])
def test_a_run_at_another_time_does_not_make_a_rewrite_pass(world, duck, days):
    shop = started(world, duck)
    rewrite = f"UPDATE orders SET amount = amount * 10 WHERE {on(-8)}"
    next_result(shop, rewrite)
    runs.run(world.context, as_of=world.now + timedelta(days=days))
    assert next_result(shop, rewrite).message.startswith(f"The total of `amount` on {day(-8)}")


def test_a_rewrite_outlasts_the_absence_of_its_column_but_not_being_ignored(world, duck):
    shop = started(world, duck)
    steps = (TENFOLD, "ALTER TABLE orders DROP amount", TENFOLD)
    assert [next_result(shop, statement).state for statement in steps] == ["fail"] * 3
    past = {"type": "restatement", "ignore": "amount"}
    orders = {"source": "site", "table": "orders", "time": "placed_at", "checks": {"past": past}}
    world.configure({"orders": orders}, sources=duck.sources)
    assert next_result(shop, TENFOLD).state == "pass"


def test_a_table_that_was_emptied_and_restored_recovers(world, duck):
    shop = started(world, duck)
    assert [next_result(shop, "DELETE FROM orders").state for _ in range(5)] == ["fail"] * 5
    assert next_result(shop).state == "pass"


def test_a_stamp_that_is_added_later_has_its_own_first_looks(world, duck):
    shop = started(world, duck)
    next_result(shop)
    shop.tables["orders"] = TABLES["prompt"].replace("note", "note, {now} AS built_at")
    assert [next_result(shop).state for _ in range(4)] == ["pass", "unknown", "pass", "pass"]


def test_a_failing_column_excuses_its_own_repair_and_no_other_change_also_at_a_gate(world, duck):
    shop = started(world, duck)
    checks = {"past": {"type": "restatement"}, "noted": {"type": "not_null", "column": "note"}}
    orders = {"source": "site", "table": "orders", "time": "placed_at", "checks": checks}
    world.configure({"orders": orders}, sources=duck.sources)
    spoil = f"UPDATE orders SET note = NULL WHERE {on(1)} OR {on(2)}"
    for _ in range(7):
        next_result(shop, spoil)
    duck.run(f"UPDATE orders SET note = 'mended' WHERE {on(1)}")
    assert world.gate("mended").decision == "publish"
    duck.run(f"UPDATE orders SET amount = 100 * amount WHERE {on(2)}")
    assert world.run()[0].state == "fail"


def test_a_change_of_type_hides_no_rewrite_from_a_table_with_no_time(world, duck):
    shop = started(world, duck, PRODUCTS, time=None)
    in_cents = "ALTER TABLE orders ALTER price TYPE BIGINT USING price * 100"
    narrower = "ALTER TABLE orders ALTER product_id TYPE INT"
    assert [next_result(shop, in_cents, *more).state for more in ([], [narrower], [narrower])] == ["fail"] * 3


def test_redacting_a_column_clears_its_totals_from_the_ledger(world, duck):
    shop = started(world, duck)
    next_result(shop, TENFOLD)
    orders = {"source": "site", "table": "orders", "time": "placed_at", "redact": "amount"}
    world.configure({"orders": orders | {"checks": {"past": {"type": "restatement"}}}}, sources=duck.sources)
    next_result(shop, TENFOLD)
    with world.store.read() as db:
        memory = zlib.decompress(t.memories.one(db).packed).decode()
    assert '"column amount":[' in memory
    assert not re.search(r'"column amount":\[\d+,(\d+\.|\w+,\d)', memory)
