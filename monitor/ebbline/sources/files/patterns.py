"""Finds the files that a pattern matches, on disk or on S3.

A pattern may reach into a Delta or Iceberg table, whose folder also holds files that it has removed. That is refused.
"""

import glob
import gzip
import json
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from ebbline.common.errors import Unmeasurable
from ebbline.common.words import digest

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class S3Objects(NamedTuple):
    filesystem: "AbstractFileSystem"
    paths: list[str]
    version: str


def find_files(pattern: str, home: Path) -> list[Path]:
    path = home / pattern
    if path.is_file():
        return [path]
    matches = (home / name for name in glob.glob(pattern, root_dir=home, recursive=True))
    if not (files := sorted(filter(Path.is_file, matches))):
        raise Unmeasurable("missing_file", f"No file matches {path}.")
    return files


def find_objects(pattern: str) -> S3Objects:
    """List a pattern's objects. Credentials and the endpoint come from the usual AWS variables and files."""
    from s3fs import S3FileSystem

    filesystem = S3FileSystem(skip_instance_cache=True)
    entries = {name: entry for name, entry in filesystem.glob(pattern, detail=True).items() if entry["type"] == "file"}
    if not entries:
        raise Unmeasurable("missing_file", f"No file matches {pattern}.")
    version = digest({name: [entry.get("ETag"), entry["size"]] for name, entry in entries.items()})
    return S3Objects(filesystem, [f"s3://{name}" for name in sorted(entries)], version)


def refuse_lake(objects: S3Objects) -> None:
    """Refuse any pattern inside a lake table, since a table's log is not read on S3."""
    for folder in PurePosixPath(objects.paths[0].removeprefix("s3://")).parents[:-1]:
        is_iceberg = folder.name == "data" and objects.filesystem.glob(f"{folder.parent}/metadata/*.metadata.json")
        if is_iceberg or objects.filesystem.exists(f"{folder}/_delta_log"):
            key = "iceberg" if is_iceberg else "delta"
            cause = f"s3://{folder} belongs to a lake table, and may hold files that it has removed."
            raise Unmeasurable("removed_files", f"{cause} Read it with `{key}` in place of `file`.")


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
