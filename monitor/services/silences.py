"""Silences, each with an author, a reason and an end."""

from datetime import datetime
from typing import Any

from monitor.alerts.silencing import note_silence, silence_of
from monitor.context import Context
from monitor.errors import EbblineError, NotFound
from monitor.secrets import scrub
from monitor.services.incidents import find
from monitor.store.connection import insert, update
from monitor.store.tables import incidents, silences
from router.notices import Notice
from router.terms import SOURCE_PREFIX


def scope_of_incident(context: Context, number: int) -> dict[str, str | None]:
    with context.store.read() as db:
        row = find(db, number)
    return {"dataset": row.dataset, "check": row.check, "consumer": row.consumer}


def scope_of(context: Context, target: str | None, check: str | None, consumer: str | None) -> dict[str, str | None]:
    """`target` is a dataset, `source:NAME`, an incident's id, or None for everything."""
    config = context.config
    if target and target.isdecimal() and target not in config.datasets:
        return scope_of_incident(context, int(target))
    if target and target not in [SOURCE_PREFIX + name for name in config.sources]:
        config.dataset(target)
        if check:
            config.check(target, check)
        if consumer:
            config.consumer(target, consumer)
    return {"dataset": target, "check": check, "consumer": consumer}


def add(
    context: Context, scope: dict[str, str | None], start: datetime, end: datetime, author: str, reason: str
) -> dict[str, Any]:
    if end <= start:
        raise EbblineError("a silence must end after it starts")
    if not reason.strip():
        raise EbblineError("a silence needs a reason")
    with context.store.write() as db:
        silence = insert(db, silences, **scope, starts_at=start, ends_at=end, author=author, reason=scrub(reason))
        told = incidents.select().filter_by(notice=Notice.ROUTED, resolved_at=None)
        for row in db.execute(told).all() if start <= context.clock() else ():
            if why := silence_of([silence], row):
                note_silence(db, row, why, context.clock())
    return dict(silence._mapping)


def end(context: Context, number: int, author: str) -> None:
    with context.store.write() as db:
        if not 0 < number < 2**63 or not (row := db.execute(silences.select().filter_by(id=number)).first()):
            raise NotFound(f"no silence {number}. See `ebbline silence --list`.")
        update(db, silences, number, ends_at=min(row.ends_at, context.clock()), ended_by=author)


def not_ended(context: Context) -> list[dict[str, Any]]:
    with context.store.read() as db:
        rows = db.execute(silences.select().where(silences.c.ends_at > context.clock()).order_by(silences.c.id))
        return [dict(row._mapping) for row in rows]
