"""Keeps the files that hold a user's data no more open than they need be."""

import stat
from pathlib import Path

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700


def make_private(file: Path) -> None:
    """Create a file for its owner alone, or close one that all may read. A group that may write keeps its rights."""
    file.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    if not file.exists():
        file.touch(PRIVATE_FILE)
    elif (mode := file.stat().st_mode) & stat.S_IRWXO:
        try:
            file.chmod(mode & (0o660 if mode & stat.S_IWGRP else PRIVATE_FILE))
        except PermissionError:  # Another user owns the file, and chooses its mode.
            return


def mode_of_copy(original: Path, copy: Path, usual: int) -> int:
    """Return a mode that adds no reader. If the copy has another group, that group gets only what everyone had."""
    status = original.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid != copy.stat().st_gid:
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    return mode & usual | PRIVATE_FILE


def open_way_to(file: Path, top: Path) -> None:
    """Let those who may read a file pass through its folders, up to `top`. They still cannot list them."""
    execute_bits = (file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)) >> 2
    for folder in (parent for parent in file.parents if parent.is_relative_to(top)):
        if execute_bits & ~(mode := folder.stat().st_mode):
            folder.chmod(mode | execute_bits)
