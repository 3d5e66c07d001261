"""Keeps the store bounded, without dropping what baselines, incidents, publications, objectives or precision need."""

from collections import Counter
from datetime import datetime, timedelta

import sqlalchemy as sa

from ebbline.config.model import Config, Dataset
from ebbline.store import tables as t
from ebbline.store.connection import Store
from ebbline.store.incidents import lasting_failures
from ebbline.store.locks import SERVICE, dataset_lock
from ebbline.store.observations import delete_values
from ebbline.store.record_table import Between, Db

WORK_RECORDS = timedelta(days=7)  # How long logged scans and superseded results are kept.
CHUNK = 20_000  # Rows to a transaction, so that no writer waits long.
_UNUSED_SNAPSHOT = [
    ~sa.exists().where(table.c.snapshot_id == t.snapshots.c.id) for table in (t.results, t.occurrences, t.decisions)
]


def prune_rows(store: Store, config: Config, now: datetime) -> Counter[str]:
    """Return the rows removed, by table. Incidents, verdicts, decisions and rule versions are never removed."""
    cutoff = now - config.service.retention
    removed = _prune_expired(store, now, cutoff)
    for name, dataset in config.datasets.items():
        removed += _prune_dataset(store, name, dataset, config.service.retention, now)
    with store.read() as db:
        snapshots = sa.select(t.snapshots.c.dataset, sa.func.max(t.snapshots.c.created_at))
        last_judged = dict(db.execute(snapshots.group_by(t.snapshots.c.dataset)).all())
        last_judged |= {state.dataset: state.evaluated_at for state in t.dataset_states.find(db)}
    for name, at in last_judged.items():
        if name not in config.datasets and at < cutoff:
            removed += _prune_departed(store, name, now)
    return removed


def _prune_expired(store: Store, now: datetime, cutoff: datetime) -> Counter[str]:
    """Remove what can go from the tables that need no dataset's lock."""
    undelivered = sa.select(t.deliveries.c.alert_id).where(t.deliveries.c.status == "pending")
    ended_alerts = sa.select(t.alerts.c.id).where(t.alerts.c.resolved_at < cutoff, t.alerts.c.id.not_in(undelivered))
    newest_config = sa.select(sa.func.max(t.config_versions.c.id)).scalar_subquery()
    removed = Counter[str]()
    for table, expired in (
        (t.jobs, t.jobs.c.done_at < now - timedelta(days=1)),
        (t.scans, t.scans.c.at < now - WORK_RECORDS),
        (t.ended_sessions, t.ended_sessions.c.expires_at < now),
        (t.sql_reviews, t.sql_reviews.c.at < cutoff),
        (t.job_runs, t.job_runs.c.at < cutoff),
        (t.silences, t.silences.c.ends_at < cutoff),
        (t.deliveries, t.deliveries.c.alert_id.in_(ended_alerts)),
        (t.config_versions, (t.config_versions.c.created_at < cutoff) & (t.config_versions.c.id < newest_config)),
    ):
        with store.write(SERVICE) as db:
            removed[table.sql.name] += table.delete(db, expired)
    return removed


def _prune_departed(store: Store, name: str, now: datetime) -> Counter[str]:
    """Remove all of a dataset that has left the config, except what its incidents and decisions refer to."""
    removed = Counter[str]()
    with store.write(dataset_lock(name)) as db:
        for table in (t.newest_results, t.period_results, t.dataset_states, t.validations, t.pushes, t.reports):
            removed[table.sql.name] += table.delete(db, dataset=name)
        for learned in (t.memories, t.relation_schedules, t.table_summaries, t.sql_versions, t.changes):
            learned.delete(db, dataset=name)
        removed["results"] += t.results.delete(db, id=_unneeded_results(db, name, now, now))
        removed["snapshots"] += t.snapshots.delete(db, *_UNUSED_SNAPSHOT, dataset=name)
        removed["observations"] += delete_values(db, name, Between(None))
        for metric in t.metrics.find(db, dataset=name):  # If it comes back, it then reads its history anew.
            t.metrics.change(db, metric, metric._replace(first_period=None, last_period=None, watched_from=None))
    return removed


def _prune_dataset(store: Store, name: str, dataset: Dataset, retention: timedelta, now: datetime) -> Counter[str]:
    """Remove a dataset's old rows. Age counts from its own newest period, so one that stands still loses nothing."""
    removed = Counter[str]()
    with store.read() as db:
        if not (snapshot := t.snapshots.last(db, "period_start", dataset=name)):
            return removed
        newest = min(snapshot.period_start, now)  # `--as-of` may have gone far ahead.
        results_from = min(newest - retention, dataset.starts(dataset.period_at(newest) - dataset.revisit - 1))
        unneeded = _unneeded_results(db, name, results_from, now)
        oldest_judged = min([newest - retention, *lasting_failures(db, name).values()])
    for start in range(0, len(unneeded), CHUNK):
        with store.write(dataset_lock(name)) as db:
            removed["results"] += t.results.delete(db, id=unneeded[start : start + CHUNK])

    values_from = dataset.learns_from(dataset.period_at(oldest_judged) - dataset.revisit)
    windows = [consumer.objective.window for consumer in dataset.consumers.values() if consumer.objective]
    validations_from = newest - max([retention, dataset.history, *windows]) - 2 * dataset.period.nominal
    with store.write(dataset_lock(name)) as db:
        t.period_results.delete(db, t.period_results.c.period_start < results_from, dataset=name)
        t.memories.delete(db, t.memories.c.check.not_in(dataset.checks), dataset=name)
        is_old = t.snapshots.c.period_start < results_from
        removed["snapshots"] += t.snapshots.delete(db, is_old, *_UNUSED_SNAPSHOT, dataset=name)
        removed["observations"] += delete_values(db, name, Between(None, values_from - 1))
        removed["pushes"] += t.pushes.delete(db, t.pushes.c.period_start < dataset.starts(values_from), dataset=name)
        removed["validations"] += _delete_validations(db, name, validations_from)
    return removed


def _delete_validations(db: Db, name: str, before: datetime) -> int:
    """Delete old validations, except each consumer's first, from which its objective is counted."""
    c = t.validations.c
    other = t.validations.sql.alias().c
    has_older = sa.exists().where(
        other.dataset == name, other.consumer == c.consumer, other.period_start < c.period_start
    )
    return t.validations.delete(db, c.period_start < before, has_older, dataset=name)


def _unneeded_results(db: Db, name: str, since: datetime, now: datetime) -> list[int]:
    """Return the ids of the results that are old or long superseded, and that nothing refers to."""
    of_dataset = sa.select(t.results.c.id).join(t.snapshots.sql).where(t.snapshots.c.dataset == name)
    identity = t.results.c["snapshot_id", "rule_version_id", "consumer", "slice"]
    latest = of_dataset.with_only_columns(sa.func.max(t.results.c.id)).group_by(*identity)
    is_superseded = (t.results.c.evaluated_at < now - WORK_RECORDS) & t.results.c.id.not_in(latest.correlate(None))
    referenced = _referenced_results(db, name, since)
    return sorted(set(db.scalars(of_dataset.where((t.snapshots.c.period_start < since) | is_superseded))) - referenced)


def _referenced_results(db: Db, name: str, since: datetime) -> set[int]:
    ids = set(db.scalars(sa.select(t.newest_results.c.result_id).filter_by(dataset=name)))
    of_periods = sa.select(t.period_results.c.result_id).filter_by(dataset=name)
    ids.update(db.scalars(of_periods.where(t.period_results.c.period_start >= since)))
    for id_lists in (
        sa.select(t.occurrences.c.result_ids).join(t.incidents.sql).where(t.incidents.c.dataset == name),
        sa.select(*t.incidents.c["acknowledged_results", "told_results", "judged_results"]).filter_by(dataset=name),
        sa.select(t.decisions.c.result_ids).filter_by(dataset=name),
        sa.select(t.decisions.c.inherited_ids).where(t.decisions.c.quality != "good"),  # of any dataset's gate
        sa.select(t.jobs.c.result_ids).filter_by(dataset=name),
    ):
        for row in db.execute(id_lists):
            ids.update(*filter(None, row))
    return ids
