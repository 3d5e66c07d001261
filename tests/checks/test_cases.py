"""Tables whose right answer is known."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa

from ebbline.checks.metrics.sampling import rows_to_catch
from ebbline.common.errors import EbblineError
from ebbline.config.references import warnings
from ebbline.store import tables as t
from tests.support.world import MORNING, noon, pushed

NOW = MORNING.replace(tzinfo=None)


def judge(world, checks, file="t.parquet", others=None, **dataset):
    critical = {name: {"severity": "critical", **check} for name, check in checks.items()}
    against = {name: {"checks": {}, **settings} for name, settings in (others or {}).items()}
    world.configure({"t": {"file": file, "checks": critical, **dataset}, **against})
    return {result.check: result for result in world.run("t")}


def one(world, check, **settings):
    return judge(world, {"c": check}, **settings)["c"]


def tier(result):
    return result.state if result.state != "fail" else "warns" if result.severity == "warn" else "fails"


@pytest.mark.parametrize(("rows", "state"), [(3499, "fail"), (3500, "pass"), (6500, "pass"), (6501, "fail")])
def test_a_change_of_exactly_the_tolerance_passes(world, rows, state):
    world.write("t.parquet", id=range(rows))
    assert one(world, {"type": "volume", "expected": 5000, "tolerance": "30%"}).state == state


def test_a_short_stale_and_negative_load_fails_all_but_its_schema(world):
    world.write("t.parquet", at=[NOW - timedelta(minutes=360)] * 500, amount=[-1.0] * 100 + [25.5] * 400)
    checks = {
        "volume": {"type": "volume", "expected": 5000, "tolerance": "30%"},
        "fresh": {"type": "freshness", "column": "at", "max_age": "120m"},
        "valid": {"type": "valid", "column": "amount", "min": 0},
        "mean": {"type": "metric", "sql": "avg(amount)", "expected": 25.5, "tolerance": 5},
        "schema": {"type": "schema", "columns": {"at": "timestamp", "amount": "number"}},
    }
    found = judge(world, checks)
    assert [name for name, result in found.items() if result.state != "fail"] == ["schema"]
    assert found["mean"].value == 20.2
    assert len(world.receiver.bodies()) == 1


def test_null_absent_and_wrongly_typed_values_are_counted_apart(world):
    (world.folder / "t.jsonl").write_text(
        '{"a": 10, "b": 1}\n{"a": null, "b": true}\n{"b": 2}\n{"a": "10", "b": 3}\n{"a": 30, "b": 4}\n'
    )
    checks = {
        "nulls": {"type": "not_null", "column": "a"},
        "valid": {"type": "valid", "column": "a", "min": 0},
        "mean": {"type": "metric", "sql": "avg(a)", "min": 0},
        "boolean": {"type": "valid", "column": "b", "min": 0},
    }
    found = judge(world, checks, "t.jsonl")
    assert [(found[name].numerator, found[name].denominator) for name in ("nulls", "valid", "boolean")] == [
        (1, 4),
        (3, 5),
        (1, 5),
    ]
    assert found["valid"].details.items() >= {"null": 1, "missing": 1, "wrong_type": 1}.items()
    assert found["mean"].state == "unknown"


@pytest.mark.parametrize("dataset", [{}, {"time": "at"}])
def test_a_header_and_no_rows_is_no_evidence(world, dataset):
    (world.folder / "t.csv").write_text("id,at,amount\n")
    checks = {
        "volume": {"type": "volume", "min": 1},
        "schema": {"type": "schema", "columns": {"id": "integer"}},
        "fresh": {"type": "freshness", "column": "at", "max_age": "1d"},
        "valid": {"type": "valid", "column": "amount", "min": 0},
        "unique": {"type": "unique", "columns": "id"},
        "mean": {"type": "metric", "sql": "avg(amount)"},
        "shape": {"type": "distribution", "column": "amount"},
    }
    found = judge(world, checks, "t.csv", **dataset)
    assert [result.state for result in found.values()] == ["fail", "pass"] + ["unknown"] * 5
    assert {result.reason_code for result in found.values() if result.state == "unknown"} == {"no_rows"}


def test_a_dropped_column_stops_only_its_own_checks(world):
    checks = {
        "schema": {"type": "schema"},
        "gone": {"type": "not_null", "column": "b"},
        "other": {"type": "not_null", "column": "a"},
    }
    world.write("t.parquet", a=[1], b=[2])
    judge(world, checks)
    world.write("t.parquet", a=[1])
    for _ in range(2):  # a failing schema is never the accepted one
        found = judge(world, checks)
        assert [result.reason_code for result in found.values()] == [
            "schema_changed",
            "missing_column",
            "within_limits",
        ]
    world.verdict(1, "new-normal")
    assert judge(world, checks)["schema"].state == "pass"


@pytest.mark.parametrize(("policy", "state"), [("compatible", "pass"), ("exact", "fail")])
def test_a_new_column_fails_only_an_exact_schema(world, policy, state):
    world.write("t.parquet", a=[1], b=[2])
    assert one(world, {"type": "schema", "columns": {"a": "BIGINT"}, "policy": policy}).state == state


def test_non_finite_values_and_an_empty_where(world):
    world.write("t.parquet", x=[1.0, float("nan"), 2.0, float("nan")])
    found = judge(
        world,
        {
            "valid": {"type": "valid", "column": "x", "min": 0},
            "none": {"type": "not_null", "column": "x", "where": "1 = 0"},
        },
    )
    assert (found["valid"].numerator, found["valid"].details["non_finite"]) == (2, 2)
    assert (found["none"].state, found["none"].denominator) == ("unknown", 0)


def test_a_measured_zero_is_a_value_and_a_future_time_is_no_pass(world):
    world.write("t.parquet", x=[0], at=[NOW + timedelta(hours=5)])
    found = judge(
        world,
        {
            "zero": {"type": "metric", "sql": "sum(x)", "max": 1},
            "fresh": {"type": "freshness", "column": "at", "max_age": "1h"},
        },
    )
    assert (found["zero"].state, found["zero"].value) == ("pass", 0)
    assert (found["fresh"].state, found["fresh"].reason_code) == ("fail", "future_timestamp")


def test_one_fresh_row_does_not_hide_stale_ones(world):
    world.write("t.parquet", at=[NOW] + [NOW - timedelta(days=2)] * 4999, shop=[0] + [n % 2 for n in range(4999)])
    fresh = {"type": "freshness", "column": "at", "max_age": "1h"}
    found = judge(world, {"maximum": fresh, "share": fresh | {"on_time": "99%"}, "slices": fresh | {"by": "shop"}})
    assert [result.state for result in found.values()] == ["pass", "fail", "fail"]


@pytest.mark.parametrize(("newest", "outcome"), [(9, "pass"), (6, "warns"), (5, "fails")])
def test_age_in_business_days_skips_the_weekend(world, newest, outcome):
    world.now = datetime(2025, 6, 10, 9, tzinfo=UTC)
    world.write("t.parquet", at=[datetime(2025, 6, newest, 8)])
    assert (
        tier(one(world, {"type": "freshness", "column": "at", "max_age": "2bd", "warn": {"max_age": "1bd"}})) == outcome
    )


def test_a_period_is_not_judged_before_it_is_due(world):
    world.now = datetime(2025, 6, 11, 0, 30, tzinfo=UTC)
    world.write_counts("t.parquet", [1000] * 14 + [400])
    result = one(world, {"type": "volume"}, time="at", due_after="3h")
    assert (result.period, result.state) == ("2025-06-09", "pass")


def test_a_closed_period_with_no_rows_has_volume_zero(world):
    world.write_counts("t.parquet", [100] * 14, last=-1)
    assert ((result := one(world, {"type": "volume"}, time="at")).value, result.state) == (0, "fail")


def test_duplicates_are_counted_as_excess_rows(world):
    world.write("t.parquet", key=list("AAABBC"))
    result = one(world, {"type": "unique", "columns": "key"})
    assert (result.numerator, result.details["rows_in_groups"], result.details["repeated_keys"]) == (3, 5, 2)


@pytest.mark.parametrize(("rows", "outcome"), [(10_000, "pass"), (2000, "warns"), (1999, "fails")])
def test_placeholder_keys_are_counted_when_asked(world, rows, outcome):
    fakes = [None, "", " \t", "Unknown", "none", "NULL", "n/a", "(not set)", "0", "-1"]
    world.write("t.parquet", key=fakes + ["k"] * (rows - 10))
    result = one(
        world, {"type": "not_null", "column": "key", "placeholders": True, "allow": "0.5%", "warn": {"allow": "0.1%"}}
    )
    assert (tier(result), result.details["placeholders"]) == (outcome, 9)


@pytest.mark.parametrize(
    ("orphans", "worth", "outcome"), [(5, 1, "pass"), (20, 1, "warns"), (21, 1, "fails"), (1, 50, "fails")]
)
def test_orphans_are_judged_by_rows_and_by_value(world, orphans, worth, outcome):
    world.write(
        "t.parquet",
        customer=[9] * orphans + [1] * (1000 - orphans) + [None],
        amount=[worth] * orphans + [1] * (1001 - orphans),
    )
    world.write("c.parquet", customer=[1])
    check = {
        "type": "references",
        "column": "customer",
        "against": "c",
        "value": "amount",
        "allow": "2%",
        "warn": {"allow": "0.5%"},
    }
    assert tier(one(world, check, others={"c": {"file": "c.parquet"}})) == outcome


def test_a_young_orphan_is_pending_and_judged_later(world):
    world.now = datetime(2025, 6, 11, 0, 30, tzinfo=UTC)
    world.write("t.parquet", customer=[1, 9], at=[noon(), datetime(2025, 6, 10, 23, 50)])
    world.write("c.parquet", customer=[1])
    check = {"type": "references", "column": "customer", "against": "c", "lateness": "70m"}
    result = one(world, check, time="at", others={"c": {"file": "c.parquet"}})
    assert (result.state, result.details["pending"]) == ("pass", 1)
    world.later("1h")
    assert world.result("t").state == "fail"


@pytest.mark.parametrize(
    ("absent", "outcome"), [([], "pass"), ([1], "warns"), ([1, 2, 3], "fails"), ([0], "fails"), ([199], "pass")]
)
def test_coverage_counts_slices_and_their_value_and_wants_evidence_for_a_zero(world, absent, outcome):
    lines = [f"s{n},{1000 if n == 0 else 10},{'closed for works' if n == 199 else ''}" for n in range(200)]
    (world.folder / "m.csv").write_text("\n".join(["shop,value,evidence", *lines]))
    world.write("t.parquet", shop=[f"s{n}" for n in range(200) if n not in absent])
    check = {
        "type": "coverage",
        "by": "shop",
        "manifest": "m.csv",
        "allow": "1%",
        "allow_value": "0.5%",
        "warn": {"allow": 0},
    }
    assert tier(one(world, check)) == outcome


def test_completeness_lists_each_kind_of_mismatch(world):
    world.write("s.parquet", id=range(12), amount=[1] * 12)
    world.write("t.parquet", id=[*range(11), 99], amount=[1] * 10 + [2, 1])
    check = {"type": "completeness", "against": "s", "key": "id", "allow": "1%"}
    found = judge(world, {"keys": check, "rows": check | {"compare": "amount"}}, others={"s": {"file": "s.parquet"}})
    assert found["keys"].state == "fail"
    assert (found["keys"].numerator, found["keys"].denominator) == (11, 12)
    assert {kind: entry["keys"] for kind, entry in found["rows"].details.items()} == {
        "missing_here": ["11"],
        "missing_in_source": ["99"],
        "differing": ["10"],
    }


def test_a_large_amount_in_a_narrow_decimal_is_compared(world):
    amounts = pl.Series([Decimal("99999999999.99"), Decimal("1.00")], dtype=pl.Decimal(14, 2))
    world.write("s.parquet", id=[1, 2], amount=amounts)
    world.write("t.parquet", id=[1, 2], amount=amounts.scatter(0, Decimal("99999999999.98")).clone())
    check = {"type": "completeness", "against": "s", "key": "id", "compare": "amount"}
    result = one(world, check, others={"s": {"file": "s.parquet"}})
    assert result.details["differing"] == {"count": 1, "keys": ["1"], "columns": ["amount"]}


def test_equal_counts_do_not_hide_a_different_sum(world):
    world.write("t.parquet", gross=[Decimal("10.00")] * 4000)
    world.write("s.parquet", gross=[Decimal("10.00")] * 4000, refund=[Decimal("0.25")] * 4000)
    check = {"type": "reconciliation", "against": "s", "sum": "gross", "against_sum": "gross - refund"}
    result = one(world, check, others={"s": {"file": "s.parquet"}})
    assert (result.reason_code, result.value_exact) == ("sum_differs", "1000.00")


def test_currencies_are_never_added_together(world):
    world.write("t.parquet", currency=["EUR", "USD"], amount=[10, 20])
    world.write("s.parquet", currency=["EUR", "USD"], amount=[20, 10])
    judge(
        world,
        {"c": {"type": "reconciliation", "against": "s", "sum": "amount", "by": "currency"}},
        others={"s": {"file": "s.parquet"}},
    )
    assert [(result.slice["currency"], result.value) for result in world.run("t")] == [("EUR", -10), ("USD", 10)]


def test_a_restated_month_fails_and_a_short_revisit_is_flagged(world):
    months = [datetime(2025, month, 5) for month in (3, 4, 5)]
    world.write("t.parquet", at=months, total=[387, 400, 400])
    world.write("s.parquet", at=months, total=[387, 400, 400])
    timed, check = (
        {"time": "at", "period": "month"},
        {"type": "reconciliation", "against": "s", "sum": "total", "tolerance": "5%", "warn": {"tolerance": "2%"}},
    )
    one(world, check, others={"s": {"file": "s.parquet", "restates_for": "120d", **timed}}, **timed)
    world.write("s.parquet", at=months, total=[412, 400, 400])
    for _ in range(2):
        assert world.result("t").state == "pass"
        (incident,) = world.incidents()
        assert (incident.status, incident.severity, incident.snapshot) == ("open", "critical", "2025-03@2")
    assert "-6.1%" in incident.message
    assert any("restates" in line for line in warnings(world.context.config))
    world.write("t.parquet", at=months, total=[412, 400, 400])
    world.run("t")
    assert world.incidents()[0].closed_as == "recovered"


@pytest.mark.parametrize(("behind", "state"), [(15, "pass"), (16, "fail")])
def test_the_gap_between_two_datasets(world, behind, state):
    world.write("t.parquet", at=[noon() - timedelta(minutes=behind)])
    world.write("s.parquet", at=[noon()])
    check = {"type": "freshness", "column": "at", "against": "s", "max_age": "15m"}
    assert one(world, check, others={"s": {"file": "s.parquet"}}).state == state


def test_an_open_period_is_unknown_and_a_table_cannot_vouch_for_itself(world):
    world.write("t.parquet", at=[noon()])
    world.write("s.parquet", at=[noon()])
    check = {"type": "reconciliation", "against": "s"}
    assert (
        one(world, check, time="at", others={"s": {"file": "s.parquet", "time": "at", "due_after": "12h"}}).reason_code
        == "period_open"
    )
    with pytest.raises(EbblineError, match="always agrees with itself"):
        one(world, check, others={"s": {"file": "t.parquet"}})


def test_differing_rows_are_found_by_fetching_few(world):
    frame = pl.DataFrame({"id": range(400_000)}).with_columns(amount=pl.col("id") % 97)
    frame.write_parquet("s.parquet")
    frame.with_columns(amount=pl.col("amount") + (pl.col("id") % 100_000 == 7)).write_parquet("t.parquet")
    result = one(
        world,
        {"type": "reconciliation", "against": "s", "sum": "amount", "key": "id"},
        others={"s": {"file": "s.parquet"}},
    )
    assert result.details["differing"]["keys"] == ["7", "100007", "200007", "300007"]
    with world.store.read() as db:
        assert db.execute(sa.select(sa.func.sum(t.scans.c.rows_fetched))).scalar() < 10_000


def test_a_sample_says_what_it_could_have_missed(world):
    assert (round(rows_to_catch(1e-5, 0.95), -4), round(rows_to_catch(1e-5, 0.99), -4)) == (300_000, 460_000)
    world.write("t.parquet", amount=[10**6] + [1] * 50_000)
    valid = {"type": "valid", "column": "amount"}
    found = judge(
        world,
        {
            "uniform": valid | {"min": 0, "sample": {"share": "10%"}},
            "weighted": valid | {"max": 5, "sample": {"weight": "amount", "every": 1000}},
        },
    )
    assert 4000 < found["uniform"].denominator < 6000
    assert "could be up to 0.0" in found["uniform"].message
    assert found["weighted"].state == "fail"
    assert "worth under 2,996 in all could be missed" in found["weighted"].message


def test_sample_rows_are_off_by_default_and_can_be_redacted(world):
    world.write("t.parquet", email=["someone@example.com"], amount=[-1])
    check = {"type": "valid", "column": "amount", "min": 0}
    found = judge(world, {"quiet": check, "shown": check | {"show_rows": 5, "redact": "email"}})
    assert "rows" not in found["quiet"].details
    assert found["shown"].details["rows"] == [{"email": "[redacted]", "amount": "-1"}]


def test_checks_share_one_scan_for_each_grouping_and_a_routine_run_reads_only_recent_periods(world):
    world.write("t.parquet", at=[noon(-back) for back in range(-1, 60)], shop=["a"] * 61, amount=[1] * 61)
    checks = {
        "rows": {"type": "volume"},
        "mean": {"type": "metric", "sql": "avg(amount)", "where": "amount > 0"},
        "nulls": {"type": "not_null", "column": "shop"},
        "valid": {"type": "valid", "column": "amount", "min": 0},
        "fresh": {"type": "freshness", "max_age": "2d"},
        "by_shop": {"type": "volume", "by": "shop"},
        "sum_by_shop": {"type": "metric", "sql": "sum(amount)", "by": "shop"},
    }
    judge(world, checks, time="at")
    world.next_day()
    with world.store.read() as db:
        assert db.execute(sa.select(t.scans.c.rows_fetched).order_by(t.scans.c.id)).scalars().all() == [61, 60, 4, 4]


def test_too_many_slices_are_refused_with_the_limit(world):
    world.write("t.parquet", id=range(10_001))
    result = one(world, {"type": "volume", "by": "id", "min": 1})
    assert (result.state, result.reason_code) == ("unknown", "too_many_slices")
    assert "10,000 slices" in result.message


def test_an_expected_push_that_never_comes_is_unknown_and_routed(world):
    world.configure({"orders": pushed()})
    world.push("orders", 100)
    assert world.result().state == "pass"
    assert world.next_day()[0].reason_code == "push_missing"
    assert world.receiver.events() == [("alert.opened", "orders")]
