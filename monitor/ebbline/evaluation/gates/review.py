"""What people do with quarantined rows: list them, replay them or discard them."""

from pathlib import Path

from ebbline.checks.metrics.base import Scope
from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.views import Json, pick
from ebbline.evaluation.gates.candidates import Candidate
from ebbline.evaluation.gates.quarantine import Split
from ebbline.sources.scanner import Scanner, Span
from ebbline.sources.session import SourceSession
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.locks import SERVICE
from ebbline.store.records import SetAside
from ebbline.store.table import Db


def list_quarantines(context: Context, closed_too: bool) -> list[Json]:
    with context.store.read() as db:
        listed = t.quarantines.find(db) if closed_too else t.quarantines.find(db, status="open")
        decisions = {each.id: each for each in t.decisions.find(db, id=[row.decision_id for row in listed])}
    return [
        pick(row, "id dataset consumer location status rows review_by closed_by note closed_at")
        | {"snapshot": decisions[row.decision_id].snapshot, "figures": decisions[row.decision_id].quarantine}
        | {"overdue": row.status == "open" and row.review_by < context.clock()}
        for row in listed
    ]


def _open_quarantine(db: Db, number: int) -> SetAside:
    if not (row := t.quarantines.last(db, id=number)):
        raise NotFound(f"no quarantine {number}. See `ebbline quarantine list`.")
    if row.status != "open":
        raise EbblineError(f"quarantine {number} was {row.status} by {row.closed_by}")
    return row


def discard(context: Context, number: int, author: str, note: str) -> int:
    """Return the number of rows given up. Their file stays until retention removes it."""
    with context.store.write(SERVICE) as db:
        row, now = _open_quarantine(db, number), context.clock()
        t.quarantines.change(db, row, row._replace(status="discarded", closed_by=author, closed_at=now, note=note))
    return row.rows


def replay(context: Context, number: int, output: Path, author: str, everything: bool = False) -> tuple[int, int]:
    """Write the rows that now pass, to be loaded again, and keep the rest. Return the count of each."""
    with context.store.read() as db:
        row = _open_quarantine(db, number)
        start = t.decisions.one(db, id=row.decision_id).period_start
    if output.exists() or output.suffix != ".parquet" or not output.parent.is_dir():
        raise EbblineError(f"{output}: name a new .parquet file in a folder that exists")
    dataset, now = context.config.dataset(row.dataset), context.clock()
    checks = [check for check in dataset.checks.values() if check.severity_for(row.consumer) == "critical"]
    with SourceSession(context.config) as session:
        span = Span(period := dataset.period_at(start), period, whole=True)
        scope = Scope(Scanner(Candidate(row.location).open(session, row.dataset)), session, span, span, now)
        split = Split.of(scope, None, [] if everything else checks)
        released, left = split.count(bad=False), split.count(bad=True)
        if not released:
            return 0, left
        split.write(output, bad=False)
        rest = split.set_aside(context.config) if left else None
    with context.store.write(SERVICE) as db:
        _open_quarantine(db, number)
        said = f"{released:,} rows written to {output.resolve()}"
        replayed = row._replace(status="replayed", rows=released, closed_by=author, closed_at=now, note=said)
        t.quarantines.change(db, row, replayed)
        if rest:
            t.quarantines.add(db, row._replace(location=rest, rows=left))
    return released, left
