"""Files as people save them."""

from datetime import date, timedelta
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from tests.support.world import cli, pushed

ROWS = [(date(2025, 5, 20) + timedelta(days=n), 1200.5 + n if n < 21 else 3.25) for n in range(22)]


def text(header="timestamp,value", layout="%Y-%m-%d", number=str, rows=ROWS, delimiter=",", end="\n"):
    return (
        end.join(
            [header.replace(",", delimiter), *(f"{day:{layout}}{delimiter}{number(value)}" for day, value in rows)]
        )
        + end
    )


SAVED = {
    "semicolons and decimal commas": text(delimiter=";", number=lambda v: str(v).replace(".", ",")),
    "thousands marks": text(number=lambda v: f'"{v:,.2f}"'),
    "tabs": text(delimiter="\t"),
    "a byte-order mark and CRLF": "\ufeff" + text(end="\r\n"),
    "blank rows": text(end="\n\n") + ",\n",
    "a title": "Daily revenue,\nExported 11 June 2025,\n\n" + text(),
    "header case and spaces": text(header=" Timestamp , VALUE"),
    "day first": text(layout="%d/%m/%Y"),
    "month first": text(layout="%m/%d/%Y"),
    "month names": text(layout="%d %b %Y"),
    "unsorted rows": text(rows=ROWS[::-1]),
}


def backtest(content, *flags):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    outcome = cli("backtest", "in.csv", "--output", "out.csv", *flags)
    return pl.read_csv("out.csv").sort("timestamp") if outcome.code == 0 else outcome.err


@cache
def clean_backtest():
    return backtest(text())


@pytest.mark.parametrize("form", SAVED)
def test_backtest_reads_it_like_the_clean_file(form):
    assert backtest(SAVED[form]).equals(clean_backtest())


@pytest.mark.parametrize("form", SAVED)
def test_a_dataset_and_a_push_read_it_like_the_clean_file(world, form):
    Path("in.csv").write_bytes(SAVED[form].encode())
    total = {"type": "metric", "sql": "sum(value)", "min": 0}
    world.configure(
        {"file": {"file": "in.csv", "time": "timestamp", "checks": {"total": total}}, "feed": pushed("info")}
    )
    assert cli("push", "in.csv").code == 0
    assert [result.value for result in world.run()] == [3.25, 3.25]


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (
            "timestamp,value\n01/02/2025,1\n01/03/2025,2\n",
            "in.csv:2: '01/02/2025' in timestamp can be read as more than one date",
            ["--date-format", "%m/%d/%Y"],
        ),
        (
            "timestamp;value\n2025-01-01;1.234\n",
            "in.csv:2: '1.234' in value could hold a decimal mark or a thousands mark",
            ["--decimal", ","],
        ),
        (
            "timestamp,value,series\n2025-01-01,1,Köln\n".encode("cp1252"),
            "in.csv:2: not utf-8 text",
            ["--encoding", "cp1252"],
        ),
        ("day,value\n2025-01-01,1\n", "no column named 'timestamp'", ["--timestamp-column", "day"]),
    ],
)
def test_an_ambiguity_names_its_cause_and_an_option_settles_it(content, cause, flags):
    assert cause in backtest(content)
    assert isinstance(backtest(content, *flags), pl.DataFrame)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("timestamp,value\n2025-01-01,1\n2025-01-02,many\n", "in.csv:3: 'many' in value is not a number"),
        ("timestamp,value\n2025-01-01,1\n2025-02-30,1\n", "in.csv:3: '2025-02-30' in timestamp is not a date"),
        ("timestamp,value\n2025-01-01,1\n2025-01-01,2\n", "in.csv:3: a second value"),
        ("timestamp,value\n2025-01-01,1,5\n2025-01-02,1\n2025-01-03,1\n", "in.csv:2: 3 fields"),
        ("timestamp,value,country\n2025-01-01,1,Narnia\n", "in.csv:2: no holiday calendar"),
        ("timestamp,value\n", "no rows"),
        ("", "no header row"),
    ],
)
def test_bad_input_is_refused_with_its_place(content, cause):
    assert cause in backtest(content)


def test_a_late_decimal_is_not_rounded_and_a_code_keeps_its_zeros(world):
    Path("t.csv").write_text("amount,postcode\n" + "1,01234\n" * 49_999 + "5.75,01234\n")
    checks = {
        "sum": {"type": "metric", "sql": "sum(amount)", "min": 0},
        "code": {"type": "valid", "column": "postcode", "values": ["01234"]},
    }
    world.configure({"t": {"file": "t.csv", "checks": checks}})
    assert [(result.state, result.value_exact) for result in world.run()] == [("pass", "50004.75"), ("pass", "0")]


def test_a_bad_row_in_a_push_stores_nothing(world):
    world.configure({"feed": pushed()})
    Path("in.csv").write_text("dataset,check,timestamp,value\nfeed,rows,2025-06-10,100\nfeed,rws,2025-06-09,100\n")
    assert "in.csv:3: feed has no check named 'rws'. Did you mean 'rows'?" in cli("push", "in.csv").err
    assert world.result().reason_code == "push_missing"


def test_backtest_tells_the_smallest_drop_it_would_catch_and_draws_it():
    lines = [
        f"{name},{date(2025, 3, 3) + timedelta(days=n)},{size + n % 2}"
        for name, size in (("=big", 10**6), ("tiny", 1))
        for n in range(60)
    ]
    assert backtest("\n".join(["series,timestamp,value", *lines]))["series"][0] == "'=big"
    big, tiny = cli("backtest", "in.csv", "--json", "--plot", "chart.png").json["series"]
    assert (big["smallest_drop"]["mon"], big["can_hardly_fire"], tiny["can_hardly_fire"]) == (0.15, False, True)
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")
    assert "can hardly fire" in cli("backtest", "in.csv").out


def test_values_that_cannot_be_added_up_are_named(world):
    Path("shops.csv").write_text("shop,value\na,1\nb,NaN\n")
    Path("t.jsonl").write_text('{"shop": "a", "amount": "1.5"}\n')
    checks = {"shops": {"type": "coverage", "by": "shop", "manifest": "shops.csv"}}
    checks["total"] = {"type": "metric", "sql": "sum(amount)", "min": 0}
    world.configure({"t": {"file": "t.jsonl", "checks": checks}})
    shops, total = world.run()
    assert "shops.csv:3: 'NaN' in value is not a finite number" in shops.message
    assert (total.state, total.reason_code) == ("unknown", "wrong_type")
