"""Any database that SQLAlchemy reaches, read in one read-only transaction with a time limit."""

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlglot import exp

from monitor.databases import connect_options, with_driver
from monitor.deadlines import Overdue, T, within
from monitor.errors import SourceDown, Unmeasurable
from monitor.sources import sqlite_functions
from monitor.sources.base import WRONG_TYPE, Column, Engine, ForeignKey, Row, kind_of
from monitor.sources.dialects import Dialect

GRACE = 2.0  # seconds after `timeout`, in which the server may still say that it gave up
_TIMEOUT_WORDS = ("statement timeout", "max_statement_time", "maximum statement execution time", "interrupted")
_POSTGRES_COLUMNS = (
    "SELECT attname, CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN format_type(typbasetype, typtypmod) "
    "ELSE format_type(atttypid, atttypmod) END, NOT attnotnull "
    "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attrelid = to_regclass({table}) AND attnum > 0"
)
_MYSQL_TYPES = {0: "decimal", 246: "decimal", 4: "float", 5: "double", 7: "timestamp", 10: "date", 12: "datetime"}


@lru_cache(maxsize=64)
def _engine(address: sa.URL) -> sa.Engine:
    """Kept for what it has learned of the server and compiled. It keeps no connection."""
    return sa.create_engine(address, poolclass=sa.NullPool, connect_args=connect_options(address))


class Database(Engine):
    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        super().__init__(name, timeout)
        self.deadline = float("inf")
        try:
            address = with_driver(url)
            self.sql = Dialect(address.get_backend_name())
            if self.sql.name == "sqlite":
                file = (home / (address.database or "")).resolve()
                if not file.is_file():
                    raise FileNotFoundError(f"there is no file {file}")
                address = address.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
            self._in_time(lambda: self._connect(address))
        except (sa.exc.SQLAlchemyError, ImportError, OSError, ValueError) as error:
            raise self.failure(SourceDown.CODE, getattr(error, "orig", None) or error) from None

    def _connect(self, address: sa.URL) -> None:
        self.connection = _engine(address).connect().execution_options(no_parameters=True)
        for statement in self._session_settings():
            self.connection.exec_driver_sql(statement)

    def _in_time(self, call: Callable[[], T]) -> T:
        """The server's own limit ends a slow query. This one is for a server that has stopped answering."""
        if self.silence:
            raise self.silence
        try:
            return within(self.timeout + GRACE, call)
        except Overdue:
            self.silence = SourceDown(self.name, f"it gave no answer within the time limit of {self.timeout:g}s")
            raise self.silence from None

    def _session_settings(self) -> list[str]:
        milliseconds = max(round(self.timeout * 1000), 1)
        match self.sql.name:
            case "postgres":
                return [
                    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
                    f"SET LOCAL statement_timeout = {milliseconds}",
                    "SET LOCAL TIME ZONE 'UTC'",
                    "SET LOCAL standard_conforming_strings = on",
                ]
            case "mysql":
                mariadb = getattr(self.connection.dialect, "is_mariadb", False)
                limit = f"max_statement_time = {self.timeout}" if mariadb else f"max_execution_time = {milliseconds}"
                return [
                    f"SET SESSION time_zone = '+00:00', div_precision_increment = 20, {limit}",
                    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
                ]
            case "sqlite":
                driver: Any = self.connection.connection.driver_connection
                sqlite_functions.register(driver)
                driver.set_progress_handler(lambda: time.monotonic() > self.deadline, 10_000)
                return ["BEGIN"]
        return []

    def _execute(self, sql: str) -> tuple[list[Row], Any]:
        return self._in_time(lambda: self._query(sql))

    def _query(self, sql: str) -> tuple[list[Row], Any]:
        self.deadline = time.monotonic() + self.timeout
        try:
            # On PostgreSQL an error ends the transaction, and with it the one view that all checks share.
            with self.connection.begin_nested() if self.sql.name == "postgres" else nullcontext():
                result = self.connection.exec_driver_sql(sql)
                description = result.cursor.description
                return [tuple(row) for row in result], description
        except sa.exc.SQLAlchemyError as error:
            cause = getattr(error, "orig", None) or error
            code = "timeout" if any(word in str(cause) for word in _TIMEOUT_WORDS) else "query_failed"
            raise self.failure(SourceDown.CODE if self.connection.invalidated else code, cause) from None
        finally:
            self.deadline = float("inf")

    def _fetch(self, sql: str) -> list[Row]:
        return self._execute(sql)[0]

    def describe(self, relation: str, table: str | None) -> list[Column]:
        _, description = self._execute(f"SELECT * FROM {relation} WHERE 1 = 0")
        declared = self._declared(table) if table else {}
        columns = []
        for entry in description:
            name = entry[0]
            native, nullable = declared.get(name, ("", None))
            native = native or self._result_type(relation, entry)
            zoned = native.lower().endswith(("with time zone", "timestamptz"))
            zoned |= self.sql.name == "mysql" and native.lower().startswith("timestamp")
            kind = kind_of(native)
            columns.append(Column(name, native, kind, nullable, zoned, self._flaw(name, kind)))
        return columns

    def _declared(self, table: str) -> dict[str, tuple[str, bool]]:
        if self.sql.name == "postgres":  # one query, where SQLAlchemy's inspector makes several
            listed = self._fetch(_POSTGRES_COLUMNS.format(table=self.sql.literal(table)))
            return {name: (native, nullable) for name, native, nullable in listed}
        parsed = exp.to_table(table, dialect=self.sql.name)
        with warnings.catch_warnings(action="ignore"), suppress(sa.exc.NoSuchTableError):
            columns = self._in_time(lambda: sa.inspect(self.connection).get_columns(parsed.name, parsed.db or None))
            return {
                c["name"]: (
                    "" if c["type"]._isnull else c["type"].compile(self.connection.dialect).split(" COLLATE")[0],
                    c["nullable"],
                )
                for c in columns
            }
        return {}

    def _result_type(self, relation: str, entry: Any) -> str:
        """The type of a query's column, which no catalogue holds."""
        if self.sql.name == "postgres":
            return str(self._fetch(f"SELECT format_type({int(entry[1])}, NULL)")[0][0])
        if self.sql.name == "mysql":
            return _MYSQL_TYPES.get(entry[1], "integer" if entry[1] in (1, 2, 3, 8, 9) else "text")
        name = self.sql.quote(entry[0])
        sample = self.peek(f"SELECT {name} FROM {relation} WHERE {name} IS NOT NULL")
        found = type(sample[0][0]).__name__ if sample else "str"
        return {"int": "integer", "str": "text", "Decimal": "decimal"}.get(found, found)

    def _flaw(self, name: str, kind: str) -> str | None:
        if self.sql.name == "sqlite" and kind in ("integer", "number"):  # it stores any value in any column
            return f"CASE WHEN TYPEOF({self.sql.quote(name)}) IN ('text', 'blob') THEN {WRONG_TYPE} ELSE 0 END"
        return None

    def tables(self, schema: str | None) -> list[str]:
        return sorted(self._in_time(lambda: sa.inspect(self.connection).get_table_names(schema)))

    def views(self, schema: str | None) -> list[str]:
        return sorted(self._in_time(lambda: sa.inspect(self.connection).get_view_names(schema)))

    def foreign_keys(self, table: str, schema: str | None) -> list[ForeignKey]:
        with suppress(sa.exc.NoSuchTableError):
            return [
                ForeignKey(key["constrained_columns"][0], key["referred_table"], key["referred_columns"][0])
                for key in self._in_time(lambda: sa.inspect(self.connection).get_foreign_keys(table, schema))
                if len(key["referred_columns"]) == 1 and key["referred_schema"] in (None, schema)
            ]
        return []

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError, Unmeasurable):
            self._in_time(self.connection.close)
