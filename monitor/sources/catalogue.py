"""Opens a config's datasets as tables, with one connection for each source."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, Self

from monitor.engines.base import Cost, Engine, FileEngine, Relation
from monitor.engines.registry import engine_for, engine_for_files
from monitor.errors import Unmeasurable
from monitor.settings.layout import Layout, Source
from monitor.sources.table import Table


class Estate(Protocol):
    """What a catalogue needs of a config."""

    @property
    def home(self) -> Path: ...
    @property
    def sources(self) -> Mapping[str, Source]: ...
    @property
    def datasets(self) -> Mapping[str, Layout]: ...


def find_files(pattern: str, home: Path) -> list[Path]:
    path = home / pattern
    matches = (
        [path] if path.is_file() else [home / found for found in glob.glob(pattern, root_dir=home, recursive=True)]
    )
    if not (files := sorted(match for match in matches if match.is_file())):
        raise Unmeasurable("missing_file", f"No file matches {path}.")
    return files


class Catalogue:
    def __init__(self, config: Estate, down: dict[str, Unmeasurable] | None = None) -> None:
        """`down` may be shared, so that many datasets do not each wait for a source that does not answer."""
        self.config = config
        self.engines: dict[str, Engine] = {}
        self.down = {} if down is None else down
        self.tables: dict[str, Table] = {}
        self.rehearsing = False
        self._files: FileEngine | None = None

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
    def files(self) -> FileEngine:
        if not self._files:
            self._files = self.engines[""] = engine_for_files()
        return self._files

    def engine(self, name: str) -> Engine:
        if name in self.down:
            raise self.down[name]
        if name not in self.engines:
            source = self.config.sources[name]
            try:
                url, seconds = source.url.get_secret_value(), source.timeout.total_seconds()
                self.engines[name] = engine_for(url)(name, seconds, url, self.config.home)
            except Unmeasurable as error:
                self.down[name] = error
                raise
        return self.engines[name]

    def table(self, name: str) -> Table:
        if name not in self.tables:
            self.tables[name] = self.open(name, self.config.datasets[name])
            self.tables[name].engine.rehearsing = self.rehearsing
        return self.tables[name]

    def open(self, name: str, dataset: Layout) -> Table:
        if dataset.file:
            return Table(name, dataset, self.files, self._read_files(dataset.file, dataset))
        engine = self.engine(dataset.source or "")
        stored = dataset.table and engine.table_name(dataset.table)
        relation = stored or f"{engine.sql.embed(dataset.query or '')} AS source_rows"
        return Table(name, dataset, engine, Relation(relation, engine.describe(relation, stored), relation))

    def _read_files(self, pattern: str, dataset: Layout) -> Relation:
        files, shown = find_files(pattern, self.config.home), self.files.sql.literal(str(self.config.home / pattern))
        if all(file.suffix.lower() in (".parquet", ".pq") for file in files):
            return self.files.read_parquet(files, shown)
        from monitor.sources.text_files import load_files

        return load_files(self.files, files, dataset, shown)
