"""What a source's catalogue says of its tables, read in a few statements for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlglot

from ebbline.sources.engines.dialect import stored_tables

TableName = tuple[str, str]  # a schema and a name. In what a view reads, the schema may begin with a database.


class ForeignKey(NamedTuple):
    columns: list[str]
    table: TableName
    table_columns: list[str]


@dataclass
class CatalogueEntry:
    """A table or a view, as the catalogue describes it."""

    schema: str
    name: str
    in_default_schema: bool
    is_view: bool
    rows: int | None = None  # an estimate
    keys: list[list[str]] = field(default_factory=list)  # the primary one first
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    indexed: list[str] | None = None  # the columns that lead an index or a partition; None where that says nothing
    reads: list[TableName] = field(default_factory=list)
    sql: str | None = None  # of a view
    sql_schema: str = ""  # in which that looks for the tables that it names without one, unless it is the default


CatalogueRow = Sequence[str]


class CatalogueSql(NamedTuple):
    """The statements that read a catalogue."""

    tables: str  # gives schema, name, is in the default schema, is a view, rows, and a view's SQL
    # Gives schema, table, the key's name, its kind (`primary`, `unique`, `foreign` or `index`), column, and the schema,
    # table and column that it refers to. A key's columns come in their order.
    keys: str = ""
    reads: str = ""  # gives schema and view, schema and table; without it, the view's SQL is parsed
    has_indexes: bool = False

    def read(self, fetch: Callable[[str], Iterable[CatalogueRow]], dialect: str) -> list[CatalogueEntry]:
        tables = list_tables(fetch(self.tables), dialect, parses_views=not self.reads)
        for listed in tables.values():
            listed.indexed = [] if self.has_indexes and not listed.is_view else None
        key_parts: dict[tuple[TableName, str, str], list[CatalogueRow]] = defaultdict(list)
        for schema, name, key, kind, *part in fetch(self.keys) if self.keys else ():
            key_parts[(schema, name), kind, key].append(part)
        for (table, kind, _), parts in sorted(key_parts.items()):
            if table in tables:
                _add_key(tables[table], kind, parts)
        for view_schema, view_name, schema, name in sorted(map(tuple, fetch(self.reads))) if self.reads else ():
            view, table = (view_schema, view_name), (schema, name)
            if view in tables and table in tables and view != table:
                tables[view].reads.append(table)
        return list(tables.values())


def information_schema(current_schema: str, database: str = "") -> CatalogueSql:
    """Return the statement for a standard catalogue, which has no keys and no sizes."""
    schema = f"{database}.information_schema".lstrip(".")
    return CatalogueSql(
        f"""SELECT table_schema, table_name, table_schema = {current_schema}, table_type = 'VIEW', NULL, view_definition
    FROM {schema}.tables LEFT JOIN {schema}.views USING (table_schema, table_name)
    WHERE table_schema <> 'information_schema'"""
    )


def list_tables(
    rows: Iterable[CatalogueRow], dialect: str, parses_views: bool = True
) -> dict[TableName, CatalogueEntry]:
    """Turn the rows of `CatalogueSql.tables` into tables, in order of name, with what each view's SQL reads."""
    tables: dict[TableName, CatalogueEntry] = {}
    view_sql: dict[TableName, str] = {}
    for schema, name, is_default, is_view, row_count, sql in rows:
        size = None if row_count is None or int(row_count) < 0 else int(row_count)
        tables[schema, name] = CatalogueEntry(schema, name, bool(is_default), bool(is_view), size, sql=sql or None)
        if is_view and sql and parses_views:
            view_sql[schema, name] = sql
            tables[schema, name].sql_schema = "" if is_default else schema
    by_lower_case = {(schema.lower(), name.lower()): (schema, name) for schema, name in tables}
    for view, sql in view_sql.items():
        named = _tables_in(sql, view[0], dialect)
        reads = {by_lower_case.get(name, name) for name in named if name in by_lower_case or "." in name[0]}
        tables[view].reads = sorted(reads - {view})
    return dict(sorted(tables.items()))


def _tables_in(sql: str, default_schema: str, dialect: str) -> list[TableName]:
    """Return the tables that a view reads, in lower case."""
    try:
        tree = sqlglot.parse_one(sql, read=dialect)
    except sqlglot.errors.SqlglotError:  # The view is watched all the same, with no lineage.
        return []
    tables = stored_tables(tree)
    return [
        (f"{table.catalog}.{table.db or default_schema}".lstrip(".").lower(), table.name.lower()) for table in tables
    ]


def _add_key(listed: CatalogueEntry, kind: str, parts: list[CatalogueRow]) -> None:
    columns, schemas, tables, referenced = map(list, zip(*parts, strict=True))
    if kind == "foreign":
        if all(referenced):
            listed.foreign_keys.append(ForeignKey(columns, (schemas[0], tables[0]), referenced))
        return
    if kind != "index" and all(columns) and columns not in listed.keys:
        listed.keys.append(columns)
    if listed.indexed is not None and columns[0]:
        listed.indexed.append(columns[0])
