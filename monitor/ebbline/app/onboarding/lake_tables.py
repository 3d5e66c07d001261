"""Recognises a Delta or Iceberg table in what `init` is given."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.sources.engines.registry import SCHEME_OF_SUFFIX
from ebbline.sources.files.patterns import table_around


class CatalogEntry(NamedTuple):
    catalog: str
    table: str
    metadata_file: str


def lake_at(source: str, config_path: str, tables: list[str]) -> Json | None:
    """Return the keys that locate the lake table at `source`, if there is one."""
    if source.startswith("iceberg:"):
        if len(tables) != 1:
            raise EbblineError("name one table of the catalog, as in --table shop.orders")
        return {"iceberg": {"catalog": source.removeprefix("iceberg:"), "table": tables[0]}}
    if source.startswith("s3://"):
        return None if "*" in source or source.lower().endswith((".parquet", ".pq")) else {"delta": source}
    if "://" in source or not (path := Path(source).resolve()).exists():
        return None
    if listed := _catalogued(path):
        chosen = [entry for entry in listed if not tables or entry.table in tables]
        if len(chosen) != 1:
            names = words.listing(entry.table for entry in listed)
            raise EbblineError(f"{source} is an Iceberg catalog. Name one table with --table: {names}")
        catalog = {"name": chosen[0].catalog, "type": "sql", "uri": f"sqlite:///{config_path}"}
        return {"iceberg": {"catalog": catalog, "table": chosen[0].table}}
    if not (path.is_dir() and (around := table_around(path))):
        return None
    kind, root = around
    if kind == "delta":
        return {"delta": config_path if root == path else str(root)}
    # A table's folder does not name its catalog, but a local one usually lies beside the warehouse.
    for file in (file for folder in root.parents[:4] for file in folder.glob("*.db")):
        for entry in _catalogued(file):
            if f"{root}/" in entry.metadata_file:
                return lake_at(str(file), str(file), [entry.table])
    raise EbblineError(f"{source} is an Iceberg table. Name its catalog: `ebbline init iceberg:CATALOG --table NAME`.")


def _catalogued(path: Path) -> list[CatalogEntry]:
    """Return the tables of an Iceberg catalog in SQLite, and none for any other file."""
    query = "SELECT catalog_name, table_namespace || '.' || table_name, metadata_location FROM iceberg_tables"
    if path.is_file() and SCHEME_OF_SUFFIX.get(path.suffix.lower()) == "sqlite":
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            return [CatalogEntry(*row) for row in db.execute(query)]
    return []
