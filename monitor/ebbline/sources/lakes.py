"""Opens Delta and Iceberg tables."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ebbline.common.settings.dataset_spec import Iceberg
from ebbline.common.words import name_key

if TYPE_CHECKING:
    from pyarrow.dataset import Expression
    from pyiceberg.manifest import DataFile
    from pyiceberg.table import FileScanTask, Table
    from pyiceberg.types import NestedField


class LakeTable(NamedTuple):
    """One version of a table, which never changes."""

    identity: str  # A new table in the same place has another.
    version: int
    rows: Callable[[], object]  # returns an Arrow dataset or a lazy frame
    shown: str  # how a person would name it in a query


def open_delta(place: str, home: Path, version: int | None) -> LakeTable:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaProtocolError

    path = place if "://" in place else str(home / place)
    plain_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") and place.startswith("s3")
    options = {"AWS_ALLOW_HTTP": "true"} if plain_http else None
    table = DeltaTable(path, version=version, storage_options=options)

    def rows() -> object:
        try:
            return table.to_pyarrow_dataset()  # It skips files by their statistics.
        except DeltaProtocolError:  # The table has deletion vectors or renamed columns.
            import polars as pl

            return pl.scan_delta(path, version=table.version(), storage_options=options)

    quoted = path.replace("'", "''")
    return LakeTable(table.metadata().id, table.version(), rows, f"delta_scan('{quoted}')")


def open_iceberg(given: Iceberg, home: Path, times: Collection[str], version: int | None) -> LakeTable:
    """Open a table, whose files will be skipped by the columns in `times`."""
    from pyiceberg.catalog import load_catalog

    properties = given.properties
    if (uri := properties.get("uri", "")).startswith("sqlite:///"):
        if not (file := home / uri.removeprefix("sqlite:///")).is_file():
            raise FileNotFoundError(f"there is no catalog {file}")
        properties["uri"] = f"sqlite:///{file}"
    catalog = load_catalog(properties.pop("name", None), **{"init_catalog_tables": "false"} | properties)
    table = catalog.load_table(given.table)
    snapshot = table.metadata.current_snapshot_id if version is None else version
    snapshot = snapshot if snapshot and snapshot > 0 else None
    identity = f"{table.metadata.table_uuid}:{table.metadata.current_schema_id}"
    quoted = table.metadata_location.replace("'", "''")
    return LakeTable(
        identity, snapshot or 0, lambda: _iceberg_rows(table, snapshot, times), f"iceberg_scan('{quoted}')"
    )


def _can_read_by_name(table: "Table", tasks: "list[FileScanTask]") -> bool:
    """Say whether the metadata proves that every file holds each column whole, under today's name."""
    schemas = table.schemas()
    schema = table.schema()
    has_every_schema = sorted(schemas) == list(range(len(schemas)))
    names = {(number, name) for past in schemas.values() for name, number in past._name_to_id.items()}
    renamed = len(names) > min(len(dict(names)), len({name for _, name in names}))
    # Writers spell other names in their own way, and a name mapping may give a column several.
    fields = [schema.find_field(number) for number in schema._name_to_id.values()]
    odd = any(
        not (field.name.isascii() and field.name.isidentifier()) or field.initial_default is not None
        for field in fields
    )
    aliased = any(len(field.names) > 1 for field in table.name_mapping() or ())
    return has_every_schema and not (renamed or odd or aliased) and all(_is_plain(table, task) for task in tasks)


def _is_plain(table: "Table", task: "FileScanTask") -> bool:
    file = task.file
    # A file may leave out a column by which it is partitioned. Its value is then only in the manifest.
    has_partition_columns = all(
        field.source_id in (file.column_sizes or {}) for field in table.specs()[file.spec_id].fields
    )
    return file.file_format.name == "PARQUET" and not task.delete_files and has_partition_columns


def _iceberg_rows(table: "Table", snapshot: int | None, times: Collection[str]) -> object:
    """Return an Arrow dataset, which can skip files, unless it takes polars to follow field ids or deleted rows."""
    import pyarrow.dataset as arrow
    from pyiceberg.io.pyarrow import PyArrowFileIO, schema_to_pyarrow

    schema = table.schema()
    tasks = list(table.scan(snapshot_id=snapshot).plan_files()) if snapshot else []
    if tasks and not _can_read_by_name(table, tasks):
        import polars as pl

        os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")  # Otherwise it warns of a missing plugin.
        return pl.scan_iceberg(table, snapshot_id=None if snapshot == table.metadata.current_snapshot_id else snapshot)
    io = PyArrowFileIO(table.io.properties)
    places = [io.parse_location(task.file.file_path, io.properties) for task in tasks]
    fields = [field for field in schema.fields if name_key(field.name) in map(name_key, times)]
    return arrow.FileSystemDataset.from_paths(
        [path for *_, path in places],
        schema=schema_to_pyarrow(schema, include_field_ids=False),
        format=arrow.ParquetFileFormat(),
        filesystem=io.fs_by_scheme(*(places[0][:2] if places else ("file", None))),
        partitions=[_bounds(task.file, fields) for task in tasks],
    )


def _bounds(file: "DataFile", fields: "list[NestedField]") -> "Expression":
    """Return what the manifest guarantees of a file's rows."""
    import pyarrow as pa
    import pyarrow.dataset as arrow
    from pyiceberg.conversions import from_bytes
    from pyiceberg.io.pyarrow import schema_to_pyarrow

    known = arrow.scalar(True)
    for field in fields:
        ends = [(bounds or {}).get(field.field_id) for bounds in (file.lower_bounds, file.upper_bounds)]
        if None not in ends and (file.null_value_counts or {}).get(field.field_id) == 0:
            kind = schema_to_pyarrow(field.field_type)
            column = arrow.field(field.name)
            low, high = (pa.scalar(from_bytes(field.field_type, end), kind) for end in ends)
            known &= column.is_valid() & (column >= low) & (column <= high)
    return known
