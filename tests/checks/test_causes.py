"""Any failing check that has rows says where in them, and its alert is short."""

from pathlib import Path

import duckdb
import polars as pl
import pytest

import ebbline
from ebbline.store import tables as t
from ebbline_baselines.segments import HOURS, SegmentTotal, find_place
from tests.support.events import HOUR, changed, events, on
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


@pytest.mark.parametrize(
    ("frame", "rule", "segment", "hours", "said"),
    [
        (SHORT, {"type": "volume"}, None, [3, 8], "No rows from 03:00 to 08:59"),
        (NO_NL, {"type": "volume", "min": 290}, IN_NL, None, "No rows with `country = NL`"),
        (events(29).filter(~(on() & SOME)), {"type": "volume"}, None, None, "spread evenly"),
        (CENTS, {"type": "metric", "sql": "avg(amount)"}, IN_NL, None, "All of the change"),
        (CENTS, {"type": "metric", "sql": "sum(amount)", "max": 9000}, IN_NL, None, "All of the change"),
        (CENTS, {"type": "distribution", "column": "amount"}, IN_NL, None, "All of the change"),
        (NO_NL, {"type": "distribution", "column": "country"}, IN_NL, None, "NL 0%"),
        (CENTS, {"type": "valid", "column": "amount", "max": 300}, IN_NL, None, "All of them have `country = NL`."),
        (CENTS, {"type": "reconciliation", "against": "ledger", "sum": "amount"}, IN_NL, None, "All of the change"),
        (SHORT, {"type": "completeness", "against": "ledger", "key": ["id"]}, None, [3, 8], "in ledger"),
        (TWICE, {"type": "unique", "columns": ["id"]}, IN_NL, None, "All of them"),
        (PAID_NULL, {"type": "not_null", "column": "email"}, IN_NL | {"paid": True}, None, "All of them"),
    ],
)  # fmt: skip
def test_a_failure_names_the_smallest_place_that_explains_it(world, frame, rule, segment, hours, said):
    check(world, frame, c=rule)
    result = world.result("t")
    assert (result.state, result.causes[0]["segment"], result.causes[0]["hours"]) == ("fail", segment, hours)
    assert said in result.message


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
    assert (
        len(
            [
                line
                for line in Path("alerts.log").read_text().splitlines()
                if "rows to check" in line or "0 rows" in line
            ]
        )
        == 1
    )
    assert len(world.incidents()) == 6


def test_a_total_that_triples_is_not_placed_in_all_hours_but_a_quiet_one():
    usual = {HOURS: {hour: SegmentTotal(10, 400) for hour in range(24)}}
    now = {HOURS: {hour: SegmentTotal(10, 1200) if hour else SegmentTotal(3, 380) for hour in range(24)}}
    assert find_place("sum", now, [usual] * 4).place is None
