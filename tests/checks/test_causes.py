"""Any failing check that has rows says where in them, and its alert is short."""

from pathlib import Path

import duckdb
import polars as pl
import pytest

import ebbline
from ebbline.store import tables as t
from tests.support.events import HOUR, changed, events, on
from tests.support.golden import assert_golden
from tests.support.world import cli, day

NL, SOME = pl.col("country") == "NL", pl.col("id") % 2 == 0
SHORT, NO_NL = events(29).filter(~(on() & HOUR.is_between(3, 8))), events(29).filter(~(on() & NL))
CENTS = changed(events(29), "amount", pl.col("amount") * 100, on() & NL)
TWICE = pl.concat([events(29), events(29).filter(on() & NL)])
PAID_NULL = changed(events(29), "email", None, on() & NL & pl.col("paid"))
IN_NL = {"country": "NL"}


def check(world, frame, **checks):
    frame.write_parquet("t.parquet")
    events(29).write_parquet("ledger.parquet")
    datasets = {"t": {"file": "t.parquet", "time": "at", "checks": checks}}
    log = {"log": {"type": "file", "path": "alerts.log"}}
    world.configure(
        datasets | {"ledger": {"file": "ledger.parquet", "time": "at", "checks": {}}}, {"warn": ["log"]}, channels=log
    )


# A table, and checks that it fails, each with the segment and the hours of its first cause.
FAILURES = {
    "hours_lost": (SHORT, [
        ({"type": "volume"}, None, [3, 8]),
        ({"type": "completeness", "against": "ledger", "key": ["id"]}, None, [3, 8]),
    ]),
    "country_lost": (NO_NL, [
        ({"type": "volume", "min": 290}, IN_NL, None),
        ({"type": "distribution", "column": "country"}, IN_NL, None),
    ]),
    "half_lost": (events(29).filter(~(on() & SOME)), [({"type": "volume"}, None, None)]),
    "cents": (CENTS, [
        ({"type": "metric", "sql": "avg(amount)"}, IN_NL, None),
        ({"type": "metric", "sql": "sum(amount)", "max": 9000}, IN_NL, None),
        ({"type": "distribution", "column": "amount"}, IN_NL, None),
        ({"type": "valid", "column": "amount", "max": 300}, IN_NL, None),
        ({"type": "reconciliation", "against": "ledger", "sum": "amount"}, IN_NL, None),
    ]),
    "twice": (TWICE, [({"type": "unique", "columns": ["id"]}, IN_NL, None)]),
    "nulls": (PAID_NULL, [({"type": "not_null", "column": "email"}, IN_NL | {"paid": True}, None)]),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAILURES)
def test_a_failure_names_the_smallest_place_that_explains_it(world, fault):
    frame, cases = FAILURES[fault]
    check(world, frame, **{f"c{number}": keys for number, (keys, *_) in enumerate(cases)})
    results = world.run("t")
    places = [(result.state, result.causes[0]["segment"], result.causes[0]["hours"]) for result in results]
    assert places == [("fail", segment, hours) for _, segment, hours in cases]
    assert all(result.message.endswith(result.causes[0]["message"]) for result in results)
    sentences = (result.causes[0]["message"] or result.message for result in results)
    assert_golden(__file__, f"causes_{fault}", "".join(f"{sentence}\n" for sentence in sentences))


def test_a_causes_query_gives_its_rows(world):
    check(world, CENTS, c={"type": "watch"})
    (cause,) = world.result("t").causes
    assert cause["message"].endswith("about 100 times larger: has the unit changed?")
    assert len(duckdb.sql(cause["query"]).fetchall()) == len(CENTS.filter(on() & NL))


def test_a_pass_costs_no_search(world):
    check(world, events(29), rows={"type": "volume"}, filled={"type": "not_null", "column": "id"})
    assert [result.causes for result in world.run("t")] == [[], []]
    with world.store.read() as db:
        assert len(t.scans.find(db)) == 1


def test_why_explains_any_period_failing_or_not_and_stores_nothing(world):
    frame = changed(events(29), "amount", pl.col("amount") * 100, on(-3) & NL)
    check(world, frame, all={"type": "watch"}, total={"type": "metric", "sql": "sum(amount)", "min": 0})
    printed = cli("why", "t", "--period", day(-3), "--json").json
    assert [(c["check"], c["state"], c["segment"]) for c in printed["causes"]] == [
        ("all", "fail", IN_NL),
        ("total", "pass", IN_NL),
    ]
    with ebbline.Monitor("ebbline.yml") as monitor:
        assert monitor.why("t", "total", period=day(-3)) == printed["causes"][1:]
    assert "country = NL" in cli("why", "t", "all", "--period", day(-3)).out
    assert "no check named" in cli("why", "t", "al").err
    assert world.incidents() == []


def test_a_run_that_catches_up_tells_what_failed_meanwhile(world):
    check(world, events(33, last=4).filter(~(on(2) & NL)), all={"type": "watch"})
    world.run("t")
    out = cli("run", "t", "--as-of", f"{day(5)}T06:00:00Z").out
    assert f"{day(2)} t.all: No rows with `country = NL`" in out


def test_an_alert_leads_with_the_place_and_has_no_line_that_says_nothing(world):
    check(world, CENTS, mean={"type": "metric", "sql": "avg(amount)"})
    world.run("t")
    title, _, *lines = Path("alerts.log").read_text().strip().splitlines()[1:]
    assert "country = NL" in title
    assert [line.split(":")[0].split("?")[0] for line in lines] == [
        "Why it matters",
        "Unusual",
        "Bad rows",
        "Next",
        "Owner",
    ]


def test_an_empty_table_is_told_in_one_line(world):
    filled = {name: {"type": "not_null", "column": name} for name in ("id", "country", "email", "amount")}
    check(world, events(29).filter(~on()), rows={"type": "volume"}, all={"type": "watch"}, **filled)
    world.run("t")
    lines = Path("alerts.log").read_text().splitlines()
    assert len([line for line in lines if "rows to check" in line or "0 rows" in line]) == 1
    assert len(world.incidents()) == 6


def in_six_countries(frame):
    return frame.with_columns(
        country=(pl.col("id") % 6).replace_strict(dict(enumerate(["DE", "ES", "FR", "IT", "NL", "PL"])))
    )


TWO = on() & pl.col("country").is_in(["IT", "NL"])
SIX = in_six_countries(events(29, 600))


@pytest.mark.parametrize(
    ("frame", "checks"),
    [
        (SIX.filter(~TWO), [{"type": "volume"}, {"type": "watch"}]),
        (changed(SIX, "email", None, TWO), [{"type": "not_null", "column": "email"}, {"type": "watch"}]),
        (
            changed(SIX, "paid", True, TWO),
            [{"type": "metric", "sql": "100.0 * sum(case when paid then amount end) / nullif(sum(amount), 0)"}],
        ),
    ],
    ids=["rows", "a share", "a ratio of sums"],
)
def test_a_fault_in_two_countries_has_a_cause_for_each(world, frame, checks):
    check(world, frame, **{f"c{number}": keys for number, keys in enumerate(checks)})
    for result in world.run("t"):
        segments = sorted((cause["segment"] for cause in result.causes[:2]), key=str)
        assert segments == [{"country": "IT"}, IN_NL], result.message
        assert [result.message.count(f"country = {name}") for name in ("IT", "NL")] == [1, 1]


def test_diff_names_the_same_two_countries(world):
    SIX.write_parquet("base.parquet")
    changed(SIX, "amount", 0.0, TWO).write_parquet("head.parquet")
    (table,) = cli("diff", "base.parquet", "head.parquet", "--json").json["tables"]
    assert sorted(cause["segment"]["country"] for cause in table["causes"]) == ["IT", "NL"]


def test_rows_that_change_their_value_are_placed_and_not_taken_for_extra_rows(world):
    check(
        world,
        changed(events(29, 1000), "paid", True, on() & (pl.col("country") == "DE")),
        all={"type": "watch"},
        rows={"type": "volume"},
    )
    (cause,) = world.run("t")[0].causes
    assert (cause["column"], cause["segment"]) == ("paid", {"country": "DE"})
    assert "re-run" not in Path("alerts.log").read_text()


def test_rows_that_move_between_slices_are_taken_for_neither_an_outage_nor_a_rerun(world):
    moved = changed(events(29, 1000), "country", "NL", on() & (pl.col("id") % 4 > 0))
    check(world, moved, rows={"type": "volume", "by": ["country"]})
    world.run("t")
    alert = Path("alerts.log").read_text()
    assert "country=NL" in alert
    assert "Perhaps" not in alert


def test_the_failures_of_one_period_share_a_scan_and_each_keeps_its_own_cause(world):
    frame = changed(TWICE, "email", None, on() & pl.col("paid"))
    frame = changed(frame, "amount", -1.0, on() & (pl.col("country") == "DE"))
    check(
        world,
        frame,
        email={"type": "not_null", "column": "email"},
        key={"type": "unique", "columns": ["id"]},
        amount={"type": "valid", "column": "amount", "min": 0},
    )
    causes = {result.check: result.causes[0] for result in world.run("t")}
    segments = {"email": {"paid": True}, "key": IN_NL, "amount": {"country": "DE"}}
    assert {name: cause["segment"] for name, cause in causes.items()} == segments
    assert "QUALIFY" in causes["key"]["query"]  # It still finds the repeats after more have come.
    with world.context.store.read() as db:
        queries = [scan.query for scan in t.scans.find(db)]
    assert sum("ebbline_mark" in query for query in queries) == 1
    assert sum("QUALIFY" in query for query in queries) == 1
