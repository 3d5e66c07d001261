"""Create the store."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("alert_group", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("opened_at", MOMENT, nullable=False),
        sa.Column("notified_at", MOMENT, nullable=False),
        sa.Column("acknowledged", sa.Boolean(), nullable=False),
        sa.Column("to_route", sa.Boolean(), nullable=False),
        sa.Column("resolved_at", MOMENT),
        sa.Column("fallback_id", sa.Text()),
        sa.Column("receipt", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
    )
    with op.batch_alter_table("alerts", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_alerts_to_route"), ["to_route"], unique=False)

    op.create_table(
        "config_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_config_versions")),
    )
    op.create_table(
        "dataset_states",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("period_start", MOMENT, nullable=False),
        sa.Column("evaluated_at", MOMENT, nullable=False),
        sa.Column("snapshot", sa.Text(), nullable=False),
        sa.Column("rules", sa.Text(), nullable=False),
        sa.Column("rows", ID),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("recheck", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("dataset", name=op.f("pk_dataset_states")),
    )
    op.create_table(
        "job_runs",
        sa.Column("run_id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("version", sa.Text()),
        sa.PrimaryKeyConstraint("run_id", name=op.f("pk_job_runs")),
    )
    with op.batch_alter_table("job_runs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_job_runs_job_at"), ["job", "at"], unique=False)

    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("requested_at", MOMENT, nullable=False),
        sa.Column("as_of", MOMENT),
        sa.Column("lease_until", MOMENT),
        sa.Column("done_at", MOMENT),
        sa.Column("source", sa.Text()),
        sa.Column("claim", sa.Text()),
        sa.Column("holder", sa.Text()),
        sa.Column("worker", sa.Text()),
        sa.Column("result_ids", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_jobs_done_at_dataset"), ["done_at", "dataset"], unique=False)

    op.create_table(
        "lineage_edges",
        sa.Column("above", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("below", sa.Text(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("above", "below", name=op.f("pk_lineage_edges")),
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_marks")),
    )
    op.create_table(
        "metrics",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("first_period", sa.Integer()),
        sa.Column("last_period", sa.Integer()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_metrics")),
        sa.UniqueConstraint("dataset", "digest", name=op.f("uq_metrics_dataset_digest")),
    )
    op.create_table(
        "misses",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_misses")),
    )
    op.create_table(
        "pushes",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("check", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("slice", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("period_start", MOMENT, autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("received_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("dataset", "check", "slice", "period_start", name=op.f("pk_pushes")),
    )
    op.create_table(
        "scans",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("query", sa.Text(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("rows_fetched", ID, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scans")),
    )
    with op.batch_alter_table("scans", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_scans_dataset_at"), ["dataset", "at"], unique=False)

    op.create_table(
        "silences",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text()),
        sa.Column("check", sa.Text()),
        sa.Column("consumer", sa.Text()),
        sa.Column("ended_by", sa.Text()),
        sa.Column("starts_at", MOMENT, nullable=False),
        sa.Column("ends_at", MOMENT, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_silences")),
    )
    op.create_table(
        "snapshots",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("period_start", MOMENT, nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("rows", ID),
        sa.Column("digests", sa.JSON()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("location", sa.Text()),
        sa.Column("newest_row", MOMENT),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_snapshots")),
        sa.UniqueConstraint("dataset", "name", name=op.f("uq_snapshots_dataset_name")),
    )
    with op.batch_alter_table("snapshots", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_snapshots_dataset_period_start"), ["dataset", "period_start"], unique=False
        )

    op.create_table(
        "standings",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("check", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("consumer", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("result_id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("period_start", MOMENT, nullable=False),
        sa.Column("evaluated_at", MOMENT, nullable=False),
        sa.Column("slices", sa.Integer(), nullable=False),
        sa.Column("can_hardly_fire", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("dataset", "check", "consumer", name=op.f("pk_standings")),
    )
    op.create_table(
        "validations",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("consumer", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("period_start", MOMENT, autoincrement=False, nullable=False),
        sa.Column("period", sa.Integer(), nullable=False),
        sa.Column("delay", sa.Double()),
        sa.PrimaryKeyConstraint("dataset", "consumer", "period_start", name=op.f("pk_validations")),
    )
    op.create_table(
        "decisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("snapshot_id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("decision", sa.Text(), nullable=False),
        sa.Column("response", sa.Text(), nullable=False),
        sa.Column("quality", sa.Text(), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("result_ids", sa.JSON(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("diagnosis", sa.JSON()),
        sa.Column("quarantine", sa.JSON()),
        sa.Column("fingerprint", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("previous_id", ID),
        sa.Column("decided_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name=op.f("fk_decisions_snapshot_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("decisions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_decisions_dataset_consumer"), ["dataset", "consumer"], unique=False)
        batch_op.create_index(batch_op.f("ix_decisions_snapshot_id"), ["snapshot_id"], unique=False)

    op.create_table(
        "deliveries",
        sa.Column("id", ID, nullable=False),
        sa.Column("alert_id", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("message", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
        sa.Column("sent_at", MOMENT),
        sa.Column("lease_until", MOMENT),
        sa.Column("period_closed_at", MOMENT),
        sa.Column("claim", sa.Text()),
        sa.Column("holder", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_deliveries_alert_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("deliveries", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_deliveries_alert_id"), ["alert_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_deliveries_sent_at"), ["sent_at"], unique=False)
        batch_op.create_index(batch_op.f("ix_deliveries_status_channel"), ["status", "channel"], unique=False)

    op.create_table(
        "rule_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("metric_id", ID),
        sa.ForeignKeyConstraint(["metric_id"], ["metrics.id"], name=op.f("fk_rule_versions_metric_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rule_versions")),
        sa.UniqueConstraint("dataset", "check", "version", name=op.f("uq_rule_versions_dataset_check_version")),
    )
    op.create_table(
        "series",
        sa.Column("id", ID, nullable=False),
        sa.Column("metric_id", ID, nullable=False),
        sa.Column("slice", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["metric_id"], ["metrics.id"], name=op.f("fk_series_metric_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_series")),
    )
    with op.batch_alter_table("series", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_series_metric_id"), ["metric_id"], unique=False)

    op.create_table(
        "incidents",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check", sa.Text(), nullable=False),
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("limits", sa.Text(), nullable=False),
        sa.Column("alert_group", sa.Text(), nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
        sa.Column("opened_at", MOMENT, nullable=False),
        sa.Column("since", MOMENT, nullable=False),
        sa.Column("latest", MOMENT, nullable=False),
        sa.Column("until", MOMENT, nullable=False),
        sa.Column("seen_at", MOMENT, nullable=False),
        sa.Column("owed_at", MOMENT, nullable=False),
        sa.Column("passes", sa.Integer(), nullable=False),
        sa.Column("gated", sa.Boolean(), nullable=False),
        sa.Column("learned", sa.Boolean(), nullable=False),
        sa.Column("escalated", sa.Boolean(), nullable=False),
        sa.Column("to_route", sa.Boolean(), nullable=False),
        sa.Column("restated", sa.JSON(), nullable=False),
        sa.Column("snapshot", sa.Text()),
        sa.Column("value_exact", sa.Text()),
        sa.Column("last_pass", sa.Text()),
        sa.Column("closed_as", sa.Text()),
        sa.Column("verdict", sa.Text()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("opened_with", sa.Text()),
        sa.Column("expected", sa.Double()),
        sa.Column("diagnosis", sa.JSON()),
        sa.Column("details", sa.JSON()),
        sa.Column("routed_at", MOMENT),
        sa.Column("acknowledged_at", MOMENT),
        sa.Column("resolved_at", MOMENT),
        sa.Column("cause_id", ID),
        sa.Column("rule_version_id", ID),
        sa.ForeignKeyConstraint(["rule_version_id"], ["rule_versions.id"], name=op.f("fk_incidents_rule_version_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incidents")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("incidents", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_incidents_cause_id"), ["cause_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_incidents_dataset_check"), ["dataset", "check"], unique=False)
        batch_op.create_index(batch_op.f("ix_incidents_to_route"), ["to_route"], unique=False)
        batch_op.create_index(
            "uq_incidents_unresolved",
            ["dataset", "check", "consumer"],
            unique=True,
            sqlite_where=sa.text("resolved_at IS NULL"),
            postgresql_where=sa.text("resolved_at IS NULL"),
        )

    op.create_table(
        "observations",
        sa.Column("series_id", ID, nullable=False),
        sa.Column("period", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("shape", sa.JSON()),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_observations_series_id")),
        sa.PrimaryKeyConstraint("series_id", "period", name=op.f("pk_observations")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "publications",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("consumer", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("decision_id", ID, nullable=False),
        sa.Column("first_period_start", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], name=op.f("fk_publications_decision_id")),
        sa.PrimaryKeyConstraint("dataset", "consumer", name=op.f("pk_publications")),
    )
    op.create_table(
        "quarantines",
        sa.Column("id", ID, nullable=False),
        sa.Column("decision_id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("rows", ID, nullable=False),
        sa.Column("review_by", MOMENT, nullable=False),
        sa.Column("closed_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("closed_at", MOMENT),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], name=op.f("fk_quarantines_decision_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_quarantines")),
    )
    op.create_table(
        "results",
        sa.Column("id", ID, nullable=False),
        sa.Column("snapshot_id", ID, nullable=False),
        sa.Column("rule_version_id", ID, nullable=False),
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("slice", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("reason_code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("value_exact", sa.Text()),
        sa.Column("expected", sa.Double()),
        sa.Column("lower", sa.Double()),
        sa.Column("upper", sa.Double()),
        sa.Column("numerator", ID),
        sa.Column("denominator", ID),
        sa.Column("details", sa.JSON()),
        sa.Column("evidence", sa.JSON()),
        sa.Column("evaluated_at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["rule_version_id"], ["rule_versions.id"], name=op.f("fk_results_rule_version_id")),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name=op.f("fk_results_snapshot_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
    )
    with op.batch_alter_table("results", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_results_rule_version_id"), ["rule_version_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_results_snapshot_id"), ["snapshot_id"], unique=False)

    op.create_table(
        "rules",
        sa.Column("dataset", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("check", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("rule_version_id", ID, nullable=False),
        sa.Column("accepted_schema", sa.JSON()),
        sa.Column("advice", sa.JSON()),
        sa.ForeignKeyConstraint(["rule_version_id"], ["rule_versions.id"], name=op.f("fk_rules_rule_version_id")),
        sa.PrimaryKeyConstraint("dataset", "check", name=op.f("pk_rules")),
    )
    op.create_table(
        "alert_incidents",
        sa.Column("alert_id", sa.Text(), nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("delivered_at_severity", sa.Text()),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_alert_incidents_alert_id")),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], name=op.f("fk_alert_incidents_incident_id")),
        sa.PrimaryKeyConstraint("alert_id", "incident_id", name=op.f("pk_alert_incidents")),
    )
    with op.batch_alter_table("alert_incidents", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_alert_incidents_incident_id"), ["incident_id"], unique=False)

    op.create_table(
        "incident_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("author", sa.Text()),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], name=op.f("fk_incident_events_incident_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incident_events")),
    )
    with op.batch_alter_table("incident_events", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_incident_events_incident_id"), ["incident_id"], unique=False)

    op.create_table(
        "occurrences",
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("snapshot_id", ID, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("metric_id", ID),
        sa.Column("period", sa.Integer(), nullable=False),
        sa.Column("points", sa.JSON(), nullable=False),
        sa.Column("result_ids", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], name=op.f("fk_occurrences_incident_id")),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name=op.f("fk_occurrences_snapshot_id")),
        sa.PrimaryKeyConstraint("incident_id", "snapshot_id", name=op.f("pk_occurrences")),
    )
    with op.batch_alter_table("occurrences", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_occurrences_snapshot_id"), ["snapshot_id"], unique=False)

    op.create_table(
        "verdicts",
        sa.Column("id", ID, nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("verdict", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], name=op.f("fk_verdicts_incident_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_verdicts")),
    )
    with op.batch_alter_table("verdicts", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_verdicts_incident_id"), ["incident_id"], unique=False)
