"""The store's indexes and unique constraints, which complete its `metadata` for the migrations.

No query needs them declared, and declaring them loads PostgreSQL's dialect. So a command does not import this.
"""

from functools import partial

import sqlalchemy as sa

from ebbline.store import tables as t
from ebbline.store.record_table import metadata as metadata

_index = partial(sa.Index, None)
_unique = sa.UniqueConstraint

_index(t.sql_versions.c.dataset)
_index(t.changes.c.dataset)
_index(t.changes.c.seen_at)

_unique(*t.metrics.c["dataset", "digest"])
_index(t.series.c.metric_id)
_unique(*t.snapshots.c["dataset", "name"])
_index(*t.snapshots.c["dataset", "period_start"])
_index(*t.scans.c["dataset", "at"])

_unique(*t.rule_versions.c["dataset", "check", "version"])
_index(t.results.c.snapshot_id)
_index(t.results.c.rule_version_id)
_index(*t.results.c["rule_version_id", "slice"], sqlite_where=t.INDEXED_SLICE, postgresql_where=t.INDEXED_SLICE)

# A check has at most one unresolved incident for each consumer, whatever the snapshot, severity or route.
_UNRESOLVED = sa.text("resolved_at IS NULL")
_only_one = partial(sa.Index, unique=True, sqlite_where=_UNRESOLVED, postgresql_where=_UNRESOLVED)
_only_one("uq_incidents_unresolved", *t.incidents.c["dataset", "check", "consumer"])
_index(*t.incidents.c["dataset", "check"])
_index(t.incidents.c.to_route)
_index(t.incidents.c.cause_id)
_index(t.incidents.c.alert_group)
_index(t.episodes.c.incident_id)
_index(t.occurrences.c.snapshot_id)
_index(t.notes.c.incident_id)
_index(t.verdicts.c.incident_id)

_index(t.alerts.c.to_route)
_index(t.members.c.incident_id)
_index(t.deliveries.c.alert_id)
_index(*t.deliveries.c["status", "channel"])
_index(t.deliveries.c.sent_at)

_index(t.decisions.c.snapshot_id)
_index(*t.decisions.c["dataset", "consumer"])

_index(*t.jobs.c["done_at", "dataset"])
_index(*t.job_runs.c["job", "at"])
