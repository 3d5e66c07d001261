"""Finds the columns whose values are all keys of another table. Names or shared texts suggest them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ebbline.checks.comparison_check import has_same_rows
from ebbline.common import words
from ebbline.common.words import name_key
from ebbline.config.discovered import Keys
from ebbline.config.discovery.relations.history import ProvenHistory, Trial
from ebbline.config.discovery.relations.proposals import ProposedRelation, revisited_for
from ebbline.config.discovery.relations.tables import SummarizedTables

BARE_KEYS = ("id", "key", "uuid", "code", "name", "no", "nr", "num", "number")  # They mean nothing outside their table.
PREFIX = re.compile(r"^(raw|src|source|stg|staging|base|dim|fct|fact)_")
MOST_PARENTS = 2  # that are tried for a column
LEAST_SHARED_TEXTS = 3


class Link(NamedTuple):
    column: str
    parent: str
    key: str


def find_links(tables: SummarizedTables) -> dict[str, list[Link]]:
    """Return each table's possible references, the likeliest parent of each column first."""
    by_name, by_hash = defaultdict(set), defaultdict(set)
    for name, summary in tables.summaries.items():
        for spelling in _referring_names(name, summary.key) if summary.key else ():
            by_name[spelling].add(name)
        for each in summary.key_hashes:
            by_hash[each].add(name)

    links = defaultdict[str, list[Link]](list)
    for name, summary in tables.summaries.items():
        for column, hashes in summary.labels.items():
            parts = name_key(column).split("_")
            parents = set().union(*(by_name.get("_".join(parts[start:]), ()) for start in range(len(parts))))
            if len(hashes) >= LEAST_SHARED_TEXTS:
                parents |= set.intersection(*(by_hash.get(each, set()) for each in hashes))
            likeliest = sorted((p for p in parents if _may_refer(tables, name, column, p)), key=tables.rank.__getitem__)
            links[name] += [Link(column, p, str(tables.summaries[p].key)) for p in likeliest[:MOST_PARENTS]]
    return links


def _referring_names(table: str, key: str) -> Iterator[str]:
    """Yield the names that a column may have, or end in, if it refers to this key."""
    key = name_key(key)
    if key not in BARE_KEYS:
        yield key
        return
    for stem in {PREFIX.sub("", table), table.rpartition("_")[2]}:
        singulars = {stem, stem.removesuffix("s"), stem.removesuffix("es"), re.sub("ies$", "y", stem)}
        yield from (f"{singular}{joint}{key}" for singular in singulars for joint in ("_", ""))


def _may_refer(tables: SummarizedTables, name: str, column: str, parent: str) -> bool:
    ours, theirs = tables.summaries[name], tables.summaries[parent]
    datasets = tables.config.datasets
    if parent == name or name in tables.ancestors[parent] or datasets[name].source != datasets[parent].source:
        return False
    is_own_key = column == ours.key
    if is_own_key and (tables.rank[parent] > tables.rank[name] or has_same_rows(datasets[name], datasets[parent])):
        return False
    return theirs.key in theirs.labels and (column in ours.numeric) == (theirs.key in theirs.numeric)


def propose_reference(link: Link) -> ProposedRelation:
    keys: Keys = {"type": "references", "column": link.column, "against": link.parent, "against_column": link.key}
    return ProposedRelation(f"{name_key(link.column)}_exists", "reference", link.column, keys)


def confirmed_reference(history: ProvenHistory, candidate: ProposedRelation, trial: Trial) -> ProposedRelation | None:
    """Return the reference if no settled row lacks its parent. If young ones do, it gives parents time to come."""
    dataset = history.table.dataset
    failed = [period for period, result in trial.items() if result.state == "fail"]
    passed = {period: result.reading for period, result in trial.items() if result.state == "pass"}
    if len(passed) < len(history.evidence) / 2 or not history.are_young(failed):
        return None
    if failed:
        candidate = candidate.with_keys(lateness=revisited_for(dataset))
    rows = words.count(sum(reading.denominator or 0 for reading in passed.values()), "row")
    return candidate.proven(f"It held in the {rows}{f' of {history.describe(passed)}' if dataset.time else ''}.")
