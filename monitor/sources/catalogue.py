"""Opens a config's datasets as tables, with one connection for each source."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sqlglot import errors, exp

from monitor.config.model import Config, Dataset
from monitor.errors import Unmeasurable
from monitor.sources.base import Column, Cost, Engine, Relation
from monitor.sources.table import Table

if TYPE_CHECKING:
    from monitor.sources.duck import Duck

FILE_SECONDS = 3600


def connect(name: str, url: str, timeout: float, home: Path) -> Engine:
    if url.startswith("duckdb:"):
        from monitor.sources.duck import Duck

        return Duck(name, timeout, home / url.removeprefix("duckdb:///"))
    from monitor.sources.database import Database

    return Database(name, timeout, url, home)


def find_files(pattern: str, home: Path) -> list[Path]:
    path = home / pattern
    matches = (
        [path] if path.is_file() else [home / found for found in glob.glob(pattern, root_dir=home, recursive=True)]
    )
    if not (files := sorted(match for match in matches if match.is_file())):
        raise Unmeasurable("missing_file", f"No file matches {path}.")
    return files


class Catalogue:
    def __init__(self, config: Config, down: dict[str, Unmeasurable] | None = None) -> None:
        """`down` may be shared, so that many datasets do not each wait for a source that does not answer."""
        self.config = config
        self.engines: dict[str, Engine] = {}
        self.down = {} if down is None else down
        self.tables: dict[str, Table] = {}
        self.rehearsing = False
        self._files: Duck | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name, engine in self.engines.items():
            engine.close()
            if engine.silence:
                self.down[name] = engine.silence

    @property
    def costs(self) -> list[Cost]:
        return [cost for engine in self.engines.values() for cost in engine.costs]

    def rehearse(self) -> None:
        """From here on, queries are checked by their engines but read no rows."""
        self.rehearsing = True
        for engine in self.engines.values():
            engine.rehearsing = True

    @property
    def files(self) -> "Duck":
        if not self._files:
            from monitor.sources.duck import Duck

            self._files = self.engines[""] = Duck("files", FILE_SECONDS)
        return self._files

    def engine(self, name: str) -> Engine:
        if name in self.down:
            raise self.down[name]
        if name not in self.engines:
            source = self.config.sources[name]
            try:
                url, seconds = source.url.get_secret_value(), source.timeout.total_seconds()
                self.engines[name] = connect(name, url, seconds, self.config.home)
            except Unmeasurable as error:
                self.down[name] = error
                raise
        return self.engines[name]

    def table(self, name: str) -> Table:
        if name not in self.tables:
            self.tables[name] = self.open(name, self.config.datasets[name])
            self.tables[name].engine.rehearsing = self.rehearsing
        return self.tables[name]

    def open(self, name: str, dataset: Dataset) -> Table:
        if dataset.file:
            return Table(
                name, dataset, self.files, self._read_files(find_files(dataset.file, self.config.home), dataset)
            )
        engine = self.engine(dataset.source or "")
        relation = (
            _table_name(engine, dataset.table)
            if dataset.table
            else f"{engine.sql.embed(dataset.query or '')} AS source_rows"
        )
        columns = engine.describe(relation, relation if dataset.table else None)
        return Table(name, dataset, engine, Relation(relation, columns, relation))

    def _read_files(self, files: list[Path], dataset: Dataset) -> Relation:
        duck = self.files
        names = "[" + ", ".join(duck.sql.literal(glob.escape(str(file))) for file in files) + "]"
        shown = duck.sql.literal(str(self.config.home / (dataset.file or "")))
        if all(file.suffix.lower() in (".parquet", ".pq") for file in files):
            relation = f"read_parquet({names}, union_by_name = {len(files) > 1})"
            always = "BOOL_AND(repetition_type = 'REQUIRED')"
            ((required,),) = duck.peek(
                f"SELECT LIST(name) FROM (SELECT name FROM parquet_schema({names}) GROUP BY name HAVING {always})"
            )
            columns = [
                Column(c.name, c.native, c.kind, c.name not in (required or ()), c.zoned)
                for c in duck.describe(relation, None)
            ]
            return Relation(relation, columns, shown)
        from monitor.files.loading import load_files

        return load_files(duck, files, dataset, shown)


def _table_name(engine: Engine, table: str) -> str:
    """Quote a name that is not valid SQL as it stands, such as one with a space, and any reserved word."""
    try:
        parsed = exp.to_table(table, dialect=engine.sql.name)
        parts = [part.name for part in parsed.parts] if not parsed.alias else table.split(".")
        quoted = any(getattr(part, "quoted", False) for part in parsed.parts)
    except errors.SqlglotError:
        parts, quoted = table.split("."), False
    if (
        engine.sql.name in ("sqlite", "duckdb", "mysql")
        or quoted
        or not all(map(str.isidentifier, parts))
        or table.islower()
    ):
        tested = engine.sql.name in ("sqlite", "duckdb", "mysql", "postgres")
        return ".".join(map(engine.sql.quote, parts)) if tested else table
    if engine.sql.name == "postgres" and parts[-1] in engine.tables(parts[-2] if len(parts) > 1 else None):
        return ".".join(map(engine.sql.quote, parts))
    return table
