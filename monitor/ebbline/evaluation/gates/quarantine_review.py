"""Lists quarantined rows, and replays or discards them."""

from pathlib import Path

from ebbline.checks.metrics.base import Scope
from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.projections import Json, select_fields
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.policy import holding_checks
from ebbline.evaluation.gates.quarantine import Split
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import SERVICE
from ebbline.store.record_table import Db
from ebbline.store.records import QuarantinedRows


def list_quarantines(context: Context, closed_too: bool) -> list[Json]:
    with context.store.read() as db:
        rows = t.quarantines.find(db) if closed_too else t.quarantines.find(db, status="open")
        decisions = {decision.id: decision for decision in t.decisions.find(db, id=[row.decision_id for row in rows])}
    return [
        select_fields(row, "id dataset consumer location status rows review_by closed_by note closed_at")
        | {"snapshot": decisions[row.decision_id].snapshot, "figures": decisions[row.decision_id].quarantine}
        | {"overdue": row.status == "open" and row.review_by < context.clock()}
        for row in rows
    ]


def _open_quarantine(db: Db, number: int) -> QuarantinedRows:
    if not (row := t.quarantines.last(db, id=number)):
        raise NotFound(f"no quarantine {number}. See `ebbline quarantine list`.")
    if row.status != "open":
        raise EbblineError(f"quarantine {number} was {row.status} by {row.closed_by}")
    return row


def discard(context: Context, number: int, author: str, note: str) -> int:
    """Give up the rows, and return their number. Their file stays until retention removes it."""
    with context.store.write(SERVICE) as db:
        row = _open_quarantine(db, number)
        discarded = row._replace(status="discarded", closed_by=author, closed_at=context.clock(), note=note)
        t.quarantines.change(db, row, discarded)
    return row.rows


def replay(context: Context, number: int, output: Path, author: str, everything: bool = False) -> tuple[int, int]:
    """Write the rows that now pass, to be loaded again, and keep the rest. Return the count of each."""
    with context.store.read() as db:
        row = _open_quarantine(db, number)
        start = t.decisions.one(db, id=row.decision_id).period_start
    if output.exists() or output.suffix != ".parquet" or not output.parent.is_dir():
        raise EbblineError(f"{output}: name a new .parquet file in a folder that exists")
    dataset = context.config.dataset(row.dataset)
    period = dataset.period_at(start)
    now = context.clock()
    checks = [] if everything else holding_checks(dataset.measured_checks.values(), row.consumer)
    with SourceSession(context.config) as session:
        span = Span(period, period, whole=True)
        scope = Scope(Scanner(Candidate(row.location).open(session, row.dataset)), session, span, span, now)
        split = Split.of(scope, None, checks)
        released, left = split.count(bad=False), split.count(bad=True)
        if not released:
            return 0, left
        split.write(output, bad=False)
        rest = split.set_aside(context.config) if left else None
    with context.store.write(SERVICE) as db:
        _open_quarantine(db, number)
        note = f"{released:,} rows written to {output.resolve()}"
        replayed = row._replace(status="replayed", rows=released, closed_by=author, closed_at=now, note=note)
        t.quarantines.change(db, row, replayed)
        if rest:
            t.quarantines.add(db, row._replace(location=rest, rows=left))
    return released, left
