"""Opens a Delta table with deltalake."""

import os
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from ebbline.common.words import name_key
from ebbline.sources.engines.dialect import ANY_DIALECT
from ebbline.sources.lakes.streams import Bounds, StreamedDataset
from ebbline.sources.lakes.table import LakeTable

STATISTICS_PRECISION = timedelta(milliseconds=1)  # Writers cut a file's newest time down to this.


def open_delta(place: str, home: Path, times: Collection[str], version: int | None) -> LakeTable:
    """Open a table, whose files will be skipped by the columns in `times`."""
    path = place if "://" in place else str(home / place)
    plain_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") and place.startswith("s3")
    table = DeltaTable(path, version=version, storage_options={"AWS_ALLOW_HTTP": "true"} if plain_http else None)
    shown = f"delta_scan({ANY_DIALECT.literal(path)})"
    return LakeTable(table.metadata().id, table.version(), lambda: _scanned(table, times), shown)


def _scanned(table: DeltaTable, times: Collection[str]) -> StreamedDataset:
    """Read through deltalake's query engine, which refuses by name a feature that it cannot read."""
    queries = QueryBuilder().register("t", table)
    queries.execute("SELECT * FROM t LIMIT 0")
    schema = pa.schema(map(_nullable, pa.schema(table.schema().to_arrow())))
    fields = [field for field in schema if name_key(field.name) in map(name_key, times)]
    files = pa.table(table.get_add_actions(flatten=True)).to_pylist()
    spans = [{field.name: span for field in fields if (span := _span(file, field))} for file in files]

    def read(columns: list[str], chosen: list[int]) -> Iterable[pa.RecordBatch]:
        # deltalake is told no files, only a range that covers them. It then skips the others itself.
        conditions = ["TRUE"]
        for name in (field.name for field in fields if len(chosen) < len(files)):
            if all(name in spans[number] for number in chosen):
                lows, highs = zip(*(spans[number][name] for number in chosen), strict=True)
                low, high = map(ANY_DIALECT.literal, (min(lows), max(highs)))
                conditions.append(f"{ANY_DIALECT.quote(name)} BETWEEN {low} AND {high}")
        sql = f"SELECT {', '.join(map(ANY_DIALECT.quote, columns))} FROM t WHERE {' AND '.join(conditions)}"
        return pa.RecordBatchReader.from_stream(queries.execute(sql))  # type: ignore[no-any-return]

    return StreamedDataset(schema, spans, read)


def _nullable(field: pa.Field) -> pa.Field:
    """Allow nulls at any depth. Arrow cannot cast a null variant to its declared type, whose members allow none."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_nullable, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_field, _nullable(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_nullable(kind.value_field))
    return pa.field(field.name, kind)


def _span(file: dict[str, object], field: pa.Field) -> Bounds | None:
    """Return the values between which all of a file's rows lie, if the log has them."""
    if (partition := file.get(f"partition.{field.name}")) is not None:
        return partition, partition
    low, high = file.get(f"min.{field.name}"), file.get(f"max.{field.name}")
    if file.get(f"null_count.{field.name}") != 0 or low is None or not isinstance(high, date | int):
        return None  # The statistics of text are cut short.
    if isinstance(high, datetime):
        return (low, high + STATISTICS_PRECISION) if high.year < date.max.year else None
    return low, high


def has_removed(folder: Path, files: Collection[Path]) -> bool:
    """Say whether any of these files of a table holds rows that the table no longer has."""
    table = DeltaTable(folder)
    has_deleted_rows = any(batch.num_rows for batch in table.deletion_vectors())
    return has_deleted_rows or not {file.resolve() for file in files} <= set(map(Path, table.file_uris()))
