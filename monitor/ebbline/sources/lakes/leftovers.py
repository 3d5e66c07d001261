"""Notices a pattern that reaches into a Delta or Iceberg table, whose folder also holds files that it has removed."""

import gzip
import json
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from ebbline.common.errors import Unmeasurable


def table_around(path: Path) -> tuple[str, Path] | None:
    """Return the format and the folder of the lake table that a path is, or lies in."""
    for folder in (path, *path.parents):
        if (folder / "_delta_log").is_dir():
            return "delta", folder
        if (folder / "data").is_dir() and next((folder / "metadata").glob("*.metadata.json"), None):
            return "iceberg", folder
    return None


def refuse_removed(files: Collection[Path]) -> None:
    for kind, folder in filter(None, {table_around(parent) for parent in {file.parent for file in files}}):
        inside = {file for file in files if file.is_relative_to(folder)}
        has_removed = inside - _live_in_delta(folder) if kind == "delta" else _iceberg_has_removed(folder)
        if has_removed:
            cause = f"{folder} is {'a Delta' if kind == 'delta' else 'an Iceberg'} table, and its folder holds files"
            raise Unmeasurable(
                "removed_files", f"{cause} whose rows it has removed. Read it with `{kind}` in place of `file`."
            )


def _live_in_delta(folder: Path) -> set[Path]:
    """Replay a Delta log from its last checkpoint, and return the files from which no row has been removed."""
    import polars as pl

    log = folder / "_delta_log"
    last = max((file.name[:20] for file in log.glob("*.checkpoint*.parquet")), default="")
    parts = [pl.read_parquet(file, columns=["add"]) for file in log.glob(f"{last}.checkpoint*.parquet")] if last else []
    added = {entry["path"]: entry for part in parts for entry in part["add"].drop_nulls()}
    for commit in sorted(file for file in log.glob("[0-9]" * 20 + ".json") if file.name[:20] > last):
        actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()]
        for action in actions:
            added.pop((action.get("remove") or {}).get("path"), None)
        added |= {action["add"]["path"]: action["add"] for action in actions if action.get("add")}
    return {folder / unquote(path) for path, entry in added.items() if not entry.get("deletionVector")}


def _iceberg_has_removed(folder: Path) -> bool:
    """Compare the number of files with the snapshot's. Their names are in Avro, which is not read here."""
    newest = max((folder / "metadata").glob("*.metadata.json"), key=lambda file: (file.stat().st_mtime_ns, file.name))
    text = newest.read_bytes()
    metadata = json.loads(gzip.decompress(text) if ".gz." in newest.name else text)
    summaries = {snapshot["snapshot-id"]: snapshot.get("summary", {}) for snapshot in metadata.get("snapshots", ())}
    summary = summaries.get(metadata.get("current-snapshot-id"), {})
    stored = sum(1 for _ in (folder / "data").rglob("*.parquet"))
    return stored > int(summary.get("total-data-files", 0)) or int(summary.get("total-delete-files", 0)) > 0
