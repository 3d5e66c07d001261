"""Keeps the store bounded, without dropping what baselines, incidents, publications, objectives or precision need."""

import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

from monitor.config.model import Config, Dataset
from monitor.gates import publications
from monitor.store import tables as t
from monitor.store.connection import Db, Store, among

WORK_RECORDS = timedelta(days=7)
CHUNK = 20_000  # rows to a transaction, so that no writer waits long


def prune(store: Store, config: Config, now: datetime) -> Counter[str]:
    """Return the rows removed, by table. Incidents, verdicts, decisions and rule versions are never removed."""
    removed, cutoff = Counter[str](), now - config.service.retention

    def delete(table: sa.Table, *where: sa.ColumnElement[bool]) -> None:
        with store.write() as db:
            removed[table.name] += db.execute(table.delete().where(*where)).rowcount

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
        with store.read() as db:
            judged = db.execute(sa.select(sa.func.max(t.snapshots.c.period_start)).filter_by(dataset=name)).scalar()
            if not judged:
                continue
            judged = min(judged, now)  # `--as-of` may have gone far ahead
            # Counted from the dataset's own newest period, so that one that stands still loses nothing.
            since = min(
                judged - config.service.retention, dataset.starts(dataset.period_at(judged) - dataset.revisit - 1)
            )
            unneeded = _unneeded_results(db, name, since, now)
        for start in range(0, len(unneeded), CHUNK):
            delete(t.results, among(t.results.c.id, unneeded[start : start + CHUNK]))
        unused = [
            ~sa.exists().where(table.c.snapshot_id == t.snapshots.c.id)
            for table in (t.results, t.occurrences, t.decisions)
        ]
        delete(t.snapshots, t.snapshots.c.dataset == name, t.snapshots.c.period_start < since, *unused)
        first = _first_needed(dataset, judged, config.service.retention)
        own = sa.select(t.series.c.id).join(t.metrics).where(t.metrics.c.dataset == name)
        delete(t.observations, t.observations.c.series_id.in_(own), t.observations.c.period < first)
        delete(t.pushes, t.pushes.c.dataset == name, t.pushes.c.period_start < dataset.starts(first))
        windows = [consumer.objective.window for consumer in dataset.consumers.values() if consumer.objective]
        before = judged - max([config.service.retention, dataset.history, *windows]) - 2 * dataset.period.nominal
        older = t.validations.alias()
        has_older = sa.exists().where(
            older.c.dataset == name,
            older.c.consumer == t.validations.c.consumer,
            older.c.period_start < t.validations.c.period_start,
        )
        delete(t.validations, t.validations.c.dataset == name, t.validations.c.period_start < before, has_older)
    removed["snapshot files"] = _remove_files(store, config, cutoff)
    return +removed


def _first_needed(dataset: Dataset, judged: datetime, retention: timedelta) -> int:
    return dataset.period_at(judged - retention) - dataset.history_periods - dataset.revisit


def _unneeded_results(db: Db, name: str, since: datetime, now: datetime) -> list[int]:
    """Old results, and those that a later judgement of the same thing replaced a week ago."""
    needed = set(db.execute(sa.select(t.standings.c.result_id).filter_by(dataset=name)).scalars())
    for listing in (
        sa.select(t.occurrences.c.result_ids).join(t.incidents).where(t.incidents.c.dataset == name),
        sa.select(t.decisions.c.result_ids).filter_by(dataset=name),
        sa.select(t.incidents.c.acknowledged_results).filter_by(dataset=name),
        sa.select(t.incidents.c.judged_results).filter_by(dataset=name),
        sa.select(t.jobs.c.result_ids).filter_by(dataset=name),
    ):
        needed.update(number for ids in db.execute(listing).scalars() for number in ids or ())
    own = sa.select(t.results.c.id).join(t.snapshots).where(t.snapshots.c.dataset == name)
    last = own.with_only_columns(sa.func.max(t.results.c.id)).group_by(
        *t.results.c["snapshot_id", "rule_version_id", "consumer", "slice"]
    )
    replaced = (t.results.c.evaluated_at < now - WORK_RECORDS) & t.results.c.id.not_in(last.correlate(None))
    return [
        number
        for number in db.execute(own.where((t.snapshots.c.period_start < since) | replaced)).scalars()
        if number not in needed
    ]


def _remove_files(store: Store, config: Config, cutoff: datetime) -> int:
    """Keep what is published, what a rollback would publish, open quarantines, and anything recent."""
    with store.read() as db:
        published = db.execute(publications.PUBLISHED).all()
        in_line = [row for current in published for row in (current, publications.before(db, current)) if row]
        recent = db.execute(sa.select(t.decisions.c.location).where(t.decisions.c.decided_at >= cutoff)).all()
        kept = {Path(row.location).parent.name for row in (*in_line, *recent)}
        aside = sa.select(t.quarantines.c.location).where(
            (t.quarantines.c.status == "open") | (t.quarantines.c.closed_at >= cutoff)
        )
        kept |= {Path(location).parent.name for location in db.execute(aside).scalars()}
    frozen = (config.home / config.snapshots).glob("*/" + "[0-9a-f]" * 20)
    stale = [folder for folder in frozen if folder.name not in kept and folder.stat().st_mtime < cutoff.timestamp()]
    for folder in stale:
        shutil.rmtree(folder)
    return len(stale)
