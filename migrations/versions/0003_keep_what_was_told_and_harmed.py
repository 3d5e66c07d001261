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
    _accept_what_awaited_a_run(db, dict(found.tables))
    # Every check is judged again at the next run, which records the damage of those that still fail.
    db.execute(found.tables["dataset_states"].update().values(standing=sa.null()))


def _accept_what_awaited_a_run(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    """New columns or counts were accepted by the run after their verdict. Now the verdict itself does that."""
    incidents, results, rules = tables["incidents"], tables["results"], tables["rules"]
    accepted = sa.select(*incidents.c["dataset", "check", "details"]).filter_by(closed_as="new_normal")
    for row in db.execute(accepted.order_by(incidents.c.id)).all():
        result = db.execute(results.select().filter_by(id=(row.details or {}).get("result_id"))).first()
        place = {"dataset": row.dataset, "check": row.check}
        in_force = db.execute(sa.select(rules.c.accepted_schema).filter_by(**place)).scalar()
        if result and in_force and (result.evidence or {}).get("columns") == in_force:
            later = sa.exists().where(
                results.c.rule_version_id == result.rule_version_id, results.c.id > result.id, results.c.state == "pass"
            )
            if (new := result.details.get("columns") or result.details.get("past")) and not db.scalar(sa.select(later)):
                db.execute(rules.update().filter_by(**place).values(accepted_schema=new))


def _note_what_was_told(db: sa.Connection, incidents: sa.Table, occurrences: sa.Table) -> None:
    """An open incident's alerts spoke of its first failure, and of those that were news."""
    listed = sa.select(*occurrences.c["incident_id", "result_ids", "was_news"]).join(incidents)
    told: dict[int, list[int]] = defaultdict(list)
    for row in db.execute(listed.where(incidents.c.resolved_at.is_(None)).order_by(occurrences.c.snapshot_id)).all():
        if row.was_news or row.incident_id not in told:
            told[row.incident_id] += row.result_ids
    for number, result_ids in told.items():
        db.execute(incidents.update().filter_by(id=number).values(told_results=result_ids))
