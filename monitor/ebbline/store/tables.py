"""Every table of the store. A change here, to a record's fields or to `indexes` needs a migration."""

import sqlalchemy as sa

from ebbline.config.discovered import FoundTable, Inference, LearnedRelation, Reported, Unlisted
from ebbline.store import records as r
from ebbline.store.record_table import RecordTable
from ebbline_router.changes import Change
from ebbline_router.incidents import Episode, IncidentRecord, Note, Occurrence
from ebbline_router.routing_input import Alert, Member
from ebbline_router.silences import Silence

_OF_ALERT = {"alert_id": "alerts"}
_OF_DECISION = {"decision_id": "decisions"}
_OF_INCIDENT = {"incident_id": "incidents"}
_OF_METRIC = {"metric_id": "metrics"}
_OF_RULE = {"rule_version_id": "rule_versions"}
_OF_SNAPSHOT = {"snapshot_id": "snapshots"}

# What was discovered
found_tables = RecordTable("found_tables", FoundTable, key="source place")
inferences = RecordTable("inferences", Inference, key="dataset")
unlisted = RecordTable("unlisted", Unlisted, key="entry")
reported = RecordTable("reported", Reported, key="dataset check")
relations = RecordTable("relations", LearnedRelation, key="dataset check")
relation_schedules = RecordTable("relation_schedules", r.RelationSchedule, key="dataset")
table_summaries = RecordTable("table_summaries", r.StoredSummary, key="dataset")

# What has changed
sql_versions = RecordTable("sql_versions", r.SqlVersion)
sql_reviews = RecordTable("sql_reviews", r.SqlReview, key="dataset digest")
changes = RecordTable("changes", Change)

# What was measured
metrics = RecordTable("metrics", r.StoredMetric)
series = RecordTable("series", r.Series, refers=_OF_METRIC)
observations = RecordTable(
    "observations", r.StoredObservation, key="series_id period", refers={"series_id": "series"}, sqlite_with_rowid=False
)
earlier_observations = RecordTable(
    "earlier_observations", r.EarlierObservation, key="series_id period age", refers={"series_id": "series"}
)
memories = RecordTable("memories", r.StoredMemory, key="dataset check")
fits = RecordTable("fits", r.StoredFit, key="series_id check", refers={"series_id": "series"})
founders = RecordTable("founders", r.EntityFounders, key="dataset check")
pushes = RecordTable("pushes", r.StoredPush, key="dataset check slice period_start")
reports = RecordTable("reports", r.ImportedDbtResult, key="dataset check")
snapshots = RecordTable("snapshots", r.Snapshot)
scans = RecordTable("scans", r.Scan)

# What was concluded
rule_versions = RecordTable("rule_versions", r.RuleVersion, refers=_OF_METRIC)
rules = RecordTable("rules", r.CurrentRule, key="dataset check", refers=_OF_RULE)
# PostgreSQL cannot index a long text. A query must repeat this condition to use the index.
LONGEST_INDEXED_SLICE = 600
INDEXED_SLICE = sa.text(f"length(slice) BETWEEN 1 AND {LONGEST_INDEXED_SLICE}")
results = RecordTable("results", r.StoredResult, refers=_OF_SNAPSHOT | _OF_RULE, joined_from="snapshot")
newest_results = RecordTable("standings", r.NewestResult, key="dataset check consumer")
period_results = RecordTable(
    "period_results", r.PeriodResult, key="dataset check period_start", sqlite_with_rowid=False
)
dataset_states = RecordTable("dataset_states", r.DatasetState, key="dataset")
validations = RecordTable("validations", r.ValidatedPeriod, key="dataset consumer period_start")

# Incidents
incidents = RecordTable(
    "incidents", IncidentRecord, refers=_OF_RULE, joined_from="occurrences", sqlite_autoincrement=True
)
episodes = RecordTable("episodes", Episode, refers=_OF_INCIDENT | _OF_RULE)
occurrences = RecordTable(
    "occurrences", Occurrence, key="incident_id snapshot_id", refers=_OF_INCIDENT | _OF_SNAPSHOT, joined_from="snapshot"
)
notes = RecordTable("incident_events", Note, refers=_OF_INCIDENT)
verdicts = RecordTable("verdicts", r.StoredVerdict, refers=_OF_INCIDENT)
misses = RecordTable("misses", r.Miss)
silences = RecordTable("silences", Silence)

# Alerts
alerts = RecordTable("alerts", Alert)
members = RecordTable("alert_incidents", Member, key="alert_id incident_id", refers=_OF_ALERT | _OF_INCIDENT)
deliveries = RecordTable("deliveries", r.Delivery, refers=_OF_ALERT, sqlite_autoincrement=True)

# Gates
decisions = RecordTable(
    "decisions", r.GateDecision, refers=_OF_SNAPSHOT, joined_from="snapshot", sqlite_autoincrement=True
)
pointers = RecordTable("publications", r.PublicationPointer, key="dataset consumer", refers=_OF_DECISION)
quarantines = RecordTable("quarantines", r.QuarantinedRows, refers=_OF_DECISION)

# The service
config_versions = RecordTable("config_versions", r.ConfigVersion)
jobs = RecordTable("jobs", r.Job, sqlite_autoincrement=True)
timestamps = RecordTable("marks", r.Timestamp, key="name")
ended_sessions = RecordTable("ended_sessions", r.EndedSession)
lineage_edges = RecordTable("lineage_edges", r.LineageEdge, key="above below")
job_runs = RecordTable("job_runs", r.JobRun, key="run_id")

# These views add the fields that come from other tables.
_name = snapshots.c.name.label("snapshot")
_period = snapshots.c["period", "period_start"]
_rule = rule_versions.c["dataset", "check", "version"]
_offer = snapshots.c["created_at", "rows", "newest_row"]
_labelled = _period.period.label("label"), _period.period_start, snapshots.c.location
results.view = sa.select(results.sql, _name, *_period, *_rule).join(snapshots.sql).join(rule_versions.sql)
occurrences.view = sa.select(occurrences.sql, _name, *_labelled).join(snapshots.sql)
decisions.view = sa.select(decisions.sql, _name, *_period, *_offer).join(snapshots.sql)
