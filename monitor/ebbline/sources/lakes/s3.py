"""Files on S3. Credentials and the endpoint come from the usual AWS variables and files."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from ebbline.common.errors import Unmeasurable
from ebbline.common.words import digest

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class S3Objects(NamedTuple):
    filesystem: "AbstractFileSystem"
    paths: list[str]
    version: str


def find_objects(pattern: str) -> S3Objects:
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
