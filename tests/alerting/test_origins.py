import json
import re
from itertools import pairwise

import pytest

from ebbline.alerting.incidents import responses
from ebbline.store.lineage import take_events
from tests.sources.engines.sites import light_site
from tests.support.golden import assert_golden
from tests.support.project import Project
from tests.support.shop import Shop
from tests.support.web import serving
from tests.support.world import cli

HISTORY = {"history": {"type": "restatement"}}
UNIQUE = {"one_row": {"type": "unique", "columns": ["id"]}}
REPEAT_NL = "INSERT INTO raw_rates VALUES ('NL', 0.09)"


@pytest.fixture
def duck(tmp_path):
    with light_site("duckdb", tmp_path) as site:
        yield site


def changes():
    return [(each["dataset"], each["kind"], each["effect"]) for each in cli("changes", "--json").json]


def answer(project, dataset, check, verdict):
    world = project.world
    covered = responses.with_folded(world.context, [project.incident(dataset, check).id])
    responses.give_verdict(world.context, covered, verdict, "owner")


def test_a_bad_deploy_is_one_alert_with_its_effect_its_diff_and_its_reach(world, database):
    project = Project(world, database, orders=HISTORY, daily=HISTORY)
    assert project.morning() == []
    project.edit("orders", "o.amount as net", "o.amount * 1.06 as net")
    (alert,) = project.morning()

    assert (alert["owner"], alert["severity"], alert["origin"]) == (
        "team",
        "warn",
        {"dataset": "orders", "columns": ["net"]},
    )
    (change,) = alert["changes"]
    assert (change["kind"], change["columns"], change["at"]) == ("sql", ["net"], "2025-06-13T03:30:00+00:00")
    assert "+  o.amount * 1.06 as net," in change["diff"]
    assert_golden(
        __file__, "deploy", "\n".join([alert["summary"], *(f"{key}: {text}" for key, text in alert["facts"].items())])
    )
    assert project.incident("daily", "history").origin["dataset"] == "orders"
    assert project.morning() == []

    project.edit("orders", "o.amount * 1.06 as net", "o.amount + 0 as net")
    assert project.morning() == []
    assert world.incidents(resolved_too=False) == []
    assert changes() == [("orders", "sql", "undoes"), ("orders", "sql", "changed")]


def test_a_deploy_whose_changes_cancel_out_is_not_called_a_tiny_one(world, duck):
    project = Project(world, duck)
    project.edit("orders", "o.amount as net", "round(o.amount) as net")
    (alert,) = project.morning()
    assert re.search(r"`net` has other values \(0\.0\d+% \w+ in total\) on all", alert["summary"])


def test_a_deploy_that_was_taken_back_is_not_named_beside_a_later_one(world, duck):
    project = Project(world, duck, daily=HISTORY)
    project.morning()
    sums = ["o.amount as net", "o.amount * 2 as net", "o.amount + 0 as net", "o.amount * 3 as net"]
    for before, after in pairwise(sums):
        project.edit("orders", before, after)
        world.later("1h")
        project.build()
        project.run()
    (change,) = project.incident("daily", "history").changes
    assert "+  o.amount * 3 as net" in change["diff"]


def test_a_change_that_alters_no_row_is_recorded_and_tells_nobody(world, database):
    project = Project(world, database, daily=HISTORY)
    project.edit("daily", "group by 1", "GROUP  BY 1  -- one row a day")
    assert (project.morning(), changes()) == ([], [])
    project.edit("daily", "sum(net) as revenue", "sum(net / 7) * 7 as revenue, max(net) as largest")
    assert project.morning() == []
    assert changes() == [("daily", "schema", "none"), ("daily", "sql", "none")]


def test_what_differs_from_run_to_run_is_no_effect(world, duck):
    project = Project(world, duck)
    project.edit("orders", "o.country,", "o.country, random() as luck,")
    project.morning()
    project.edit("orders", "r.country = o.country", "o.country = r.country")
    assert project.morning() == []
    assert changes()[0] == ("orders", "sql", "none")


@pytest.mark.parametrize("verdict", ["new-normal", "expected"])
def test_a_verdict_accepts_a_deploy_downstream_too_and_only_once(world, duck, verdict):
    project = Project(world, duck, orders=HISTORY, daily=HISTORY)
    project.morning()
    project.edit("orders", "o.amount * r.rate", "o.amount * r.rate / 2")
    assert len(project.morning("orders")) == 1
    answer(project, "orders", "deploy", verdict)
    assert project.run() == []
    assert project.incident("daily", "history").verdict == "new-normal"
    assert project.morning() == []
    assert world.incidents(resolved_too=False) == []
    (alert,) = project.morning(daily="UPDATE daily SET tax = 0 WHERE day < DATE '2025-05-10'")
    assert (alert["origin"]["dataset"], alert["changes"], alert["owner"]) == ("daily", [], "finance")


def test_a_failure_in_a_column_that_the_deploy_does_not_reach_is_told_by_itself(world, duck):
    project = Project(world, duck, daily={"filled": {"type": "not_null", "column": "tax"}})
    project.edit("orders", "o.amount as net", "o.amount * 2 as net")
    alerts = project.morning(daily="UPDATE daily SET tax = NULL")
    assert {(each["origin"]["dataset"], each["owner"]) for each in alerts} == {("orders", "team"), ("daily", "finance")}


def test_a_second_deploy_is_news_and_an_undone_verdict_reopens_the_first(world, duck):
    project = Project(world, duck)
    project.edit("orders", "left join", "join")
    project.edit("orders", "r.country = o.country", "r.country = o.country and o.id % 25 > 0")
    (alert,) = project.morning()
    assert "4% fewer rows" in alert["summary"]
    answer(project, "orders", "deploy", "new-normal")
    answer(project, "orders", "deploy", None)
    project.run()
    assert project.incident("orders", "deploy").resolved_at is None
    project.edit("orders", "o.amount as net", "-o.amount as net")
    (alert,) = project.morning()
    assert alert["changes"][0]["columns"] == ["net"]


def test_a_deploy_that_cannot_be_measured_is_unknown_and_is_named_by_what_fails(world, duck):
    project = Project(world, duck, daily={"positive": {"type": "valid", "column": "revenue", "min": 0}})
    project.edit("orders", "o.amount as net", "case when md5('s3cret-salt') <> '' then -o.amount end as net")
    (alert,) = project.morning()
    assert project.incident("orders", "deploy").state == "unknown"
    assert (alert["origin"]["dataset"], alert["origin"]["guess"], alert["owner"]) == ("orders", True, "finance")
    assert "not measured" in alert["facts"]["Changed there"]
    assert b"s3cret-salt" not in world.stored_bytes()


def test_a_repeated_key_in_a_table_with_no_such_check_is_the_origin_of_the_fan_out(world, database):
    tie = {
        "tie": {
            "type": "reconciliation",
            "against": "raw_orders",
            "sum": "revenue",
            "against_sum": "amount",
            "count": False,
        }
    }
    project = Project(world, database, orders=UNIQUE, daily=tie)
    (alert,) = project.morning(raw_rates=REPEAT_NL)
    assert (alert["owner"], alert["origin"]["dataset"], alert["origin"]["columns"]) == ("tax", "raw_rates", ["country"])
    assert "guess" not in alert["origin"]
    assert "daily (owner: finance)" in alert["facts"]["Reaches"]


def test_a_failure_that_outlasts_its_origin_goes_back_to_its_own_owner(world, duck):
    keyed = {"one_row": {"type": "unique", "columns": ["country"]}}
    project = Project(world, duck, raw_rates=keyed, daily={"few": {"type": "valid", "column": "orders", "max": 60}})
    more = "; ".join([REPEAT_NL.replace("NL", "DE")] * 2)
    (alert,) = project.morning(raw_rates=more)
    assert {item["dataset"] for item in alert["incidents"]} == {"raw_rates", "daily"}
    assert alert["owner"] == "tax"
    (alert,) = project.morning(daily="UPDATE daily SET orders = 99")
    assert (alert["origin"]["dataset"], project.incident("daily", "few").owner) == ("daily", "finance")


def test_bad_values_are_followed_to_the_first_table_that_has_them_and_its_deploy_is_named(world, duck):
    project = Project(world, duck, orders={"filled": {"type": "not_null", "column": "net"}})
    added = cli(
        "changes", "--add", "raw_orders", "--note", "Loader 2.0, token=abcdef123", "--at", world.now.isoformat()
    )
    assert added.code == 0
    (alert,) = project.morning(
        raw_orders="UPDATE raw_orders SET amount = NULL WHERE id % 9 = 0 AND placed_at > {today} - INTERVAL '1 day'"
    )
    assert (alert["origin"]["dataset"], alert["origin"]["columns"]) == ("raw_orders", ["amount"])
    assert [(each["kind"], each["summary"][:17]) for each in alert["changes"]] == [("event", "Loader 2.0, token")]
    assert "abcdef123" not in json.dumps(alert)


@pytest.mark.parametrize("moved", ["ledger", "bank"])
def test_the_other_ties_tell_which_side_moved(world, duck, moved):
    shop = Shop(world, duck, rows=20, days=50)
    shop.tables = dict.fromkeys(("ledger", "bank", "till"), "SELECT id, placed_at, amount FROM life")
    tie = {"type": "reconciliation", "sum": "amount", "count": False}
    against = {"ledger": ["bank", "till"], "bank": ["till"], "till": []}
    datasets = {
        name: {"source": "site", "table": name, "time": "placed_at", "owner": name}
        | {"checks": {"columns": {"type": "schema"}} | {other: tie | {"against": other} for other in others}}
        for name, others in against.items()
    }
    world.configure(datasets, sources=duck.sources, owners={name: {"warn": ["chat"]} for name in against})
    shop.morning()
    shop.next_morning(f"UPDATE {moved} SET amount = amount + 1 WHERE placed_at > {{today}} - INTERVAL '1 day'")
    (alert,) = world.said("opened")
    assert (alert["origin"]["dataset"], alert["owner"]) == (moved, moved)


def test_a_view_is_followed_through_the_catalogue(world, database):
    shop = Shop(world, database, rows=20, days=45)
    view = "DROP VIEW IF EXISTS big; CREATE VIEW big AS SELECT id, placed_at, amount FROM life WHERE amount > {}"
    database.run(view.format(20))
    entry = {
        "source": "site",
        "tables": ["big"],
        "owner": "team",
        "use": [],
        "checks": {"columns": {"type": "schema", "reason": "It is read."}},
    }
    world.configure({}, sources=database.sources, discover={"shop": entry})
    world.run()
    shop.next_morning(view.format(30))
    (alert,) = world.said("opened")
    assert "fewer rows" in alert["summary"]
    assert [line[0] for line in alert["facts"]["SQL"].splitlines()] == ["-", "+"]


@pytest.mark.parametrize("is_posted", [False, True])
def test_a_job_reports_its_sql_through_openlineage_and_what_is_posted_is_never_run(world, duck, is_posted):
    Shop(world, duck, rows=20, days=45)
    duck.run("CREATE TABLE copy AS SELECT id, amount FROM life")
    datasets = {
        name: {"source": "site", "table": name, "checks": {"n": {"type": "schema"}}} for name in ("life", "copy")
    }
    world.configure(datasets, sources=duck.sources)
    for amount in ("amount", "amount", "amount * 2 AS amount"):
        world.later("1d")
        sql = f"INSERT INTO copy SELECT id, {amount} FROM life WHERE placed_at < '{world.now.date()}'"
        event = {
            "run": {"runId": str(world.now)},
            "eventTime": world.now.isoformat(),
            "job": {"namespace": "n", "name": "load", "facets": {"sql": {"query": sql}}},
            "inputs": [{"namespace": "db", "name": "life"}],
            "outputs": [{"namespace": "db", "name": "copy"}],
        }
        if is_posted:
            with world.store.write() as db:
                take_events(db, world.context.config, [event], world.now)
        else:
            (world.folder / "events.jsonl").write_text(json.dumps(event))
            world.configure(datasets, sources=duck.sources, lineage={"openlineage": "events.jsonl"})
        world.run()
    origins = [alert["origin"] for alert in world.said("opened")]
    assert origins == ([] if is_posted else [{"dataset": "copy", "columns": ["amount"]}])
    assert changes() == [("copy", "sql", "unmeasured" if is_posted else "changed")]


@pytest.mark.both_stores
def test_the_commands_the_routes_and_the_page_show_lineage_and_changes(world, duck):
    project = Project(world, duck)
    project.edit("orders", "o.amount as net", "o.amount * 2 as net /* <b> */")
    project.morning()
    number = project.incident("orders", "deploy").id
    found = cli("lineage", "orders.tax", "--json").json
    assert [(each["dataset"], each["columns"], each["keys"]) for each in found["made_from"]] == [
        ("raw_orders", ["amount"], ["country"]),
        ("raw_rates", ["rate"], ["country"]),
    ]
    assert found["reaches"] == [{"dataset": "daily", "columns": ["tax"], "followed": True}]
    assert "Did you mean 'tax'" in cli("lineage", "orders.taxx").err
    assert "+  o.amount * 2 as net" in cli("explain", number).out
    assert_golden(
        __file__,
        "lineage",
        cli("lineage", "raw_orders.amount").out + cli("lineage", "daily.revenue").out + cli("changes", "orders").out,
    )
    with serving(world) as client:
        assert client.get("/api/v1/lineage", params={"dataset": "orders", "column": "tax"}).json() == found
        assert client.post("/api/v1/changes", json={"dataset": "daily", "note": "New scheduler"}).status_code == 201
        assert [each["kind"] for each in client.get("/api/v1/changes").json()] == ["event", "sql"]
        assert client.get("/api/v1/changes", params={"dataset": "nothing"}).status_code == 404
        assert "as net /* &lt;b&gt; */" in client.get(f"/incidents/{number}").text


@pytest.mark.parametrize("verdict", [None, "new-normal"])
def test_a_small_deploy_does_not_cover_a_large_fault_the_next_day(world, duck, verdict):
    project = Project(world, duck, daily=HISTORY)
    project.morning()
    project.edit("orders", "o.amount as net", "o.amount * 1.01 as net")
    project.morning("orders")
    if verdict:
        answer(project, "orders", "deploy", verdict)
    (alert,) = project.morning(daily="UPDATE daily SET revenue = 0")
    assert (alert["dataset"], alert["owner"]) == ("daily", "finance")


def test_undoing_a_deploys_verdict_undoes_what_was_accepted_with_it(world, duck):
    project = Project(world, duck, daily=HISTORY)
    project.morning()
    project.edit("orders", "o.amount as net", "o.amount * 1.01 as net")
    project.morning("orders")
    answer(project, "orders", "deploy", "new-normal")
    project.run()
    answer(project, "orders", "deploy", None)
    assert project.incident("daily", "history").verdict is None


def test_a_repeated_key_that_nothing_joins_is_not_the_origin(world, duck):
    project = Project(world, duck, orders=UNIQUE)
    unused = "INSERT INTO raw_rates VALUES ('US', 0), ('US', 0)"
    twice = "INSERT INTO orders SELECT * FROM orders WHERE placed_at > {today} - INTERVAL '1 day'"
    (alert,) = project.morning(raw_rates=unused, orders=twice)
    assert (alert["origin"]["dataset"], alert["owner"]) == ("orders", "team")


def test_a_failure_that_outlasts_a_silent_origin_goes_back_to_its_own_owner(world, duck):
    project = Project(world, duck, orders=UNIQUE)
    assert project.morning(raw_rates=REPEAT_NL)[0]["owner"] == "tax"
    twice = "INSERT INTO orders SELECT * FROM orders WHERE country = 'NL'"
    assert [alert["owner"] for alert in project.morning(orders=twice)] == ["team"]


def test_a_gate_sees_a_deploy_that_no_run_has(world, duck):
    project = Project(world, duck)
    project.edit("daily", "sum(net)", "sum(net) * 2")
    world.later("1d")
    project.build()
    assert world.gate("load", "closing", "daily").decision == "hold"


def test_a_change_that_only_a_masked_value_would_show_is_not_called_harmless(world, duck):
    project = Project(world, duck)
    project.edit(
        "orders", "o.amount as net", "case when md5(o.country || 'pepper') = md5('DEpepper') then o.amount end as net"
    )
    project.morning()
    project.edit("orders", "then o.amount end", "then o.amount * 100 end")
    project.morning()
    assert changes()[0] == ("orders", "sql", "unmeasured")


def test_a_large_loss_is_no_habit_because_a_small_one_came_before(world, duck):
    project = Project(world, duck, orders=HISTORY)
    project.morning()
    few = "DELETE FROM orders WHERE id % 200 = 0"
    project.morning(orders=few)
    (alert,) = project.morning(orders=f"{few} OR placed_at < '2025-05-25'")
    assert "Rows were removed" in alert["summary"]


def test_what_is_handed_to_an_owner_with_a_digest_is_in_that_digest(world, duck):
    keyed = {"one_row": {"type": "unique", "columns": ["country"]}}
    project = Project(world, duck, raw_rates=keyed, daily={"few": {"type": "valid", "column": "orders", "max": 60}})
    config = json.loads((world.folder / "ebbline.yml").read_text())
    config["owners"]["tax"]["digest_every"] = "1d"
    world.configure(**config)
    more = "; ".join([REPEAT_NL.replace("NL", "DE")] * 2)
    assert project.morning(raw_rates=more) == []
    (digest,) = project.morning(raw_rates=more)
    assert (digest["owner"], {item["dataset"] for item in digest["incidents"]}) == ("tax", {"raw_rates", "daily"})
