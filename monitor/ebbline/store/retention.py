"""Keeps the store bounded, without dropping what baselines, incidents, publications, objectives or precision need."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from ebbline.config.model import Config, Dataset
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.history import delete_values
from ebbline.store.incidents import lasting_failures
from ebbline.store.locks import SERVICE, dataset_lock
from ebbline.store.table import Between, Condition, Db, RecordTable

WORK_RECORDS = timedelta(days=7)
CHUNK = 20_000  # rows to a transaction, so that no writer waits long
_UNUSED = [
    ~sa.exists().where(each.c.snapshot_id == t.snapshots.c.id) for each in (t.results, t.occurrences, t.decisions)
]


def prune_rows(store: Store, config: Config, now: datetime) -> Counter[str]:
    """Return the rows removed, by table. Incidents, verdicts, decisions and rule versions are never removed."""
    removed, cutoff = Counter[str](), now - config.service.retention

    def delete(table: RecordTable[Any], *where: Condition) -> None:
        with store.write(SERVICE) as db:
            removed[table.sql.name] += table.delete(db, *where)

    delete(t.jobs, t.jobs.c.done_at < now - timedelta(days=1))
    delete(t.scans, t.scans.c.at < now - WORK_RECORDS)
    delete(t.ended_sessions, t.ended_sessions.c.expires_at < now)
    delete(t.job_runs, t.job_runs.c.at < cutoff)
    delete(t.silences, t.silences.c.ends_at < cutoff)
    unsettled = sa.select(t.deliveries.c.alert_id).where(t.deliveries.c.status == "pending")
    ended = sa.select(t.alerts.c.id).where(t.alerts.c.resolved_at < cutoff, t.alerts.c.id.not_in(unsettled))
    delete(t.deliveries, t.deliveries.c.alert_id.in_(ended))
    newest = sa.select(sa.func.max(t.config_versions.c.id)).scalar_subquery()
    delete(t.config_versions, t.config_versions.c.created_at < cutoff, t.config_versions.c.id < newest)
    for name, dataset in config.datasets.items():
        removed += _prune_dataset(store, name, dataset, config.service.retention, now)
    with store.read() as db:
        newest_look = sa.select(t.snapshots.c.dataset, sa.func.max(t.snapshots.c.created_at)).group_by(
            t.snapshots.c.dataset
        )
        looked = dict(db.execute(newest_look).all()) | {
            each.dataset: each.evaluated_at for each in t.dataset_states.find(db)
        }
    for name in (name for name, at in looked.items() if name not in config.datasets and at < cutoff):
        removed += _prune_departed(store, name, now)
    return removed


def _prune_departed(store: Store, name: str, now: datetime) -> Counter[str]:
    """A dataset that has left the config keeps only what its incidents and decisions refer to."""
    removed = Counter[str]()
    with store.write(dataset_lock(name)) as db:
        for table in (t.newest_results, t.period_results, t.dataset_states, t.validations, t.pushes, t.reports):
            removed[table.sql.name] += table.delete(db, dataset=name)
        removed["results"] += t.results.delete(db, id=_unneeded_results(db, name, now, now))
        removed["snapshots"] += t.snapshots.delete(db, *_UNUSED, dataset=name)
        removed["observations"] += delete_values(db, name, Between(None))
        for metric in t.metrics.find(db, dataset=name):  # so that it would read its history anew if it came back
            t.metrics.change(db, metric, metric._replace(first_period=None, last_period=None, watched_from=None))
    return removed


def _prune_dataset(store: Store, name: str, dataset: Dataset, retention: timedelta, now: datetime) -> Counter[str]:
    removed = Counter[str]()
    with store.read() as db:
        if not (newest := t.snapshots.last(db, "period_start", dataset=name)):
            return removed
        # Counted from the dataset's own newest period, so that one that stands still loses nothing.
        judged = min(newest.period_start, now)  # `--as-of` may have gone far ahead
        since = min(judged - retention, dataset.starts(dataset.period_at(judged) - dataset.revisit - 1))
        unneeded, failing = _unneeded_results(db, name, since, now), lasting_failures(db, name).values()
    for start in range(0, len(unneeded), CHUNK):
        with store.write(dataset_lock(name)) as db:
            removed["results"] += t.results.delete(db, id=unneeded[start : start + CHUNK])
    first = dataset.learns_from(dataset.period_at(min([judged - retention, *failing])) - dataset.revisit)
    windows = [consumer.objective.window for consumer in dataset.consumers.values() if consumer.objective]
    before = judged - max([retention, dataset.history, *windows]) - 2 * dataset.period.nominal
    own, older = t.validations.c, t.validations.sql.alias().c
    not_first = sa.exists().where(
        older.dataset == name, older.consumer == own.consumer, older.period_start < own.period_start
    )
    with store.write(dataset_lock(name)) as db:
        t.period_results.delete(db, t.period_results.c.period_start < since, dataset=name)
        removed["snapshots"] += t.snapshots.delete(db, t.snapshots.c.period_start < since, *_UNUSED, dataset=name)
        removed["observations"] += delete_values(db, name, Between(None, first - 1))
        removed["pushes"] += t.pushes.delete(db, t.pushes.c.period_start < dataset.starts(first), dataset=name)
        removed["validations"] += t.validations.delete(db, own.period_start < before, not_first, dataset=name)
    return removed


def _unneeded_results(db: Db, name: str, since: datetime, now: datetime) -> list[int]:
    """Old results, and those that a later judgement of the same thing replaced a week ago."""
    needed = set(db.execute(sa.select(t.newest_results.c.result_id).filter_by(dataset=name)).scalars())
    summed_up = sa.select(t.period_results.c.result_id).filter_by(dataset=name)
    needed.update(db.execute(summed_up.where(t.period_results.c.period_start >= since)).scalars())
    for listing in (
        sa.select(t.occurrences.c.result_ids).join(t.incidents.sql).where(t.incidents.c.dataset == name),
        sa.select(t.decisions.c.result_ids).filter_by(dataset=name),
        sa.select(t.incidents.c.acknowledged_results).filter_by(dataset=name),
        sa.select(t.incidents.c.told_results).filter_by(dataset=name),
        sa.select(t.incidents.c.judged_results).filter_by(dataset=name),
        sa.select(t.jobs.c.result_ids).filter_by(dataset=name),
    ):
        needed.update(number for ids in db.execute(listing).scalars() for number in ids or ())
    own = sa.select(t.results.c.id).join(t.snapshots.sql).where(t.snapshots.c.dataset == name)
    same_thing = t.results.c["snapshot_id", "rule_version_id", "consumer", "slice"]
    last = own.with_only_columns(sa.func.max(t.results.c.id)).group_by(*same_thing)
    replaced = (t.results.c.evaluated_at < now - WORK_RECORDS) & t.results.c.id.not_in(last.correlate(None))
    return sorted(set(db.execute(own.where((t.snapshots.c.period_start < since) | replaced)).scalars()) - needed)
