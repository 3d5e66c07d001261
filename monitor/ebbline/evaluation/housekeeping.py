"""Puts a dataset's stored past in order before it is judged: rewinds `--as-of`, and clears redacted columns."""

from collections.abc import Collection, Mapping
from datetime import datetime

from ebbline.common.words import digest
from ebbline.config.model import Dataset
from ebbline.evaluation.versions import definitions_of
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import save, with_past
from ebbline.store.locks import ALERTS, dataset_lock, take
from ebbline.store.observations import delete_values
from ebbline.store.record_table import Between, Db
from ebbline.store.redaction import clear_columns
from ebbline.store.timestamps import AHEAD, REDACTED, stamp
from ebbline_router.life import take_back


def rewind_future_runs(context: Context, times: Mapping[str, datetime]) -> None:
    """Mark the datasets that are to be judged ahead of the clock, and rewind those that no longer are.

    Call this before judging them as of these times, so that a future that `--as-of` made does not hide the present.
    """
    wall = context.clock()
    with context.store.read() as db:
        marks = {mark.name for mark in t.timestamps.find(db, name=[AHEAD + name for name in times])}
    for name, as_of in times.items():
        dataset = context.config.datasets[name]
        is_ahead = dataset.newest_period(as_of) > dataset.newest_period(wall)
        if is_ahead != (AHEAD + name in marks):
            with context.store.write(dataset_lock(name)) as db:
                if is_ahead:
                    stamp(db, AHEAD + name, wall)
                elif mark := t.timestamps.last(db, name=AHEAD + name):
                    _rewind(db, name, dataset, dataset.newest_period(mark.at), wall)


def _rewind(db: Db, name: str, dataset: Dataset, last: int, wall: datetime) -> None:
    """Take back all that was concluded about the periods after `last`."""
    for incident in with_past(db, t.incidents.find(db, dataset=name)):
        save(db, incident, take_back(incident, last, dataset.starts(last), wall))
    delete_values(db, name, Between(last + 1))
    for metric in t.metrics.find(db, dataset=name, last_period=Between(last + 1)):
        first = metric.first_period if (metric.first_period or last) <= last else None
        watched_from = min(metric.watched_from or last, last)
        t.metrics.change(db, metric, metric._replace(first_period=first, last_period=last, watched_from=watched_from))
    for table in (t.newest_results, t.period_results, t.dataset_states, t.validations):
        table.delete(db, dataset=name, period_start=Between(dataset.starts(last + 1)))
    t.timestamps.delete(db, name=AHEAD + name)
    take(db, ALERTS)
    for alert in t.alerts.find(db, to_route=True, notified_at=Between(wall)):
        t.alerts.change(db, alert, alert._replace(notified_at=wall))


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
