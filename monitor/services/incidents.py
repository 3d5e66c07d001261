"""Lists incidents, and takes what people say about them."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

import sqlalchemy as sa

from monitor.config.model import Config
from monitor.context import Context
from monitor.errors import EbblineError, NotFound, suggest
from monitor.evaluation.results import as_number
from monitor.secrets import scrub
from monitor.services import verdicts
from monitor.store.connection import Db, Record, fields, insert
from monitor.store.tables import alert_incidents, incidents, misses
from router.terms import Verdict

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
    unrepaired: list[str]
    edit_needed: str | None


@dataclass(frozen=True)
class Unrepaired:
    dataset: str
    check: str
    periods: list[str]
    incidents: list[int]


def incident_of(row: Record) -> Incident:
    same = fields(row, *(name for name in Incident.__annotations__ if name not in ("cause", "value")))
    same["unrepaired"] = row.unrepaired or []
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


def unrepaired(db: Db, config: Config, names: Sequence[str]) -> list[Unrepaired]:
    """The periods that stay bad, once for each check."""
    found: dict[tuple[str, str], Unrepaired] = {}
    listed = incidents.select().where(incidents.c.unrepaired.is_not(None), incidents.c.dataset.in_(names))
    for row in db.execute(listed.order_by(incidents.c.id)):
        if row.check in config.datasets[row.dataset].checks:
            entry = found.setdefault((row.dataset, row.check), Unrepaired(row.dataset, row.check, [], []))
            entry.periods[:] = sorted({*entry.periods, *row.unrepaired})
            entry.incidents.append(row.id)
    return list(found.values())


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
        return [
            incident_of(verdicts.acknowledge(db, find(db, number), author, text, context.clock())) for number in numbers
        ]


def give_verdict(
    context: Context, numbers: Sequence[int], verdict: str | None, author: str, text: str | None = None
) -> list[Incident]:
    """None withdraws the verdict, and with it what the baseline learned from it."""
    if verdict is not None and verdict not in VERDICTS:
        raise EbblineError(f"{verdict!r} is not a verdict. {suggest(verdict, VERDICTS)}")
    with context.store.write() as db:
        return [
            incident_of(verdicts.judge(db, find(db, n), verdict, author, text and scrub(text), context.clock()))
            for n in numbers
        ]


def report_miss(context: Context, dataset: str, text: str, author: str) -> None:
    context.config.dataset(dataset)
    with context.store.write() as db:
        insert(db, misses, dataset=dataset, note=scrub(text), author=author, at=context.clock())
