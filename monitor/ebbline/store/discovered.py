"""Keeps what discovery and dbt add to the config."""

import uuid
from collections.abc import Sequence
from datetime import datetime

from ebbline.config.discovered import DiscoveredState
from ebbline.store import tables as t
from ebbline.store.record_table import Db, R, RecordTable
from ebbline.store.timestamps import DISCOVERED, stamp


def discovered_version(db: Db) -> str | None:
    """Return a token that changes whenever the discovered state does."""
    return changed.note if (changed := t.timestamps.last(db, name=DISCOVERED)) else None


def read_discovered(db: Db) -> DiscoveredState:
    if not discovered_version(db):
        return DiscoveredState()
    inferences = {each.dataset: each for each in t.inferences.find(db)}
    tables, relations = sorted(t.found_tables.find(db)), sorted(t.relations.find(db), key=lambda each: each[:2])
    return DiscoveredState(tables, inferences, t.unlisted.find(db), t.reported.find(db), relations)


def change_discovered(db: Db, before: DiscoveredState, after: DiscoveredState, now: datetime) -> None:
    """Store the difference, under the service's lock. Rows that another process has changed meanwhile stay."""
    changed = [
        _change(db, t.found_tables, before.tables, after.tables),
        _change(db, t.inferences, list(before.inferences.values()), list(after.inferences.values())),
        _change(db, t.unlisted, before.unlisted, after.unlisted),
        _change(db, t.reported, before.reported, after.reported),
        _change(db, t.relations, before.relations, after.relations),
    ]
    if any(changed):
        stamp(db, DISCOVERED, now, uuid.uuid4().hex)


def retire_relation(db: Db, dataset: str, check: str, since: datetime | None, now: datetime) -> None:
    """Retire a check from a period on, or with None bring it back, if it is a learned relation."""
    if relation := t.relations.last(db, dataset=dataset, check=check):
        t.relations.change(db, relation, relation._replace(retired_from=since, doubted_in=None))
        stamp(db, DISCOVERED, now, uuid.uuid4().hex)


def search_relations_soon(db: Db, dataset: str) -> None:
    """Have the next run look again at the relations of a dataset, and at those of others with it."""
    others = (relation.dataset for relation in t.relations.find(db) if dataset in relation.bases)
    t.relation_schedules.delete(db, dataset={dataset, *others})


def _change(db: Db, table: RecordTable[R], before: Sequence[R], after: Sequence[R]) -> bool:
    if before == after:
        return False
    width = len(table.key)
    old, new, stored = ({row[:width]: row for row in rows} for rows in (before, after, table.find(db)))
    keys = [key for key in old | new if stored.get(key) == old.get(key) != new.get(key)]
    table.put(db, [new[key] for key in keys if key in new])
    for key in (key for key in keys if key not in new):
        table.delete(db, **dict(zip(table.key, key, strict=True)))
    return bool(keys)
