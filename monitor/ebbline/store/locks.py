"""The locks of a transaction on PostgreSQL. SQLite has one writer at a time, and needs none.

They are taken in the order of their numbers, or else only tried, so that no two writers wait for each other.
"""

import zlib
from collections.abc import Collection
from typing import NewType

import sqlalchemy as sa

from ebbline.store.record_table import Db, is_server
from ebbline_router.terms import SOURCE_PREFIX

Lock = NewType("Lock", int)
EVERYTHING = Lock(0xEBB11E)  # Every writer shares it, and a migration takes it alone.
SERVICE, _DATASETS, _SOURCES, ALERTS, JOBS = (Lock(rank << 32) for rank in range(1, 6))
BUCKETS = 4096  # Datasets share this many locks, since the server's table of locks is small.
WAIT_SECONDS = 2
_LOCK_TIMEOUT = "55P03"
_END_STALLED = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    f" WHERE locktype = 'advisory' AND granted AND objid = {EVERYTHING} AND datname = current_database()"
    " AND wait_event_type = 'Client' AND state_change < clock_timestamp() - :lease"
)


def dataset_lock(name: str) -> Lock:
    """Return the lock over all that is stored of a dataset, or of a source's outages."""
    return Lock((_SOURCES if name.startswith(SOURCE_PREFIX) else _DATASETS) + zlib.crc32(name.encode()) % BUCKETS)


def take(db: Db, *locks: Lock) -> None:
    """Wait for these locks. While they are busy, disconnect any writer that has stalled."""
    calls = "".join(f", pg_advisory_xact_lock({number})" for number in sorted(set(locks)))
    waiting = f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SELECT pg_advisory_xact_lock_shared({EVERYTHING}){calls}"
    while is_server(db):
        try:
            db.exec_driver_sql(f"SAVEPOINT locks; {waiting}; SET LOCAL lock_timeout = 0; RELEASE locks")
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlstate", None) != _LOCK_TIMEOUT:
                raise
        db.exec_driver_sql("ROLLBACK TO locks; RELEASE locks; SELECT pg_stat_clear_snapshot()")
        end_stalled_writers(db)


def try_lock_datasets(db: Db, names: Collection[str]) -> set[str]:
    """Lock those of these datasets that nobody is writing, and return them."""
    if not names or not is_server(db):
        return set(names)
    trying = sa.text("SELECT lock FROM unnest(CAST(:locks AS BIGINT[])) AS lock WHERE pg_try_advisory_xact_lock(lock)")
    taken = set(db.execute(trying, {"locks": list(set(map(dataset_lock, names)))}).scalars())
    return {name for name in names if dataset_lock(name) in taken}


def end_stalled_writers(db: Db) -> None:
    """Disconnect writers that have been idle in a transaction for a lease, and would hold their locks for ever."""
    db.execute(_END_STALLED, {"lease": db.info["lease"]})
