"""What a source's catalogue says of its tables, read in a few statements for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlglot
from sqlglot import exp

TableName = tuple[str, str]  # with its schema first


class ForeignKey(NamedTuple):
    columns: list[str]
    table: TableName
    table_columns: list[str]


@dataclass
class Listed:
    schema: str
    name: str
    in_default_schema: bool
    is_view: bool
    rows: int | None = None  # an estimate
    keys: list[list[str]] = field(default_factory=list)  # the primary one first
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    indexed: list[str] | None = None  # the columns that lead an index or a partition; None where that says nothing
    reads: list[TableName] = field(default_factory=list)


class CatalogueSql(NamedTuple):
    tables: str  # schema, name, in the default schema, is a view, rows, and a view's SQL
    # Schema, table, the key's name, its kind (`primary`, `unique`, `foreign` or `index`), column, and the schema, table
    # and column that it refers to. A key's columns come in their order.
    keys: str = ""
    reads: str = ""  # schema and view, schema and table; without it, the view's SQL is parsed
    has_indexes: bool = False


ListingRow = Sequence[str]


def read_catalogue(fetch: Callable[[str], Iterable[ListingRow]], sql: CatalogueSql, dialect: str) -> list[Listed]:
    found, texts = dict[TableName, Listed](), dict[TableName, str]()
    for schema, name, is_default, is_view, rows, text in fetch(sql.tables):
        size = None if rows is None or int(rows) < 0 else int(rows)
        found[schema, name] = listed = Listed(schema, name, bool(is_default), bool(is_view), size)
        listed.indexed = [] if sql.has_indexes and not is_view else None
        texts |= {(schema, name): text} if is_view and text else {}
    keys: dict[tuple[TableName, str, str], list[ListingRow]] = defaultdict(list)
    for schema, name, key, kind, *columns in fetch(sql.keys) if sql.keys else ():
        keys[(schema, name), kind, key].append(columns)
    for (table, kind, _), parts in sorted(keys.items()):
        if table in found:
            _add_key(found[table], kind, parts)
    reads = [((a, b), (c, d)) for a, b, c, d in fetch(sql.reads)] if sql.reads else _parsed_reads(texts, found, dialect)
    for view, table in sorted(set(reads)):
        if view in found and table in found and view != table:
            found[view].reads.append(table)
    return [found[name] for name in sorted(found)]


def _add_key(listed: Listed, kind: str, parts: list[ListingRow]) -> None:
    columns, schemas, tables, theirs = map(list, zip(*parts, strict=True))
    if kind == "foreign":
        listed.foreign_keys += [ForeignKey(columns, (schemas[0], tables[0]), theirs)] if all(theirs) else []
        return
    if kind != "index" and all(columns) and columns not in listed.keys:
        listed.keys.append(columns)
    if listed.indexed is not None and columns[0]:
        listed.indexed.append(columns[0])


def _parsed_reads(
    texts: dict[TableName, str], known: Iterable[TableName], dialect: str
) -> list[tuple[TableName, TableName]]:
    spelt, found = {(schema.lower(), name.lower()): (schema, name) for schema, name in known}, []
    for view, text in texts.items():
        with suppress(sqlglot.errors.SqlglotError):  # the view is watched all the same, with no lineage
            tree = sqlglot.parse_one(text, read=dialect)
            own = {each.alias.lower() for each in tree.find_all(exp.CTE)}
            for table in tree.find_all(exp.Table):
                name = (table.db or view[0]).lower(), table.name.lower()
                found += [(view, spelt[name])] if name in spelt and (table.db or name[1] not in own) else []
    return found
