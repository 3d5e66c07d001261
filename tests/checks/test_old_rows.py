"""Damage outside the newest period."""

import pytest

from tests.support.world import noon


def test_the_standard_template_sees_reused_ids_ruined_old_rows_and_a_deleted_month(world, warehouse):
    warehouse.events("shop.reused", days=30)
    warehouse.events("shop.ruined", days=30, columns=", at AS updated_at")
    warehouse.events("shop.unmarked", days=30)
    warehouse.events("shop.deleted", days=90)
    warehouse.discover()
    assert not warehouse.failing()
    warehouse.sql(
        """UPDATE shop.reused SET id = id - 15 * 48 WHERE created_at >= '2025-06-10';
        UPDATE shop.ruined SET country = NULL, updated_at = '2025-06-10 12:00' WHERE created_at < '2025-05-20';
        UPDATE shop.unmarked SET country = NULL WHERE created_at < '2025-05-20';
        DELETE FROM shop.deleted WHERE EXTRACT(month FROM created_at) = 4"""
    )
    failing = warehouse.failing()
    expected = {("reused", "one_row_per_id"), ("ruined", "has_country"), ("unmarked", "has_country")}
    rewritten = {(name, "history") for name in ("ruined", "unmarked", "deleted")}
    assert failing.keys() - {("reused", "everything")} == expected | rewritten
    assert "2025-04-01 to 2025-04-30 had 1,440 rows, and has 0" in failing["deleted", "history"].message
    changed = failing["ruined", "has_country"]
    assert (changed.numerator, changed.denominator) == (8 * 48, 9 * 48)
    assert len(warehouse.sql(changed.details["query"]).fetchall()) == 8 * 48


ROW_CHECKS = [
    {"type": "not_null", "column": "x"},
    {"type": "valid", "column": "y", "min": 0},
    {"type": "unique", "columns": ["z"]},
    {"type": "references", "column": "y", "against": "parents", "against_column": "id"},
]


@pytest.mark.parametrize(
    ("dataset", "keys", "state"),
    [({}, {}, "pass"), ({}, {"scope": "table"}, "fail"), ({"changed_at": "changed"}, {}, "fail")],
)
def test_a_row_check_reaches_an_old_row_by_its_scope_or_by_its_change(world, dataset, keys, state):
    world.write("t.parquet", at=[noon(-20), noon()], changed=[noon(), noon()], x=[None, 1], y=[-1, 1], z=[1, 1])
    world.write("p.parquet", id=[1])
    checks = {check["type"]: check | keys for check in ROW_CHECKS}
    table = {"file": "t.parquet", "time": "at", **dataset, "checks": checks}
    world.configure({"t": table, "parents": {"file": "p.parquet", "checks": {}}})
    outcomes = {result.check: (result.state, result.denominator) for result in world.run("t")}
    assert outcomes == dict.fromkeys(checks, (state, 1 if state == "pass" else 2))


def restatement(world, counts, **keys):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"past": {"type": "restatement", **keys}}}})
    world.write_counts("t.parquet", counts)
    assert world.result().state == "pass"


def test_a_restatement_stays_failing_until_it_is_repaired_or_accepted(world):
    restatement(world, [10] * 20, allow=2)
    for fifth, state in ((8, "pass"), (5, "fail"), (5, "fail"), (8, "pass"), (16, "fail")):
        world.write_counts("t.parquet", [10] * 4 + [fifth] + [10] * 15)
        world.later("1m")
        assert world.result().state == state
    world.verdict(world.incidents()[-1].id, "new-normal")
    assert world.result().state == "pass"


def test_late_rows_within_revisit_and_the_expiry_of_the_oldest_are_no_restatement(world):
    restatement(world, [10] * 20)
    world.later("1d")
    world.write_counts("t.parquet", [10] * 16 + [12, 12, 3, 10], last=1)
    assert world.result().state == "pass"


@pytest.mark.parametrize("days_later", [0, 5])
@pytest.mark.parametrize(("rows", "amount"), [(3, 10), (8, 10), (4, 1000)])
def test_undoing_a_rewrite_of_every_period_is_no_new_one(world, rows, amount, days_later):
    def load(last, rows, amount):
        times = [noon(offset) for offset in range(-40, last + 1) for _ in range(rows)]
        world.write("t.parquet", at=times, amount=[amount] * len(times))
        world.later("1m")
        return world.result().state

    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"past": {"type": "restatement"}}}})
    assert load(0, 4, 10) == "pass"
    for last in range(1, 2 + days_later):
        world.later("1d")
        assert load(last, rows, amount) == "fail"
    assert load(last, 4, 10) == "pass"
    world.later("1d")
    assert load(last + 1, 4, 10) == "pass"
    assert len(world.incidents()) == 1


def test_the_repair_of_one_old_period_excuses_no_other(world):
    restatement(world, [10] * 20)
    for counts in ([10] * 4 + [5] + [10] * 15, [10] * 12 + [20] + [10] * 7):
        world.write_counts("t.parquet", counts)
        world.later("1m")
        result = world.result()
        assert result.state == "fail"
    assert result.details["rewrites"][0]["what"] == "added"


def test_a_bad_value_is_named_unless_it_is_kept_from_view(world):
    world.write("t.parquet", status=["paid"] * 97 + ["lost"] * 2 + ["odd"], email=[f"p{n}@x" for n in range(100)])
    checks = {name: {"type": "valid", "column": name, "values": ["paid"]} for name in ("status", "email")}
    world.configure({"t": {"file": "t.parquet", "checks": checks}})
    status, email = world.run()
    assert ("Found: `lost` (2), `odd` (1)." in status.message, "@" in email.message) == (True, False)
    checks["email"]["redact"] = ["status"]
    world.configure({"t": {"file": "t.parquet", "checks": checks}})
    world.write("t.parquet", status=["paid"] * 98 + ["lost"] * 2, email=[f"p{n}@x" for n in range(100)])
    assert "lost" not in world.run()[0].message
