"""The pictures of origin, change and trust."""

import pytest

from ebbline.app.datasets import trust
from ebbline.app.datasets.changes import add_event
from tests.sources.engines.sites import light_site
from tests.support.project import Project
from tests.support.shop import Shop
from tests.support.world import cli, day, pushed

HISTORY = {"history": {"type": "restatement"}}
TIE = {"tie": {"type": "reconciliation", "against": "raw_orders", "sum": "net", "against_sum": "amount"}}
ROWS = {"rows": {"type": "volume", "min": 1}}


@pytest.fixture
def duck(tmp_path):
    with light_site("duckdb", tmp_path) as site:
        yield site


def test_a_bad_deploy_is_followed_from_its_alert_to_its_dataset_its_column_and_the_estate(world, duck, page):
    project = Project(world, duck, orders=HISTORY | TIE | ROWS, daily=HISTORY)
    project.morning()
    project.edit("orders", "o.amount as net", "o.amount * 1.06 as net")
    project.morning()

    alert = page(f"/incidents/{project.incident('orders', 'tie').id}")
    assert "net is 6% higher" in alert.text("#summary .lead")
    assert alert.text(".next").startswith("Next: Take back the change to the SQL of orders")
    assert (alert.texts(".diff .removed"), alert.texts(".diff .added")) == (
        ["- o.amount as net,"],
        ["+ o.amount * 1.06 as net,"],
    )
    assert alert.texts("#way .stop > .row") == ["origin orders ✕ fail", "daily ✕ fail"]
    assert alert.texts("#way .reader strong") == ["closing", "dashboard", "Board pack"]
    assert all(part in alert.readouts()[-1] for part in (" in orders, ", " in raw_orders", "changed: SQL of orders"))
    assert alert.texts(".versus .soft")[:2] == ["Before", "After"]
    assert "(+6%)" in alert.text(".versus")

    dataset = alert.follow("orders", "#way")
    reasons = cli("trust", "orders", "--as-of", world.now.isoformat(), "--json").json["reasons"]
    assert (dataset.texts("#trust .tag")[0], len(dataset.texts("#trust li"))) == ("✕ bad", len(reasons))
    assert ("changed the data" in dataset.text("#changes"), len(dataset.texts("text.change"))) == (True, 1)
    column = dataset.follow("net", "#lineage")
    assert [column.texts(f"section:nth-child({place}) li code")[0] for place in (1, 2)] == ["amount", "revenue"]

    estate = page("/datasets")
    assert (estate.texts("#changes a"), len(estate.texts("#incidents a"))) == (["orders"], 1)
    assert estate.follow("✓ 2 ok").texts("article h3 a") == ["raw_orders", "raw_rates"]


def test_the_estates_trust_follows_a_change_in_which_columns_are_read(world, duck, page, monkeypatch):
    monkeypatch.setattr(trust, "MANY_DATASETS", 0)
    project = Project(world, duck, orders={"taxed": {"type": "not_null", "columns": ["tax"]}})
    project.morning(orders="UPDATE orders SET tax = NULL")
    assert page("/datasets?trust=suspect").texts("article h3 a") == ["daily"]
    project.edit("daily", "sum(tax) as tax", "CAST(NULL AS DOUBLE) as tax")
    project.morning(orders="UPDATE orders SET tax = NULL")
    assert page("/datasets?trust=suspect").texts("article h3 a") == []
    assert page("/dataset?name=daily").texts("#trust li .tag.care") == []


def test_the_estate_and_the_api_have_the_trust_that_the_command_gives(world, page, client):
    world.configure({"raw": pushed(), "mart": pushed(upstream="raw"), "apart": pushed(), "new": pushed()})
    for name, value in (("raw", 0), ("mart", 100), ("apart", 100)):
        world.push(name, value)
    world.run("raw", "mart", "apart")
    add_event(world.context, "raw", "Loader 2.4", "ci")
    levels = {"raw": "bad", "mart": "suspect", "new": "unknown", "apart": "ok"}
    assert {card["dataset"]: card["trust"] for card in client.get("/api/v1/datasets").json()} == levels
    for name, level in levels.items():
        assert cli("trust", name, "--as-of", world.now.isoformat(), "--json").json["trust"] == level
        assert page(f"/datasets?trust={level}").texts("article h3 a") == [name]
    assert page("/incidents/1").texts("#way .stop > .row")[1] == "mart ✓ pass ▲ suspect"
    assert "changed: deploy of raw" in page("/check?dataset=raw&name=rows").readouts()[-1]


def test_of_a_large_graph_an_alert_draws_the_way_to_its_consumers_and_counts_the_rest(world, page):
    datasets = {f"t{n}": pushed(upstream=[f"t{(n - 1) // 3}"] * bool(n)) for n in range(200)}
    datasets["t199"]["consumers"] = ["finance"]
    world.configure(datasets)
    world.push("t0", 0)
    world.run("t0")
    alert = page("/incidents/1")
    drawn = alert.texts("#way .stop a strong")
    assert (len(drawn), drawn[:6]) == (12, ["t0", "t1", "t6", "t21", "t66", "t199"])
    assert "It may reach 188 more tables" in alert.text("#way")
    assert "follows 149 more datasets" in alert.follow("See the lineage.").text()


def test_a_dataset_says_how_its_rows_fill_with_age(world, duck, page):
    shop = Shop(world, duck, rows=200, days=52)
    shop.tables = {"late": "SELECT id, placed_at FROM life WHERE came < {now}"}
    late = {"source": "site", "table": "late", "time": "placed_at", "checks": {"rows": {"type": "volume"}}}
    world.configure({"late": late}, sources=duck.sources)
    shop.morning()
    assert "Not known yet" in page("/dataset?name=late").text("#filling")
    for _ in range(4):
        shop.next_morning()
    dataset = page("/dataset?name=late")
    shares = [float(text.rstrip("%")) for text in dataset.texts("#filling .versus > span:not(.soft)")]
    assert (shares[0], shares[-1]) == (pytest.approx(88, abs=4), 100)
    assert dataset.readouts()[-1].startswith(f"{day(4)}: ")
