"""DuckDB, for its own databases and for files."""

import glob
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from ebbline.sources.engines.base import FileEngine, Relation, Row
from ebbline.sources.engines.columns import Column, ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql
from ebbline.sources.engines.versions import version_of_database

if TYPE_CHECKING:
    import polars as pl

# It reads a column faster than it keeps a copy of one, so shared rows are read anew.
_PIECES = {
    "micros": "COALESCE(EPOCH_US({x}), CASE WHEN {x} > '2000-01-01' THEN 253402300799000000 "
    "WHEN {x} IS NOT NULL THEN -62135596800000000 END)",  # EPOCH_US is null for infinity
    "times": "{x} * CAST({y} AS DECIMAL(20, 0))",  # a narrow decimal would stay in 64 bits
    "json_member": "CASE WHEN JSON_VALID({x}) THEN JSON_EXTRACT_STRING({x}, {y}) END",
    "qualify": "QUALIFY {x}",
    "bytes": "STRLEN({x})",
    "scatter": "HASH({x})",
    "shared": "WITH {x} AS NOT MATERIALIZED ({y})",
}
_JSON = "CAST(JSON_NORMALIZE(TO_JSON({x})) AS TEXT)"
_TYPES = (
    ColumnType(r".*\]|json|map\(.*", "other", text=_JSON, form="json"),
    ColumnType(r"struct\(.*", "other", text=_JSON, form="struct"),
    ColumnType("blob", "other", text="LOWER(HEX({x}))"),
    ColumnType(r"uuid|enum\(.*", "string", "CAST({x} AS TEXT)"),
)
RETRY_SECONDS = 0.2
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}

_OWN = "database_name = CURRENT_DATABASE()"
_CATALOGUE = CatalogueSql(
    tables=f"""SELECT schema_name, table_name, schema_name = 'main', FALSE, estimated_size, NULL
        FROM duckdb_tables() WHERE {_OWN}
        UNION ALL SELECT schema_name, view_name, schema_name = 'main', TRUE, NULL, sql
        FROM duckdb_views() WHERE {_OWN} AND NOT internal""",
    keys=f"""SELECT schema_name, table_name, constraint_name, LOWER(SPLIT_PART(constraint_type, ' ', 1)),
        UNNEST(constraint_column_names), schema_name, referenced_table, UNNEST(referenced_column_names)
        FROM duckdb_constraints() WHERE {_OWN} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')""",
)


class _Stream:
    """Shows DuckDB a frame's Arrow stream alone, which it reads without pyarrow."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


class Duck(FileEngine):
    sql = Dialect("duckdb", _PIECES, utc_suffix="+00", joins_not_exists=True, refuses_text_sums=True)
    catalogue = _CATALOGUE
    types = _TYPES

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        super().__init__(name, timeout, url, home)
        self.loaded = 0
        try:
            path = home / url.removeprefix("duckdb:///") if url else ":memory:"
            self.connection = self._open(path, read_only=bool(url))
            self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise self.failure("source_unreachable", error) from None

    def _open(self, path: Path | str, read_only: bool) -> duckdb.DuckDBPyConnection:
        """A loader has the file to itself while it writes."""
        deadline = time.monotonic() + self.timeout
        while True:
            self.opened_at = version_of_database(Path(path), ".wal")
            try:
                return duckdb.connect(path, read_only=read_only, config=SETTINGS)
            except duckdb.IOException as error:
                if not re.search("lock|another process", str(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(RETRY_SECONDS)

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

    def write_parquet(self, query: str, names: list[str], path: Path) -> None:
        self.fetch(f"COPY ({query}) TO {self.sql.literal(str(path))} (FORMAT parquet)")

    def read_parquet(self, files: Sequence[Path | str], shown: str) -> Relation:
        names = "[" + ", ".join(self.sql.literal(glob.escape(str(file))) for file in files) + "]"
        relation = f"read_parquet({names}, union_by_name = {len(files) > 1})"
        always = f"SELECT name FROM parquet_schema({names}) GROUP BY name HAVING BOOL_AND(repetition_type = 'REQUIRED')"
        required = {name for (name,) in self._fetch(always)}
        columns = [replace(column, nullable=column.name not in required) for column in self.describe(relation, None)]
        return Relation(relation, columns, shown)

    def attach(self, rows: object, shown: str) -> Relation:
        self.loaded += 1
        self.connection.register(name := f"ebbline_rows_{self.loaded}", rows)
        return Relation(name, self.describe(name, None), shown)

    def mount(self, filesystem: object) -> None:
        self.connection.register_filesystem(filesystem)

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
            self.column(name, native, nullable == "YES" if table else None) for name, native, nullable, *_ in described
        ]

    def version(self, table: str) -> str | None:
        name = self.sql.literal(self._name_parts(table)[0][-1].lower())
        views = self._fetch(f"SELECT 1 FROM duckdb_views() WHERE LOWER(view_name) = {name}")  # may read anything
        return None if views else self.opened_at

    def close(self) -> None:
        self.connection.close()
