"""Clears a column's stored values once its dataset lists it under `redact`."""

from collections.abc import Collection

from ebbline.common.words import digest
from ebbline.evaluation.versions import definitions_of
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import ALERTS, dataset_lock
from ebbline.store.redaction import clear_columns
from ebbline.store.timestamps import REDACTED, stamp


def clear_redacted(context: Context, names: Collection[str]) -> None:
    """Clear the stored values of the columns that these datasets have newly put under `redact`. Call before judging."""
    with context.store.read() as db:
        cleared = {mark.name: mark.note for mark in t.timestamps.find(db, name=[REDACTED + name for name in names])}
    changed = 0
    for name in names:
        dataset = context.config.datasets[name]
        columns = sorted(dataset.redacted)
        if cleared.get(REDACTED + name, digest([])) != digest(columns):
            written = list(definitions_of(dataset, dataset.checks).values())
            with context.store.write(dataset_lock(name), ALERTS) as db:
                changed += clear_columns(db, name, columns, written) if columns else 0
                stamp(db, REDACTED + name, context.clock(), digest(columns))
    if changed:
        context.store.erase_deleted()
