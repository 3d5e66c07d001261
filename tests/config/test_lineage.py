import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ebbline.common.errors import EbblineError
from ebbline.config.lineage.openlineage import parse_event
from tests.support.world import pushed


def test_a_dbt_manifest_gives_parents_consumers_and_owners(world):
    manifest = {
        "sources": {"source.shop.app.raw": {"resource_type": "source", "relation_name": '"db"."app"."raw"'}},
        "nodes": {
            "model.shop.staged": {
                "resource_type": "model",
                "relation_name": None,
                "depends_on": {"nodes": ["source.shop.app.raw"]},
            },
            "model.shop.mart": {
                "resource_type": "model",
                "relation_name": '"db"."marts"."mart"',
                "config": {"meta": {"owner": "team"}},
                "depends_on": {"nodes": ["model.shop.staged"]},
            },
            "test.shop.mart": {"resource_type": "test", "depends_on": {"nodes": ["model.shop.mart"]}},
        },
        "exposures": {"exposure.shop.board": {"name": "board_pack", "depends_on": {"nodes": ["model.shop.mart"]}}},
        "parent_map": None,
    }
    Path("manifest.json").write_text(json.dumps(manifest))
    world.configure({"raw": pushed(), "mart": pushed(owner=None)}, lineage={"dbt": "manifest.json"})
    world.run()
    (alert,) = world.receiver.bodies()
    assert (alert["data"]["dataset"], "mart: board_pack" in alert["data"]["consumers"]) == ("raw", True)
    assert world.incidents()[1].owner == "team"


def test_openlineage_events_add_up_in_any_order(world):
    run = {"run": {"runId": "1"}, "job": {"namespace": "airflow", "name": "build"}}
    events = [
        run | {side: [{"namespace": "postgres://db", "name": f"shop.public.{name}"}]}
        for side, name in (("outputs", "mart"), ("inputs", "raw"))
    ]
    Path("events.jsonl").write_text("\n".join(map(json.dumps, events * 2)))
    world.configure({"mart": pushed(), "raw": pushed()}, lineage={"openlineage": "events.jsonl"})
    world.run()
    assert world.receiver.events() == [("alert.opened", "raw")]


def test_a_cycle_is_a_config_error(world):
    with pytest.raises(EbblineError, match="cycle: a -> b -> a"):
        world.configure({"a": pushed(upstream="b"), "b": pushed(upstream="a")})


RUN = {"run": {"runId": "1"}, "job": {"namespace": "etl", "name": "load"}, "eventTime": "2025-06-11T05:00:00"}


def test_a_runs_event_gives_its_edges_its_time_and_the_version_that_it_wrote():
    versioned = {"namespace": "db", "name": "b", "facets": {"version": {"datasetVersion": 7}}}
    event = parse_event(
        RUN | {"inputs": None, "outputs": [{"namespace": "db", "name": "a", "facets": None}, versioned]}
    )
    assert event.edges() == [("job:etl/load", "db a"), ("job:etl/load", "db b")]
    assert (event.at, event.output_version) == (datetime(2025, 6, 11, 5, tzinfo=UTC), "7")


@pytest.mark.parametrize(
    ("change", "field"),
    [({"job": {"name": "x"}}, "job.namespace"), ({"run": {}}, "run.runId"), ({"eventTime": "noon"}, "eventTime")],
)
def test_a_malformed_event_is_refused_with_its_field(change, field):
    with pytest.raises(EbblineError, match=f"not an OpenLineage event: {field}: "):
        parse_event(RUN | change)
