"""Stores the edges and runs that OpenLineage events report, and adds the edges to the config's lineage."""

from collections.abc import Iterable

from ebbline.common.errors import EbblineError
from ebbline.config.lineage.graph import Graph
from ebbline.config.lineage.openlineage import FINAL_STATES, RunEvent, parse_event
from ebbline.config.model import Config
from ebbline.store import tables as t
from ebbline.store.locks import SERVICE, take
from ebbline.store.record_table import Db
from ebbline.store.records import JobRun, LineageEdge


def current_graph(db: Db, config: Config) -> Graph:
    if not (edges := t.lineage_edges.find(db)):
        return config.graph
    graph = config.graph.with_openlineage(config.datasets, edges)
    # Events that fitted an earlier config must not stop the alerts.
    return config.graph if graph.lineage.cycle() else graph


def take_events(db: Db, config: Config, events: Iterable[object]) -> None:
    """Store posted events, or raise if one is malformed or would close a cycle."""
    take(db, SERVICE)
    for event in map(parse_event, events):
        t.lineage_edges.put(db, [LineageEdge(*edge) for edge in event.edges()])
        if isinstance(event, RunEvent):
            _store_run(db, event)
    if cycle := config.graph.with_openlineage(config.datasets, t.lineage_edges.find(db)).lineage.cycle():
        raise EbblineError(f"the lineage would have a cycle: {' -> '.join(cycle)}")


def _store_run(db: Db, event: RunEvent) -> None:
    run = JobRun(str(event.run_id), event.job_node, event.type or "OTHER", event.at, event.output_version)
    before = t.job_runs.last(db, run_id=run.run_id)
    # Events may repeat and come out of order, so a run's end is never replaced by its start.
    if run.state in FINAL_STATES or not (before and before.state in FINAL_STATES):
        t.job_runs.put(db, [run])
