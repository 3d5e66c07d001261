"""Which dataset feeds which: from `upstream`, a dbt manifest and OpenLineage events."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from monitor.errors import EbblineError
from monitor.settings.layout import Layout
from monitor.settings.values import Model, Text
from router.lineage import Lineage, reachable

DBT_RELATIONS = ("model", "seed", "snapshot", "source")


Datasets = Mapping[str, Layout]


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


def read_lineage(files: LineageFiles, home: Path, datasets: Datasets, owners: Collection[str]) -> Graph:
    graph = Graph({name: set(dataset.upstream) for name, dataset in datasets.items()})
    for kind, file in (("dbt", files.dbt), ("openlineage", files.openlineage)):
        if not file:
            continue
        path = home / file
        try:
            if kind == "dbt":
                _add_dbt(graph, datasets, owners, json.loads(path.read_bytes()))
            else:
                add_openlineage(graph, datasets, openlineage_edges(_events(path)))
        except (OSError, ValueError) as error:
            raise EbblineError(f"{path}: cannot be read: {error}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise EbblineError(f"{path}: not in the {kind} format ({error!r})") from None
    return graph


def _events(path: Path) -> list[Any]:
    text = path.read_text(encoding="utf-8-sig").strip()
    return (
        list(json.loads(text))
        if text.startswith("[")
        else [json.loads(line) for line in text.splitlines() if line.strip()]
    )


def _match(graph: Graph, datasets: Datasets, aliases: dict[str, list[str]]) -> dict[str, str]:
    """Map outside nodes to datasets, by `lineage_name`, else by the end of the table's name, else by the dataset's."""
    index: dict[str, set[str]] = defaultdict(set)
    for node, names in aliases.items():
        for name in names:
            parts = name.replace('"', "").replace("`", "").lower().split(".")
            for start in range(len(parts)):
                index[".".join(parts[start:])].add(node)
    matched: dict[str, str] = {}
    for name, dataset in datasets.items():
        wanted = [dataset.lineage_name] if dataset.lineage_name else [dataset.table, dataset.file, name]
        nodes = next((index[key] for text in wanted if text and (key := text.replace('"', "").lower()) in index), set())
        if len(nodes) > 1:
            could_be = " or ".join(sorted(nodes))
            graph.warnings.append(
                f"The dataset {name!r} could be {could_be}, so it has no lineage. Set its `lineage_name`."
            )
        else:
            matched |= dict.fromkeys(nodes, name)
    return matched


def _watched_above(node: str, parents: dict[str, set[str]], matched: dict[str, str]) -> set[str]:
    """The nearest watched datasets above a node, walking through those that nobody watches."""
    above = reachable(node, lambda other: () if other != node and other in matched else parents.get(other, ()))
    return {matched[other] for other in above if other in matched and other != node}


def _add_dbt(graph: Graph, datasets: Datasets, owners: Collection[str], manifest: dict[str, Any]) -> None:
    nodes = {**manifest["nodes"], **(manifest.get("sources") or {})}
    nodes = {key: node for key, node in nodes.items() if node.get("resource_type", "source") in DBT_RELATIONS}
    exposures = manifest.get("exposures") or {}
    listed = manifest.get("parent_map") or {}
    parents = {
        key: set(listed.get(key) or (node.get("depends_on") or {}).get("nodes") or ())
        for key, node in (nodes | exposures).items()
    }
    matched = _match(graph, datasets, {key: [key, node.get("relation_name") or key] for key, node in nodes.items()})
    for key, name in matched.items():
        graph.parents[name] |= _watched_above(key, parents, matched)
        settings = nodes[key].get("config") or {}
        meta = (settings.get("meta") or {}) | (nodes[key].get("meta") or {})
        for owner in (meta.get("owner"), nodes[key].get("group") or settings.get("group")):
            if isinstance(owner, str) and owner in owners:
                graph.owners.setdefault(name, owner)
    for key, exposure in exposures.items():
        for name in _watched_above(key, parents, matched):
            graph.exposures[name].add(exposure.get("name") or key)


def openlineage_edges(events: Iterable[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Pairs of (input, output). A run's events add up, so inputs and outputs meet through a node for the job."""
    for event in events:
        if "job" in event:
            job = f"job:{event['job']['namespace']}/{event['job']['name']}"
            yield from ((f"{item['namespace']} {item['name']}", job) for item in event.get("inputs") or ())
            yield from ((job, f"{item['namespace']} {item['name']}") for item in event.get("outputs") or ())


def add_openlineage(graph: Graph, datasets: Datasets, edges: Iterable[tuple[str, str]]) -> None:
    parents: dict[str, set[str]] = defaultdict(set)
    for above, below in edges:
        parents[below].add(above)
    tables = {node for node in set(parents).union(*parents.values()) if not node.startswith("job:")}
    matched = _match(graph, datasets, {node: [node, node.partition(" ")[2]] for node in tables})
    for node, name in matched.items():
        graph.parents[name] |= _watched_above(node, parents, matched)
        graph.jobs[name] = graph.jobs.get(name, set()) | parents.get(node, set())
