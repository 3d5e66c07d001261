"""Keep what periods looked like when they were younger, and what each check has learned of how its table changes."""

import json
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "earlier_observations",
        sa.Column("series_id", ID, autoincrement=False, nullable=False),
        sa.Column("period", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("age", ID, autoincrement=False, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("shape", sa.JSON()),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_earlier_observations_series_id")),
        sa.PrimaryKeyConstraint("series_id", "period", "age", name=op.f("pk_earlier_observations")),
    )
    op.create_table(
        "memories",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("dataset", "check", name=op.f("pk_memories")),
    )
    op.add_column("inferences", sa.Column("edition", ID))
    db, found = op.get_bind(), sa.MetaData()
    found.reflect(db)
    _move_counts_to_ledgers(db, dict(found.tables))
    db.execute(found.tables["dataset_states"].update().values(standing=sa.null()))


def _move_counts_to_ledgers(db: sa.Connection, tables: dict[str, sa.Table]) -> None:
    """A `restatement` goes on comparing with the counts that last passed, and a verdict still accepts a failure."""
    rules, versions, metrics = tables["rules"], tables["rule_versions"], tables["metrics"]
    in_force = sa.select(rules, versions.c.definition, metrics.c.digest)
    in_force = in_force.join(versions, versions.c.id == rules.c.rule_version_id).join(metrics)
    for rule in db.execute(in_force).all():
        if rule.definition.get("type") != "restatement" or not rule.accepted_schema:
            continue
        place = {"dataset": rule.dataset, "check": rule.check}
        memory: dict[str, Any] = {"ledger": _ledger(rule.accepted_schema)}
        if failure := _last_failure(db, tables, place):
            mark, counts = failure
            memory["pending"] = [mark, _ledger(counts)]
        packed = zlib.compress(json.dumps(memory).encode())
        db.execute(tables["memories"].insert().values(**place, digest=rule.digest, packed=packed))
        db.execute(rules.update().filter_by(**place).values(accepted_schema=sa.null()))


def _last_failure(db: sa.Connection, tables: dict[str, sa.Table], place: dict[str, str]) -> tuple[float, Any] | None:
    """Return the value that a verdict on the check's open incident would be on, and the counts that failed."""
    incidents, occurrences, results = tables["incidents"], tables["occurrences"], tables["results"]
    is_open = sa.select(incidents.c.id).filter_by(**place, resolved_at=None)
    failures = occurrences.select().where(occurrences.c.incident_id.in_(is_open), occurrences.c.state == "fail")
    if not (last := db.execute(failures.order_by(occurrences.c.snapshot_id.desc())).first()):
        return None
    details = db.scalar(sa.select(results.c.details).where(results.c.id.in_(last.result_ids)))
    return (last.points[""], details["past"]) if details and "past" in details else None


def _ledger(counts: dict[str, Any]) -> dict[str, Any]:
    rows = list(map(int, counts["rows"].split()))
    if not counts["period"]:
        return {"newest": 0, "whole": [rows[0]]}
    periods = {period: [count] for period, count in enumerate(rows, counts["first"]) if count}
    return {"newest": counts["first"] + len(rows) - 1, "periods": periods}
