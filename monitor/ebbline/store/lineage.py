"""Stores the edges and runs that OpenLineage events report, and adds the edges to the config's lineage."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from ebbline.common.errors import EbblineError
from ebbline.common.projections import grouped
from ebbline.config.discovered import spelling
from ebbline.config.lineage.graph import Graph
from ebbline.config.lineage.openlineage import FINAL_STATES, RunEvent, last_with_sql, parse_event
from ebbline.config.model import Config
from ebbline.config.tracing.columns import SqlLineage, TableFacts
from ebbline.config.tracing.statements import from_events
from ebbline.sources.statements.versions import Statement
from ebbline.store import tables as t
from ebbline.store.changes import record_statements, statement_of, unseen_statements
from ebbline.store.locks import SERVICE, take
from ebbline.store.record_table import Db
from ebbline.store.records import JobRun, LineageEdge
from ebbline_router.columns import ColumnLineage

_COLUMNS = sa.select(*t.dataset_states.c["dataset", "columns"])


class _KeptLineage(NamedTuple):
    config: Config
    sizes: list[int | None]
    columns: ColumnLineage


_kept: list[_KeptLineage] = []  # at most one


def current_graph(db: Db, config: Config) -> Graph:
    if not (edges := t.lineage_edges.find(db)):
        return config.graph
    graph = config.graph.with_openlineage(config.datasets, edges)
    # Events that fitted an earlier config must not stop the alerts.
    return config.graph if graph.lineage.cycle() else graph


def sql_lineage(db: Db, config: Config, graph: Graph, names: Collection[str] | None = None) -> SqlLineage:
    """Return the lineage of columns. It reads the store as it is asked, unless it is given all the `names` it needs."""

    def statements_in(wanted: Collection[str]) -> dict[str, list[Statement]]:
        of_tables = [name for name in wanted if not config.datasets[name].query]  # A query has columns of its own.
        versions = grouped(t.sql_versions.find(db, dataset=of_tables, is_current=True), lambda row: row.dataset)
        return {name: list(map(statement_of, versions.get(name, ()))) for name in wanted}

    def facts_in(wanted: Collection[str]) -> dict[str, TableFacts]:
        columns = dict(t.dataset_states.cells(db, _COLUMNS, dataset=wanted))
        return {name: _facts(config, name, list(columns.get(name) or ())) for name in wanted}

    if names is None:
        return SqlLineage(graph.lineage, lambda name: statements_in([name])[name], lambda name: facts_in([name])[name])
    return SqlLineage(graph.lineage, statements_in(names).__getitem__, facts_in(names).__getitem__)


def whole_lineage(db: Db, config: Config, graph: Graph) -> ColumnLineage:
    """Return the lineage of all datasets' columns. It is kept, with all that was followed, until one changes."""
    # A change of SQL or of columns adds a row to one of these.
    tables = t.sql_versions, t.changes, t.lineage_edges, t.dataset_states
    sizes = [db.execute(sa.select(sa.func.count()).select_from(table.sql)).scalar() for table in tables]
    if kept := next((each for each in _kept if each.config is config and each.sizes == sizes), None):
        return kept.columns
    columns = sql_lineage(db, config, graph, config.datasets.keys()).columns
    _kept[:] = [_KeptLineage(config, sizes, columns)]
    return columns


def _facts(config: Config, name: str, columns: list[str]) -> TableFacts:
    dataset, found = config.datasets[name], config.expansion.drafts[name].found
    table = found.place if found else dataset.table or dataset.lineage_name or name
    return TableFacts([] if dataset.query else [spelling(table)], columns, dataset.time)


def take_events(db: Db, config: Config, given: Iterable[object], now: datetime) -> None:
    """Store posted events, or raise if one is malformed or would close a cycle."""
    take(db, SERVICE)
    events = list(map(parse_event, given))
    for event in events:
        t.lineage_edges.put(db, [LineageEdge(*edge) for edge in event.edges()])
        if isinstance(event, RunEvent):
            _store_run(db, event)
    graph = config.graph.with_openlineage(config.datasets, t.lineage_edges.find(db))
    if cycle := graph.lineage.cycle():
        raise EbblineError(f"the lineage would have a cycle: {' -> '.join(cycle)}")
    if statements := from_events(config, graph, last_with_sql(events), "posted"):
        record_statements(db, config, unseen_statements(db, config, statements), now)


def _store_run(db: Db, event: RunEvent) -> None:
    run = JobRun(str(event.run_id), event.job_node, event.type or "OTHER", event.at, event.output_version)
    before = t.job_runs.last(db, run_id=run.run_id)
    # Events may repeat and come out of order, so a run's end is never replaced by its start.
    if run.state in FINAL_STATES or not (before and before.state in FINAL_STATES):
        t.job_runs.put(db, [run])
