"""Opens the store, and runs its writers one at a time."""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from monitor import secrets
from monitor.engines.postgres import Postgres
from monitor.engines.server import Server
from monitor.errors import EbblineError, StoreUnavailable

REVISION = "0002"
WRITE_LOCK = 0xEBB11E
SQLITE_WAIT = 120
Db = sa.Connection
Record = Any  # a row, read by attribute

_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # in JSON; PostgreSQL refuses it
_END_STALLED_WRITER = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    " WHERE locktype = 'advisory' AND granted AND objid = :lock AND datname = current_database()"
    " AND wait_event_type = 'Client' AND state_change < now() - :lease"
)


def embedded_url(home: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(home / ".ebbline" / "store.db"))


def store_url(home: Path, given: str | None = None) -> sa.URL:
    if not (url := given or os.environ.get("EBBLINE_DATABASE_URL")):
        return embedded_url(home)
    try:
        parsed = (Postgres if url.startswith("postgres") else Server).address(url)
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


class Store:
    def __init__(self, url: sa.URL, lease: timedelta = timedelta(seconds=60)) -> None:
        self.url, self.lease = url, lease
        self.embedded = url.get_backend_name() == "sqlite"
        options: dict[str, Any] = {"json_serializer": partial(json.dumps, allow_nan=False), "max_overflow": 40}
        if self.embedded:
            try:
                Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StoreUnavailable(f"the store {url.database} cannot be created: {error.strerror}") from None
            options["connect_args"] = {"timeout": SQLITE_WAIT, "isolation_level": None}
        else:
            options |= {"pool_pre_ping": True, "connect_args": Postgres.connect_options(url)}
        self.engine = sa.create_engine(url, hide_parameters=True, **options)
        if self.embedded:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def ready(self) -> "Store":
        """The embedded store upgrades itself. Others may be sharing a server's, so that is left to a person."""
        if (found := self.revision()) != REVISION:
            from monitor.store.upgrade import refuse_newer, upgrade

            refuse_newer(self, found)
            if found and not self.embedded:
                raise EbblineError(f"the store is at revision {found}, behind {REVISION}. Run `ebbline db upgrade`.")
            if not self.embedded:
                raise EbblineError("the store has no tables yet. Run `ebbline db upgrade`.")
            upgrade(self)
        return self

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
    def write(self) -> Iterator[Db]:
        """One short transaction under the store's one lock, so that no two writers decide from the same facts."""
        with self.read() as db:
            if self.embedded:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                self._lock(db)
            yield db
            db.commit()

    def _lock(self, db: Db) -> None:
        while True:
            try:
                db.exec_driver_sql(f"SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock({WRITE_LOCK})")
                return
            except sa.exc.OperationalError as error:
                if getattr(error.orig, "sqlstate", None) != "55P03":
                    raise
            # A process frozen inside its transaction would otherwise stop every alert.
            db.rollback()
            db.execute(_END_STALLED_WRITER, {"lock": WRITE_LOCK, "lease": self.lease})
            db.rollback()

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


@cache
def _statements(table: sa.Table) -> tuple[Any, Any]:
    by_id = table.update().where(table.c.id == sa.bindparam("row_id"))
    return table.insert().returning(table), by_id.returning(table)


def insert(db: Db, table: sa.Table, **values: Any) -> Record:
    return db.execute(_statements(table)[0], values).one()


def update(db: Db, table: sa.Table, row_id: int | str, **values: Any) -> Record:
    return db.execute(_statements(table)[1], values | {"row_id": row_id}).one()


def insert_all(db: Db, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return the new ids, in order. Under the write lock they rise with the rows."""
    return sorted(_insert_many(db, table, rows, replacing=False).scalars()) if rows else []


def upsert(db: Db, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        _insert_many(db, table, rows, replacing=True)


def _insert_many(db: Db, table: sa.Table, rows: Sequence[Mapping[str, Any]], replacing: bool) -> sa.CursorResult[Any]:
    statement = _insert_statement(db.dialect.name, table, tuple(rows[0]), replacing)
    if db.dialect.name == "sqlite":
        return db.execute(statement, rows)
    text = json.dumps(rows, default=datetime.isoformat, allow_nan=False)
    return db.execute(statement, {"json_rows": _NUL.sub(r"\1\\ufffd", text) if "\\u0000" in text else text})


@cache
def _insert_statement(dialect: str, table: sa.Table, columns: tuple[str, ...], replacing: bool) -> sa.Executable:
    statement: Any = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if dialect == "postgresql":  # as one JSON text, rows go in several times faster than as parameters
        rows = sa.func.json_populate_recordset(
            sa.text(f"NULL::{table.name}"), sa.cast(sa.bindparam("json_rows", type_=sa.Text), sa.JSON)
        )
        statement = statement.from_select(columns, sa.select(rows.table_valued(*columns)))
    keys = table.primary_key.columns.keys()
    if not replacing:
        statement = statement.returning(table.c.id)
    elif changes := {name: statement.excluded[name] for name in columns if name not in keys}:
        statement = statement.on_conflict_do_update(index_elements=keys, set_=changes)
    else:
        statement = statement.on_conflict_do_nothing()
    return cast(sa.Executable, statement)


def fields(row: Record, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def among(column: sa.ColumnElement[Any], ids: Iterable[int]) -> sa.ColumnElement[bool]:
    """IN for any number of ids: written into the SQL, they are free of the drivers' limits on parameters."""
    return column.in_(sa.bindparam(None, [int(each) for each in ids], expanding=True, literal_execute=True))
