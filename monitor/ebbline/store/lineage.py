"""The lineage in force: the config's, and what OpenLineage events have added to it since."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ebbline.common.errors import EbblineError
from ebbline.config.lineage.graph import Graph, add_openlineage, job_of, openlineage_edges
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.locks import SERVICE, take
from ebbline.store.records import Edge, JobRun
from ebbline.store.table import Db

ENDINGS = ("COMPLETE", "FAIL", "ABORT")


def current_graph(db: Db, config: Config) -> Graph:
    try:
        return _with_events(db, config)
    except ValueError:  # events that fitted an earlier config must not stop the alerts
        return config.graph


def _with_events(db: Db, config: Config) -> Graph:
    if not (edges := t.lineage_edges.find(db)):
        return config.graph
    graph = replace(deepcopy(config.graph))  # without the walk that it has cached
    add_openlineage(graph, config.datasets, edges)
    if cycle := graph.lineage.cycle():
        raise ValueError(f"the lineage would have a cycle: {' -> '.join(cycle)}")
    return graph


def take_events(db: Db, config: Config, events: Iterable[dict[str, Any]]) -> None:
    take(db, SERVICE)
    try:
        for event in events:
            t.lineage_edges.put(db, [Edge(*edge) for edge in dict.fromkeys(openlineage_edges([event]))])
            if "run" in event:
                _note_run(db, event)
        _with_events(db, config)
    except (KeyError, TypeError, AttributeError) as error:
        raise EbblineError(f"not an OpenLineage event: {error!r}") from None
    except ValueError as error:
        raise EbblineError(str(error)) from None


def _note_run(db: Db, event: dict[str, Any]) -> None:
    """Events may repeat and come out of order, so a run's end is never replaced by its start."""
    run_id, state = str(event["run"]["runId"]), str(event.get("eventType") or "OTHER")
    before = t.job_runs.last(db, run_id=run_id)
    if before and before.state in ENDINGS and state not in ENDINGS:
        return
    at = datetime.fromisoformat(event["eventTime"])
    facets = [(output.get("facets") or {}).get("version") or {} for output in event.get("outputs") or ()]
    version = next((str(facet["datasetVersion"]) for facet in facets if "datasetVersion" in facet), None)
    t.job_runs.put(db, [JobRun(run_id, job_of(event), state, at if at.tzinfo else at.replace(tzinfo=UTC), version)])
