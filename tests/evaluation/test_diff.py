import json
import random
import re
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import polars as pl
import pytest
import sqlalchemy as sa

import ebbline
from ebbline.app.diffs.markdown import as_markdown
from ebbline.evaluation.diff.report import blank_diff
from tests.sources.engines.sites import light_site
from tests.support.engines import place
from tests.support.golden import assert_golden
from tests.support.project import Project
from tests.support.servers import scratch_database
from tests.support.world import cli

NAN = float("nan")


def files(base, head, *options):
    for name, columns in (("base", base), ("head", head)):
        pl.DataFrame(columns).write_parquet(f"{name}.parquet")
    outcome = cli("diff", "base.parquet", "head.parquet", "--json", *options)
    (table,) = outcome.json["tables"]
    assert outcome.code == (0 if table["status"] == "same" else 2)
    return table


def configure(sources, **dataset):
    datasets = {"unused": {"file": "unused.csv", **dataset}}
    Path("ebbline.yml").write_text(json.dumps({"sources": sources, "datasets": datasets}))


def counts(table):
    return table["rows"]["added"], table["rows"]["removed"], table["rows"]["changed"]


def orders(rows=600):
    draw = random.Random(1)
    return pl.DataFrame(
        {
            "id": range(rows),
            "placed_at": [datetime(2025, 6, 1) + timedelta(minutes=10 * n) for n in range(rows)],
            "country": [draw.choice(["DE", "FR", "NL", "US"]) for _ in range(rows)],
            "amount": pl.Series(
                [Decimal(draw.randrange(100, 9000)) / 100 for _ in range(rows)], dtype=pl.Decimal(18, 2)
            ),
            "score": [draw.random() if n % 9 else None for n in range(rows)],
            "is_paid": [n % 3 == 0 for n in range(rows)],
            "email": [f"buyer{n}@example.com" for n in range(rows)],
        }
    )


def changed_orders(base):
    amount = pl.when(country="NL").then(pl.col("amount") + 1).otherwise(pl.col("amount")).cast(pl.Decimal(18, 2))
    head = base.with_columns(amount=amount, score=pl.col("score") * (1 + 1e-15)).filter(pl.col("id") % 100 != 7)
    return pl.concat([head, base.tail(2).with_columns(pl.col("id") + 1000)])


@pytest.mark.parametrize(
    "engines",
    [("parquet", "parquet"), ("parquet", "csv"), ("postgres", "postgres"), ("sqlite", "sqlite"), ("mysql", "mysql"),
     ("postgres", "duckdb"), ("sqlite", "mysql"), ("csv", "postgres")],
    ids="-".join,
)  # fmt: skip
def test_every_pair_of_engines_gives_the_same_answer(engines, tmp_path):
    base = orders()
    frames = {
        "base": base,
        "head": changed_orders(base),
        "twice": pl.concat([base, base.head(3)]),
        "same": base.reverse(),
    }
    with ExitStack() as stack:
        placed = {engine: place(engine, frames, tmp_path, stack) for engine in set(engines)}
        sources = {name: keys for _, of_engine in placed.values() for name, keys in of_engine.items()}
        configure(sources)

        def diff(head, *options):
            sides = (
                f"{e}:{name}" if e in sources else f"{name}.{e}"
                for e, name in zip(engines, ("base", head), strict=True)
            )
            outcome = cli("diff", *sides, "--json", *options)
            assert outcome.code in (0, 2), outcome.err
            return outcome.json["tables"][0]

        table, dutch = diff("head", "--examples", "3"), base.filter(pl.col("id") % 100 != 7, country="NL").height
        assert (table["key"], counts(table)) == (["id"], (2, 6, dutch))
        total = {side: float(frames[side]["amount"].sum()) for side in ("base", "head")}
        assert table["columns"] == [{"name": "amount", "change": "values", "changed": dutch, "sum": total}]
        assert [cause["segment"] for cause in table["causes"]] == [{"country": "NL"}]
        assert sum(period["changed"] for period in table["periods"]) == dutch
        assert [example["change"] for example in table["examples"]] == ["changed", "added", "removed"]
        assert "example.com" not in json.dumps(table)
        assert diff("same")["status"] == "same"
        repeated = diff("twice")
        assert (counts(repeated), repeated["repeated_keys"]) == ((3, 0, 0), {"base": 0, "head": 3})
    assert not Path(".ebbline").exists()


@pytest.mark.parametrize(
    ("base", "head", "changed"),
    [
        ([None, 1.0, NAN, NAN, float("inf")], [None, None, NAN, None, float("inf")], 2),
        ([0.1 + 0.2, 0.1 + 0.2 - 0.3, 1e9], [0.3, 0.0, 1e9 + 0.1], 1),
        ([1e-20, 1e-20], [2e-20, 1e-20], 1),
        ([Decimal("1.10"), Decimal("2.20")], [1.1, 2.21], 1),
        (pl.Series([0.1, 0.2], dtype=pl.Float32), [0.1, 0.2001], 1),
        ([100], [Decimal("1.00")], 1),
        ([Decimal("1"), Decimal("2")], [Decimal("1.49"), Decimal("2.00")], 1),
        ([2**62, 2**53], [2**62, 2**53 + 1], 1),
        (["a", "a", "", "a"], ["A", "a ", None, "a"], 3),
        ([datetime(2025, 6, 1, 12, tzinfo=UTC)], [datetime(2025, 6, 1, 14, tzinfo=ZoneInfo("Europe/Berlin"))], 0),
        ([datetime(2025, 6, 1, 12, tzinfo=UTC)], [datetime(2025, 6, 1, 12, tzinfo=ZoneInfo("Europe/Berlin"))], 1),
        ([[1, 2], [3]], [[1, 2], [4]], 1),
    ],
)
def test_values_are_compared_by_what_they_mean(base, head, changed):
    ids = range(len(base))
    table = files({"id": ids, "x": base}, {"X": head, "ID": ids})
    assert counts(table) == (0, 0, changed)
    assert (table["status"] == "same") is (changed == 0)


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (("duckdb", "text collate nocase", "'a'"), ("duckdb", "text collate nocase", "'A'")),
        (("duckdb", "hugeint", "1"), ("duckdb", "decimal(18, 2)", "1.49")),
        (("duckdb", "text", "'(null)'"), ("sqlite", "text", "NULL")),
        (("duckdb", "double", "12345678.91"), ("sqlite", "double", "12345678.92")),
        (("duckdb", "decimal(18, 2)", "1234567890123.01"), ("sqlite", "decimal(18, 2)", "1234567890123.02")),
        (("duckdb", "integer", "1"), ("sqlite", "integer", "1.2")),
        (("sqlite", "numeric", "1700000000001"), ("sqlite", "numeric", "1700000000002")),
        (("sqlite", "boolean", "'true'"), ("sqlite", "boolean", "'false'")),
        (("sqlite", "tinyint(1)", "1"), ("sqlite", "tinyint(1)", "5")),
    ],
)
def test_no_declared_type_hides_a_difference(base, head):
    for name, (engine, native, value) in {"base": base, "head": head}.items():
        with closing({"duckdb": duckdb, "sqlite": sqlite3}[engine].connect(f"data.{engine}")) as db:
            db.execute(f"CREATE TABLE {name} (id integer, v {native})")
            db.execute(f"INSERT INTO {name} VALUES (1, {value}), (2, NULL)")
            db.commit()
    configure({engine: {"url": f"{engine}:///data.{engine}"} for engine, *_ in (base, head)})
    assert counts(cli("diff", f"{base[0]}:base", f"{head[0]}:head", "--json").json["tables"][0]) == (0, 0, 1)


def test_a_mysql_date_with_zeros_differs_from_null_and_from_another():
    values = {
        "base": "(1, '0000-00-00'), (2, '2025-00-00'), (3, '0000-00-00'), (4, NULL), (5, '2025-01-02')",
        "head": "(1, NULL), (2, '2024-00-00'), (3, '0000-00-00'), (4, NULL), (5, '2025-01-02')",
    }
    with scratch_database("mysql") as url:
        engine = sa.create_engine(sa.make_url(url).set(drivername="mysql+pymysql"), poolclass=sa.NullPool)
        with engine.begin() as db:
            db.exec_driver_sql("SET sql_mode = ''")
            for name, rows in values.items():
                db.exec_driver_sql(f"CREATE TABLE {name} (id integer, v date)")
                db.exec_driver_sql(f"INSERT INTO {name} VALUES {rows}")
        configure({"one": {"url": url}, "two": {"url": url}})
        for head in ("one:head", "two:head"):
            assert counts(cli("diff", "one:base", head, "--json", "--examples", "3").json["tables"][0]) == (0, 0, 2)


@pytest.mark.parametrize(
    "text", ["id,x\n1,{}\n3,b,c\n", "id,x\n1,{}\nk,b,c\nl,d,e\n", "id,x,y\n1,{},u\n" + "k,b,c,d,e\n" * 9]
)
def test_rows_above_wider_ones_are_not_skipped_as_a_title(text):
    for name in "ab":
        Path(f"{name}.csv").write_text(text.format(name))
    outcome = cli("diff", "a.csv", "b.csv")
    assert outcome.code == 2 or "fields, but the header has" in outcome.err


@pytest.mark.parametrize("text", ["id,x\n1,{}\n3,4,5\n", "id,x\na,{}\n" + "k,b,c\n" * 9])
def test_a_ragged_file_is_refused_and_not_read_as_one_column_or_without_its_first_rows(text):
    Path("a.csv").write_text(text.format(2))
    Path("b.csv").write_text(text.format(20))
    assert "a.csv:3: 3 fields, but the header has 2" in cli("diff", "a.csv", "b.csv").err


@pytest.mark.parametrize("title", ["amount", '"amount, net"'])
def test_one_column_with_decimal_commas_is_still_one_column(title):
    Path("a.csv").write_text(f"{title}\n1,2\n3,45\n")
    Path("b.csv").write_text(f"{title}\n1,20\n3,45\n")
    assert cli("diff", "a.csv", "b.csv").code == 0


@pytest.mark.parametrize("title", ["Account,Sales\nPeriod,June\n", "Account,Sales,North\nPeriod,June,July\n"])
def test_labels_above_a_header_are_still_a_title(title):
    table = "id,a,b,c,d\n1,2,3,4,5\n2,3,4,5,6\n"
    Path("a.csv").write_text(table)
    Path("b.csv").write_text(title + table)
    assert cli("diff", "a.csv", "b.csv").code == 0


def test_the_same_amounts_in_another_currency_differ():
    for name, sign in (("base", "$"), ("head", "€")):
        Path(f"{name}.csv").write_text(f"id,price\n1,{sign}5.00\n2,{sign}7.50\n")
    (column,) = cli("diff", "base.csv", "head.csv", "--json").json["tables"][0]["columns"]
    assert column["type"] == {"base": "number in $", "head": "number in €"}


def test_personal_values_show_nowhere():
    configure({}, redact=["seen_on", "info.test"])
    dates = {"id": [1], "date_of_birth": [date(1980, 3, 4)], "seen_on": [date(1999, 5, 6)]}
    base = {"info": [{"test": "mild", "last_name": "Visser", "n": 1}], "ref": ["4111111111111111"], "homePhone": [777]}
    head = {"info": [{"test": "grave", "last_name": "Visser", "n": 2}], "ref": ["5500005555555559"], "HOMEPHONE": [888]}
    table = files(dates | base, dates | head, "--examples", "3")
    assert [column["name"] for column in table["columns"]] == ["info", "ref", "HOMEPHONE"]
    assert not re.search("1980|1999|mild|grave|Visser|4111|5500|777|888", json.dumps(table))
    assert json.loads(table["examples"][0]["head"]["info"])["n"] == 2


def test_columns_that_come_go_or_change_their_type_are_named():
    table = files(
        {"id": [1], "gone": [1], "day": [date(2025, 6, 1)]}, {"id": [1], "new": [1], "day": [datetime(2025, 6, 1)]}
    )
    assert [(each["name"], each["change"]) for each in table["columns"]] == [
        ("new", "added"),
        ("gone", "removed"),
        ("day", "retyped"),
    ]
    assert counts(table) == (0, 0, 0)


def test_a_null_key_is_a_key_and_one_of_several_columns_is_found():
    base = {"day": [date(2025, 6, 1)] * 2 + [date(2025, 6, 2)] * 2, "shop": ["a", None] * 2, "sales": [1, 2, 3, 4]}
    table = files(base, base | {"sales": [1, 5, 3, 4]})
    assert (table["key"], counts(table)) == (["day", "shop"], (0, 0, 1))


@pytest.mark.parametrize("seed", range(3))
def test_without_a_unique_key_rows_count_with_their_multiplicity(seed):
    draw = random.Random(seed)
    base, head = ([(draw.randrange(3), draw.choice([0.1, 0.7, None])) for _ in range(40)] for _ in range(2))
    dusty = [(k, x and x * (1 + 2e-16)) for k, x in head]
    frames = [pl.DataFrame(rows, {"k": pl.Int64, "x": pl.Float64}, orient="row") for rows in (base, dusty)]
    expected = ((Counter(head) - Counter(base)).total(), (Counter(base) - Counter(head)).total(), 0)
    unkeyed, keyed = files(*frames), files(*frames, "--key", "k")
    assert (unkeyed["key"], counts(unkeyed), counts(keyed)) == ([], expected, expected)
    assert "is not unique" in keyed["notes"][0]


def test_a_condition_or_a_period_narrows_both_sides():
    base = orders()
    recent = base.filter(pl.col("placed_at") >= datetime(2025, 6, 3))
    assert files(base, recent, "--period", "2025-06-03..")["status"] == "same"
    assert counts(files(base, recent, "--period", "2025-06-02")) == (0, 144, 0)
    assert files(base, changed_orders(base), "--where", "country <> 'NL' and id < 7")["status"] == "same"
    assert files(base, changed_orders(base), "--period", "2024-06-03")["status"] == "failed"


def test_an_ignored_column_is_named_and_not_compared():
    base = {"id": [1, 2], "amount": [5, 6], "loaded": ["a", "a"]}
    table = files(base, base | {"loaded": ["b", "b"]}, "--ignore", "LOADED")
    assert (table["status"], table["ignored"]) == ("same", ["loaded"])
    assert "Did you mean 'loaded'" in cli("diff", "base.parquet", "head.parquet", "--ignore", "loadde").err


def test_bad_requests_say_what_is_wrong():
    orders().write_parquet("a.parquet")
    assert "Did you mean 'id'" in cli("diff", "a.parquet", "a.parquet", "--key", "idd").err
    assert "b.csv" in cli("diff", "a.parquet", "b.csv").err
    assert "no source named 'shop'" in cli("diff", "shop:a", "a.parquet").err
    assert "two manifests" in cli("diff", "a.parquet", "a.parquet", "--accept").err


def test_the_terminal_shows_rows_and_a_comment_only_on_request():
    base = orders().with_columns(pl.col("country").replace("NL", "<b>@all|NL"))
    head = changed_orders(orders()).with_columns(pl.col("country").replace("NL", "<b>@all|NL"))
    base.write_parquet("orders.parquet")
    head.write_parquet("new.parquet")
    shown = [cli("diff", "orders.parquet", "new.parquet", *flags).out for flags in ((), ["--markdown"])]
    assert_golden(__file__, "diff", "\n".join(shown))


def test_a_comment_fits_its_limit_however_much_differs():
    columns = [{"name": f"column_{n}", "change": "added", "changed": None} for n in range(300)]
    rows = {"base": 1, "head": 1, "added": 0, "removed": 0, "changed": 0}
    for count, width in ((20, 300), (2000, 1)):
        found = {"rows": rows, "columns": columns[:width]}
        tables = [blank_diff(f"table_{n}", "different") | found for n in range(count)]
        assert 10_000 < len(as_markdown({"same": False, "tables": tables, "notes": []})) <= 65_536


@pytest.fixture
def project(world, tmp_path):
    formula = {"type": "valid", "column": "tax", "max": 30}
    with light_site("duckdb", tmp_path) as site:
        yield Project(world, site, orders={"small": formula}, daily={"history": {"type": "restatement"}})


def branch(project, built=("orders", "daily")):
    """Build the project's models as they are now in the schema `pr`, and write that manifest."""
    manifest = json.loads(Path("manifest.json").read_text())
    project.site.run("DROP SCHEMA IF EXISTS pr CASCADE; CREATE SCHEMA pr")
    for name, written in project.models.items():
        compiled = project.compiled(written).replace("from orders", "from pr.orders")
        manifest["nodes"][f"model.shop.{name}"] |= {"raw_code": written, "compiled_code": compiled, "schema": "pr"}
        if name in built:
            project.site.run(f"CREATE TABLE pr.{name} AS {compiled}")
    Path("head.json").write_text(
        json.dumps(
            {"metadata": {"dbt_schema_version": "v12"}}
            | {"nodes": manifest["nodes"], "exposures": manifest["exposures"]}
        )
    )


def test_two_manifests_give_each_changed_model_and_those_downstream(world, project):
    project.morning()
    branch(project)
    assert (
        cli("diff", "manifest.json", "head.json").code,
        cli("diff", "manifest.json", "head.json", "--json").json["tables"],
    ) == (0, [])
    project.edit("orders", "o.amount * r.rate", "o.amount * r.rate * 2")
    branch(project, built=["orders"])
    assert [each["status"] for each in cli("diff", "manifest.json", "head.json", "--json").json["tables"]] == [
        "different",
        "not_built",
    ]

    branch(project)
    stored = world.incidents(), len(world.said()), cli("changes", "--json").json
    report = cli("diff", "manifest.json", "head.json", "--json").json
    first, second = report["tables"]
    assert (first["dataset"], first["reaches"], first["exposures"]) == ("orders", ["daily.tax"], ["Board pack"])
    assert [[each["check"] for each in table["fails"]] for table in (first, second)] == [["small"], ["history"]]
    assert (first["sql_changed"], second["sql_changed"], second["key"]) == (True, False, ["day"])
    assert (world.incidents(), len(world.said()), cli("changes", "--json").json) == stored
    with ebbline.Monitor("ebbline.yml") as monitor:
        assert monitor.diff("manifest.json", "head.json") == report


def test_the_time_and_the_id_of_a_build_are_no_difference(project):
    project.edit("orders", "o.id,", "o.id, current_timestamp as built_at, '{{ invocation_id }}' as run, 1 as unit,")
    project.edit("orders", "o.country,", "o.country, current_date + 30 as due,")
    project.edit("daily", "as day,", "as day, count(distinct run) as runs,")
    project.models["copy"] = "with every as (select * from {{ ref('orders') }}) select * from every"
    project.build()
    project.edit("orders", "1 as unit", "2 as unit")
    project.edit("orders", "+ 30", "+ 60")
    branch(project, built=project.models)
    tables = cli("diff", "manifest.json", "head.json", "--json").json["tables"]
    assert {each["dataset"]: (each["ignored"], [c["name"] for c in each["columns"]]) for each in tables} == {
        "orders": (["built_at", "run"], ["unit", "due"]),
        "copy": (["built_at", "run"], ["unit", "due"]),
        "daily": ([], []),
    }


@pytest.mark.parametrize("is_as_reviewed", [True, False])
def test_a_deploy_that_was_accepted_raises_no_alert_for_what_was_shown(world, project, is_as_reviewed):
    project.morning()
    project.edit("orders", "o.amount * r.rate", "o.amount * r.rate * 2")
    branch(project)
    assert "Accepted: orders" in cli("diff", "manifest.json", "head.json", "--accept").out
    if not is_as_reviewed:
        project.edit("orders", "as net", "* 2 as net")
    assert [alert["dataset"] for alert in project.morning()] == ([] if is_as_reviewed else ["orders"])
    assert cli("changes", "--json").json[0]["accepted"] is is_as_reviewed
    assert project.morning() == []


def test_accepting_a_few_rows_does_not_accept_a_far_larger_effect(project):
    project.edit("orders", "= o.country", "= o.country where o.id % 2 = 0 or (o.country = 'NL' and o.id % 50 > 1)")
    branch(project)
    assert "Accepted: orders" in cli("diff", "manifest.json", "head.json", "--accept", "--where", "id % 2 = 0").out
    assert [alert["dataset"] for alert in project.morning()] == ["orders"]


def test_a_hook_or_another_source_is_a_change_and_an_uncompiled_variable_is_named(project):
    def compared(base, head):
        for name, (identifier, keys) in {"base": base, "head": head}.items():
            node = {"resource_type": "model", "name": "m", "schema": name, "raw_code": "select {{ var('rate') }}"}
            nodes = {"model.m": node | {"depends_on": {"nodes": ["source.s"]}} | keys}
            manifest = {"metadata": {"dbt_schema_version": "v12"}, "nodes": nodes}
            Path(f"{name}.json").write_text(
                json.dumps(manifest | {"sources": {"source.s": {"identifier": identifier}}})
            )
        return cli("diff", "base.json", "head.json", "--json").json

    plain = ("orders", {})
    for head in (("orders_v2", {}), ("orders", {"config": {"post-hook": [{"sql": "delete from {{ this }}"}]}})):
        assert [(each["dataset"], each["sql_changed"]) for each in compared(plain, head)["tables"]] == [("m", True)]
    unchanged = compared(plain, ("orders", {"config": {"tags": ["new"]}}))
    assert (unchanged["tables"], "variable" in unchanged["notes"][-1]) == ([], True)
    assert not unchanged["same"]
    compiled = ("orders", {"compiled_code": "select 1"})
    assert compared(compiled, compiled)["same"]
