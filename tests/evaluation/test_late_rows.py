"""Tables whose rows come late or fill in later are quiet while healthy, and their faults are still caught."""

from datetime import timedelta

import pytest

from ebbline.store import tables as t
from tests.sources.engines.sites import light_site
from tests.support.shop import TABLES, Shop, on
from tests.support.world import day


@pytest.fixture
def shop(world, tmp_path):
    with light_site("duckdb", tmp_path) as site:
        yield Shop(world, site)


def failing(results):
    return {key: result for key, result in results.items() if result.state == "fail"}


@pytest.mark.slow
@pytest.mark.parametrize("database", [pytest.param("duckdb", marks=pytest.mark.repeat), "postgres"], indirect=True)
def test_a_late_warehouse_is_quiet_until_its_rows_or_updates_stop(world, database):
    shop = Shop(world, database)
    shop.watch(*TABLES.keys() - {"prompt"})
    results = shop.mornings(10)
    assert world.incidents() == []
    assert {(result.period, result.state) for result in results.values()} == {(str(day(9)), "pass")}
    assert results["very_late", "rows"].expected == pytest.approx(0.6 * 200, rel=0.05)

    frozen = f"TIMESTAMP '{day(10)} 03:00:00'"
    shop.tables["late"] += f" AND (came < {frozen} OR came < placed_at + INTERVAL '1 hour')"
    shop.tables["next_day"] = TABLES["next_day"].replace("{today} - INTERVAL '1 day'", f"TIMESTAMP '{day(9)}'")
    shop.tables["unmarked"] = TABLES["unmarked"].replace("delivered < {now}", f"delivered < {frozen}")
    halved = f"DELETE FROM synced WHERE {on(10)} AND id % 2 = 0"
    first = failing(shop.next_morning(halved))
    assert first["synced", "rows"].message.endswith("The change is spread evenly.")
    second = failing(shop.next_morning(halved))
    stalls = {name: result.message for (name, _), result in second.items() if result.reason_code == "stopped_filling"}
    assert stalls.keys() == {"late", "next_day", "unmarked"}
    assert stalls["late"].startswith(f"Late rows have stopped coming: since {day(10)}")
    assert not {name for name, _ in second} & {"daily", "very_late"}


def test_rows_that_are_synced_again_do_not_put_off_the_judging_of_yesterday(world, database):
    shop = Shop(world, database, rows=40)
    shop.watch(orders=TABLES["synced"].replace("_zq", "_fivetran_synced"), renamed=TABLES["synced"])
    assert not failing(shop.morning())
    assert {dataset.due_after for dataset in world.context.config.datasets.values()} == {timedelta(hours=3)}


def test_half_of_the_rows_lost_is_not_blamed_on_a_young_status_even_at_the_first_run(world, database):
    shop = Shop(world, database)
    shop.watch("unmarked")
    (result,) = failing(shop.morning(f"DELETE FROM unmarked WHERE {on(0)} AND id % 2 = 0")).values()
    assert (result.check, result.causes[0]["message"]) == ("rows", "The change is spread evenly.")


def test_a_flaw_in_a_column_that_is_never_late_is_caught_at_once(world, shop):
    shop.watch("synced", "late")
    spoil = "UPDATE {} SET amount = NULL WHERE {} AND id % 2 = 0"
    assert ("late", "everything") in failing(shop.morning(spoil.format("late", on(0))))  # Few of its rows are late.
    results = failing(shop.next_morning(spoil.format("synced", on(1))))
    assert [cause["column"] for cause in results["synced", "everything"].causes] == ["amount"]


def test_what_youth_would_explain_is_unknown_until_the_next_look_shows_that_it_stays(world, shop):
    shop.watch("prompt")
    spoil = f"UPDATE prompt SET amount = NULL WHERE {on(0)} AND id % 2 = 0"
    result = shop.morning(spoil)["prompt", "everything"]
    assert (result.state, result.reason_code, world.incidents()) == ("unknown", "learning", [])
    shop.next_morning(spoil)
    (alert,) = shop.alerts()
    assert f"{day(0)}@1. `amount` is null in 5" in alert


def test_a_load_time_shows_from_the_first_week_that_late_rows_have_stopped(world, shop):
    shop.watch("late")
    shop.morning()
    shop.tables["late"] += f" AND (came < TIMESTAMP '{day(1)} 03:00:00' OR came < placed_at + INTERVAL '1 hour')"
    assert shop.next_morning()["late", "history"].reason_code == "stopped_filling"
    shop.tables["late"] = TABLES["late"]
    assert not failing(shop.next_morning())
    assert [data["event"] for data in world.said()] == ["opened", "resolved"]


def test_a_filter_that_removes_more_than_the_late_rows_add_is_not_called_a_stall(world, shop):
    shop.watch("late")
    shop.mornings(10)
    shop.tables["late"] += " AND id % 4 > 0"
    message = shop.next_morning()["late", "history"].message
    assert message.startswith("Rows were removed")
    assert "stopped coming" not in message


def test_small_slices_of_a_late_table_keep_the_noise_of_a_count(world, shop):
    checks = {"rows": {"type": "volume", "by": "country"}}
    shop.tables = {"late": TABLES["late"]}
    late = {"source": "site", "table": "late", "time": "placed_at", "checks": checks}
    world.configure({"late": late}, sources=shop.site.sources)
    assert "at this age" in shop.mornings(10)["late", "rows"].message
    assert world.incidents() == []


def test_a_repair_is_not_taken_for_rows_that_come_late(world, shop):
    shop.watch("prompt")
    shop.mornings(2)
    for offset in (2, 3, 4):  # Each morning the day before is whole again, and the new one is not.
        spoil = f"DELETE FROM prompt WHERE {on(offset)} AND id % 2 = 0"
        assert ("prompt", "rows") in failing(shop.next_morning(spoil))
    assert [data["event"] for data in world.said()] == ["opened"]


def test_a_verdict_teaches_that_rows_now_come_late(world, shop):
    shop.watch("prompt")
    shop.mornings(4)
    shop.tables["prompt"] += " AND (id % 2 = 0 OR placed_at < {today} - INTERVAL '1 day')"
    shop.next_morning()
    world.verdict(world.incidents()[0].id, "new-normal")
    assert [failing(shop.next_morning()) for _ in range(3)] == [{}] * 3


def test_only_what_has_changed_is_kept_by_age_and_not_for_ever(world, shop):
    checks = {"rows": {"type": "volume"}}
    tables = {
        name: {"source": "site", "table": name, "time": "placed_at", "period": "day"} for name in ("prompt", "late")
    }
    shop.tables = {name: TABLES[name] for name in tables}
    world.configure({name: keys | {"checks": checks} for name, keys in tables.items()}, sources=shop.site.sources)
    shop.mornings(14)
    with world.store.read() as db:
        kept = t.earlier_observations.find(db)
    assert len({each.series_id for each in kept}) == 1
    assert len({each.period for each in kept}) <= 7


def test_each_layer_adds_to_what_a_check_ignores(world, shop):
    templates = {"quiet": {"checks": {"everything": {"ignore": "note"}}}}
    own = {"source": "site", "table": "prompt", "use": ["standard", "quiet"]}
    shop.watch("prompt", templates=templates, datasets={"prompt": own | {"checks": {"everything": {"ignore": ["id"]}}}})
    shop.morning()
    assert world.context.config.datasets["prompt"].checks["everything"].ignore == ("note", "id")


def test_work_that_rests_at_weekends_is_quiet_from_a_saturday_on_and_missed_when_it_stops(world, shop):
    due = "placed_at + INTERVAL '1 hour' * (3 + id % 45)"
    shipped = f"{due} + INTERVAL '1 day' * CASE ISODOW({due}) WHEN 6 THEN 2 WHEN 7 THEN 1 ELSE 0 END"
    orders = f"SELECT id, placed_at, CASE WHEN {shipped} < {{until}} THEN {shipped} END AS shipped_at FROM life"
    orders += " WHERE placed_at < {now}"
    shop.watch(orders=orders.replace("{until}", "{now}"))
    world.later("3d")
    shop.mornings(11)
    assert world.incidents() == []
    shop.tables["orders"] = orders.replace("{until}", f"TIMESTAMP '{day(14)} 03:00:00'")
    assert shop.next_morning()["orders", "history"].reason_code == "stopped_filling"


def test_rare_late_refunds_are_quiet_and_do_not_hide_a_day_that_is_rewritten(world, shop):
    is_refunded = "id % 100 = 0 AND placed_at + INTERVAL '1 day' * (2 + id // 100 % 28) < {now}"
    rows = f"""SELECT id, placed_at, country, IF({is_refunded}, 'refunded', 'paid') AS status,
        IF({is_refunded}, amount, 0) AS refund FROM life WHERE placed_at < {{today}}"""
    daily = "SELECT placed_at::DATE AS day, country, COUNT(*) AS n, SUM(refund) AS refunds FROM orders GROUP BY ALL"
    shop.watch(orders=rows, daily=daily)
    shop.mornings(8)
    assert world.incidents() == []
    result = shop.next_morning(f"UPDATE orders SET status = 'refunded', refund = 9 WHERE {on(-30)}")[
        "orders", "history"
    ]
    assert (result.state, result.details["rewrites"][0]["spans"][0]["when"]) == ("fail", str(day(-30)))


def test_a_rewrite_of_every_period_is_not_learned_as_ageing(world):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"rows": {"type": "volume"}}}})
    world.write_counts("t.parquet", [200] * 40)
    world.run()
    world.later("1d")
    world.write_counts("t.parquet", [130] * 41, last=1)
    world.run()
    with world.store.read() as db:
        judged = {result.period: (result.state, round(result.expected)) for result in t.results.find(db)}
    assert [judged[str(day(offset))] for offset in (-1, 0, 1)] == [("fail", 200)] * 3
