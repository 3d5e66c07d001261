"""Gives each entity an id that later records do not change."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
import polars as pl


def entity_ids(keys: Iterable[tuple[str, ...]], entity: pl.Series, founders: bytes) -> tuple[pl.Series, bytes]:
    """Name each entity after its founder, the record that was first when the entity was first seen.

    `founders` packs a hash of each founder's key, the oldest first. It only grows, so entities that are merged take the
    older id, and get their own back if they part again. Return the ids, and the founders with the new ones.
    """
    packed = b"".join(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest() for key in keys)
    known = pl.DataFrame({"hash": np.frombuffer(founders, "<u8")}).with_row_index("age")
    records = pl.DataFrame({"hash": np.frombuffer(packed, "<u8"), "entity": entity})
    records = records.join(known, on="hash", how="left", maintain_order="left").with_row_index("place")
    founder = pl.col("hash").sort_by("age", "place", nulls_last=True).first().over("entity")
    records = records.with_columns(founder=founder)
    new = records.filter(pl.col("hash") == pl.col("founder"), pl.col("age").is_null())["hash"]
    ids = pl.Series([f"e{number:016x}" for number in records["founder"]], dtype=pl.String)
    return ids, founders + new.to_numpy().astype("<u8").tobytes()
