"""Adds results, and finds each check's newest."""

from collections.abc import Collection
from operator import attrgetter

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.records import StoredResult
from ebbline.store.table import Db

_IDENTITY, _CONTENT = ("snapshot_id", "rule_version_id", "consumer", "slice"), ("state", "severity", "message")
_SAID = sa.select(*t.results.c["id", *_IDENTITY, *_CONTENT])


def add_changed(db: Db, results: list[StoredResult]) -> list[StoredResult]:
    """Return them with their ids. One that says the same as the last on its snapshot has that one's."""
    snapshots, identity, content = {r.snapshot_id for r in results}, attrgetter(*_IDENTITY), attrgetter(*_CONTENT)
    last = {row[1:5]: (row[0], row[5:]) for row in t.results.cells(db, _SAID, snapshot_id=snapshots)}
    same = [(known := last.get(identity(r))) and known[1] == content(r) and known[0] for r in results]
    new = iter(t.results.add_all(db, [result for result, number in zip(results, same, strict=True) if not number]))
    return [result._replace(id=number or next(new)) for result, number in zip(results, same, strict=True)]


def newest_results(db: Db, **wanted: object) -> list[StoredResult]:
    """Each has the time at which it was last found, in place of the first."""
    newest = t.newest_results
    listed = t.results.view.add_columns(newest.c.evaluated_at).join(newest.sql, newest.c.result_id == t.results.c.id)
    return [
        StoredResult(*row[:-1])._replace(evaluated_at=row[-1])
        for row in db.execute(listed.where(*newest.where(**wanted)))
    ]


def forget_other_checks(db: Db, dataset: str, checks: Collection[str], consumers: Collection[str]) -> None:
    own = t.newest_results.c
    t.newest_results.delete(db, own.check.not_in(checks) | own.consumer.not_in(consumers), dataset=dataset)
