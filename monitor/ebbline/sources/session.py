"""Opens a config's datasets as tables, with one connection for each source."""

import glob
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol, Self

from ebbline.common.errors import Unmeasurable
from ebbline.common.settings.dataset_spec import DatasetSpec, Source
from ebbline.common.words import fold
from ebbline.sources.engines.base import Cost, Engine, FileEngine, Relation
from ebbline.sources.engines.dialect import reads_only
from ebbline.sources.engines.registry import engine_for, engine_for_files
from ebbline.sources.engines.versions import version_of_files
from ebbline.sources.lakes.base import LakeTable, guarded
from ebbline.sources.lakes.delta import open_delta
from ebbline.sources.lakes.leftovers import refuse_removed
from ebbline.sources.lakes.s3 import Objects, find_objects, refuse_lake
from ebbline.sources.lakes.tables import open_iceberg
from ebbline.sources.table import Table

PARQUET = (".parquet", ".pq")


class SourceConfig(Protocol):
    """What a catalogue needs of a config."""

    @property
    def home(self) -> Path: ...
    @property
    def sources(self) -> Mapping[str, Source]: ...
    @property
    def datasets(self) -> Mapping[str, DatasetSpec]: ...
    @property
    def obstacles(self) -> Mapping[str, Unmeasurable]: ...


def find_files(pattern: str, home: Path) -> list[Path]:
    path = home / pattern
    matches = (
        [path] if path.is_file() else [home / found for found in glob.glob(pattern, root_dir=home, recursive=True)]
    )
    if not (files := sorted(match for match in matches if match.is_file())):
        raise Unmeasurable("missing_file", f"No file matches {path}.")
    return files


@dataclass
class Connections:
    """What the datasets of one batch share, so that they do not each connect, or each wait for a silent source."""

    down: dict[str, Unmeasurable] = field(default_factory=dict)
    idle: dict[str, Engine] | None = None  # None where none are kept

    def close(self) -> None:
        idle, self.idle = self.idle or {}, None
        for engine in idle.values():
            engine.close()


class SourceSession:
    def __init__(self, config: SourceConfig, shared: Connections | None = None) -> None:
        self.config, self.shared = config, shared or Connections()
        self.engines: dict[str, Engine] = {}
        self.tables: dict[str, Table] = {}
        self.rehearsing = False
        self._files: FileEngine | None = None
        self.heads_only = False  # of text files, where their columns are all that is wanted
        self.versions: dict[str, int] = {}  # at which lake tables are read, in place of their newest
        self._lakes: dict[str, LakeTable] = {}
        self._objects: dict[str, Objects] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name, engine in self.engines.items():
            if (idle := self.shared.idle) is not None and engine.start_over():
                idle[name] = engine
            else:
                engine.close()
            if engine.silence:
                self.shared.down[name] = engine.silence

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
        if name in self.shared.down:
            raise self.shared.down[name]
        if name not in self.engines:
            source = self.config.sources[name]
            try:
                url, seconds = source.url.get_secret_value(), source.timeout.total_seconds()
                idle = self.shared.idle.pop(name, None) if self.shared.idle else None
                self.engines[name] = idle or engine_for(url)(name, seconds, url, self.config.home)
            except Unmeasurable as error:
                self.shared.down[name] = error
                raise
        return self.engines[name]

    def table(self, name: str) -> Table:
        if name not in self.config.datasets:
            raise Unmeasurable("missing_table", f"No dataset named {name!r} has been found.")
        if name in self.config.obstacles:
            raise self.config.obstacles[name]
        if name not in self.tables:
            self.tables[name] = self.open(name, self.config.datasets[name])
            self.tables[name].engine.rehearsing = self.rehearsing
        return self.tables[name]

    def version(self, name: str) -> str | None:
        """What stays the same only while a dataset's rows do, where metadata can prove that."""
        dataset = self.config.datasets[name]
        with suppress(Unmeasurable):
            if dataset.is_lake:
                return "{}:{}".format(*self.lake(name, dataset))
            if dataset.file and (not dataset.query or reads_only(dataset.query, "file")):
                if dataset.file.startswith("s3://"):
                    return self._on_s3(dataset.file).version
                return version_of_files(find_files(dataset.file, self.config.home))
            if dataset.table and name not in self.config.obstacles:
                return self.engine(dataset.source or "").version(dataset.table)
        return None

    def open(self, name: str, dataset: DatasetSpec) -> Table:
        if dataset.is_lake:
            lake = self.lake(name, dataset)
            attached = guarded(
                "delta" if dataset.delta else "iceberg", name, lambda: self.files.attach(lake.rows(), lake.shown)
            )
            return Table(name, dataset, self.files, attached)
        if dataset.file:
            return Table(
                name, dataset, self.files, self._queried(self._read_files(dataset.file, dataset), dataset.query)
            )
        engine = self.engine(dataset.source or "")
        stored = dataset.table and engine.table_name(dataset.table)
        relation = stored or f"{engine.sql.embed(dataset.query or '')} AS source_rows"
        return Table(name, dataset, engine, Relation(relation, engine.describe(relation, stored), relation))

    def lake(self, name: str, dataset: DatasetSpec) -> LakeTable:
        if name not in self._lakes:
            home, version = self.config.home, self.versions.get(name)
            if dataset.iceberg:
                times = list(filter(None, [dataset.time, dataset.changed_at]))
                self._lakes[name] = guarded(
                    "iceberg", dataset.iceberg.table, partial(open_iceberg, dataset.iceberg, home, times, version)
                )
            else:
                self._lakes[name] = guarded(
                    "delta", str(dataset.delta), partial(open_delta, str(dataset.delta), home, version)
                )
        return self._lakes[name]

    def _on_s3(self, pattern: str) -> Objects:
        if pattern not in self._objects:
            self._objects[pattern] = guarded("s3", pattern, partial(find_objects, pattern))
        return self._objects[pattern]

    def _read_files(self, pattern: str, dataset: DatasetSpec) -> Relation:
        if pattern.startswith("s3://"):
            return self._read_objects(pattern, dataset)
        files, shown = find_files(pattern, self.config.home), self.files.sql.literal(str(self.config.home / pattern))
        if all(file.suffix.lower() in PARQUET for file in files):
            refuse_removed(files)
            return self.files.read_parquet(files, shown)
        from ebbline.sources.files.loading import load_files

        return load_files(self.files, files, dataset, shown, self.heads_only)

    def _read_objects(self, pattern: str, dataset: DatasetSpec) -> Relation:
        objects, shown = self._on_s3(pattern), self.files.sql.literal(pattern)
        if not all(path.lower().endswith(PARQUET) for path in objects.paths):
            raise Unmeasurable(
                "not_supported", f"{pattern} matches files that are not Parquet, the one format read on S3."
            )
        guarded("s3", pattern, partial(refuse_lake, objects))
        self.files.mount(objects.filesystem)
        return self.files.read_parquet(objects.paths, shown)

    def _queried(self, file: Relation, query: str | None) -> Relation:
        if not query:
            return file
        sql, quoted = self.files.sql, ", ".join(column.stored for column in file.columns)
        for column in file.columns:  # a query would drop or misread such values silently
            if (cause := column.ambiguity or column.first_flaw) and fold(column.name) in map(fold, sql.names_in(query)):
                raise Unmeasurable("wrong_type", f"{cause.rstrip('.')}, so `query` cannot be applied.")
        queried, shown = (
            f"(WITH file AS (SELECT {quoted} FROM {rows}) SELECT * FROM {sql.embed(query)}) AS source_rows"
            for rows in (file.sql, file.shown)
        )
        notes = {column.name: column for column in file.columns if column.ambiguity or column.first_flaw}
        columns = [
            replace(c, ambiguity=notes[c.name].ambiguity or f"{notes[c.name].first_flaw}.") if c.name in notes else c
            for c in self.files.describe(queried, None)
        ]
        return Relation(queried, columns, shown, file.inferred)
