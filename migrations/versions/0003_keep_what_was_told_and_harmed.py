"""Keep what each owner was told, what each failure harmed, and what a gate knew."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ADDED: dict[str, dict[str, sa.types.TypeEngine[Any]]] = {
    "incidents": {"outdated_verdict": sa.JSON(), "told_results": sa.JSON(), "untold": sa.JSON()},
    "occurrences": {"period_end": sa.DateTime(timezone=True), "of_whole_table": sa.Boolean(), "damage": sa.JSON()},
    "metrics": {"watched_from": ID},
    "decisions": {"holds_on": sa.Text(), "inherited_ids": sa.JSON()},
}


def upgrade() -> None:
    for table, columns in ADDED.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    db, found = op.get_bind(), sa.MetaData()
    found.reflect(db)
    _note_what_was_told(db, found.tables["incidents"], found.tables["occurrences"])
    # Every check is judged again at the next run, which records the damage of those that still fail.
    db.execute(found.tables["dataset_states"].update().values(standing=sa.null()))


def _note_what_was_told(db: sa.Connection, incidents: sa.Table, occurrences: sa.Table) -> None:
    """An open incident's alerts spoke of its first failure, and of those that were news."""
    listed = sa.select(*occurrences.c["incident_id", "result_ids", "was_news"]).join(incidents)
    told: dict[int, list[int]] = defaultdict(list)
    for row in db.execute(listed.where(incidents.c.resolved_at.is_(None)).order_by(occurrences.c.snapshot_id)).all():
        if row.was_news or row.incident_id not in told:
            told[row.incident_id] += row.result_ids
    for number, result_ids in told.items():
        db.execute(incidents.update().filter_by(id=number).values(told_results=result_ids))
