"""What every engine offers: columns, and the rows of a read-only query."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from sqlglot import errors, exp

from ebbline.common.deadlines import Overdue, T, within
from ebbline.common.errors import SourceDown, Unmeasurable
from ebbline.common.personal import without_values
from ebbline.common.reasons import ReasonCode
from ebbline.common.secrets import scrub
from ebbline.sources.engines.columns import Column, ColumnType, type_of
from ebbline.sources.engines.dialect import Dialect
from ebbline.sources.engines.listing import CatalogueSql, Listed, read_catalogue

if TYPE_CHECKING:
    import polars as pl

Row = tuple[Any, ...]
GRACE = 2.0  # seconds after `timeout`, in which the server may still say that it gave up
TAG = "ebbline"  # by which its queries are known in the source's log


class Relation(NamedTuple):
    sql: str
    columns: list[Column]
    shown: str  # how a person would name the same rows in a query of their own
    inferred: bool = False  # its types were told from its values


class Cost(NamedTuple):
    sql: str
    seconds: float
    rows_fetched: int


@lru_cache(maxsize=16384)
def _name_parts(written: str, dialect: str) -> tuple[list[str], bool]:
    if re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)*", written, re.IGNORECASE):
        return written.split("."), False
    try:
        parsed = exp.to_table(written, dialect=dialect)
    except errors.SqlglotError:
        return written.split("."), False
    parts = written.split(".") if parsed.alias else [part.name for part in parsed.parts]
    return parts, any(part.args.get("quoted") for part in parsed.parts)


class Engine(ABC):
    sql: Dialect
    catalogue: ClassVar[CatalogueSql]
    types: ClassVar[Sequence[ColumnType]] = ()  # those that standard SQL's names do not cover

    def __init__(self, name: str, timeout: float, url: str, home: Path) -> None:
        """Connect, or raise `SourceDown`. A relative path in the URL starts at `home`."""
        self.name, self.timeout = name, timeout
        self.costs: list[Cost] = []
        self.rehearsing = False
        self.silence: Unmeasurable | None = None  # once it has stopped answering

    def fetch(self, sql: str, most: int | None = None) -> list[Row]:
        """Run a query. With `most`, stop reading one row past that many."""
        started = time.perf_counter()
        most = -1 if self.rehearsing else most  # the engine checks the query, and reads nothing
        rows = self._without_cells(sql if most is None else self.limited(sql, most + 1))
        self.costs.append(Cost(sql, time.perf_counter() - started, len(rows)))
        return rows

    def peek(self, sql: str) -> list[Row]:
        """The first row of a query on the table's make-up, which does not count as a scan."""
        return self._without_cells(self.limited(sql, 1))

    def _without_cells(self, sql: str) -> list[Row]:
        """Run a query that reads rows. Its error may quote one of their cells, which must not leave the source."""
        try:
            return self._fetch(sql)
        except Unmeasurable as error:
            if error.code == "query_failed":
                error.args = (without_values(str(error), sql),)
            raise

    def _in_time(self, call: Callable[[], T]) -> T:
        """The server's own limit ends a slow query. This one is for a server that has stopped answering."""
        if self.silence:
            raise self.silence
        try:
            return within(self.timeout + GRACE, call)
        except Overdue:
            self.silence = SourceDown(self.name, f"it gave no answer within the time limit of {self.timeout:g}s")
            raise self.silence from None

    def column(self, name: str, native: str, nullable: bool | None = None, stored: str | None = None) -> Column:
        own = type_of(native, self.types)
        return Column(name, native, own.kind, stored or self.sql.quote(name), own, nullable)

    def can_sample(self, table: str) -> bool:
        return self.sql.has("sample")

    def limited(self, query: str, rows: int) -> str:
        return f"{query} LIMIT {rows}"

    def table_name(self, written: str) -> str:
        """Quote each part, so that a name may hold a space or be a reserved word."""
        return ".".join(map(self.sql.quote, self._name_parts(written)[0]))

    def written(self, part: str) -> str:
        """A name from the catalogue, as a config would have it."""
        return part if re.fullmatch(r"[a-z_][a-z0-9_]*", part) else self.sql.quote(part)

    def _name_parts(self, written: str) -> tuple[list[str], bool]:
        """The parts of a table's name, and whether the user quoted any."""
        return _name_parts(written, self.sql.name)

    def write_parquet(self, query: str, names: list[str], path: Path) -> None:
        import polars as pl

        pl.DataFrame(self.fetch(query), names, orient="row", strict=False, infer_schema_length=None).write_parquet(path)

    @staticmethod
    def holds_password(url: str) -> bool:
        return bool(re.search(r"(?i)://[^/@]*:[^/@]*@|[?&;][^=&;]*(pass|pwd|token|secret|key)[^=&;]*=", url))

    def failure(self, code: ReasonCode, error: BaseException) -> Unmeasurable:
        cause = scrub(" ".join(str(error).strip().split("\n\n")[0].split("\nLINE ")[0].split()))[:400].rstrip(".")
        if code == "timeout":
            return Unmeasurable(code, f"The query ran past the time limit of {self.timeout:g}s.")
        if code == "source_unreachable":
            return SourceDown(self.name, cause)
        return Unmeasurable(code, f"The query failed: {cause}.")

    @abstractmethod
    def _fetch(self, sql: str) -> list[Row]: ...

    @abstractmethod
    def describe(self, relation: str, table: str | None) -> list[Column]:
        """The columns of a relation; `table` is its name where it is stored under one."""

    def listing(self) -> list[Listed]:
        """The tables and views of every schema but the engine's own."""
        return read_catalogue(self._fetch, self.catalogue, self.sql.name)

    def version(self, table: str) -> str | None:
        """What stays the same only while a table's columns and rows do. None where the metadata proves nothing."""
        return None

    def start_over(self) -> bool:
        """End its view of the source, and say whether it can serve another dataset."""
        return False

    @abstractmethod
    def close(self) -> None: ...


class FileEngine(Engine):
    """One that also reads files."""

    @abstractmethod
    def load(self, frame: "pl.DataFrame") -> str:
        """Return the relation that now holds the frame."""

    @abstractmethod
    def read_parquet(self, files: Sequence[Path | str], shown: str) -> Relation: ...

    @abstractmethod
    def attach(self, rows: object, shown: str) -> Relation:
        """Read an Arrow dataset or a lazy frame in place."""

    @abstractmethod
    def mount(self, filesystem: object) -> None:
        """Let paths of an fsspec filesystem be read."""
