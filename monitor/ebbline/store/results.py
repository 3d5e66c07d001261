"""Adds results, and finds them by check, period and slice."""

from collections.abc import Collection
from operator import attrgetter

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.records import StoredResult
from ebbline.store.table import Db

_IDENTITY = ("snapshot_id", "rule_version_id", "consumer", "slice")
_CONTENT = ("state", "severity", "message")
_COMPARED = sa.select(*t.results.c["id", *_IDENTITY, *_CONTENT])


def add_changed(db: Db, results: list[StoredResult]) -> list[StoredResult]:
    """Store results, and return them with their ids. One that repeats the last on its snapshot reuses that row."""
    rows = t.results.cells(db, _COMPARED, snapshot_id={result.snapshot_id for result in results})
    latest = {row[1 : 1 + len(_IDENTITY)]: row for row in rows}
    ids_by_content = {row[1:]: row[0] for row in latest.values()}
    known_ids = list(map(ids_by_content.get, map(attrgetter(*_IDENTITY, *_CONTENT), results)))
    changed = [result for result, known_id in zip(results, known_ids, strict=True) if not known_id]
    new_ids = iter(t.results.add_all(db, changed))
    return [result._replace(id=known_id or next(new_ids)) for result, known_id in zip(results, known_ids, strict=True)]


def newest_results(db: Db, **filters: object) -> list[StoredResult]:
    """Return each check's newest result, with the time at which it was last confirmed as its `evaluated_at`."""
    newest = t.newest_results
    query = t.results.view.add_columns(newest.c.evaluated_at).join(newest.sql, newest.c.result_id == t.results.c.id)
    rows = db.execute(query.where(*newest.where(**filters)))
    return [StoredResult(*row[:-1])._replace(evaluated_at=row[-1]) for row in rows]


def forget_other_checks(db: Db, dataset: str, checks: Collection[str], consumers: Collection[str]) -> None:
    """Stop listing a newest result for the checks and consumers that the dataset no longer has."""
    c = t.newest_results.c
    t.newest_results.delete(db, c.check.not_in(checks) | c.consumer.not_in(consumers), dataset=dataset)
