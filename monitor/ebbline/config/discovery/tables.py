"""Brings the list of tables up to date, and gives a name to each that is to be watched."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, count

from ebbline.common.errors import EbblineError, SourceDown, Unmeasurable
from ebbline.common.secrets import scrub
from ebbline.common.words import name_key
from ebbline.config.dbt import tables as dbt
from ebbline.config.dbt.manifest import Manifest
from ebbline.config.discovered import FoundTable, TableIndex, TableKey, Tables, Unlisted, database_in, spelling
from ebbline.config.model import Config
from ebbline.config.sections import Discover
from ebbline.sources.engines.base import Engine
from ebbline.sources.engines.listing import CatalogueEntry
from ebbline.sources.engines.registry import engine_for


def _databases_in(entry: Discover) -> list[str]:
    return [pattern.partition(".")[0] for pattern in entry.tables if pattern.count(".") == 2]


class TableList:
    """The tables that one pass sees, beside those that were known before it."""

    def __init__(self, config: Config, now: datetime) -> None:
        self.config = config
        self.now = now
        self.known = {table.key: table for table in config.discovered.tables}
        self.seen: Tables = {}
        self.entries: dict[TableKey, CatalogueEntry] = {}
        self.listed: dict[str, set[str]] = defaultdict(set)  # each source's databases, where its own is ""
        self.failures: dict[str, Unmeasurable] = {}  # by source
        self.closed: dict[str, dict[str, Unmeasurable]] = defaultdict(dict)  # the databases that could not be listed

    def add_source(self, engine: Engine) -> None:
        """List a source's own database, and the others that an entry under `discover` names."""
        self._add_catalogue(engine, "", engine.listing())
        for database in self._other_databases(engine.name):
            try:
                self._add_catalogue(engine, database, engine.listing_of(database))
            except SourceDown:
                raise
            except Unmeasurable as error:  # Each of dbt's tables in it then says why it cannot be read.
                self.closed[engine.name][database] = error

    def _other_databases(self, source: str) -> list[str]:
        named: dict[str, str] = {}
        for entry in (entry for entry in self.config.discover.values() if entry.source == source):
            databases = _databases_in(entry)
            home = self._own_database(source)
            if entry.dbt:
                with suppress(EbblineError):  # The entry reports that when it claims its tables.
                    manifest = Manifest.read(self.config.home / entry.dbt)
                    databases = list(map(dbt.database_of, manifest.tables.values()))
                    home = self._home_database(source, manifest)
            named |= {spelling(each): each for each in databases if spelling(each) not in ("", home, "*")}
        return list(named.values())

    def _own_database(self, source: str) -> str:
        url = self.config.sources[source].url.get_secret_value()
        with suppress(ValueError):  # Connecting reports a URL that cannot be read.
            return engine_for(url).own_database(url).lower()
        return ""

    def _home_database(self, source: str, manifest: Manifest) -> str:
        if not source:
            return dbt.home_database(manifest, "", reaches_others=False)
        engine = engine_for(self.config.sources[source].url.get_secret_value())
        return dbt.home_database(manifest, self._own_database(source), engine.spans_databases)

    def _add_catalogue(self, engine: Engine, database: str, listing: Iterable[CatalogueEntry]) -> None:
        self.listed[engine.name].add(spelling(database))
        own = self._own_database(engine.name)

        def place_of(schema: str, name: str) -> str:
            """Return a table's name in lower case, with its database unless that is the source's own."""
            if "." in schema and (schema, name) not in named:
                return f"{schema}.{name}".lower().removeprefix(f"{own}.")
            return f"{spelling(database)}.{schema}.{name}".lower().removeprefix(".")

        named = {(listed.schema, listed.name): listed for listed in listing}
        for listed in named.values():
            if listed.name.endswith(dbt.SCRATCH_SUFFIXES):
                continue
            place = place_of(listed.schema, listed.name)
            if (engine.name, place) in self.seen:  # Two names differ only in case.
                place = (
                    f"{place} " if listed.name.islower() else f"{database}.{listed.schema}.{listed.name}".lstrip(".")
                )
            is_default = listed.in_default_schema and not database
            parts = map(engine.config_spelling, [listed.name] if is_default else [listed.schema, listed.name])
            self.entries[engine.name, place] = listed
            self.seen[engine.name, place] = FoundTable(
                source=engine.name,
                place=place,
                table=".".join(filter(None, [database, *parts])),
                spellings=[
                    place,
                    *[listed.name.lower()] * is_default,
                    *[f"{own}.{place}"] * bool(own and not database),
                ],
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
            manifest = Manifest.read(self.config.home / entry.dbt)
            listed = dict.fromkeys(self.listed[source], tables)
            home = self._home_database(source, manifest)
            tables = dbt.tables_of(manifest, source, listed, self.known, self.now, home)
        elif source in self.failures:
            raise self.failures[source]
        elif unlisted := [error for database, error in self.closed[source].items() if database in _databases_in(entry)]:
            raise unlisted[0]
        taken = {key for key, table in tables.items() if entry.takes(table.selectors)}
        if not taken:
            like = f" like {', '.join(entry.tables)}" if entry.tables else '. Name a schema, as in `tables: ["shop.*"]`'
            raise Unmeasurable("missing_table", f"discover.{name} finds no table{like}.")
        for key, table in tables.items():
            earlier_entry = self.seen[key].found_by if key in self.seen else None
            self.seen[key] = table._replace(found_by=earlier_entry or (name if key in taken else None))

    def updated(self, retired: Collection[str]) -> list[FoundTable]:
        """Return every table. A name once given stays, and a watched table that has vanished stays as gone."""
        tables = dict(self.seen)
        for key, before in self._known_with_databases().items():
            seen = self.seen.get(key)
            entry = self.config.discover.get(before.found_by or "")
            is_selected = entry and (entry.source or "") == before.source and entry.takes(before.selectors)
            is_watched = is_selected and before.name not in retired and before.exists is not None
            if seen and (not is_watched or (seen.found_by and seen.exists is not None)):
                tables[key] = seen._replace(name=before.name, found_at=before.found_at)
            elif is_watched:
                tables[key] = before._replace(exists=False, found_at=self.now) if before.exists else before
            elif before.source in self.config.sources and not self._was_listed(before):
                tables[key] = before._replace(found_by=None)
            elif before.name:
                tables[key] = before._replace(found_by=None, exists=False)
        _give_names(tables, self.config)
        return sorted(tables.values())

    def _was_listed(self, table: FoundTable) -> bool:
        return database_in(table.place) in self.listed[table.source]

    def _known_with_databases(self) -> Tables:
        """Return the known tables. A node of dbt's whose name has gained its database is still the same table."""
        by_node = {(table.source, table.declared.get("lineage_name")): table for table in self.seen.values()}
        known = {}
        for key, table in self.known.items():
            now = by_node.get((table.source, table.declared.get("lineage_name", "")))
            has_gained = now and now.place.endswith(f".{table.place}") and now.key not in self.known
            known[now.key if now and has_gained and key not in self.seen else key] = table
        return {key: table._replace(place=key[1]) for key, table in known.items()}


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
    *above, name = map(name_key, table.undotted(table.place).split("."))
    schema = "_".join(above)
    plain = [name, f"{schema}_{name}", f"{name_key(table.source)}_{schema}_{name}"]
    numbered = (f"{schema}_{name}_{number}" for number in count(2))
    return next(candidate for candidate in chain(plain, numbered) if candidate not in taken)
