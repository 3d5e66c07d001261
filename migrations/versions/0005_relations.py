"""Keep the relations that have always held, and what is needed to look for more."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "relations",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("bases", sa.JSON(), nullable=False),
        sa.Column("found_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("doubted_in", sa.DateTime(timezone=True)),
        sa.Column("retired_from", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("dataset", "check", name=op.f("pk_relations")),
    )
    op.create_table(
        "relation_schedules",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("dataset", name=op.f("pk_relation_schedules")),
    )
    op.create_table(
        "table_summaries",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("dataset", name=op.f("pk_table_summaries")),
    )
