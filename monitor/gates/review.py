"""What people do with quarantined rows: list them, replay them or discard them."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.context import Context
from monitor.errors import EbblineError, NotFound
from monitor.gates.candidates import Candidate
from monitor.gates.quarantine import Split
from monitor.metrics.base import Scope
from monitor.sources.catalogue import Catalogue
from monitor.sources.scanner import Scanner, Span
from monitor.store.connection import Db, Record, fields, insert, update
from monitor.store.tables import decisions, quarantines, snapshots

LISTED = sa.select(quarantines, decisions.c.quarantine, snapshots.c.name, snapshots.c.period_start)
LISTED = LISTED.select_from(quarantines).join(decisions).join(snapshots)


def list_quarantines(context: Context, closed_too: bool) -> list[dict[str, Any]]:
    with context.store.read() as db:
        rows = db.execute(
            LISTED.where(sa.true() if closed_too else quarantines.c.status == "open").order_by(quarantines.c.id)
        )
        return [
            {column.name: getattr(row, column.name) for column in quarantines.c if column.name != "decision_id"}
            | {
                "snapshot": row.name,
                "figures": row.quarantine,
                "overdue": row.status == "open" and row.review_by < context.clock(),
            }
            for row in rows
        ]


def _open_quarantine(db: Db, number: int) -> Record:
    if not (row := db.execute(LISTED.where(quarantines.c.id == number)).first()):
        raise NotFound(f"no quarantine {number}. See `ebbline quarantine list`.")
    if row.status != "open":
        raise EbblineError(f"quarantine {number} was {row.status} by {row.closed_by}")
    return row


def discard(context: Context, number: int, author: str, note: str) -> int:
    """Return the number of rows given up. Their file stays until retention removes it."""
    with context.store.write() as db:
        row = _open_quarantine(db, number)
        update(db, quarantines, number, status="discarded", closed_by=author, closed_at=context.clock(), note=note)
    return int(row.rows)


def replay(context: Context, number: int, output: Path, author: str, everything: bool = False) -> tuple[int, int]:
    """Write the rows that now pass, to be loaded again, and keep the rest. Return the count of each."""
    with context.store.read() as db:
        row = _open_quarantine(db, number)
    if output.exists() or output.suffix != ".parquet" or not output.parent.is_dir():
        raise EbblineError(f"{output}: name a new .parquet file in a folder that exists")
    dataset, now = context.config.dataset(row.dataset), context.clock()
    checks = [check for check in dataset.checks.values() if check.severity_for(row.consumer) == "critical"]
    with Catalogue(context.config) as catalogue:
        span = Span(period := dataset.period_at(row.period_start), period, whole=True)
        scope = Scope(Scanner(Candidate(row.location).open(catalogue, row.dataset)), catalogue, span, span, now)
        split = Split.of(scope, None, [] if everything else checks)
        released, left = split.count(bad=False), split.count(bad=True)
        if not released:
            return 0, left
        split.write(output, bad=False)
        rest = split.set_aside(context.config) if left else None
    with context.store.write() as db:
        _open_quarantine(db, number)
        said = f"{released:,} rows written to {output.resolve()}"
        update(db, quarantines, number, status="replayed", rows=released, closed_by=author, closed_at=now, note=said)
        if rest:
            same = fields(row, "decision_id", "dataset", "consumer", "review_by")
            insert(db, quarantines, **same, location=rest, rows=left, status="open")
    return released, left
