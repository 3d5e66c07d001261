"""Lists incidents, and takes what people say about them."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

import sqlalchemy as sa

from monitor.context import Context
from monitor.errors import EbblineError, NotFound, suggest
from monitor.evaluation.advice import refresh_advice
from monitor.evaluation.results import as_number
from monitor.secrets import scrub
from monitor.store.connection import Db, Record, fields, insert, update
from monitor.store.tables import alert_incidents, alerts, incidents, misses, verdicts
from monitor.store.timeline import close, note

Verdict = Literal["real", "false-alarm", "expected", "new-normal"]
VERDICTS: tuple[str, ...] = get_args(Verdict)
GRAVEST_FIRST = (
    incidents.c.resolved_at.is_not(None),
    sa.case({"critical": 0, "warn": 1}, value=incidents.c.severity, else_=2),
    incidents.c.id.desc(),
)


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
    diagnosis: dict[str, Any] | None
    notice: str
    opened_at: datetime
    resolved_at: datetime | None
    closed_as: str | None


def incident_of(row: Record) -> Incident:
    same = fields(row, *(name for name in Incident.__annotations__ if name not in ("cause", "value")))
    return Incident(**same, cause=row.cause_id, value=as_number(row.value_exact))


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def list_incidents(context: Context, resolved_too: bool = False) -> list[Incident]:
    wanted = sa.true() if resolved_too else incidents.c.resolved_at.is_(None)
    with context.store.read() as db:
        return [incident_of(row) for row in db.execute(incidents.select().where(wanted).order_by(*GRAVEST_FIRST))]


def find(db: Db, number: int) -> Record:
    if not 0 < number < 2**63 or not (row := db.execute(incidents.select().filter_by(id=number)).first()):
        raise NotFound(f"no incident {number}. See `ebbline incidents --all`.")
    return row


def of_alert(context: Context, alert: str) -> list[int]:
    with context.store.read() as db:
        return list(db.execute(sa.select(alert_incidents.c.incident_id).filter_by(alert_id=alert)).scalars())


def acknowledge(context: Context, numbers: Sequence[int], author: str, text: str | None = None) -> list[Incident]:
    """An acknowledgement that comes after the recovery is recorded, and changes nothing else."""
    with context.store.write() as db:
        return [incident_of(_acknowledge(db, find(db, number), author, text, context.clock())) for number in numbers]


def _acknowledge(db: Db, row: Record, author: str, text: str | None, now: datetime) -> Record:
    if row.status != "open" and row.acknowledged_by == author and not text:
        return row
    note(db, row.id, now, "acknowledged", scrub(f"Acknowledged. {text or ''}".strip()), author)
    status = "resolved" if row.resolved_at else "acknowledged"
    return update(
        db, incidents, row.id, status=status, acknowledged_by=author, acknowledged_at=row.acknowledged_at or now
    )


def give_verdict(
    context: Context, numbers: Sequence[int], verdict: str | None, author: str, text: str | None = None
) -> list[Incident]:
    """None withdraws the verdict, and with it what the baseline learned from it."""
    if verdict is not None and verdict not in VERDICTS:
        raise EbblineError(f"{verdict!r} is not a verdict. {suggest(verdict, VERDICTS)}")
    with context.store.write() as db:
        return [
            incident_of(_judge(db, find(db, n), verdict, author, text and scrub(text), context.clock()))
            for n in numbers
        ]


def _judge(db: Db, row: Record, verdict: str | None, author: str, text: str | None, now: datetime) -> Record:
    if row.verdict == verdict and not text:
        return row
    insert(db, verdicts, incident_id=row.id, verdict=verdict, note=text, author=author, at=now)
    note(
        db,
        row.id,
        now,
        "verdict",
        f"{f'Verdict: {verdict}.' if verdict else 'Verdict withdrawn.'} {text or ''}".strip(),
        author,
    )
    row = update(db, incidents, row.id, verdict=verdict)
    if verdict == "new-normal" and row.learned and not row.resolved_at:
        row = close(db, row, now, "new_normal")
    own_alerts = sa.select(alert_incidents.c.alert_id).filter_by(incident_id=row.id)
    db.execute(alerts.update().where(alerts.c.id.in_(own_alerts)).values(to_route=True))
    refresh_advice(db, row.dataset, row.check)
    return row


def report_miss(context: Context, dataset: str, text: str, author: str) -> None:
    context.config.dataset(dataset)
    with context.store.write() as db:
        insert(db, misses, dataset=dataset, note=scrub(text), author=author, at=context.clock())
