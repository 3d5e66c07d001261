"""Any database that SQLAlchemy reaches, read in one transaction with a time limit."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
import sqlglot
from sqlglot import exp

from ebbline.common.errors import SourceDown, Unmeasurable
from ebbline.common.reasons import ReasonCode
from ebbline.sources.engines.base import Engine, Row
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import PIECES, Dialect
from ebbline.sources.engines.listing import Listed

_DAY = "CAST({x} AS DATE)"
# What sqlglot can say in most dialects, in place of DuckDB's own functions.
_PORTABLE = {
    "micros": f"(CAST(DATE_DIFF('day', CAST('1970-01-01' AS DATE), {_DAY}) AS BIGINT) * 86400 "
    f"+ DATE_DIFF('second', CAST({_DAY} AS TIMESTAMP), CAST({{x}} AS TIMESTAMP))) * 1000000",
    "divide": "CAST((({x}) - ({x}) % {y}) / {y} AS BIGINT)",
    "timestamp": "CAST({x} AS TIMESTAMP)",
    "matches": "REGEXP_MATCHES({x}, '^(' || {y} || ')$')",
    "shared": "",
    "member": "",
}
_AS_WRITTEN = {"json_key": "", "times": PIECES["times"], "finite": "", "hash": ""}
_SQLGLOT_NAMES = {"mssql": "tsql", "awsathena": "athena"}


class Described(NamedTuple):
    """A result's column, as the driver gives it."""

    name: str
    code: Any


@lru_cache(maxsize=64)
def _engine(address: sa.URL, kind: "type[Server]") -> sa.Engine:
    """Kept for what it has learned of the server and compiled. It keeps no connection."""
    return sa.create_engine(address, poolclass=sa.NullPool, connect_args=kind.connect_options(address))


@cache
def _translated(backend: str) -> Dialect:
    """The SQL of an engine that has no file of its own."""
    name = name if sqlglot.Dialect.get(name := _SQLGLOT_NAMES.get(backend, backend)) else ""
    own = {piece: sql for piece, sql in (PIECES | _PORTABLE).items() if sql and piece not in _AS_WRITTEN}
    marked = {piece: sql.format(x="arg_x", y="arg_y") for piece, sql in own.items()}
    written = {piece: sqlglot.transpile(sql, read="duckdb", write=name)[0] for piece, sql in marked.items()}
    pieces = {piece: sql.replace("arg_x", "{x}").replace("arg_y", "{y}") for piece, sql in written.items()}
    return Dialect(name, pieces | _AS_WRITTEN)


class Server(Engine):
    driver: ClassVar[str] = ""  # for a URL that names none
    driver_options: ClassVar[Mapping[str, int | str]] = {}  # the driver's own, and its name for us

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        super().__init__(name, timeout, url, home)
        try:
            address = self._locate(self.address(url), home)
            if not self.driver:
                self.sql = _translated(address.get_backend_name())
            self._in_time(lambda: self._connect(address))
        except (sa.exc.NoSuchModuleError, ImportError) as error:
            lacking = f"SQLAlchemy has no driver for {url.partition(':')[0]} ({error}); install one"
            raise SourceDown(name, lacking) from None
        except (sa.exc.SQLAlchemyError, OSError, ValueError) as error:
            raise self.failure("source_unreachable", getattr(error, "orig", None) or error) from None

    @classmethod
    def address(cls, url: str) -> sa.URL:
        try:
            parsed = sa.make_url(url)
        except ValueError:  # its own message would quote what stands in the port's place
            raise ValueError("the URL's port is not a number; write it as user:password@host:port/database") from None
        if "@" in (parsed.host or ""):  # the rest of the password would be looked up, and shown, as the host
            raise ValueError("the URL has two @ signs; write the one in the password as %40")
        return parsed.set(drivername=cls.driver) if cls.driver and "+" not in parsed.drivername else parsed

    @classmethod
    def connect_options(cls, address: sa.URL) -> dict[str, int | str]:
        return {name: value for name, value in cls.driver_options.items() if name not in address.query}

    def _locate(self, address: sa.URL, home: Path) -> sa.URL:
        return address

    def _connect(self, address: sa.URL) -> None:
        self.connection = _engine(address, type(self)).connect().execution_options(no_parameters=True)
        for statement in self._session_settings():
            self.connection.exec_driver_sql(statement)

    def _session_settings(self) -> list[str]:
        return []

    def _around_query(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _is_timeout(self, error: BaseException) -> bool:
        return False

    def _query(self, sql: str) -> tuple[list[Row], list[Described]]:
        try:
            with self._around_query():
                result = self.connection.exec_driver_sql(sql)
                described = [Described(*entry[:2]) for entry in result.cursor.description]
                return [tuple(row) for row in result], described
        except sa.exc.SQLAlchemyError as error:
            cause = getattr(error, "orig", None) or error
            code: ReasonCode = "timeout" if self._is_timeout(cause) else "query_failed"
            raise self.failure("source_unreachable" if self.connection.invalidated else code, cause) from None

    def _fetch(self, sql: str) -> list[Row]:
        return self._in_time(lambda: self._query(sql))[0]

    def limited(self, query: str, rows: int) -> str:
        if self.driver:
            return super().limited(query, rows)
        return exp.maybe_parse(query, into=exp.Select, dialect=self.sql.name).limit(rows).sql(self.sql.name)

    def table_name(self, written: str) -> str:
        return super().table_name(written) if self.driver else written

    def describe(self, relation: str, table: str | None) -> list[Column]:
        _, described = self._in_time(lambda: self._query(f"SELECT * FROM {relation} WHERE 1 = 0"))
        declared, columns = self._declared(table) if table else {}, []
        for entry in described:
            native, nullable = declared.get(entry.name, ("", None))
            columns.append(self.column(entry.name, native or self._result_type(relation, entry), nullable))
        return columns

    def _declared(self, table: str) -> dict[str, tuple[str, bool]]:
        """Each column's type, and whether it allows nulls."""
        parsed, dialect = exp.to_table(table, dialect=self.sql.name), self.connection.dialect
        with warnings.catch_warnings(action="ignore"), suppress(sa.exc.NoSuchTableError):
            columns = self._in_time(lambda: sa.inspect(self.connection).get_columns(parsed.name, parsed.db or None))
            types = ("" if c["type"]._isnull else c["type"].compile(dialect).split(" COLLATE")[0] for c in columns)
            return {c["name"]: (native, c["nullable"]) for c, native in zip(columns, types, strict=True)}
        return {}

    def _result_type(self, relation: str, entry: Described) -> str:
        """The type of a query's column, which no catalogue holds."""
        name = self.sql.quote(entry.name)
        sample = self.peek(f"SELECT {name} FROM {relation} WHERE {name} IS NOT NULL")
        found = type(sample[0][0]).__name__ if sample else "str"
        return {"int": "integer", "str": "text", "Decimal": "decimal"}.get(found, found)

    def listing(self) -> list[Listed]:
        if self.driver:
            return super().listing()
        try:
            return self._in_time(self._inspected)
        except (sa.exc.SQLAlchemyError, NotImplementedError) as error:
            raise self.failure("query_failed", error) from None

    def _inspected(self) -> list[Listed]:
        inspector = sa.inspect(self.connection)
        return [
            Listed(schema, name, schema == inspector.default_schema_name, is_view)
            for schema in inspector.get_schema_names()
            for is_view, names in ((False, inspector.get_table_names), (True, inspector.get_view_names))
            for name in (names(schema) if schema.lower() != "information_schema" else ())
        ]

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError, Unmeasurable):
            self._in_time(self.connection.close)
