"""DuckDB, for its own databases and for files."""

import glob
import re
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

import duckdb

from ebbline.common.deadlines import interrupted_after
from ebbline.common.errors import Unmeasurable
from ebbline.sources.engines.base import Engine, FileLayout, Relation, Row, short_names
from ebbline.sources.engines.columns import Column, ColumnType
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueEntry, CatalogueSql
from ebbline.sources.engines.versions import version_of_database

if TYPE_CHECKING:
    import polars as pl

_PIECES = {
    "micros": "COALESCE(EPOCH_US({x}), CASE WHEN {x} > '2000-01-01' THEN 253402300799000000 "
    "WHEN {x} IS NOT NULL THEN -62135596800000000 END)",  # EPOCH_US is null for infinity.
    "times": "{x} * CAST({y} AS DECIMAL(20, 0))",  # A narrow decimal would stay in 64 bits.
    "json_member": "CASE WHEN JSON_VALID({x}) THEN JSON_EXTRACT_STRING({x}, {y}) END",
    "uncollated": "{x} COLLATE C",
    "flag": "CAST({x} AS INTEGER)",
    "qualify": "QUALIFY {x}",
    "bytes": "STRLEN({x})",
    "scatter": "HASH({x})",
    "same": "{x} IS NOT DISTINCT FROM {y}",
    "count_whole": "BIT_COUNT(BITSTRING_AGG({x}, {y}))",
    "smallest": "MIN({x}, {y})",
    "shared": "WITH {x} AS NOT MATERIALIZED ({y})",  # Reading a column anew is faster than keeping a copy.
}
_JSON = "CAST(JSON_NORMALIZE(TO_JSON({x})) AS TEXT)"
_TYPES = (
    ColumnType(r".*\]|json|map\(.*", "other", text=_JSON, form="json"),
    ColumnType(r"struct\(.*", "other", text=_JSON, form="struct"),
    ColumnType("blob", "other", text="LOWER(HEX({x}))"),
    ColumnType(r"uuid|enum\(.*", "string", "CAST({x} AS TEXT)"),
)
RETRY_SECONDS = 0.2
BOUNDED_MEMORY = "2.5GB"
FILE_SECONDS = 3600  # the time limit of a query on files
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}

_FIELD = "name, type, converted_type, scale, precision, logical_type"
_PARQUET_FIELDS = f"""SELECT name, BOOL_AND(BOOL_AND(repetition_type = 'REQUIRED')) OVER (PARTITION BY name),
    COUNT(DISTINCT file_name) FROM parquet_schema({{files}}) GROUP BY {_FIELD}"""
_PARQUET_SCHEMAS = f"SELECT file_name, SUM(HASH({_FIELD})) FROM parquet_schema({{files}}) GROUP BY file_name"


def _catalogue(database: str) -> CatalogueSql:
    local = f"LOWER(database_name) = LOWER({database})"
    return CatalogueSql(
        tables=f"""SELECT schema_name, table_name, schema_name = 'main', FALSE, estimated_size, NULL
        FROM duckdb_tables() WHERE {local}
        UNION ALL SELECT schema_name, view_name, schema_name = 'main', TRUE, NULL, sql
        FROM duckdb_views() WHERE {local} AND NOT internal""",
        keys=f"""SELECT schema_name, table_name, constraint_name, LOWER(SPLIT_PART(constraint_type, ' ', 1)),
        UNNEST(constraint_column_names), schema_name, referenced_table, UNNEST(referenced_column_names)
        FROM duckdb_constraints() WHERE {local} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')""",
    )


def _files_in(url: str) -> tuple[str, dict[str, str]]:
    """Return a URL's file, and by name those after it, as in `duckdb:///shop.duckdb?attach.raw=raw.duckdb`."""
    path, _, options = url.removeprefix("duckdb:///").partition("?attach.")
    return path, {name.removeprefix("attach."): file for name, file in parse_qsl(options)}


class _ArrowStream:
    """A frame's Arrow stream alone, which DuckDB reads without pyarrow."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


class Duck(Engine):
    sql = Dialect("duckdb", _PIECES, utc_suffix="+00", joins_not_exists=True, refuses_text_sums=True)
    catalogue = _catalogue("CURRENT_DATABASE()")
    types = _TYPES
    keeps_results = True

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        super().__init__(name, timeout, url, home)
        self._names = (f"ebbline_rows_{number}" for number in count(1))
        try:
            self.connection = self._open()
            self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise self.failure("source_unreachable", error) from None

    @classmethod
    def own_database(cls, url: str) -> str:
        return Path(_files_in(url)[0]).stem

    def listing_of(self, database: str) -> list[CatalogueEntry]:
        (name,) = self._name_parts(database)
        if name.lower() not in map(str.lower, _files_in(self.url)[1]):
            message = f"The source {self.name} has no database {name}. Add `?attach.{name}=FILE` to its URL."
            raise Unmeasurable("not_supported", message)
        return _catalogue(self.sql.literal(name)).read(self._fetch, self.sql.name)

    def _open(self) -> duckdb.DuckDBPyConnection:
        """Open the files, and wait for a loader that has locked one while it writes."""
        path, attached = _files_in(self.url)
        files = {name: self.home / file for name, file in ({"": path} | attached).items()}
        deadline = time.monotonic() + self.timeout
        while True:
            versions = [version_of_database(file, ".wal") for file in files.values()]
            self.file_version = " ".join(map(str, versions)) if all(versions) else None
            try:
                with ExitStack() as on_failure:
                    connection = on_failure.enter_context(duckdb.connect(files[""], read_only=True, config=SETTINGS))
                    for name in attached:
                        file = self.sql.literal(str(files[name]))
                        connection.execute(f"ATTACH IF NOT EXISTS {file} AS {self.sql.quote(name)} (READ_ONLY)")
                    on_failure.pop_all()
                    return connection
            except duckdb.IOException as error:
                if not re.search("lock|another process", str(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(RETRY_SECONDS)

    def _fetch(self, sql: str) -> list[Row]:
        try:
            with interrupted_after(self.timeout, self.connection.interrupt):
                return self.connection.execute(sql).fetchall()
        except duckdb.Error as error:
            timed_out = isinstance(error, duckdb.InterruptException)
            raise self.failure("timeout" if timed_out else "query_failed", error) from None

    @property
    def hashes_as(self) -> str:
        return f"duckdb {duckdb.__version__}"

    def keep(self, query: str) -> str:
        name = next(self._names)
        self.fetch(f"CREATE TEMP TABLE {name} AS {query}")
        return name

    def bound_memory(self) -> None:
        self._fetch(f"SET memory_limit = '{BOUNDED_MEMORY}'; SET preserve_insertion_order = false")

    def write_parquet(self, query: str, names: list[str], path: Path) -> None:
        self.fetch(f"COPY ({query}) TO {self.sql.literal(str(path))} (FORMAT parquet)")

    def describe(self, relation: str, table: str | None) -> list[Column]:
        described = self._fetch(f"DESCRIBE SELECT * FROM {relation}")
        return [
            self.column(name, native, nullable == "YES" if table else None) for name, native, nullable, *_ in described
        ]

    def version(self, table: str) -> str | None:
        name = self.sql.literal(self._name_parts(table)[-1].lower())
        is_view = self._fetch(f"SELECT 1 FROM duckdb_views() WHERE LOWER(view_name) = {name}")
        return None if is_view else self.file_version  # A view may read anything.

    def close(self) -> None:
        self.connection.close()


class FileEngine(Duck):
    """A database in memory, through which files and lake tables are read."""

    file_version = None

    def __init__(self) -> None:
        super().__init__("files", FILE_SECONDS, "", Path())

    def _open(self) -> duckdb.DuckDBPyConnection:
        # DuckDB makes this folder only if it runs out of memory, and removes it. By default it is in the current one.
        spill = Path(tempfile.gettempdir(), f"ebbline-{uuid.uuid4().hex}")
        return duckdb.connect(":memory:", config=SETTINGS | {"temp_directory": str(spill)})

    def read_parquet(self, files: Sequence[Path | str], shown: str) -> Relation:
        names = self._list_of(files)
        relation = f"read_parquet({names}, union_by_name = {len(files) > 1})"
        fields = self._fetch(_PARQUET_FIELDS.format(files=names))
        required = {name for name, is_required, _ in fields if is_required}
        columns = [replace(column, nullable=column.name not in required) for column in self.describe(relation, None)]
        are_alike = all(in_files == len(files) for _, _, in_files in fields)
        return Relation(relation, columns, shown, layouts=() if are_alike else self._layouts(files, columns))

    def _list_of(self, files: Sequence[Path | str]) -> str:
        return "[" + ", ".join(self.sql.literal(glob.escape(str(file))) for file in files) + "]"

    def _layouts(self, files: Sequence[Path | str], columns: list[Column]) -> list[FileLayout]:
        """Describe each file whose schema differs from that of the file before it."""
        schemas: dict[str, int] = dict(self._fetch(_PARQUET_SCHEMAS.format(files=self._list_of(files))))
        spelt = {column.name.lower(): column.name for column in columns}
        layouts = []
        for _, alike in groupby(zip(files, short_names(files), strict=True), lambda each: schemas[str(each[0])]):
            file, title = next(alike)
            described = self.describe(f"read_parquet({self._list_of([file])})", None)
            layouts.append(FileLayout(title, {spelt.get(c.name.lower(), c.name): c.native for c in described}))
        return layouts

    def attach(self, rows: object, shown: str) -> Relation:
        """Read an Arrow dataset in place."""
        name = next(self._names)
        self.connection.register(name, rows)
        return Relation(name, self.describe(name, None), shown)

    def load(self, frame: "pl.DataFrame") -> str:
        """Copy a frame into a table, and return that table's name."""
        name = next(self._names)
        try:
            self.connection.register("ebbline_stream", _ArrowStream(frame))
            self.connection.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM ebbline_stream")
            self.connection.unregister("ebbline_stream")
        except duckdb.Error as error:
            raise self.failure("unreadable_file", error) from None
        return name
