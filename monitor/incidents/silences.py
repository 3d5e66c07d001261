"""Silences, each with an author, a reason and an end."""

from collections.abc import Mapping
from datetime import datetime

from monitor.context import Context
from monitor.errors import EbblineError, NotFound
from monitor.secrets import scrub
from monitor.store import tables as t
from monitor.store.incidents import find_incident, save_all
from monitor.store.locks import SERVICE, dataset_lock, take
from monitor.store.table import Db
from monitor.views import Json, pick
from router.incidents import NEW, Incident
from router.silences import Silence, begin
from router.terms import SOURCE_PREFIX

SCOPE = ("dataset", "check", "consumer")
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
    silence, now = Silence(NEW, *place, None, start, end, author, scrub(reason).strip()), context.clock()
    with context.store.write(SERVICE) as db:
        same = t.silences.last(db, **dict(zip(SCOPE, place, strict=True)), author=author, reason=silence.reason)
        if same and not same.ended_by and same.starts_at <= start < same.ends_at and end >= same.ends_at:
            # Asked for again, as by a second click, it runs on.
            return t.silences.change(db, same, same._replace(ends_at=end))._asdict()
        covered = _covered(db, silence) if start <= now else []
        save_all(db, [(incident, begin(incident, silence, now)) for incident in covered])
        return t.silences.add(db, silence)._asdict()


def _covered(db: Db, silence: Silence) -> list[Incident]:
    """The open incidents, read under their locks."""
    wanted = {key: value for key in SCOPE if (value := getattr(silence, key))}
    found = t.incidents.find(db, resolved_at=None, **wanted)
    take(db, *(dataset_lock(each.dataset) for each in found))
    return t.incidents.find(db, id=[each.id for each in found])


def end(context: Context, number: int, author: str) -> None:
    with context.store.write(SERVICE) as db:
        if not 0 < number < 2**63 or not (row := t.silences.last(db, id=number)):
            raise NotFound(f"no silence {number}. See `ebbline silence --list`.")
        if row.ends_at <= (now := context.clock()):
            return
        t.silences.change(db, row, row._replace(ends_at=now, ended_by=author))
        covered = _covered(db, row) if row.starts_at <= now else []
        save_all(db, [(each, each.noting(now, "silence_ended", "Ended the silence.", author)) for each in covered])


def not_ended(context: Context) -> list[Json]:
    with context.store.read() as db:
        return [each._asdict() for each in t.silences.find(db) if each.ends_at > context.clock()]
