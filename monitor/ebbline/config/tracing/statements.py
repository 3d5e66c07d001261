"""Finds the SQL that builds each dataset: in dbt's manifest, in the catalogue, or in OpenLineage events."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ebbline.common.errors import EbblineError
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.discovered import TableKey
from ebbline.config.lineage import openlineage
from ebbline.config.lineage.graph import Graph, match_dbt
from ebbline.config.model import Config
from ebbline.sources.engines.dialect import sqlglot_name
from ebbline.sources.engines.listing import CatalogueEntry
from ebbline.sources.engines.registry import engine_for
from ebbline.sources.statements.versions import SqlReporter, Statement

# These two write a table as a whole. Any other writer is a job.
DBT: SqlReporter = "dbt"
CATALOGUE: SqlReporter = "catalogue"


class Written(NamedTuple):
    dataset: str
    writer: str
    statement: Statement
    macros: str = ""  # the text of those that it calls, which may name a secret


def find_statements(config: Config, listed: Mapping[TableKey, CatalogueEntry], now: datetime) -> list[Written]:
    """Return each dataset's statement, from the first of the three that has one."""
    found = {each.dataset: each for each in _from_dbt(config, now)}
    for name, draft in config.expansion.drafts.items():
        entry = listed.get(draft.found.key) if draft.found else None
        if entry and entry.sql and name not in found:
            statement = Statement(
                CATALOGUE, dialect_of(config, name), entry.sql, entry.sql, now, schema=entry.sql_schema
            )
            found[name] = Written(name, CATALOGUE, statement)
    of_jobs = from_events(config, config.graph, config.graph.events, "openlineage")
    return [*found.values(), *(each for each in of_jobs if each.dataset not in found)]


def _from_dbt(config: Config, now: datetime) -> Iterator[Written]:
    paths = [config.lineage.dbt, *(entry.dbt for entry in config.discover.values())]
    for path in dict.fromkeys(filter(None, paths)):
        with suppress(EbblineError):  # Discovery reports a manifest that cannot be read.
            manifest = Manifest.read(config.home / path)
            for key, names in match_dbt(config.datasets, manifest, []).items():
                for name in names if key in manifest.tables else ():
                    if statement := statement_of_node(manifest, key, dialect_of(config, name, manifest.adapter), now):
                        yield Written(name, DBT, statement, manifest.macros_of(key))


def statement_of_node(manifest: Manifest, key: str, dialect: str, now: datetime) -> Statement | None:
    node = manifest.relations[key]
    if not (written := node.raw_code or node.compiled_code):
        return None
    return Statement(
        DBT,
        dialect,
        written,
        compiled=node.compiled_code or "" if node.language == "sql" else "",
        at=min(manifest.generated_at or now, now),
        basis=manifest.basis_of(key),
        is_incremental=node.config.materialized in ("incremental", "snapshot"),
    )


def from_events(
    config: Config, graph: Graph, events: Iterable[openlineage.RunEvent], reporter: SqlReporter
) -> list[Written]:
    """Return the statements of the jobs that write one dataset."""
    found: list[Written] = []
    for event in events:
        if len(names := [name for name, jobs in graph.jobs.items() if event.job_node in jobs]) == 1:
            dialect = dialect_of(config, names[0], str(event.job.dialect or ""))
            adds_rows = event.sql.lstrip()[:6].lower() == "insert"
            statement = Statement(reporter, dialect, event.sql, event.sql, event.at, is_incremental=adds_rows)
            found.append(Written(names[0], event.job_node, statement))
    return found


def dialect_of(config: Config, name: str, stated: str | None = None) -> str:
    """Return sqlglot's name for the dialect of a dataset's source, or else for the one that a tool states."""
    if source := config.sources.get(config.datasets[name].source or ""):
        with suppress(EbblineError, AttributeError):  # An untested engine knows its dialect only once connected.
            return engine_for(source.url.get_secret_value()).sql.name
    return sqlglot_name(stated)
