"""A database that SQLAlchemy reaches, which is read in one transaction."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlglot import exp

from ebbline.common.errors import ReasonCode, SourceDown
from ebbline.sources.engines.base import Row
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.remote import Remote, parse_url

DeclaredColumns = dict[str, tuple[str, bool]]  # each column's type, and whether it allows nulls


@lru_cache(maxsize=64)
def _sqlalchemy_engine(address: sa.URL, server: "type[Server]") -> sa.Engine:
    """Return an engine that is cached for what it has learned of the server. It keeps no connection."""
    return sa.create_engine(address, poolclass=sa.NullPool, connect_args=server.connect_options(address))


class Server(Remote):
    driver: ClassVar[str] = ""  # for a URL that names none
    driver_options: ClassVar[Mapping[str, int | str]] = {}  # defaults, which the URL can override
    query_errors: ClassVar[tuple[type[Exception], ...]] = (sa.exc.SQLAlchemyError,)
    cells_a_run = 2_000_000  # It reads row by row, on one core.
    connection: sa.Connection

    @classmethod
    def address(cls, url: str) -> sa.URL:
        parsed = parse_url(url)
        return parsed.set(drivername=cls.driver) if cls.driver and "+" not in parsed.drivername else parsed

    @classmethod
    def connect_options(cls, address: sa.URL) -> dict[str, int | str]:
        return {name: value for name, value in cls.driver_options.items() if name not in address.query}

    def _connect(self) -> None:
        try:
            engine = _sqlalchemy_engine(self._locate(), type(self))
            self.connection = engine.connect().execution_options(no_parameters=True)
        except (sa.exc.NoSuchModuleError, ImportError) as error:
            scheme = self.url.partition(":")[0]
            raise SourceDown(self.name, f"SQLAlchemy has no driver for {scheme} ({error}); install one") from None
        self._begin()

    def _locate(self) -> sa.URL:
        return self.address(self.url)

    def _begin(self) -> None:
        """Set the session's time limit, and begin its read-only transaction."""

    def start_over(self) -> bool:
        return False  # Its transaction would go on showing the old rows.

    def _execute(self, sql: str) -> tuple[list[Row], list[tuple[str, Any]]]:
        """Return a query's rows, and each column's name and type code."""
        result = self.connection.exec_driver_sql(sql)
        type_codes = [(name, code) for name, code, *_ in result.cursor.description]
        return [tuple(row) for row in result], type_codes

    def _query(self, sql: str) -> list[Row]:
        return self._execute(sql)[0]

    def _types(self, relation: str, table: str | None) -> list[tuple[str, Any]]:
        return self._execute(f"SELECT * FROM {relation} WHERE 1 = 0")[1]

    def _reason(self, error: Exception) -> ReasonCode:
        if self.connection.invalidated:
            return "source_unreachable"
        return "timeout" if self._is_timeout(self._cause(error)) else "query_failed"

    def _cause(self, error: Exception) -> Exception:
        return getattr(error, "orig", None) or error

    def _is_timeout(self, error: Exception) -> bool:
        return False

    def describe(self, relation: str, table: str | None) -> list[Column]:
        type_codes = self._guarded(lambda: self._types(relation, table))
        declared = self._declared(table) if table else {}
        columns = []
        for name, code in type_codes:
            native, nullable = declared.get(name, ("", None))
            columns.append(self.column(name, native or self._result_type(relation, name, code), nullable))
        return columns

    def _declared(self, table: str) -> DeclaredColumns:
        parsed = exp.to_table(table, dialect=self.sql.name)
        declared = {}
        with warnings.catch_warnings(action="ignore"), suppress(sa.exc.NoSuchTableError):
            columns = self._in_time(lambda: sa.inspect(self.connection).get_columns(parsed.name, parsed.db or None))
            for column in columns:
                native = "" if column["type"]._isnull else column["type"].compile(self.connection.dialect)
                declared[column["name"]] = native.split(" COLLATE")[0], column["nullable"]
        return declared

    def _result_type(self, relation: str, name: str, code: Any) -> str:
        """Return the type of a query's column, which no catalogue holds. By default its first value tells."""
        quoted = self.sql.quote(name)
        sample = self.peek(f"SELECT {quoted} FROM {relation} WHERE {quoted} IS NOT NULL")
        python_type = type(sample[0][0]).__name__ if sample else "str"
        return {"int": "integer", "str": "text", "Decimal": "decimal"}.get(python_type, python_type)
