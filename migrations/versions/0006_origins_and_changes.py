"""Keep each version of a table's SQL, what has changed, and where an incident's fault began."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "sql_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("writer", sa.Text(), nullable=False),
        sa.Column("is_current", sa.Boolean(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("reporter", sa.Text(), nullable=False),
        sa.Column("dialect", sa.Text(), nullable=False),
        sa.Column("written", sa.Text(), nullable=False),
        sa.Column("compiled", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("is_incremental", sa.Boolean(), nullable=False),
        sa.Column("schema", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sql_versions")),
    )
    op.create_index(op.f("ix_sql_versions_dataset"), "sql_versions", ["dataset"])
    op.create_table(
        "changes",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("effect", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("diff", sa.Text()),
        sa.Column("author", sa.Text()),
        sa.Column("before_id", ID),
        sa.Column("after_id", ID),
        sa.Column("damage", sa.JSON()),
        sa.Column("accepted", sa.Boolean(), nullable=False),
        sa.Column("reviewed", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changes")),
    )
    op.create_table(
        "sql_reviews",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("effect", sa.JSON(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("dataset", "digest", name=op.f("pk_sql_reviews")),
    )
    op.create_index(op.f("ix_changes_dataset"), "changes", ["dataset"])
    op.create_index(op.f("ix_changes_seen_at"), "changes", ["seen_at"])
    op.add_column("dataset_states", sa.Column("columns", sa.JSON()))
    op.add_column("incidents", sa.Column("origin", sa.JSON()))
    op.add_column("incidents", sa.Column("changes", sa.JSON()))
    op.add_column("incidents", sa.Column("origin_id", ID))
    op.add_column("incidents", sa.Column("is_handed_over", sa.Boolean()))
