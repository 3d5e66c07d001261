"""Every table of the store. A change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC, which comes back with its zone from SQLite too."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)
Text, Integer, Float, Flag = sa.Text(), sa.Integer(), sa.Double[float](), sa.Boolean()


def _id() -> sa.Column[Any]:
    return sa.Column("id", Id, primary_key=True)


def _key(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _refers(name: str, table: str, kind: Any = Id, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, sa.ForeignKey(f"{table}.id"), nullable=nullable, **options)


# What was measured

metrics = sa.Table(
    "metrics",
    metadata,
    _id(),
    *_required(Text, "dataset", "digest"),
    *_optional(Integer, "first_period", "last_period"),
    sa.UniqueConstraint("dataset", "digest"),
)
series = sa.Table("series", metadata, _id(), _refers("metric_id", "metrics", index=True), *_required(Text, "slice"))
observations = sa.Table(
    "observations",
    metadata,
    _refers("series_id", "series", primary_key=True),
    *_key(Integer, "period"),
    *_required(Float, "value"),
    *_required(Flag, "held"),
    *_optional(Json, "shape"),
    sqlite_with_rowid=False,
)
pushes = sa.Table(
    "pushes",
    metadata,
    *_key(Text, "dataset", "check", "slice"),
    *_key(Moment, "period_start"),
    *_required(Text, "value", "author"),
    *_required(Moment, "received_at"),
)
snapshots = sa.Table(
    "snapshots",
    metadata,
    _id(),
    *_required(Text, "dataset", "name", "period"),
    *_required(Moment, "period_start", "created_at"),
    *_optional(Id, "rows"),
    *_optional(Json, "digests"),  # of a period that `run` measured
    *_optional(Text, "fingerprint", "location"),  # of a candidate
    *_optional(Moment, "newest_row"),
    sa.UniqueConstraint("dataset", "name"),
    sa.Index(None, "dataset", "period_start"),
)
scans = sa.Table(
    "scans",
    metadata,
    _id(),
    *_required(Text, "dataset", "query"),
    *_required(Moment, "at"),
    *_required(Float, "seconds"),
    *_required(Id, "rows_fetched"),
    sa.Index(None, "dataset", "at"),
)

# What was concluded

rule_versions = sa.Table(
    "rule_versions",
    metadata,
    _id(),
    *_required(Text, "dataset", "check"),
    *_required(Integer, "version"),
    *_required(Json, "definition"),
    *_required(Moment, "created_at"),
    _refers("metric_id", "metrics", nullable=True),
    sa.UniqueConstraint("dataset", "check", "version"),
)
rules = sa.Table(
    "rules",
    metadata,
    *_key(Text, "dataset", "check"),
    _refers("rule_version_id", "rule_versions"),
    *_optional(Json, "accepted_schema", "advice"),
)
results = sa.Table(
    "results",
    metadata,
    _id(),
    _refers("snapshot_id", "snapshots", index=True),
    _refers("rule_version_id", "rule_versions", index=True),
    *_required(Text, "consumer", "slice", "state", "severity", "reason_code", "message"),
    *_optional(Text, "value_exact"),
    *_optional(Float, "expected", "lower", "upper"),
    *_optional(Id, "numerator", "denominator"),
    *_optional(Json, "details", "evidence"),
    *_required(Moment, "evaluated_at"),
)
# Each check's newest, worst result, so that status never searches the results.
standings = sa.Table(
    "standings",
    metadata,
    *_key(Text, "dataset", "check", "consumer"),
    *_required(Id, "result_id"),
    *_required(Text, "state", "severity"),
    *_required(Moment, "period_start", "evaluated_at"),
    *_required(Integer, "slices"),
    *_required(Flag, "can_hardly_fire"),
)
dataset_states = sa.Table(
    "dataset_states",
    metadata,
    *_key(Text, "dataset"),
    *_required(Moment, "period_start", "evaluated_at"),
    *_required(Text, "snapshot", "rules"),
    *_optional(Id, "rows"),
    *_required(Float, "seconds"),
    *_required(Flag, "recheck"),
)
validations = sa.Table(
    "validations",
    metadata,
    *_key(Text, "dataset", "consumer"),
    *_key(Moment, "period_start"),
    *_required(Integer, "period"),
    *_optional(Float, "delay"),  # seconds from the period's close until it was first good
)

# Incidents

incidents = sa.Table(
    "incidents",
    metadata,
    _id(),
    *_required(Text, "kind", "dataset", "check", "consumer", "owner", "state", "severity", "status", "message"),
    *_required(Text, "limits", "alert_group", "notice"),
    *_required(Moment, "opened_at", "since", "latest", "until", "seen_at", "owed_at"),
    *_required(Integer, "passes"),
    *_required(Flag, "gated", "learned", "escalated", "to_route"),
    *_required(Json, "restated"),
    *_optional(Flag, "awaits_gate"),  # the data passes again
    *_optional(Json, "acknowledged_results", "judged_results"),  # ids of what a person's word covers
    *_optional(Json, "unrepaired"),
    *_optional(Moment, "news_at"),  # when news last ended an episode
    *_optional(Text, "edit_needed"),  # to accept a new normal that a fixed limit refuses
    *_optional(Text, "snapshot", "value_exact", "last_pass", "closed_as", "verdict", "acknowledged_by"),
    *_optional(Text, "opened_with"),  # the first snapshot and its message, once a later one has taken their place
    *_optional(Float, "expected"),
    *_optional(Json, "diagnosis", "details"),
    *_optional(Moment, "routed_at", "acknowledged_at", "resolved_at"),
    *_optional(Id, "cause_id"),
    _refers("rule_version_id", "rule_versions", nullable=True),
    sa.Index(None, "dataset", "check"),
    sa.Index(None, "to_route"),
    sa.Index(None, "cause_id"),
    # A check has one unresolved incident for a consumer, whatever the snapshot, severity or route.
    sa.Index(
        "uq_incidents_unresolved",
        "dataset",
        "check",
        "consumer",
        unique=True,
        sqlite_where=sa.text("resolved_at IS NULL"),
        postgresql_where=sa.text("resolved_at IS NULL"),
    ),
    sqlite_autoincrement=True,
)
# The part of an incident that had a verdict when news came.
episodes = sa.Table(
    "episodes",
    metadata,
    _id(),
    _refers("incident_id", "incidents", index=True),
    *_required(Text, "verdict", "severity", "owner", "alert_group"),
    *_required(Moment, "opened_at"),
    *_optional(Moment, "routed_at"),
    _refers("rule_version_id", "rule_versions", nullable=True),
)
occurrences = sa.Table(
    "occurrences",
    metadata,
    _refers("incident_id", "incidents", primary_key=True),
    _refers("snapshot_id", "snapshots", primary_key=True, index=True),
    *_required(Text, "state"),
    *_optional(Id, "metric_id"),
    *_required(Integer, "period"),
    *_required(Json, "points", "result_ids"),  # the values at fault, by slice: what a verdict teaches about
    *_optional(Id, "episode_id"),  # none while the incident's own verdict holds for it
    *_optional(Text, "fate"),  # none while it is the last word on its period
    *_optional(Flag, "was_news"),
    *_optional(Json, "quote"),  # what the incident says while it speaks of this snapshot
    *_optional(Json, "untaught"),  # slices of which the verdict does not speak
)
incident_events = sa.Table(
    "incident_events",
    metadata,
    _id(),
    _refers("incident_id", "incidents", index=True),
    *_required(Moment, "at"),
    *_required(Text, "kind", "text"),
    *_optional(Text, "author"),
)
verdicts = sa.Table(
    "verdicts",
    metadata,
    _id(),
    _refers("incident_id", "incidents", index=True),
    *_optional(Text, "verdict", "note"),  # no verdict withdraws the one before
    *_required(Text, "author"),
    *_required(Moment, "at"),
)
misses = sa.Table("misses", metadata, _id(), *_required(Text, "dataset", "note", "author"), *_required(Moment, "at"))
silences = sa.Table(
    "silences",
    metadata,
    _id(),
    *_optional(Text, "dataset", "check", "consumer", "ended_by"),
    *_required(Moment, "starts_at", "ends_at"),
    *_required(Text, "author", "reason"),
)

# Who is told

alerts = sa.Table(
    "alerts",
    metadata,
    *_key(Text, "id"),
    *_required(Text, "kind", "alert_group", "channel", "owner", "severity", "content"),
    *_required(Moment, "opened_at", "notified_at"),
    *_required(Flag, "acknowledged", "to_route"),
    *_optional(Moment, "resolved_at"),
    *_optional(Text, "fallback_id"),
    *_optional(Json, "receipt"),
    sa.Index(None, "to_route"),
)
alert_incidents = sa.Table(
    "alert_incidents",
    metadata,
    _refers("alert_id", "alerts", Text, primary_key=True),
    _refers("incident_id", "incidents", primary_key=True, index=True),
    *_optional(Text, "delivered_at_severity"),
)
deliveries = sa.Table(
    "deliveries",
    metadata,
    _id(),
    _refers("alert_id", "alerts", Text, index=True),
    *_required(Text, "uid", "channel", "event", "status"),
    *_required(Json, "message"),
    *_required(Integer, "attempts", "failures"),
    *_required(Moment, "created_at", "due_at"),
    *_optional(Moment, "sent_at", "lease_until", "period_closed_at"),
    *_optional(Text, "claim", "holder", "error"),
    sa.Index(None, "status", "channel"),
    sa.Index(None, "sent_at"),
    sqlite_autoincrement=True,
)

# Gates

decisions = sa.Table(
    "decisions",
    metadata,
    _id(),
    _refers("snapshot_id", "snapshots", index=True),
    *_required(Text, "dataset", "consumer", "decision", "response", "quality", "location", "author"),
    *_required(Json, "result_ids", "notes", "policy"),
    *_optional(Json, "diagnosis", "quarantine"),
    *_optional(Text, "fingerprint", "reason"),
    *_optional(Id, "previous_id"),  # the decision that was published before this one
    *_required(Moment, "decided_at"),
    sa.Index(None, "dataset", "consumer"),
    sqlite_autoincrement=True,
)
publications = sa.Table(
    "publications",
    metadata,
    *_key(Text, "dataset", "consumer"),
    _refers("decision_id", "decisions"),
    *_required(Moment, "first_period_start"),
)
quarantines = sa.Table(
    "quarantines",
    metadata,
    _id(),
    _refers("decision_id", "decisions"),
    *_required(Text, "dataset", "consumer", "location", "status"),
    *_required(Id, "rows"),
    *_required(Moment, "review_by"),
    *_optional(Text, "closed_by", "note"),
    *_optional(Moment, "closed_at"),
)

# The service

config_versions = sa.Table(
    "config_versions", metadata, _id(), *_required(Text, "text"), *_required(Moment, "created_at")
)
jobs = sa.Table(
    "jobs",
    metadata,
    _id(),
    *_required(Text, "dataset"),
    *_required(Integer, "attempts"),
    *_required(Moment, "requested_at"),
    *_optional(Moment, "as_of", "lease_until", "done_at", "claimed_at"),
    *_optional(Text, "source", "claim", "holder", "worker"),
    *_optional(Json, "result_ids"),
    sa.Index(None, "done_at", "dataset"),
    sqlite_autoincrement=True,
)
# Named times, such as the scheduler's last tick or the end of a channel's pause.
marks = sa.Table("marks", metadata, *_key(Text, "name"), *_required(Moment, "at"), *_optional(Text, "note"))
ended_sessions = sa.Table("ended_sessions", metadata, *_key(Text, "id"), *_required(Moment, "expires_at"))
lineage_edges = sa.Table("lineage_edges", metadata, *_key(Text, "above", "below"))
job_runs = sa.Table(
    "job_runs",
    metadata,
    *_key(Text, "run_id"),
    *_required(Text, "job", "state"),
    *_required(Moment, "at"),
    *_optional(Text, "version"),
    sa.Index(None, "job", "at"),
)
