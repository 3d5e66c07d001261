"""What every engine offers: columns, and the rows of a read-only query."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from os.path import commonpath
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sqlglot import errors, exp

from ebbline.common.errors import ReasonCode, SourceDown, Unmeasurable
from ebbline.common.personal import without_values
from ebbline.common.secrets import scrub
from ebbline.sources.engines.columns import Column, ColumnType, type_of
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueEntry, CatalogueSql

Row = tuple[Any, ...]


class FileLayout(NamedTuple):
    """The columns of one of a pattern's files."""

    file: str
    types: dict[str, str]  # by column. A text file states none.
    optional: Sequence[str] = ()


def short_names(files: Sequence[Path | str]) -> list[str]:
    """Name files by the ends of their paths, from the folder in which they differ."""
    paths = [Path(file) for file in files]
    shared = commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


class Relation(NamedTuple):
    """Rows that a query can select from."""

    sql: str
    columns: list[Column]
    shown: str  # how a person would name the same rows in a query of their own
    inferred: bool = False  # Its types were inferred from its values.
    layouts: Sequence[FileLayout] = ()  # of its files, by name. Of neighbours that are alike, one may stand for all.


class QueryCost(NamedTuple):
    sql: str
    seconds: float
    rows_fetched: int
    bytes_scanned: int | None = None


class Engine(ABC):
    """One connection to a source."""

    sql: Dialect
    catalogue: ClassVar[CatalogueSql]
    types: ClassVar[tuple[ColumnType, ...]] = ()  # those that standard SQL's names do not cover
    cells_a_run: ClassVar[int] = 20_000_000  # of old periods, that one run may hash
    keeps_results: ClassVar[bool] = False  # It has temporary tables, though it is opened read-only.
    spans_databases: ClassVar[bool] = False  # One connection reads every database that its account may.

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        """Connect, or raise `SourceDown`. A relative path in the URL starts at `home`."""
        self.name = name
        self.timeout = timeout
        self.url = url
        self.home = home
        self.costs: list[QueryCost] = []
        self.bytes_scanned: int | None = None  # by all its queries, where the engine bills by that
        self.rehearsing = False  # Queries are checked, but read no rows.
        self.outage: SourceDown | None = None  # set once the source has stopped answering

    def fetch(self, sql: str, most: int | None = None) -> list[Row]:
        """Run a query. With `most`, stop reading one row past that many."""
        started, scanned_before = time.perf_counter(), self.bytes_scanned or 0
        most = -1 if self.rehearsing else most
        rows: list[Row] = []
        try:
            rows = self._fetch_data(sql if most is None else self.limited(sql, most + 1))
            return rows
        finally:  # A query that fails costs too.
            scanned = None if self.bytes_scanned is None else self.bytes_scanned - scanned_before
            self.costs.append(QueryCost(sql, time.perf_counter() - started, len(rows), scanned))

    def peek(self, sql: str) -> list[Row]:
        """Return a query's first row, if it has one. This counts as a scan only where it is billed as one."""
        return (
            self._fetch_data(self.limited(sql, 1))
            if self.bytes_scanned is None or self.rehearsing
            else self.fetch(sql, 0)
        )

    def _fetch_data(self, sql: str) -> list[Row]:
        """Run a query on a user's rows. Its error may quote one of their cells, which must not leave the source."""
        try:
            return self._fetch(sql)
        except Unmeasurable as error:
            if error.code == "query_failed":
                error.args = (without_values(str(error), sql),)
            raise

    def column(self, name: str, native: str, nullable: bool | None = None, stored: str | None = None) -> Column:
        column_type = type_of(native, self.types)
        return Column(name, native, column_type.kind, stored or self.sql.quote(name), column_type, nullable)

    @property
    def hashes_as(self) -> str:
        """A text that changes whenever the piece `scatter` may give other numbers for the same cells."""
        return self.sql.name

    def can_sample(self, table: str) -> bool:
        return self.sql.has("sample")

    def limited(self, query: str, rows: int) -> str:
        return f"{query} LIMIT {rows}"

    def keep(self, query: str) -> str:
        """Return a query's rows as something to select from. Unless it `keeps_results`, each use runs the query."""
        return f"({query}) AS kept"

    def bound_memory(self) -> None:  # noqa: B027  (A server sees to that itself.)
        """Have large joins spill to disk."""

    def table_name(self, written: str) -> str:
        """Quote each part of a config's table name, which may hold a space or be a reserved word."""
        return ".".join(map(self.sql.quote, self._name_parts(written)))

    def config_spelling(self, part: str) -> str:
        """Write a name from the catalogue as a config would have it."""
        return part if re.fullmatch(r"[a-z_][a-z0-9_]*", part) else self.sql.quote(part)

    def _name_parts(self, written: str) -> list[str]:
        return split_name(written, self.sql.name)[0]

    def write_parquet(self, query: str, names: list[str], path: Path) -> None:
        import polars as pl

        pl.DataFrame(self.fetch(query), names, orient="row", strict=False, infer_schema_length=None).write_parquet(path)

    @classmethod
    def own_database(cls, url: str) -> str:
        """Return the database that a name with no database means, if the URL tells and the engine's names have one."""
        return ""

    def failure(self, code: ReasonCode, error: object) -> Unmeasurable:
        """Turn a driver's error into one for the user, with its first paragraph and no secret."""
        if code == "timeout":
            return Unmeasurable(code, f"The query ran past the time limit of {self.timeout:g}s.")
        paragraph = str(error).strip().split("\n\n")[0].split("\nLINE ")[0]
        cause = scrub(" ".join(paragraph.split()))[:400].rstrip(".")
        if code == "source_unreachable":
            return SourceDown(self.name, cause)
        return Unmeasurable(code, f"The query failed: {cause}.")

    def listing(self) -> list[CatalogueEntry]:
        """List the tables and views of its own database, in every schema but the engine's own."""
        return self.catalogue.read(self._fetch, self.sql.name)

    def listing_of(self, database: str) -> list[CatalogueEntry]:
        """List those of another database, whose name is written as in a config."""
        raise Unmeasurable("not_supported", f"The source {self.name} cannot read the database {database}.")

    def version(self, table: str) -> str | None:
        """Return a text that changes whenever a table's columns or rows do, or None if the metadata proves nothing."""
        return None

    def start_over(self) -> bool:
        """End the connection's view of the source, and say whether it can serve another dataset."""
        return False

    @abstractmethod
    def _fetch(self, sql: str) -> list[Row]:
        """Run a query within the time limit, or raise `Unmeasurable`."""

    @abstractmethod
    def describe(self, relation: str, table: str | None) -> list[Column]:
        """Return the columns of a relation. `table` is its name, where it is stored under one."""

    @abstractmethod
    def close(self) -> None: ...


@lru_cache(maxsize=16384)
def split_name(written: str, dialect: str) -> tuple[list[str], bool]:
    """Return the parts of a table's name, and whether the user quoted any."""
    if re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)*", written, re.IGNORECASE):
        return written.split("."), False
    try:
        parsed = exp.to_table(written, dialect=dialect)
    except errors.SqlglotError:
        return written.split("."), False
    parts = written.split(".") if parsed.alias else [part.name for part in parsed.parts]
    return parts, any(part.args.get("quoted") for part in parsed.parts)
