"""A file that is read in parts reads like one that is read whole."""

import json
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from ebbline.sources.engines import versions
from ebbline.sources.files import cells, loading
from ebbline.sources.session import SourceSession
from tests.support.world import cli, day


@pytest.fixture
def in_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(cells, "HEAD", 3000)
        monkeypatch.setattr(cells, "PART", 4000)
        monkeypatch.setattr(cells, "PART_CELLS", 600)
        monkeypatch.setattr(loading, "PART_CELLS", 600)
        monkeypatch.setattr(loading, "IN_MEMORY", 0)
        monkeypatch.setattr(loading, "SAMPLE", 8)
        monkeypatch.setattr(versions, "SETTLES", 0)

    return shrink


def records():
    """Each column shows its nature in one late row alone."""
    plain = {"at": "2025-06-10 12:00:00", "code": "7", "amount": "1.5", "zoned": "2025-06-10 12:00:00", "note": "x"}
    late = {"code": "007", "amount": "1.125", "zoned": "2025-06-10T12:00:00+02:00", "note": 'a "b",\nc', "n": "oops"}
    return [plain | {"n": str(number)} | (late if number == 501 else {}) for number in range(600)]


def read(world):
    with SourceSession(world.context.config) as session:
        table = session.table("t")
        listed = ", ".join(f"{table.as_text(column)}, {column.flaw or 0}" for column in table.columns)
        kinds = [(column.name, column.kind, column.zoned, column.first_flaw) for column in table.columns]
        return kinds, table.engine.fetch(f"SELECT {listed} FROM {table.relation}")


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_parts_give_the_same_columns_and_values_and_are_read_once(world, in_parts, monkeypatch, name):
    if name == "t.csv":
        pl.DataFrame(records()).write_csv(name)
    else:
        Path(name).write_text(
            "".join(json.dumps(each | {"n": 1} if n < 500 else each) + "\n" for n, each in enumerate(records()))
        )
    world.configure({"t": {"file": name, "time": "at", "checks": {"n": {"type": "volume", "min": 1}}}})
    whole = read(world)
    in_parts()
    assert read(world) == whole
    monkeypatch.setattr(loading, "_parts", None)
    assert read(world) == whole


def test_validate_reads_only_the_head(world, in_parts):
    Path("t.csv").write_text("a,b\n" + "1,2\n" * 9000 + "1,2,3\n")
    world.configure({"t": {"file": "t.csv", "checks": {"n": {"type": "volume", "min": 1}}}})
    in_parts()
    assert (cli("validate").code, "t.csv:9002: 3 fields" in world.result().message) == (0, True)


def test_a_query_over_a_file_and_a_nested_field_of_json_lines(world):
    lines = [{"kind": "sale", "user": {"email": "a@x"}}, {"kind": "sale", "user": {"email": None}}, {"kind": "refund"}]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, lines)))
    own = {
        "query": "select * from file where kind = 'sale'",
        "checks": {"e": {"type": "not_null", "column": "user.email"}},
    }
    world.configure({"t": {"file": "t.jsonl", **own}})
    assert ((result := world.result()).numerator, result.denominator) == (1, 2)


def test_a_spreadsheets_day_numbers_need_the_option_that_the_message_names(world):
    Path("t.csv").write_text(f"day,amount\n{(day(0) - date(1899, 12, 30)).days},45000\n")
    dataset = {"file": "t.csv", "time": "day", "checks": {"n": {"type": "metric", "sql": "sum(amount)", "min": 1}}}
    world.configure({"t": dataset})
    assert "date_format: spreadsheet" in world.result().message
    world.configure({"t": dataset | {"read": {"date_format": "spreadsheet"}}})
    assert world.result().value == 45000
