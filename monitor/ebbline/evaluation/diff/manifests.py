"""Says which models of a dbt project a branch changes, and where each manifest has built them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ebbline.common.errors import EbblineError, SourceDown, Unmeasurable
from ebbline.common.settings.dataset_spec import DatasetSpec, Source
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.dbt.project import find_project
from ebbline.config.dbt.tables import tables_above
from ebbline.config.discovered import spelling
from ebbline.config.tracing.columns import SqlLineage, TableFacts
from ebbline.config.tracing.statements import statement_of_node
from ebbline.evaluation.diff.operands import DiffSources
from ebbline.sources.engines.dialect import sqlglot_name
from ebbline.sources.session import SourceSession
from ebbline.sources.statements.versions import Statement, is_same
from ebbline.sources.table import Table
from ebbline_router.lineage import Lineage

_ABSENT = re.compile(
    r"(?i)not exist|doesn't exist|not found|no such|unknown (table|database)|cannot be found|cross-database"
)


class ModelPlan(NamedTuple):
    """The nodes to compare, upstream first."""

    keys: list[str]
    changed: set[str]  # The others are downstream of one of these.
    removed: list[str]
    unsure: list[str]  # They seem unchanged, but use variables, and a side has no compiled SQL.


class Target:
    """One manifest, and the sources in which its relations may be."""

    def __init__(self, path: Path, sources: DiffSources, now: datetime, named_source: str | None) -> None:
        self.path, self.manifest, self.now = path, Manifest.read(path), now
        self.dialect = sqlglot_name(self.manifest.adapter)
        self.lineage = Lineage({key: tables_above(self.manifest, key) for key in self.manifest.tables})
        self.sources = [named_source] if named_source else _sources_for(path, sources)

    def statement(self, key: str) -> Statement | None:
        return statement_of_node(self.manifest, key, self.dialect, self.now)

    def relation(self, key: str) -> str:
        node = self.manifest.relations[key]
        return node.relation_name or ".".join(filter(None, [node.schema_name, node.table]))

    def open(
        self, session: SourceSession, key: str, spec_at: Callable[[dict[str, object]], DatasetSpec]
    ) -> Table | None:
        """Open a node's relation in the first source that has it. Return None if it is not built."""
        failures = []
        for source in self.sources:
            try:
                return session.open(
                    self.manifest.relations[key].name, spec_at({"source": source, "table": self.relation(key)})
                )
            except Unmeasurable as error:
                failures.append(error)
        is_absent = [not isinstance(error, SourceDown) and bool(_ABSENT.search(str(error))) for error in failures]
        if not all(is_absent):  # A source that is down may be the one that has it.
            raise failures[is_absent.index(False)]
        return None

    def sql_lineage(self, session: SourceSession) -> SqlLineage:
        def facts_of(key: str) -> TableFacts:
            table = None
            with suppress(Unmeasurable):
                table = self.open(session, key, DatasetSpec.model_validate)
            columns = [column.name for column in table.columns] if table else []
            return TableFacts([spelling(self.relation(key))], columns, self.manifest.relations[key].config.event_time)

        return SqlLineage(self.lineage, lambda key: list(filter(None, [self.statement(key)])), facts_of)


def _sources_for(path: Path, sources: DiffSources) -> list[str]:
    """Return the config's sources and the databases in dbt's profile. Those of another project's profile come first."""
    configured, project = [name for name in sources.sources if not name.startswith("dbt ")], find_project(str(path))
    known = {_address(source.url.get_secret_value(), sources.home): name for name, source in sources.sources.items()}
    own = []
    for url in project.databases() if project else ():
        name = known.setdefault(_address(url, sources.home), f"dbt {len(sources.sources)}")
        sources.sources.setdefault(name, Source.model_validate({"url": url}))
        own.append(name)
    is_elsewhere = project and project.folder.resolve() != sources.home.resolve()
    if not (own or configured):
        raise EbblineError(f"{path}: no database is known. Name a config that has it as a source, with --config.")
    return list(dict.fromkeys([*own, *configured] if is_elsewhere else [*configured, *own]))


def _address(url: str, home: Path) -> str:
    return str((home / url.removeprefix("duckdb:///")).resolve()) if url.startswith("duckdb:///") else url


def plan_models(base: Target, head: Target) -> ModelPlan:
    built = {key for key, node in head.manifest.tables.items() if node.resource_type != "source"}
    changed = {key for key in built if key not in base.manifest.tables or _has_changed(base, head, key)}
    affected = changed.union(*map(head.lineage.descendants, changed))
    removed = [key for key, node in base.manifest.tables.items() if node.resource_type != "source" and key not in built]
    unsure = [key for key in sorted(built - affected) if _may_hide_a_variable(base, head, key)]
    return ModelPlan([key for key in head.lineage.order() if key in affected], changed, removed, unsure)


def _may_hide_a_variable(base: Target, head: Target, key: str) -> bool:
    nodes = [target.manifest.relations[key] for target in (base, head)]
    source = (nodes[1].raw_code or "") + head.manifest.macros_of(key)
    return "var(" in source and not all(node.compiled_code for node in nodes)


def _inputs(target: Target, key: str) -> set[object]:
    """Return a model's parents. A source is its table, in whichever database the target has it."""
    nodes = {parent: target.manifest.relations[parent] for parent in target.lineage.parents[key]}
    return {(it.schema_name, it.table) if it.resource_type == "source" else parent for parent, it in nodes.items()}


def _has_changed(base: Target, head: Target, key: str) -> bool:
    before, after = base.manifest.relations[key], head.manifest.relations[key]
    if before.build_settings != after.build_settings or _inputs(base, key) != _inputs(head, key):
        return True
    old, new = base.statement(key), head.statement(key)
    if not (old and new):  # A seed has only its file.
        return before.checksum != after.checksum
    compiled = new.compiled
    for theirs, ours in _renamings(base, head, key):
        compiled = compiled.replace(theirs, ours)
    return not is_same(old, new._replace(compiled=compiled))


def _renamings(base: Target, head: Target, key: str) -> Iterator[tuple[str, str]]:
    """Yield each relation that a model names, in the head and in the base. Another target is no change."""
    for each in (key, *head.lineage.parents[key]):
        if each in base.manifest.tables:
            yield head.relation(each), base.relation(each)
