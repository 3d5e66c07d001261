"""Gives incidents in the form that the commands and both APIs promise."""

from dataclasses import dataclass
from datetime import datetime

from ebbline.common.projections import view_of
from ebbline.evaluation.results import as_number
from ebbline.store.context import Context
from ebbline.store.incidents import gravest_first
from ebbline_router.changes import ChangeQuote
from ebbline_router.diagnosis import Diagnosis
from ebbline_router.incidents import IncidentRecord, Origin


@dataclass(frozen=True)
class Incident:
    """One check failing for one consumer, across snapshots, until it recovers."""

    id: int
    dataset: str
    check: str
    consumer: str
    severity: str
    status: str
    cause: int | None
    verdict: str | None
    state: str
    owner: str
    snapshot: str | None
    message: str
    opened_with: str | None
    value: float | None
    expected: float | None
    diagnosis: Diagnosis | None
    notice: str
    opened_at: datetime
    resolved_at: datetime | None
    closed_as: str | None
    unrepaired: list[str]
    edit_needed: str | None
    acknowledged_by: str | None
    origin: Origin | None
    changes: list[ChangeQuote]


def incident_of(row: IncidentRecord) -> Incident:
    lists = {"unrepaired": row.unrepaired or [], "changes": row.changes or []}
    return view_of(Incident, row, cause=row.cause_id, value=as_number(row.value_exact), **lists)


def list_incidents(context: Context, resolved_too: bool = False) -> list[Incident]:
    with context.store.read() as db:
        page = gravest_first(db, None, 0, awaiting_verdict=False, **({} if resolved_too else {"resolved_at": None}))
    return [incident_of(row) for row in page.rows]
