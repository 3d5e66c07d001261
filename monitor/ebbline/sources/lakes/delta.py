"""Delta tables."""

import os
from pathlib import Path

from ebbline.sources.lakes.base import LakeTable


def open_delta(place: str, home: Path, version: int | None) -> LakeTable:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaProtocolError

    path = place if "://" in place else str(home / place)
    plain_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") and place.startswith("s3")
    options = {"AWS_ALLOW_HTTP": "true"} if plain_http else None
    table = DeltaTable(path, version=version, storage_options=options)

    def rows() -> object:
        try:
            return table.to_pyarrow_dataset()  # which skips files by their statistics
        except DeltaProtocolError:  # deletion vectors, or renamed columns
            import polars as pl

            return pl.scan_delta(path, version=table.version(), storage_options=options)

    quoted = path.replace("'", "''")
    return LakeTable(table.metadata().id, table.version(), rows, f"delta_scan('{quoted}')")
