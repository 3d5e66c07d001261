"""What is offered to a gate: its rows, its fingerprint, and where it can be read later."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from ebbline.checks.metrics.queries import newest_instant, summarize
from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.common.instants import from_micros
from ebbline.common.permissions import PRIVATE_FOLDER, mode_of_copy, open_way_to
from ebbline.common.words import digest
from ebbline.config.model import Config
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of
from ebbline.sources.files.patterns import find_files
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline_router.incidents import OWN_ROWS

if TYPE_CHECKING:
    import polars as pl

TABLE = "table:"  # The start of a location in the dataset's source.
VERSION = "version:"  # The start of the fingerprint of a lake table's version.
COLUMNS_PER_HASH = 20


@dataclass(frozen=True)
class Candidate:
    """The rows that are offered to a gate."""

    location: str  # A frozen copy's path, `table:NAME`, or `dataset:NAME` for the dataset's own period.
    fingerprint: str | None = None
    original: Path | None = None  # The file of which it is a frozen copy.

    @property
    def frozen(self) -> bool:
        return not self.location.startswith((TABLE, OWN_ROWS))

    @property
    def own_rows(self) -> bool:
        return self.location.startswith(OWN_ROWS)

    @property
    def can_change(self) -> bool:
        return not (self.frozen or (self.fingerprint or "").startswith(VERSION))

    def open(self, session: SourceSession, name: str) -> Table:
        """Open the rows with the settings of the dataset of this name."""
        dataset = session.config.datasets[name]
        if self.own_rows:
            if dataset.is_lake and self.location != OWN_ROWS + name:
                session.versions[name] = int(self.location.rpartition("@")[2])
            return session.table(name)
        origin: dict[str, str | None] = dict.fromkeys(("file", "source", "table", "delta", "iceberg"))
        origin["query"] = dataset.query if dataset.file else None
        if self.frozen:
            origin["file"] = self.location
        else:
            origin |= {"source": dataset.source, "table": self.location.removeprefix(TABLE)}
        return session.open(name, dataset.model_copy(update=origin))

    def window(self, table: Table, period: int) -> str | None:
        """Return the SQL that picks the candidate's rows from the table, or None if it is the whole table."""
        return table.time().between(period, period) if self.own_rows and table.dataset.time else None

    def with_fingerprint(self, table: Table, period: int) -> "Candidate":
        """Add a fingerprint of the columns and the sum of the rows' hashes, which no order of the rows changes."""
        if not self.can_change:
            return self
        cells = [f"COALESCE({_as_text(table, column)}, '(null)')" for column in table.columns]
        starts = range(0, len(cells), COLUMNS_PER_HASH)
        hash_sums = [_hash_sum(table, [cells[0], *cells[start : start + COLUMNS_PER_HASH]]) for start in starts]
        sums = summarize(table, f"{table.relation} WHERE {all_of(self.window(table, period))}", hash_sums)
        return replace(self, fingerprint="rows:" + digest([[column.name for column in table.columns], sums]))

    def is_unchanged(self, config: Config, name: str, period: int) -> bool:
        """Read the rows again, and tell whether they still have their fingerprint."""
        if self.frozen:
            files = [Path(self.location), *([self.original] if self.original else [])]
            return all(file.is_file() and _file_fingerprint(file) == self.fingerprint for file in files)
        if config.datasets[name].pushed:
            return True
        try:
            with SourceSession(config) as session:
                table = self.open(session, name)
                if not self.can_change:
                    return VERSION + str(session.version(name)) == self.fingerprint
                return self.with_fingerprint(table, period).fingerprint == self.fingerprint
        except Unmeasurable:
            return False


def _as_text(table: Table, column: Column) -> str:
    # Fingerprints are stored, so change this only for a type that gave none, or whose value was lost.
    return column.fill(column.type.text) if column.type.text else table.sql("text", column.stored)


def _hash_sum(table: Table, cells: list[str]) -> str:
    joined = reduce(lambda text, cell: table.sql("join", table.sql("join", text, "'|'"), cell), cells)
    return f"SUM({table.sql('remainder', table.sql('hash', joined), 2**32)})"


def _file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def freeze(
    config: Config, dataset: str, name: str, write: Callable[[Path], object], like: Path | None = None
) -> Candidate:
    """Keep the file that `write` makes under its fingerprint, and no more widely readable than the file `like`.

    It appears whole or not at all, and is never written again.
    """
    folder = config.snapshots_folder / quote(dataset, safe="").replace(".", "%2E")
    scratch = folder / f"draft-{uuid.uuid4().hex}"
    draft = scratch / "draft"
    try:
        for directory in (config.snapshots_folder, folder, scratch):
            directory.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        write(draft)
        if like:
            draft.chmod(mode_of_copy(like, draft, draft.stat().st_mode))
        with draft.open("r+b") as file:  # Windows syncs only a file that is open for writing.
            os.fsync(file.fileno())
        fingerprint = _file_fingerprint(draft)
        final = folder / fingerprint.removeprefix("sha256:")[:20] / name
        final.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
        draft.replace(final)
        is_beside_store = config.snapshots_folder.parent == config.home / ".ebbline"
        open_way_to(final, config.snapshots_folder.parent if is_beside_store else config.snapshots_folder)
    except OSError as error:
        raise EbblineError(f"the snapshot cannot be kept in {folder}: {error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Candidate(str(final), fingerprint)


def offer(config: Config, name: str, file: Path | None, table: str | None, frame: "pl.DataFrame | None") -> Candidate:
    """Make a candidate of the file, table or frame that is given, or else of the dataset's own rows."""
    dataset = config.datasets[name]
    given = sum(option is not None for option in (file, table, frame))
    if given and dataset.pushed:
        raise EbblineError("a pushed dataset takes no candidate")
    if given > 1:
        raise EbblineError("offer one file, table or frame")
    if frame is not None:
        return freeze(config, name, "frame.parquet", frame.write_parquet)
    if file:
        return _frozen_copy(config, name, file)
    if table and not dataset.source:
        raise EbblineError(f"{name} has no `source` in which to look for the table {table!r}")
    if table and table != dataset.table:
        return Candidate(TABLE + table)
    if dataset.is_lake:
        with suppress(Unmeasurable), SourceSession(config) as session:  # The checks will say why it cannot be read.
            number = session.lake(name, dataset).version
            return Candidate(f"{OWN_ROWS}{name}@{number}", VERSION + str(session.version(name)))
    files = [] if dataset.time else local_files(config, dataset.file)
    return _frozen_copy(config, name, files[0]) if len(files) == 1 else Candidate(OWN_ROWS + name)


def local_files(config: Config, pattern: str | None) -> list[Path]:
    return find_files(pattern, config.home) if pattern and "://" not in pattern else []


def _frozen_copy(config: Config, name: str, file: Path) -> Candidate:
    original = file.resolve()
    if not original.is_file():
        raise EbblineError(f"{file}: there is no such file")
    copy = freeze(config, name, original.name, lambda draft: shutil.copyfile(original, draft), like=original)
    return replace(copy, original=original)


def newest_row(table: Table, window: str | None, now: datetime) -> datetime | None:
    newest = newest_instant(table, now, window) if table.dataset.time else None
    return None if newest is None else from_micros(newest)
