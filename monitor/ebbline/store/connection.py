"""Opens the store, and its transactions."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from ebbline.common import secrets
from ebbline.common.errors import EbblineError, StoreUnavailable
from ebbline.common.permissions import make_private
from ebbline.sources.engines.registry import engine_for
from ebbline.sources.engines.server import Server
from ebbline.store.locks import EVERYTHING, WAIT_SECONDS, Lock, end_stalled_writers, take
from ebbline.store.table import Db

REVISION = "0003"
SQLITE_WAIT = 120


def embedded_url(home: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(home / ".ebbline" / "store.db"))


def _reader_of(url: str) -> type[Server]:
    return cast(type[Server], engine_for(url)) if url.startswith("postgres") else Server


def store_url(home: Path, given: str | None = None) -> sa.URL:
    if not (url := given or os.environ.get("EBBLINE_DATABASE_URL")):
        return embedded_url(home)
    try:
        parsed = _reader_of(url).address(url)
    except (sa.exc.ArgumentError, ValueError):
        raise EbblineError(
            "the store's URL cannot be read; write one such as postgresql://user@host/ebbline, "
            "with any @ in a password as %40"
        ) from None
    if parsed.password:
        secrets.remember(url)
    if parsed.get_backend_name() not in ("sqlite", "postgresql") or not parsed.database:
        raise EbblineError("the store must be a SQLite file or a PostgreSQL database")
    return parsed


def has_store(home: Path) -> bool:
    return bool(os.environ.get("EBBLINE_DATABASE_URL")) or Path(embedded_url(home).database or "").exists()


class Store:
    def __init__(self, url: sa.URL, lease: timedelta = timedelta(seconds=60)) -> None:
        self.url, self.lease, self._next_look = url, lease, 0.0
        self.embedded = url.get_backend_name() == "sqlite"
        options: dict[str, object] = {
            "json_serializer": partial(json.dumps, allow_nan=False, separators=(",", ":")),
            "max_overflow": 40,
        }
        if self.embedded:
            try:
                make_private(Path(url.database or ""))
            except OSError as error:
                raise StoreUnavailable(f"the store {url.database} cannot be created: {error.strerror}") from None
            options["connect_args"] = {"timeout": SQLITE_WAIT, "isolation_level": None}
        else:
            options |= {"pool_pre_ping": True, "connect_args": _reader_of(url.drivername).connect_options(url)}
        self.engine = sa.create_engine(url, hide_parameters=True, **options)
        if self.embedded:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def ready(self) -> "Store":
        """The embedded store upgrades itself. Others may be sharing a server's, so that is left to a person."""
        if (found := self.revision()) != REVISION:
            from ebbline.store.upgrade import refuse_newer

            refuse_newer(found)
            if found and not self.embedded:
                raise EbblineError(f"the store is at revision {found}, behind {REVISION}. Run `ebbline db upgrade`.")
            if not self.embedded:
                raise EbblineError("the store has no tables yet. Run `ebbline db upgrade`.")
            self.upgrade()
        return self

    def upgrade(self) -> None:
        from ebbline.store.upgrade import migrate, refuse_newer

        refuse_newer(self.revision())
        with self.write(EVERYTHING) as db:
            migrate(db)

    def revision(self) -> str | None:
        with self.read() as db:
            if not db.dialect.has_table(db, "alembic_version"):
                return None
            return db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    @contextmanager
    def read(self) -> Iterator[Db]:
        try:
            with self.engine.connect() as db:
                yield db
        except sa.exc.DBAPIError as error:
            lost = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError) or error.connection_invalidated
            if not lost and type(error) is not sa.exc.DatabaseError:
                raise
            cause = " ".join(str(error.orig).split())
            where = self.url.database if self.embedded else f"{self.url.database} on {self.url.host or 'this machine'}"
            raise StoreUnavailable(secrets.scrub(f"the store {where} cannot be used: {cause}")) from None

    @contextmanager
    def write(self, *locks: Lock) -> Iterator[Db]:
        """One short transaction, so that no two holders of a lock decide from the same facts."""
        with self.read() as db:
            db.info["lease"] = self.lease
            if self.embedded:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            elif time.monotonic() > self._next_look:
                self._next_look = time.monotonic() + WAIT_SECONDS
                end_stalled_writers(db)
            take(db, *locks)
            yield db
            db.commit()

    def erase_deleted(self) -> None:
        """What was overwritten lingers in SQLite's free pages and its log. PostgreSQL vacuums by itself."""
        if self.embedded:
            with self.read() as db:
                db.exec_driver_sql("VACUUM")
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    for attempts_left in range(100, -1, -1):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:  # this one statement does not wait for a lock by itself
            if not attempts_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
