"""Recognises a Delta or Iceberg table in what `init` is given."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.views import Json
from ebbline.sources.engines.registry import SCHEME_OF_SUFFIX
from ebbline.sources.lakes.leftovers import table_around


def lake_at(source: str, place: str, tables: list[str]) -> Json | None:
    """`place` is the same path, as the config would have it."""
    if source.startswith("iceberg:"):
        if len(tables) != 1:
            raise EbblineError("name one table of the catalog, as in --table shop.orders")
        return {"iceberg": {"catalog": source.removeprefix("iceberg:"), "table": tables[0]}}
    if source.startswith("s3://"):
        return None if "*" in source or source.lower().endswith((".parquet", ".pq")) else {"delta": source}
    if "://" in source or not (path := Path(source).resolve()).exists():
        return None
    if listed := _catalogued(path):
        if len(chosen := [row for row in listed if not tables or row[1] in tables]) != 1:
            names = words.listing(row[1] for row in listed)
            raise EbblineError(f"{source} is an Iceberg catalog. Name one table with --table: {names}")
        return {
            "iceberg": {
                "catalog": {"name": chosen[0][0], "type": "sql", "uri": f"sqlite:///{place}"},
                "table": chosen[0][1],
            }
        }
    found = table_around(path) if path.is_dir() else None
    if not found:
        return None
    if found[0] == "delta":
        return {"delta": place if found[1] == path else str(found[1])}
    # A table's folder does not name its catalog, but a local one usually lies beside the warehouse.
    for catalog in (file for folder in found[1].parents[:4] for file in folder.glob("*.db") if file.is_file()):
        for _, table, metadata in _catalogued(catalog):
            if f"{found[1]}/" in metadata:
                return lake_at(str(catalog), str(catalog), [table])
    raise EbblineError(f"{source} is an Iceberg table. Name its catalog: `ebbline init iceberg:CATALOG --table NAME`.")


def _catalogued(path: Path) -> list[tuple[str, str, str]]:
    """The catalog, name and metadata file of each table, if this is a catalog in SQLite."""
    query = "SELECT catalog_name, table_namespace || '.' || table_name, metadata_location FROM iceberg_tables"
    if path.is_file() and SCHEME_OF_SUFFIX.get(path.suffix.lower()) == "sqlite":
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(query).fetchall()
    return []
