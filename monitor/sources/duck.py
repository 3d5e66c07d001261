"""DuckDB, for its own databases and for files."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from monitor.errors import SourceDown
from monitor.sources.base import Column, Engine, Row, kind_of
from monitor.sources.dialects import Dialect

if TYPE_CHECKING:
    import polars as pl

SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}


class _Stream:
    """Shows DuckDB a frame's Arrow stream alone, which it reads without pyarrow."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


class Duck(Engine):
    def __init__(self, name: str, timeout: float, path: Path | None = None) -> None:
        super().__init__(name, timeout)
        self.sql = Dialect("duckdb")
        self.loaded = 0
        try:
            self.connection = duckdb.connect(path or ":memory:", read_only=path is not None, config=SETTINGS)
            self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise self.failure(SourceDown.CODE, error) from None

    def _fetch(self, sql: str) -> list[Row]:
        limit = threading.Timer(self.timeout, self.connection.interrupt)
        limit.daemon = True
        limit.start()
        try:
            result = self.connection.execute(sql)
            return result.fetchall()
        except duckdb.InterruptException as error:
            raise self.failure("timeout", error) from None
        except duckdb.Error as error:
            raise self.failure("query_failed", error) from None
        finally:
            limit.cancel()

    def frame(self, sql: str) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.connection.sql(sql))

    def load(self, frame: "pl.DataFrame") -> str:
        self.loaded += 1
        name = f"ebbline_rows_{self.loaded}"
        try:
            self.connection.register("ebbline_stream", _Stream(frame))
            self.connection.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM ebbline_stream")
            self.connection.unregister("ebbline_stream")
        except duckdb.Error as error:
            raise self.failure("unreadable_file", error) from None
        return name

    def describe(self, relation: str, table: str | None) -> list[Column]:
        described = self._fetch(f"DESCRIBE SELECT * FROM {relation}")
        return [
            Column(name, native, kind_of(native), nullable == "YES" if table else None, zoned="TIME ZONE" in native)
            for name, native, nullable, *_ in described
        ]

    def tables(self, schema: str | None) -> list[str]:
        query = (
            "SELECT table_name FROM information_schema.tables WHERE "
            f"table_schema = {self.sql.literal(schema or 'main')}"
        )
        return sorted(name for (name,) in self._fetch(query))

    def close(self) -> None:
        self.connection.close()
