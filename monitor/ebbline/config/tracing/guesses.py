"""Guesses which tables lie upstream of one that has no lineage, from the relations that were learned."""

import re
from collections import defaultdict
from collections.abc import Collection

from ebbline.config.model import Config
from ebbline_router.lineage import Lineage, reachable

STAGES = (re.compile(r"(raw|src|source|landing|bronze)_"), re.compile(r"(stg|staging|base|silver)_"))


def stage_of(name: str) -> int:
    """Return 0 for a name like that of a raw table, 1 for one like a staging table's, and otherwise 2."""
    return next((place for place, prefix in enumerate(STAGES) if prefix.match(name)), len(STAGES))


def guess_parents(config: Config, lineage: Lineage, names: Collection[str]) -> dict[str, list[str]]:
    """Return, for each of these that may be built from others, the related tables before it, the furthest first."""
    neighbours, checked_against = defaultdict(set), defaultdict(set)
    referenced = set()
    for name, draft in config.expansion.drafts.items():
        against = {str(r.definition["against"]): r.kind for r in draft.relations.values() if "against" in r.definition}
        checked_against[name] = {*against, *lineage.parents.get(name, ())}
        referenced |= {other for other, kind in against.items() if kind == "reference"}
        for other in checked_against[name]:
            neighbours[name].add(other)
            neighbours[other].add(name)

    def order(name: str) -> tuple[int, bool, int, int]:
        found = config.expansion.drafts[name].found
        depth = len(reachable(name, checked_against.__getitem__))
        return stage_of(name), bool(depth) or name not in referenced, depth, -((found and found.rows) or 0)

    guesses = {}
    for name in names:
        found = config.expansion.drafts[name].found if name in config.datasets else None
        if found and stage_of(name) and not (lineage.parents.get(name) or found.declared):
            related = set(reachable(name, neighbours.__getitem__)).difference(lineage.descendants(name))
            guesses[name] = sorted((other for other in sorted(related) if order(other) < order(name)), key=order)
    return guesses
