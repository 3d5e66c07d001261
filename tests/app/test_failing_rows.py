"""`ebbline explain ID --rows FILE`."""

import csv
import stat
from pathlib import Path

import polars as pl
import pytest

from tests.support.world import cli, noon, pushed

NEGATIVE = {"type": "valid", "column": "amount", "min": 0, "severity": "critical"}
SAVED = """Orders of the day

id;=day;amount;note;phone
1;10.06.2025;1.200,50;fine;0301
2;10.06.2025;-3,25;=1+1;0302
3;10.06.2025;soon;@home;0303
4;09.06.2025;-1,00;older;0304
"""


def rows_of(number, name="bad.csv"):
    assert (outcome := cli("explain", number, "--rows", name)).code == 0, outcome.err
    return list(csv.reader(Path(name).read_text().splitlines())) if name.endswith("csv") else pl.read_parquet(name)


def test_a_file_that_only_ebbline_reads_gives_cells_that_are_safe_to_open(world):
    Path("t.csv").write_text(SAVED)
    world.configure(
        {"orders": {"file": "t.csv", "time": "=day", "redact": "phone", "checks": {"amount": dict(NEGATIVE)}}}
    )
    world.run()
    assert rows_of(1) == [
        ["id", "'=day", "amount", "note", "phone"],
        ["2", "2025-06-10", "'-3,25", "'=1+1", "[redacted]"],
        ["3", "2025-06-10", "soon", "'@home", "[redacted]"],
    ]
    assert stat.S_IMODE(Path("bad.csv").stat().st_mode) == 0o600
    assert rows_of(1, "bad.parquet")["note"].to_list() == ["=1+1", "@home"]
    assert ("is the input" in cli("explain", 1, "--rows", "t.csv").err, Path("t.csv").read_text()) == (True, SAVED)


def test_the_rows_of_a_database_and_of_a_check_on_two_tables(world, database):
    orders = database.put("orders", at=("instant", [noon()] * 3), shop=("int", [1, 2, 7]))
    checks = {"known": {"type": "references", "column": "shop", "against": "shops"}}
    datasets = {
        "orders": orders | {"checks": checks},
        "shops": database.put("shops", shop=("int", [1, 2])) | {"checks": {}},
    }
    world.configure(datasets, sources=database.sources)
    world.run()
    assert rows_of(1, "bad.parquet")["shop"].to_list() == [7]
    database.run("DELETE FROM orders WHERE shop = 7")
    assert rows_of(1) == [["at", "shop"]]


def test_the_rows_of_a_held_file_and_of_two_text_files(world):
    Path("shops.csv").write_text("shop;size\n1;2,5\n")
    Path("t.csv").write_text("shop;amount\n1;2,5\n")
    Path("new.csv").write_text("shop;amount\n1;2,5\n9;3,5\n")
    checks = {"known": {"type": "references", "column": "shop", "against": "shops", "severity": "critical"}}
    world.configure({"orders": {"file": "t.csv", "checks": checks}, "shops": {"file": "shops.csv", "checks": {}}})
    assert not world.gate("s1", file=Path("new.csv")).published
    assert rows_of(1) == [["shop", "amount"], ["9", "3.5"]]


def test_an_incident_with_no_rows_says_so(world):
    world.configure({"t": pushed()})
    world.next_day(t=0)
    assert ((outcome := cli("explain", 1, "--rows", "bad.csv")).code, "no rows to show" in outcome.err) == (1, True)
    assert not Path("bad.csv").exists()


def test_a_share_that_fell_gives_the_rows_that_lost_it(world):
    rows = [(noon(-back), n + (0.0 if back == 0 and n < 150 else 0.25)) for back in range(22) for n in range(200)]
    world.write("t.parquet", at=[at for at, _ in rows], amount=[amount for _, amount in rows])
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"all": {"type": "watch"}}}})
    world.run()
    assert sorted(rows_of(1, "bad.parquet")["amount"]) == list(range(150))


def test_every_slice_and_period_that_still_fails_is_written(world):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"amount": NEGATIVE | {"by": "shop"}}}})
    for days in (1, 2):
        rows = [
            (noon(n), shop, sign * (10 * n + shop)) for n in range(days) for shop in range(1, 6) for sign in (1, -1)
        ]
        world.write("t.parquet", **dict(zip(("at", "shop", "amount"), map(list, zip(*rows, strict=True)), strict=True)))
        world.run()
        world.later("1d")
    written = cli("explain", 1, "--rows", "bad.parquet", "--json").json
    assert written == {"file": "bad.parquet", "rows": 10, "has_more": False}
    assert sorted(-pl.read_parquet("bad.parquet")["amount"]) == [1, 2, 3, 4, 5, 11, 12, 13, 14, 15]


def test_a_column_that_another_dataset_redacts_is_masked(world):
    world.write("t.parquet", amount=[-1], phone=["0301"])
    raw = {"file": "t.parquet", "redact": "phone", "checks": {}}
    world.configure({"raw": raw, "mart": {"file": "t.parquet", "checks": {"amount": dict(NEGATIVE)}}})
    world.run()
    assert rows_of(1) == [["amount", "phone"], ["-1", "[redacted]"]]


@pytest.mark.parametrize("amounts", [[-1, 1], [-1, -2]], ids=["one slice", "two slices"])
def test_an_alert_says_so_if_its_query_leaves_out_slices_that_fail(world, amounts):
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"amount": NEGATIVE | {"by": "shop"}}}})
    world.write("t.parquet", at=[noon()] * 2, shop=["north", "south"], amount=amounts)
    world.run()
    facts = world.said("opened")[0]["facts"]
    caveat = "The query for bad rows is of shop=north alone. For the others too: `ebbline explain 1 --rows rows.csv`."
    assert ("north" in facts["Bad rows"], facts.get("Other slices")) == (True, caveat if amounts[1] < 0 else None)
