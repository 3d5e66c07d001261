"""Every state leads back to a correct one by itself."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from ebbline.alerting.incidents import silences
from ebbline.service import runs
from ebbline.service.config_versions import Publisher
from ebbline.service.retention import prune
from ebbline.store import tables as t
from tests.support.world import cli, noon, pushed

ROWS = {"type": "volume", "severity": "critical"}


def watch(world, counts, last=0):
    world.write_counts("t.parquet", counts, last)
    world.configure({"t": {"file": "t.parquet", "time": "at", "checks": {"rows": dict(ROWS)}}})


@pytest.mark.both_stores
@pytest.mark.parametrize("days_until_the_next_run", [0, 35])
def test_a_run_ahead_of_the_clock_hides_no_real_fault(world, days_until_the_next_run):
    watch(world, [100] * 40)
    world.run()
    assert runs.run(world.context, as_of=world.now + timedelta(days=30)).results[0].state == "fail"
    world.later(f"{days_until_the_next_run}d")
    watch(world, [100] * (39 + days_until_the_next_run) + [10], days_until_the_next_run)
    assert (world.result().value, round(world.result().expected)) == (10, 100)
    assert [(i.closed_as, i.value) for i in world.incidents()] == [("judged_early", 0), (None, 10)]
    assert sorted(world.told()) == ["opened", "opened", "resolved"]
    assert cli("status", "--as-of", world.now.isoformat(), "--json").json["results"][0]["value"] == 10


def test_the_service_takes_back_a_run_ahead_and_pruning_keeps_the_history(world):
    watch(world, [100] * 40)
    runs.run(world.context, as_of=world.now + timedelta(days=300))
    assert not prune(world.store, world.context.config, world.now)["observations"]
    world.tick()
    assert (world.incidents(resolved_too=False), world.result().details["history"]) == ([], 39)


@pytest.mark.parametrize("at_first", [[-500], [-1, 0]])
def test_history_is_built_once_the_table_has_it(world, at_first):
    watch(world, [1])
    world.write("t.parquet", at=[noon(day) for day in at_first])
    world.run()
    watch(world, [100] * 60 + [10], last=1)
    assert (world.next_day()[0].state, world.told()) == ("fail", ["opened"])


@pytest.mark.parametrize(("channel", "told"), [("boss", ["opened"]), ("pager", ["opened", "raised"])])
def test_a_new_owner_is_told_once(world, channel, told):
    world.configure({"orders": pushed()}, {"remind_every": "1h"})
    world.next_day(orders=0)
    world.configure({"orders": pushed(owner="heirs")}, {"remind_every": "1h"}, owners={"heirs": {"critical": channel}})
    for _ in range(2):
        world.next_day(orders=0)
    assert (world.told(f"/{channel}"), world.incidents()[0].owner) == (told, "heirs")
    assert "reminder" not in world.told()


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_page_that_was_silenced_is_sent_again_when_the_silence_ends(world, by_hand):
    world.configure({"orders": pushed()})
    world.next_day(orders=0)
    scope = silences.scopes_of_incidents(world.context, [1])
    silences.add(world.context, scope, world.now, world.now + timedelta(hours=1), "ops", "On it.")
    silences.end(world.context, [1], "ops") if by_hand else world.later("1h")
    world.run()
    world.run()
    assert world.told() == ["opened", "raised"]


def test_nothing_of_a_refused_edit_counts_even_after_a_restart(world):
    world.configure({"orders": pushed()}, access={"tokens": {"ci": {"token": "the-old-token"}}})
    running_on = Publisher(path := Path("ebbline.yml"), world.store)
    running_on.refresh(world.now)
    good = path.read_text()
    for edited in (good.replace("http://", "htp://"), good.replace("the-old", "the-new").replace("pushed", "pusht")):
        path.write_text(edited)
        for publisher in (running_on, Publisher(path, world.store)):
            config = publisher.refresh(world.now)
            assert config.channels["pager"].url.get_secret_value() == f"{world.receiver.url}/pager"
            assert config.access.tokens["ci"].token.get_secret_value() == "the-old-token"
    assert not any(b"the-old-token" in file.read_bytes() for file in Path(".ebbline").iterdir())


def test_a_name_that_fits_two_dbt_nodes_is_a_warning(world):
    manifest = {
        "nodes": {"model.shop.orders": {"resource_type": "model", "relation_name": "db.marts.orders"}},
        "sources": {"source.shop.raw.orders": {"relation_name": "db.raw.orders"}},
    }
    Path("manifest.json").write_text(json.dumps(manifest))
    world.configure({"orders": pushed()}, lineage={"dbt": "manifest.json"})
    ran = cli("run", "--json")
    assert (ran.code, len(ran.json["results"])) == (2, 1)
    assert "has no lineage" in ran.err
    assert "lineage_name" in cli("validate", "--json").json["warnings"][0]


def test_pruning_keeps_what_a_rollback_needs_after_a_retried_offer(world):
    world.configure({"orders": {"file": "t.parquet", "checks": {"rows": {"type": "volume", "min": 1}}}})
    for snapshot, size in (("s1", 1), ("s2", 2), ("s2", 2)):
        world.gate(snapshot, file=world.write("t.parquet", id=list(range(size))))
    prune(world.store, world.context.config, world.now + timedelta(days=20_000))
    assert cli("rollback", "orders", "--reason", "Wrong prices.").out == "default reads s1 again.\n"


def test_pruning_keeps_a_result_that_a_gate_inherited(world):
    world.configure({name: pushed() for name in ("parent", "child")})
    world.next_day(parent=100, child=0)
    world.gate("s1", dataset="child")
    with world.store.write() as db:
        cited, decision = t.results.last(db, dataset="parent").id, t.decisions.last(db)
        t.decisions.change(db, decision, decision._replace(inherited_ids=[cited]))
    world.later("200d")
    world.next_day(parent=100, child=100)
    prune(world.store, world.context.config, world.now)
    with world.store.read() as db:
        assert t.results.last(db, id=cited)
