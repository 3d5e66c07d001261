"""What a dbt project declares of its tables."""

from collections import defaultdict

from ebbline.common.words import fold
from ebbline.config.dbt.manifest import Manifest, Node
from ebbline.config.discovered import Keys, spelling
from ebbline_router.lineage import reachable

SAME_AS = {"unique": "unique", "not_null": "not_null", "accepted_values": "values", "relationships": "references"}


def declared_by(key: str, node: Node) -> Keys:
    keys: Keys = {"lineage_name": key}
    if node.config.event_time:
        keys["time"] = node.config.event_time
    if "ebbline" in node.all_meta:
        keys["meta"] = node.all_meta["ebbline"]
    warn, error = node.freshness.warn_after.duration, node.freshness.error_after.duration
    if (warn or error) and (column := (node.loaded_at_field or "").strip('"`')).isidentifier():
        check: Keys = {"type": "freshness", "column": column, "max_age": error or warn}
        check |= {"severity": "critical"} if error else {}
        check |= {"warn": {"max_age": warn}} if warn and error else {}
        check |= {"where": node.freshness.filter} if node.freshness.filter else {}
        keys["checks"] = {"fresh": check | {"reason": "The dbt project sets this limit."}}
    return keys


def tests_by_table(manifest: Manifest) -> dict[str, list[str]]:
    """As `standard` names what a check is about, so that no fault is told twice."""
    found = defaultdict(list)
    for key, test in manifest.tests.items():
        if (kind := SAME_AS.get(test.test_metadata.name)) and test.column_name and not test.config.where:
            found[manifest.tested_by(key) or ""].append(f"{kind} {fold(spelling(test.column_name))}")
    return {key: sorted(own) for key, own in found.items()}


def tables_above(manifest: Manifest, key: str) -> list[str]:
    """The nearest, through ephemeral models and metrics."""

    def is_table(node: str) -> bool:
        return node in manifest.relations and not manifest.relations[node].is_ephemeral

    above = reachable(key, lambda node: () if node != key and is_table(node) else manifest.above(node))
    return sorted(filter(is_table, above))
