"""Proves that files have not changed."""

import time
from collections.abc import Iterable
from pathlib import Path

from ebbline.common.words import digest

SETTLES = 2.0  # seconds; a file system's clock is too coarse to tell two writes within them apart


def version_of_files(paths: Iterable[Path]) -> str | None:
    """Return a digest of the files' metadata, or None if one is missing or has only just been written."""
    try:
        stats = {str(path): path.stat() for path in paths}
    except OSError:
        return None
    if any(time.time() - max(stat.st_mtime, stat.st_ctime) < SETTLES for stat in stats.values()):
        return None
    # The inode's time of change is part of it, since a program can set the other times back.
    return digest({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats.items()})


def version_of_database(file: Path, log_suffix: str) -> str | None:
    log = file.with_name(file.name + log_suffix)
    return version_of_files([file, log] if log.exists() and log.stat().st_size else [file])
