"""Silences, each with an author, a reason and an end."""

from collections.abc import Mapping
from datetime import datetime

from monitor.context import Context
from monitor.errors import EbblineError, NotFound
from monitor.secrets import scrub
from monitor.store import tables as t
from monitor.store.incidents import find_incident, save
from monitor.store.locks import dataset_lock, take
from monitor.views import Json, pick
from router.incidents import NEW, Notice
from router.silences import Silence, hush, silence_of
from router.terms import SOURCE_PREFIX

Scope = Mapping[str, str | None]  # a dataset, a check and a consumer; one that is absent or None stands for all


def scope_of_incident(context: Context, number: int) -> Scope:
    with context.store.read() as db:
        row = find_incident(db, number)
    return pick(row, "dataset check consumer")


def scope_of(context: Context, target: str | None, check: str | None, consumer: str | None) -> Scope:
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


def add(context: Context, scope: Scope, start: datetime, end: datetime, author: str, reason: str) -> Json:
    if end <= start:
        raise EbblineError("a silence must end after it starts")
    if not reason.strip():
        raise EbblineError("a silence needs a reason")
    place = scope.get("dataset"), scope.get("check"), scope.get("consumer")
    silence, now = Silence(NEW, *place, None, start, end, author, scrub(reason)), context.clock()
    with context.store.write() as db:
        routed = t.incidents.find(db, notice=Notice.ROUTED, resolved_at=None) if start <= now else []
        covered = {each.id: dataset_lock(each.dataset) for each in routed if silence_of([silence], each)}
        take(db, *covered.values())
        for incident in t.incidents.find(db, id=covered.keys()):
            save(db, incident, hush(incident, [silence], now))
        return t.silences.add(db, silence)._asdict()


def end(context: Context, number: int, author: str) -> None:
    with context.store.write() as db:
        if not 0 < number < 2**63 or not (row := t.silences.last(db, id=number)):
            raise NotFound(f"no silence {number}. See `ebbline silence --list`.")
        t.silences.change(db, row, row._replace(ends_at=min(row.ends_at, context.clock()), ended_by=author))


def not_ended(context: Context) -> list[Json]:
    with context.store.read() as db:
        return [each._asdict() for each in t.silences.find(db) if each.ends_at > context.clock()]
