"""Which dataset feeds which: from `upstream`, a dbt manifest and OpenLineage events."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ebbline.common.errors import EbblineError
from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.settings.values import Model, Text
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.discovered import spelling
from ebbline_router.lineage import Lineage, reachable

DatasetSpecs = Mapping[str, DatasetSpec]


class LineageFiles(Model):
    dbt: Text | None = None
    openlineage: Text | None = None


@dataclass
class Graph:
    parents: dict[str, set[str]]
    exposures: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    owners: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, set[str]] = field(default_factory=dict)  # those that write each dataset
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def lineage(self) -> Lineage:
        return Lineage(self.parents)

    def add_parents(self, name: str, parents: Iterable[str]) -> None:
        """Leave out any that would close a circle with what is known."""
        for parent in sorted(set(parents) - self.parents[name] - {name}):
            if name not in reachable(parent, self.parents.__getitem__):
                self.parents[name].add(parent)


def read_lineage(files: LineageFiles, home: Path, datasets: DatasetSpecs, owners: Collection[str]) -> Graph:
    graph = Graph({name: set(dataset.upstream) & datasets.keys() for name, dataset in datasets.items()})
    for kind, file in (("dbt", files.dbt), ("openlineage", files.openlineage)):
        if not file:
            continue
        path = home / file
        try:
            if kind == "dbt":
                _add_dbt(graph, datasets, owners, Manifest(json.loads(path.read_bytes())))
            else:
                add_openlineage(graph, datasets, openlineage_edges(_events(path)))
        except (OSError, json.JSONDecodeError, UnicodeError) as error:
            raise EbblineError(f"{path}: cannot be read: {error}") from None
        except (KeyError, TypeError, AttributeError, ValidationError) as error:
            raise EbblineError(f"{path}: not in the {kind} format ({error!r})") from None
    return graph


def _events(path: Path) -> list[Any]:
    text = path.read_text(encoding="utf-8-sig").strip()
    return (
        list(json.loads(text))
        if text.startswith("[")
        else [json.loads(line) for line in text.splitlines() if line.strip()]
    )


Matches = dict[str, list[str]]  # an outside node's datasets


def _match(graph: Graph, datasets: DatasetSpecs, aliases: dict[str, list[str]]) -> Matches:
    """By `lineage_name`, else by the end of the table's name. Only a dataset on no table goes by its own."""
    endings: dict[str, set[str]] = defaultdict(set)
    whole: dict[str, set[str]] = defaultdict(set)
    for node, names in aliases.items():
        for name in map(spelling, names):
            whole[name].add(node)
            for ending in _endings(name):
                endings[ending].add(node)
    matched: Matches = defaultdict(list)
    for name, dataset in datasets.items():
        if named := dataset.lineage_name or dataset.table:
            found = [endings[spelling(named)], *(whole[ending] for ending in _endings(spelling(named)))]
        else:
            found = [endings[spelling(text)] for text in (dataset.file, name) if text]
        if len(nodes := next(filter(None, found), set())) > 1:
            could_be = " or ".join(sorted(nodes))
            graph.warnings.append(
                f"The dataset {name!r} could be {could_be}, so it has no lineage. Set its `lineage_name`."
            )
        elif nodes:
            matched[min(nodes)].append(name)
    return dict(matched)


def _endings(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def _watched_above(node: str, parents: Mapping[str, set[str]], matched: Matches) -> set[str]:
    """The nearest watched datasets above a node, walking through those that nobody watches."""
    above = reachable(node, lambda other: () if other != node and other in matched else parents.get(other, ()))
    return {name for other in above for name in matched.get(other, ())}


def match_dbt(graph: Graph, datasets: DatasetSpecs, manifest: Manifest) -> Matches:
    aliases = {key: [node.relation_name or key] for key, node in manifest.relations.items() if not node.is_ephemeral}
    matched = _match(graph, {n: d for n, d in datasets.items() if d.table and not d.lineage_name}, aliases)
    aliases = {key: [key, node.relation_name or key] for key, node in manifest.relations.items()}
    by_name = _match(graph, {n: d for n, d in datasets.items() if d.lineage_name or not d.table}, aliases)
    return {key: matched.get(key, []) + by_name.get(key, []) for key in matched | by_name}


def _add_dbt(graph: Graph, datasets: DatasetSpecs, owners: Collection[str], manifest: Manifest) -> None:
    matched = match_dbt(graph, datasets, manifest)
    for key, names in matched.items():
        for name in names:
            graph.parents[name] |= _watched_above(key, manifest.parents, matched)
            for owner in (owner for owner in manifest.relations[key].owners if owner in owners):
                graph.owners.setdefault(name, owner)
    for key, exposure in manifest.exposures.items():
        for name in _watched_above(key, manifest.parents, matched):
            graph.exposures[name].add(exposure)


def job_of(event: dict[str, Any]) -> str:
    return f"job:{event['job']['namespace']}/{event['job']['name']}"


def openlineage_edges(events: Iterable[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Pairs of (input, output). A run's events add up, so inputs and outputs meet through a node for the job."""
    for event in events:
        if "job" in event:
            job = job_of(event)
            yield from ((f"{item['namespace']} {item['name']}", job) for item in event.get("inputs") or ())
            yield from ((job, f"{item['namespace']} {item['name']}") for item in event.get("outputs") or ())


def add_openlineage(graph: Graph, datasets: DatasetSpecs, edges: Iterable[tuple[str, str]]) -> None:
    parents: dict[str, set[str]] = defaultdict(set)
    for above, below in edges:
        parents[below].add(above)
    tables = {node for node in set(parents).union(*parents.values()) if not node.startswith("job:")}
    matched = _match(graph, datasets, {node: [node, node.partition(" ")[2]] for node in tables})
    for node, names in matched.items():
        # Of two tables that one job both reads and writes, neither feeds the other.
        own = {job: {t for t in parents[job] if job not in parents[t]} for job in parents[node] if node in parents[job]}
        for name in names:
            graph.parents[name] |= _watched_above(node, parents | own, matched)
            graph.jobs[name] = graph.jobs.get(name, set()) | parents[node]
