"""Keeps what each check has learned of how its table changes."""

import json
import zlib
from collections.abc import Mapping

from ebbline.common.readings import Details
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import StoredMemory


def load_memories(db: Db, dataset: str, digests: Mapping[str, str | None]) -> dict[str, Details]:
    """Return the memory of each of these checks, unless it now measures something else."""
    stored = t.memories.find(db, dataset=dataset, check=digests.keys()) if digests else ()
    return {
        each.check: json.loads(zlib.decompress(each.packed)) for each in stored if each.digest == digests[each.check]
    }


def memory_record(dataset: str, check: str, digest: str, memory: Details) -> StoredMemory:
    return StoredMemory(dataset, check, digest, zlib.compress(json.dumps(memory, separators=(",", ":")).encode(), 1))
