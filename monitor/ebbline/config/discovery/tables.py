"""Brings the list of tables up to date, and gives a name to each that is to be watched."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import chain, count

from ebbline.common.errors import EbblineError, SourceDown, Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.common.words import name_key
from ebbline.config.dbt import tables as dbt
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.discovered import FoundTable, TableIndex, Tables, Unlisted
from ebbline.config.model import Config
from ebbline.sources.engines.base import Engine
from ebbline.sources.engines.listing import CatalogueEntry


def place_of(schema: str, name: str) -> str:
    return f"{schema}.{name}".lower()


class TableList:
    """The tables that one pass sees, beside those that were known before it."""

    def __init__(self, config: Config, now: datetime) -> None:
        self.config = config
        self.now = now
        self.known = {table.key: table for table in config.discovered.tables}
        self.seen: Tables = {}
        self.listed_sources: set[str] = set()
        self.failures: dict[str, Unmeasurable] = {}  # by source

    def add_catalogue(self, engine: Engine, listing: Iterable[CatalogueEntry]) -> None:
        self.listed_sources.add(engine.name)
        for listed in listing:
            if listed.name.endswith(dbt.SCRATCH_SUFFIXES):
                continue
            place = place_of(listed.schema, listed.name)
            if (engine.name, place) in self.seen:  # Two names differ only in case.
                place = f"{place} " if listed.name.islower() else f"{listed.schema}.{listed.name}"
            parts = [listed.name] if listed.in_default_schema else [listed.schema, listed.name]
            self.seen[engine.name, place] = FoundTable(
                source=engine.name,
                place=place,
                table=".".join(map(engine.config_spelling, parts)),
                spellings=[place, listed.name.lower()] if listed.in_default_schema else [place],
                found_at=self.now,
                is_view=listed.is_view,
                rows=listed.rows and int(float(f"{listed.rows:.1g}")),  # rounded, so that growth rewrites nothing
                indexed=listed.indexed,
                reads=[place_of(*table) for table in listed.reads],
            )

    def apply_entries(self) -> Iterator[Unlisted]:
        """Let each entry under `discover` claim its tables, and yield the entries that cannot."""
        for name in self.config.discover:
            try:
                self._claim(name)
            except EbblineError as error:
                before = {key: table for key, table in self.known.items() if table.found_by == name}
                code = error.code if isinstance(error, Unmeasurable) else "unreadable_file"
                if code != "missing_table":  # What cannot be listed removes nothing.
                    self.seen |= before
                # The entry's datasets report these two faults themselves.
                if not (before and (isinstance(error, SourceDown) or code == "missing_table")):
                    yield Unlisted(name, code, scrub(str(error)))

    def _claim(self, name: str) -> None:
        entry = self.config.discover[name]
        source = entry.source or ""
        tables = {key: table for key, table in self.seen.items() if table.source == source}
        if entry.dbt:
            listed = tables if source and source not in self.failures else None
            tables = dbt.tables_of(Manifest.read(self.config.home / entry.dbt), source, listed, self.known, self.now)
        elif source in self.failures:
            raise self.failures[source]
        taken = {key for key, table in tables.items() if entry.takes(table.spellings)}
        if not taken:
            like = f" like {', '.join(entry.tables)}" if entry.tables else '. Name a schema, as in `tables: ["shop.*"]`'
            raise Unmeasurable("missing_table", f"discover.{name} finds no table{like}.")
        for key, table in tables.items():
            earlier_entry = self.seen[key].found_by if key in self.seen else None
            self.seen[key] = table._replace(found_by=earlier_entry or (name if key in taken else None))

    def updated(self, retired: Collection[str]) -> list[FoundTable]:
        """Return every table. A name once given stays, and a watched table that has vanished stays as gone."""
        tables = dict(self.seen)
        for key, before in self.known.items():
            seen = self.seen.get(key)
            entry = self.config.discover.get(before.found_by or "")
            is_selected = entry and (entry.source or "") == before.source and entry.takes(before.spellings)
            is_watched = is_selected and before.name not in retired and before.exists is not None
            if seen and (not is_watched or (seen.found_by and seen.exists is not None)):
                tables[key] = seen._replace(name=before.name, found_at=before.found_at)
            elif is_watched:
                tables[key] = before._replace(exists=False, found_at=self.now) if before.exists else before
            elif before.source in self.config.sources and before.source not in self.listed_sources:
                tables[key] = before._replace(found_by=None)
            elif before.name:
                tables[key] = before._replace(found_by=None, exists=False)
        _give_names(tables, self.config)
        return sorted(tables.values())


def _give_names(tables: Tables, config: Config) -> None:
    """Name the watched tables, in the order of their entries. A written dataset has the first right to its name."""
    index = TableIndex(tables.values())
    written = {}  # the key of each written dataset's table
    for name, dataset in config.datasets.items():
        if config.expansion.drafts[name].is_written:
            table = index.find(dataset.source, dataset.table)
            written[name] = table.key if table else None
    for key, table in tables.items():
        if table.name in written and written[table.name] != key:
            tables[key] = table._replace(name=None)
    taken = {*written, *(table.name for table in tables.values())}
    for entry in config.discover:
        for key, table in tables.items():
            if table.found_by == entry and not table.name:
                name = next((name for name in written if written[name] == key), None) or _free_name(table, taken)
                tables[key] = table._replace(name=name)
                taken.add(name)


def _free_name(table: FoundTable, taken: Collection[str | None]) -> str:
    schema, _, name = map(name_key, table.place.rpartition("."))
    plain = [name, f"{schema}_{name}", f"{name_key(table.source)}_{schema}_{name}"]
    numbered = (f"{schema}_{name}_{number}" for number in count(2))
    return next(candidate for candidate in chain(plain, numbered) if candidate not in taken)
