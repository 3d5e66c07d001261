"""Files on S3. Credentials and the endpoint come from the usual AWS variables and files."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from ebbline.common.errors import Unmeasurable
from ebbline.common.words import digest

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class Objects(NamedTuple):
    filesystem: "AbstractFileSystem"
    paths: list[str]
    version: str


def find_objects(pattern: str) -> Objects:
    from s3fs import S3FileSystem

    filesystem = S3FileSystem(skip_instance_cache=True)
    found = {name: entry for name, entry in filesystem.glob(pattern, detail=True).items() if entry["type"] == "file"}
    if not found:
        raise Unmeasurable("missing_file", f"No file matches {pattern}.")
    version = digest({name: [entry.get("ETag"), entry["size"]] for name, entry in found.items()})
    return Objects(filesystem, [f"s3://{name}" for name in sorted(found)], version)


def refuse_lake(objects: Objects) -> None:
    """Its log is not read here, so any pattern inside a table is refused."""
    for folder in PurePosixPath(objects.paths[0].removeprefix("s3://")).parents[:-1]:
        is_iceberg = folder.name == "data" and objects.filesystem.glob(f"{folder.parent}/metadata/*.metadata.json")
        if is_iceberg or objects.filesystem.exists(f"{folder}/_delta_log"):
            key = "iceberg" if is_iceberg else "delta"
            cause = f"s3://{folder} belongs to a lake table, and may hold files that it has removed."
            raise Unmeasurable("removed_files", f"{cause} Read it with `{key}` in place of `file`.")
