"""Loads text files and workbooks into an engine. Large ones go part by part, into a copy that is kept as Parquet."""

import json
import pickle
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl
from platformdirs import user_cache_path

from ebbline.common.settings.dataset_spec import DatasetSpec
from ebbline.common.words import digest, fold
from ebbline.sources.engines.base import FileEngine, Relation
from ebbline.sources.engines.columns import Column
from ebbline.sources.engines.versions import version_of_files
from ebbline.sources.files import json_lines
from ebbline.sources.files.cells import PART_CELLS, read_parts, unreadable
from ebbline.sources.files.inference import SAMPLE, Files, Notes, Settled, TextChunk, typed_frame

IN_MEMORY = 16_000_000  # bytes of text
KEPT_FOR, REPLACED_AFTER = 7 * 86400, 3600  # seconds unused: any copy, and one of an earlier state of its files
LAYOUT = 2  # of a copy; raise it when typing changes


def load_files(
    engine: FileEngine, paths: list[Path], dataset: DatasetSpec, shown: str, heads_only: bool = False
) -> Relation:
    is_large = sum(path.stat().st_size for path in paths) > IN_MEMORY
    if is_large and not heads_only:
        folder = _copy_of(paths, dataset)
        notes = json.loads((folder / "notes.json").read_bytes())
        loaded = engine.read_parquet(sorted(folder.glob("*.parquet")), shown).sql
    else:
        files = Files(list(islice(_parts(paths, dataset), 1 if is_large else None)), dataset, Settled())
        if not files.text.width:
            raise unreadable(f"{paths[0]}: the file is empty.")
        frame, notes = typed_frame(files, files.text.columns)
        loaded = engine.load(frame)
    columns = [_noted(column, notes[column.name]) for column in engine.describe(loaded, None) if column.name in notes]
    return Relation(loaded, columns, shown, inferred=True)


def _noted(column: Column, notes: dict[str, str]) -> Column:
    kind = column.type._replace(form="json") if "form" in notes else column.type
    return replace(column, type=kind, **{key: note for key, note in notes.items() if key != "form"})  # type: ignore[arg-type]


def _parts(paths: list[Path], dataset: DatasetSpec) -> Iterator[TextChunk]:
    spelling: dict[str, str] = {}
    for path in paths:
        if path.suffix.lower() in json_lines.SUFFIXES:
            parts = json_lines.read_json_lines(path, dataset.read)
        else:
            read = read_parts(path, dataset.read, dataset.expected_columns())
            parts = ((cells, _all_text(cells.frame)) for cells in read)
        for cells, types in parts:
            names = {name: spelling.setdefault(fold(name), name) for name in cells.frame.columns}
            if len(set(names.values())) < len(names):
                raise unreadable(f"{path}: two fields differ only in case or spacing.")
            yield TextChunk(replace(cells, frame=cells.frame.rename(names)), types.rename(names))


def _all_text(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.repeat("text", pl.len()).alias(name) for name in frame.columns)


def _copy_of(paths: list[Path], dataset: DatasetSpec) -> Path:
    keys = dataset.model_dump(
        mode="json", include={"file", "read", "time", "changed_at", "timezone", "stored_timezone", "redact"}
    )
    name, version = digest([LAYOUT, str(paths[0].parent), keys, dataset.expected_columns()]), version_of_files(paths)
    cache = _cache()
    folder = cache / f"{name}-{version or time.time_ns()}"
    for other in cache.iterdir():
        with suppress(OSError):
            unused_for = REPLACED_AFTER if other.name.startswith(name) else KEPT_FOR
            if other != folder and time.time() - other.stat().st_mtime > unused_for:
                shutil.rmtree(other)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            _convert(_parts(paths, dataset), dataset, Path(scratch), draft)
            with suppress(OSError):  # another process was first
                draft.rename(folder)
    folder.touch()
    return folder


def _cache() -> Path:
    cache = user_cache_path("ebbline") / "files"
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise unreadable(
            f"{cache} cannot be made, for a large file's copy: {error.strerror}. Set XDG_CACHE_HOME."
        ) from None
    return cache


def _batches(parts: Iterable[TextChunk]) -> Iterator[list[TextChunk]]:
    batch, cells = [], 0
    for part in parts:
        batch.append(part)
        if (cells := cells + part.types.height * part.types.width) > PART_CELLS / 2:
            yield batch
            batch, cells = [], 0
    yield from [batch] if batch else ()


def _thinned(part: TextChunk, every: int) -> TextChunk:
    frame, lines = part.cells.frame.gather_every(every), part.cells.lines.gather_every(every)
    return TextChunk(replace(part.cells, frame=frame, lines=lines), part.types.gather_every(every))


def _convert(parts: Iterable[TextChunk], dataset: DatasetSpec, scratch: Path, target: Path) -> None:
    """Each batch is typed together with a sample of all, and all again once one of them has settled something."""
    spilt, sample = list[Path](), list[TextChunk]()
    for number, batch in enumerate(_batches(parts)):
        spilt.append(scratch / str(number))
        spilt[-1].write_bytes(pickle.dumps(batch))
        every = sum(part.types.height for part in batch) // (SAMPLE // 4) + 1
        sample += [pickle.loads(pickle.dumps(_thinned(part, every))) for part in batch]  # a view would keep its whole
        if sum(part.types.height for part in sample) > 10 * SAMPLE + len(sample):
            sample = [_thinned(part, 2) for part in sample]
    like = Files(sample, dataset, settled := Settled())
    names, before = like.text.columns, None
    typed_frame(like, names)
    while before != settled:
        before, found = deepcopy(settled), list[Notes]()
        for file in spilt:
            batch = pickle.loads(file.read_bytes())
            rows = sum(part.types.height for part in batch)
            frame, notes = typed_frame(Files([*batch, *sample], dataset, settled, like.usual), names, rows)
            frame.write_parquet(target / f"{int(file.name):06}.parquet")
            found.append(notes)
    notes = {name: {key: note for each in reversed(found) for key, note in each[name].items()} for name in names}
    for name in (name for name in names if not all("kind" in each[name] for each in found)):
        notes[name].pop("kind", None)
    (target / "notes.json").write_text(json.dumps(notes), encoding="utf-8")
