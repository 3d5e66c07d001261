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

from ebbline.common.errors import EbblineError, Unmeasurable
from ebbline.common.instants import from_micros
from ebbline.common.permissions import PRIVATE_FOLDER, mode_of_copy, open_way_to
from ebbline.common.words import digest
from ebbline.config.model import Config
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.dialect import all_of, count_if
from ebbline.sources.scanner import Span
from ebbline.sources.session import SourceSession, find_files
from ebbline.sources.table import Table
from ebbline_router.incidents import OWN_ROWS

if TYPE_CHECKING:
    import polars as pl

TABLE, VERSION = "table:", "version:"


@dataclass(frozen=True)
class Candidate:
    location: str  # a frozen copy's path, `table:NAME`, or `dataset:NAME` for the dataset's own period
    fingerprint: str | None = None
    original: Path | None = None

    @property
    def frozen(self) -> bool:
        return not self.location.startswith((TABLE, OWN_ROWS))

    @property
    def own_rows(self) -> bool:
        return self.location.startswith(OWN_ROWS)

    def open(self, session: SourceSession, name: str) -> Table:
        dataset = session.config.datasets[name]
        if self.own_rows and dataset.is_lake and self.location != OWN_ROWS + name:
            session.versions[name] = int(self.location.rpartition("@")[2])
        origin = {"source": None, "table": None, "delta": None, "iceberg": None, "file": self.location}
        origin["query"] = dataset.query if dataset.file else None
        if not self.frozen:
            origin |= {"source": dataset.source, "table": self.location.removeprefix(TABLE), "file": None}
        return session.table(name) if self.own_rows else session.open(name, dataset.model_copy(update=origin))

    @property
    def can_change(self) -> bool:
        return not (self.frozen or (self.fingerprint or "").startswith(VERSION))

    def window(self, table: Table, period: int) -> str | None:
        return table.time().between(period, period) if self.own_rows and table.dataset.time else None

    def identified(self, table: Table, period: int) -> "Candidate":
        """Give a table its fingerprint: its columns, and a sum of its rows' hashes, which no order changes."""
        if not self.can_change:
            return self
        cells = [f"COALESCE({_as_text(table, column)}, '(null)')" for column in table.columns]
        hashes = [
            f"SUM({table.sql('remainder', table.sql('hash', _joined(table, cells[:1] + cells[at : at + 20])), 2**32)})"
            for at in range(0, len(cells), 20)
        ]
        (sums,) = table.engine.fetch(
            f"SELECT COUNT(*), {', '.join(hashes)} FROM {table.relation} WHERE {all_of(self.window(table, period))}"
        )
        return replace(self, fingerprint="rows:" + digest([[column.name for column in table.columns], sums]))

    def is_unchanged(self, config: Config, name: str, period: int) -> bool:
        if self.frozen:
            files = [Path(self.location), *([self.original] if self.original else [])]
            return all(file.is_file() and fingerprint_of(file) == self.fingerprint for file in files)
        if config.datasets[name].pushed:
            return True
        try:
            with SourceSession(config) as session:
                table = self.open(session, name)
                if not self.can_change:
                    return VERSION + str(session.version(name)) == self.fingerprint
                return self.identified(table, period).fingerprint == self.fingerprint
        except Unmeasurable:
            return False


def _as_text(table: Table, column: Column) -> str:
    """Fingerprints are stored, so this changes only where a cast gave none, or lost the value."""
    return column.fill(column.type.text) if column.type.text else table.sql("text", column.stored)


def _joined(table: Table, cells: list[str]) -> str:
    return reduce(lambda text, cell: table.sql("join", table.sql("join", text, "'|'"), cell), cells)


def fingerprint_of(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def freeze(
    config: Config, dataset: str, name: str, write: Callable[[Path], object], like: Path | None = None
) -> Candidate:
    """Keep a file under its fingerprint. It appears whole or not at all, and is never written again.

    It is no more open than the file `like`.
    """
    folder = config.snapshots_folder / quote(dataset, safe="").replace(".", "%2E")
    scratch = folder / f"draft-{uuid.uuid4().hex}"
    draft = scratch / "draft"
    try:
        for each in (config.snapshots_folder, folder, scratch):
            each.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        write(draft)
        if like:
            draft.chmod(mode_of_copy(like, draft, draft.stat().st_mode))
        with draft.open("r+b") as file:  # Windows syncs only a file that is open for writing
            os.fsync(file.fileno())
        fingerprint = fingerprint_of(draft)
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
    dataset = config.datasets[name]
    if sum(given is not None for given in (file, table, frame)) > (not dataset.pushed):
        raise EbblineError(
            "a pushed dataset takes no candidate" if dataset.pushed else "offer one file, table or frame"
        )
    if frame is not None:
        return freeze(config, name, "frame.parquet", frame.write_parquet)
    if table and not dataset.source:
        raise EbblineError(f"{name} has no `source` in which to look for the table {table!r}")
    if table and table != dataset.table:
        return Candidate(TABLE + table)
    if not file and dataset.is_lake:
        with suppress(Unmeasurable), SourceSession(config) as session:  # the checks will say why it cannot be read
            number = session.lake(name, dataset).version
            return Candidate(f"{OWN_ROWS}{name}@{number}", VERSION + str(session.version(name)))
    is_local = dataset.file and "://" not in dataset.file
    if (
        not file
        and dataset.file
        and is_local
        and not dataset.time
        and len(found := find_files(dataset.file, config.home)) == 1
    ):
        file = found[0]
    if not file:
        return Candidate(OWN_ROWS + name)
    if not (original := file.resolve()).is_file():
        raise EbblineError(f"{file}: there is no such file")
    return replace(
        freeze(config, name, original.name, lambda draft: shutil.copyfile(original, draft), like=original),
        original=original,
    )


def newest_row(table: Table, window: str | None, now: datetime) -> datetime | None:
    if not table.dataset.time:
        return None
    ((newest,),) = table.engine.fetch(
        f"SELECT MAX({table.time().instant(now)}) FROM {table.relation} WHERE {all_of(window)}"
    )
    return None if newest is None else from_micros(newest)


def count_rows(table: Table, window: str | None, span: Span) -> tuple[int, int]:
    """All the candidate's rows, and those of them whose time lies in the span."""
    dataset = table.dataset
    inside = count_if(span.window(table.time()) if dataset.time else None)
    ((rows, within),) = table.engine.fetch(f"SELECT COUNT(*), {inside} FROM {table.relation} WHERE {all_of(window)}")
    return rows, within
