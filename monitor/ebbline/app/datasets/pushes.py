"""Takes metric values that were measured elsewhere."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal, InvalidOperation
from pathlib import Path

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.common.settings.reading import ReadOptions
from ebbline.config.model import Config
from ebbline.store import jobs
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import dataset_lock
from ebbline.store.records import StoredPush
from ebbline.store.timestamps import PUSHED, stamp

MAX_SLICE = 1000  # bytes


@dataclass(frozen=True)
class Push:
    dataset: str
    check: str | None
    period: str
    value: float | Decimal | str
    slice: Mapping[str, object] = field(default_factory=dict)
    place: str = ""  # where it was read


def store_pushes(context: Context, values: Iterable[Push], author: str) -> int:
    """All or nothing. A second value for a period replaces the first, as a repair does."""
    rows: dict[tuple[str, str, str, datetime], StoredPush] = {}
    for push in values:
        try:
            row = _stored(context.config, push, author, context.clock())
            if Decimal(rows.setdefault(row[:4], row).value) != Decimal(row.value):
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


def _stored(config: Config, push: Push, author: str, now: datetime) -> StoredPush:
    if not (dataset := config.dataset(push.dataset)).pushed:
        raise EbblineError(f"{push.dataset} is measured by Ebbline. To push its values, give it `pushed: true`.")
    name = push.check or (next(iter(dataset.checks)) if len(dataset.checks) == 1 else "")
    check = config.check(push.dataset, name)
    try:
        value = Decimal(str(push.value))
    except InvalidOperation:
        raise EbblineError(f"{push.value!r} is not a number") from None
    if not value.is_finite() or abs(value.adjusted()) > 100:
        raise EbblineError(f"{push.value} is not a finite number of a usable size")
    if check.metric.counts_rows and (value < 0 or value != int(value)):
        raise EbblineError(f"{push.value} is not a count of rows")
    if set(push.slice) != set(check.by):
        wanted, given = (", ".join(columns) or "nothing" for columns in (check.by, push.slice))
        raise EbblineError(f"{name} is sliced by {wanted}, not by {given}")
    parts = {column: None if push.slice[column] is None else str(push.slice[column]) for column in check.by}
    if len((key := json.dumps(parts, ensure_ascii=False) if parts else "").encode()) > MAX_SLICE:
        raise EbblineError(f"the slice is longer than {MAX_SLICE:,} bytes")
    key = key and json.dumps({name: part and words.shortened(part) for name, part in parts.items()}, ensure_ascii=False)
    start = dataset.starts(dataset.named_period(push.period))
    return StoredPush(push.dataset, name, key, start, f"{value:f}", author, now)


def read_pushes(
    config: Config, path: Path, options: ReadOptions, dataset: str | None, check: str | None
) -> Iterator[Push]:
    """`dataset` and `check` stand in for columns that the file lacks. A row with no value is a gap."""
    from ebbline.sources.files.records import Records

    records = Records(path, options, ("dataset", "check", "timestamp", "period", "value"))
    times = records.times("period" if records.has("period") and not records.has("timestamp") else "timestamp")
    pushed = [name for name, spec in config.datasets.items() if spec.pushed]
    dataset = dataset or (pushed[0] if len(pushed) == 1 else None)
    if not dataset:
        records.cells.column("dataset", "Or give --dataset.")
    sliced = {column for name in pushed for each in config.datasets[name].checks.values() for column in each.by}
    slices = {column: records.text(column).to_list() for column in sliced if records.has(column)}
    checks = records.text("metric" if records.has("metric") and not records.has("check") else "check")
    columns = zip(records.text("dataset"), checks, times.wall, times.offset, records.numbers("value"), strict=True)
    for row, (name, key, wall, offset, value) in enumerate(columns):
        if value is None:
            continue
        if wall is None:
            raise EbblineError(f"{records.cells.at(row)}: the value has no time")
        name, key = name or dataset or "", key or check
        zone = "" if offset is None else f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"
        known = config.datasets[name].checks if name in config.datasets else {}
        by = known[key].by if key in known else next(iter(known.values())).by if len(known) == 1 else ()
        parts = {column: slices[column][row] for column in by if column in slices}
        yield Push(name, key, wall.isoformat() + zone, value, parts, records.cells.at(row))
