"""Takes metric values that were measured elsewhere."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal, InvalidOperation
from pathlib import Path

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.settings.dataset_spec import ReadOptions
from ebbline.config.model import Config
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.records import StoredPush
from ebbline.store.timestamps import PUSHED, stamp

MAX_SLICE_BYTES = 1000


@dataclass(frozen=True)
class Push:
    dataset: str
    check: str | None
    period: str
    value: float | Decimal | str
    slice: Mapping[str, object] = field(default_factory=dict)
    place: str = ""  # where it was read


def store_pushes(context: Context, values: Iterable[Push], author: str) -> int:
    """Store all the values or none, and return their number. One replaces a stored value, as a repair does."""
    rows: dict[tuple[str, str, str, datetime], StoredPush] = {}
    for push in values:
        try:
            row = _validated(context.config, push, author, context.clock())
            first = rows.setdefault(row[:4], row)
            if Decimal(first.value) != Decimal(row.value):
                raise EbblineError(f"a second, different value for {row.check} in the same period")
        except EbblineError as error:
            raise type(error)(f"{push.place}: {error}" if push.place else str(error)) from None
    names = dict.fromkeys(key[0] for key in rows)
    with context.store.write(*map(dataset_lock, names)) as db:
        t.pushes.put(db, list(rows.values()))
        for name in names:  # a scheduler that is away now finds this when it is back
            stamp(db, PUSHED + name, context.clock())
        if context.service_is_running(db):
            jobs.request(db, names, None, context.clock())
    return len(rows)


def _validated(config: Config, push: Push, author: str, now: datetime) -> StoredPush:
    dataset = config.dataset(push.dataset)
    if not dataset.pushed:
        raise EbblineError(f"{push.dataset} is measured by Ebbline. To push its values, give it `pushed: true`.")
    name = push.check or _only(dataset.checks)
    check = config.check(push.dataset, name)
    try:
        value = Decimal(str(push.value))
    except InvalidOperation:
        raise EbblineError(f"{push.value!r} is not a number") from None
    if not value.is_finite() or abs(value.adjusted()) > 100:
        raise EbblineError(f"{push.value} is not a finite number of a usable size")
    if check.metric.kind == "row_count" and (value < 0 or value != int(value)):
        raise EbblineError(f"{push.value} is not a count of rows")
    if set(push.slice) != set(check.by):
        wanted, given = (", ".join(columns) or "nothing" for columns in (check.by, push.slice))
        raise EbblineError(f"{name} is sliced by {wanted}, not by {given}")
    key = _slice_key({column: push.slice[column] for column in check.by})
    start = dataset.starts(dataset.named_period(push.period))
    return StoredPush(push.dataset, name, key, start, f"{value:f}", author, now)


def _slice_key(values: Mapping[str, object]) -> str:
    parts = {column: None if value is None else str(value) for column, value in values.items()}
    if len(json.dumps(parts, ensure_ascii=False).encode()) > MAX_SLICE_BYTES:
        raise EbblineError(f"the slice is longer than {MAX_SLICE_BYTES:,} bytes")
    shortened = {column: part and words.shortened(part) for column, part in parts.items()}
    return json.dumps(shortened, ensure_ascii=False) if parts else ""


def _only(names: Collection[str]) -> str:
    """Return the name if there is just one, which may then be left unsaid."""
    return next(iter(names)) if len(names) == 1 else ""


def read_pushes(
    config: Config, path: Path, options: ReadOptions, dataset: str | None, check: str | None
) -> Iterator[Push]:
    """Yield each row that has a value. `dataset` and `check` stand in for columns that the file lacks."""
    from ebbline.sources.files.records import Records

    records = Records(path, options, ("dataset", "check", "timestamp", "period", "value"))
    times = records.times("period" if records.has("period") and not records.has("timestamp") else "timestamp")
    pushed = {name: spec.checks for name, spec in config.datasets.items() if spec.pushed}
    dataset = dataset or _only(pushed)
    if not dataset:
        records.cells.column("dataset", "Or give --dataset.")
    slice_columns = {column for checks in pushed.values() for spec in checks.values() for column in spec.by}
    slices = {column: records.text(column).to_list() for column in slice_columns if records.has(column)}
    columns = records.text("dataset"), records.text("check"), times.wall, times.offset, records.numbers("value")
    for row, (name, key, wall, offset, value) in enumerate(zip(*columns, strict=True)):
        if value is None:
            continue
        if wall is None:
            raise EbblineError(f"{records.cells.at(row)}: the value has no time")
        name = name or dataset
        checks = pushed.get(name, {})
        key = key or check or _only(checks)
        parts = {column: slices[column][row] for column in checks[key].by if column in slices} if key in checks else {}
        zone = "" if offset is None else f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"
        yield Push(name, key, wall.isoformat() + zone, value, parts, records.cells.at(row))
