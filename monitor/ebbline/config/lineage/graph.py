"""Which dataset feeds which: from `upstream`, a dbt manifest, OpenLineage events and discovered tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.dbt.tables import group_of
from ebbline.config.discovered import spelling
from ebbline.config.expansion import Expansion
from ebbline.config.lineage import openlineage
from ebbline.config.sections import LineageFiles
from ebbline_router.lineage import Lineage, reachable

DatasetSpecs = Mapping[str, DatasetSpec]
Matches = dict[str, list[str]]  # the datasets on each node of another tool's graph


@dataclass
class Graph:
    """What the lineage says of each dataset."""

    parents: dict[str, set[str]]
    exposures: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    owners: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, set[str]] = field(default_factory=dict)  # those that write it
    events: list[openlineage.RunEvent] = field(default_factory=list)  # of the file: each job's last with its SQL
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.parents)

    def exposures_of(self, names: Iterable[str]) -> list[str]:
        return sorted({exposure for name in names for exposure in self.exposures.get(name, ())})

    def with_openlineage(self, datasets: DatasetSpecs, edges: Iterable[tuple[str, str]]) -> "Graph":
        """Return a copy that also has these edges between tables and jobs."""
        graph = replace(deepcopy(self))  # `replace` drops the cached `lineage`.
        parents: dict[str, set[str]] = defaultdict(set)
        for above, below in edges:
            parents[below].add(above)
        matches = _match(datasets, openlineage.table_names(set(parents).union(*parents.values())), graph.warnings)
        for node, names in matches.items():
            # Of two tables that one job both reads and writes, neither feeds the other.
            rewriting_jobs = [job for job in parents[node] if node in parents[job]]
            only_read = {job: {table for table in parents[job] if job not in parents[table]} for job in rewriting_jobs}
            for name in names:
                graph.parents[name] |= _watched_above(node, parents | only_read, matches)
                graph.jobs[name] = graph.jobs.get(name, set()) | parents[node]
        return graph


def build_graph(files: LineageFiles, home: Path, datasets: DatasetSpecs, expansion: Expansion, explores: bool) -> Graph:
    graph = Graph({name: set(dataset.upstream) & datasets.keys() for name, dataset in datasets.items()})
    if files.dbt:
        _add_dbt(graph, datasets, expansion, Manifest.read(home / files.dbt))
    if files.openlineage:
        events = openlineage.read_events(home / files.openlineage)
        graph = graph.with_openlineage(datasets, [edge for event in events for edge in event.edges()])
        graph.events = openlineage.last_with_sql(events)
    if explores:
        _add_discovered(graph, expansion)
    return graph


def match_dbt(datasets: DatasetSpecs, manifest: Manifest, warnings: list[str]) -> Matches:
    """Return the datasets on each node. One that only names a table is never matched by a node's id."""
    on_tables = {name: dataset for name, dataset in datasets.items() if dataset.table and not dataset.lineage_name}
    others = {name: dataset for name, dataset in datasets.items() if name not in on_tables}
    by_table = _match(on_tables, manifest.table_names(), warnings)
    by_name = _match(others, manifest.node_names(), warnings)
    return {node: by_table.get(node, []) + by_name.get(node, []) for node in by_table | by_name}


def _add_dbt(graph: Graph, datasets: DatasetSpecs, expansion: Expansion, manifest: Manifest) -> None:
    matches = match_dbt(datasets, manifest, graph.warnings)
    for node, names in matches.items():
        for name in names:
            graph.parents[name] |= _watched_above(node, manifest.parents, matches)
            relation = manifest.relations[node]
            if owner := expansion.known_owner(relation.owners, manifest.group_of(relation)):
                graph.owners.setdefault(name, owner)
    for node, exposure in manifest.exposures.items():
        for name in _watched_above(node, manifest.parents, matches):
            graph.exposures[name].add(exposure)


def _add_discovered(graph: Graph, expansion: Expansion) -> None:
    """Add what each view or model reads, except where that would close a cycle."""
    tables = {name: draft.found for name, draft in expansion.drafts.items() if draft.found}
    reads: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by source and place
    matches: dict[str, Matches] = defaultdict(dict)
    for table in expansion.discovered.tables:
        reads[table.source][table.place] = table.reads
    for name, table in tables.items():
        matches[table.source].setdefault(table.place, []).append(name)
    for name, table in tables.items():
        for parent in sorted(_watched_above(table.place, reads[table.source], matches[table.source]) - {name}):
            if name not in reachable(parent, graph.parents.__getitem__):
                graph.parents[name].add(parent)
        graph.exposures[name].update(table.exposures)
        if owner := expansion.known_owner(table.owners, group_of(table)):
            graph.owners.setdefault(name, owner)


def _match(datasets: DatasetSpecs, node_names: dict[str, list[str]], warnings: list[str]) -> Matches:
    """Match datasets to nodes by the end of their `lineage_name` or table. With neither, try their file and name."""
    by_ending: dict[str, set[str]] = defaultdict(set)
    by_name: dict[str, set[str]] = defaultdict(set)
    for node, names in node_names.items():
        for name in names:
            by_name[spelling(name)].add(node)
            for ending in _endings(name):
                by_ending[ending].add(node)
    matches: Matches = {}
    for name, dataset in datasets.items():
        if table := dataset.lineage_name or dataset.table:
            candidates = [by_ending[spelling(table)], *(by_name[ending] for ending in _endings(table))]
        else:
            candidates = [by_ending[spelling(text)] for text in (dataset.file, name) if text]
        nodes = sorted(next(filter(None, candidates), ()))
        if len(nodes) > 1:
            warning = f"The dataset {name!r} could be {' or '.join(nodes)}, so it has no lineage."
            warnings.append(f"{warning} Set its `lineage_name`.")
        elif nodes:
            matches.setdefault(nodes[0], []).append(name)
    return matches


def _endings(name: str) -> list[str]:
    parts = spelling(name).split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def _watched_above(node: str, parents: Mapping[str, Iterable[str]], matches: Matches) -> set[str]:
    """Return the nearest datasets above a node, walking through the nodes that nobody watches."""
    above = reachable(node, lambda other: () if other != node and other in matches else parents.get(other, ()))
    return {name for other in above for name in matches.get(other, ())}
