"""Sets, lists and ends silences."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.projections import Json, grouped, select_fields
from ebbline.common.secrets import scrub
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import find_incidents, possible_ids, save_all
from ebbline.store.locks import SERVICE, dataset_lock, take
from ebbline.store.record_table import Between, Db
from ebbline_router.incidents import NEW, IncidentRecord
from ebbline_router.silences import Silence, begin_silence, describe_scope, end_silences, lengthen_silence
from ebbline_router.terms import SOURCE_PREFIX

JUST_ENDED = timedelta(minutes=10)
TWO_CLICKS = timedelta(seconds=5)
SilenceScope = Mapping[str, str | None]  # a dataset, a check and a consumer; one that is absent or None stands for all


class SilenceBatch(NamedTuple):
    """The silences that one action set."""

    first: Silence
    ids: list[int]
    scopes: list[str]  # in words


def recent_silences(db: Db, now: datetime) -> list[Silence]:
    """Return the silences that have not ended, and those that just have, which keep their place on a page."""
    return t.silences.find(db, ends_at=Between(now - JUST_ENDED))


def batches(silences: Iterable[Silence]) -> list[SilenceBatch]:
    alike = grouped(silences, attrgetter("author", "reason", "ends_at")).values()
    return [SilenceBatch(batch[0], [s.id for s in batch], [describe_scope(s) for s in batch]) for batch in alike]


def scopes_of_incidents(context: Context, numbers: Sequence[int]) -> list[SilenceScope]:
    with context.store.read() as db:
        return [select_fields(incident, "dataset check consumer") for incident in find_incidents(db, numbers)]


def scope_of(context: Context, target: str | None, check: str | None, consumer: str | None) -> SilenceScope:
    """Check what a user wants silenced: a dataset, `source:NAME`, an incident's id, or with None everything."""
    config = context.config
    if target and target.isdecimal() and target not in config.datasets:
        return scopes_of_incidents(context, [int(target)])[0]
    if target and target not in [SOURCE_PREFIX + name for name in config.sources]:
        config.dataset(target)
        if check:
            config.check(target, check)
        if consumer:
            config.consumer(target, consumer)
    return {"dataset": target, "check": check, "consumer": consumer}


def add(
    context: Context, scopes: Sequence[SilenceScope], start: datetime, end: datetime, author: str, reason: str
) -> list[Json]:
    """Set a silence on each scope. Where its author has one running for the same reason, lengthen that."""
    if end <= start:
        raise EbblineError("a silence must end after it starts")
    if not (reason := scrub(reason).strip()):
        raise EbblineError("a silence needs a reason")
    wanted = dict.fromkeys((scope.get("dataset"), scope.get("check"), scope.get("consumer")) for scope in scopes)
    with context.store.write(SERVICE) as db:
        # Of two clicks, the later may get here first.
        near = {"starts_at": Between(None, start + TWO_CLICKS), "ends_at": Between(start, end + TWO_CLICKS)}
        alike = t.silences.find(db, author=author, reason=reason, ended_by=None, **near)
        running = {(silence.dataset, silence.check, silence.consumer): silence for silence in alike}
        kept, lengthened, new = [], [], []
        for scope in wanted:
            if silence := running.get(scope):
                kept.append(t.silences.change(db, silence, silence._replace(ends_at=max(end, silence.ends_at))))
                lengthened += kept[-1:] if end > silence.ends_at + TWO_CLICKS else []
            else:
                silence = Silence(NEW, *scope, None, starts_at=start, ends_at=end, author=author, reason=reason)
                new.append(t.silences.add(db, silence))
        if (new or lengthened) and start <= (now := context.clock()):
            changes = []
            for incident in _lock_covered(db, [*new, *lengthened]):
                longer = next((silence for silence in lengthened if silence.covers(incident)), None)
                noted = lengthen_silence(incident, longer, now) if longer else begin_silence(incident, new[0], now)
                changes.append((incident, noted))
            save_all(db, changes)
    return [silence._asdict() for silence in (*kept, *new)]


def _lock_covered(db: Db, silences: Sequence[Silence]) -> list[IncidentRecord]:
    """Return the open incidents that these silences cover, read under their datasets' locks."""
    names = {silence.dataset for silence in silences}
    unresolved = t.incidents.find(db, resolved_at=None, **({} if None in names else {"dataset": names}))
    covered = [incident for incident in unresolved if any(silence.covers(incident) for silence in silences)]
    take(db, *(dataset_lock(incident.dataset) for incident in covered))
    return t.incidents.find(db, id=[incident.id for incident in covered])


def end(context: Context, numbers: Sequence[int], author: str) -> None:
    with context.store.write(SERVICE) as db:
        silences = t.silences.find(db, id=possible_ids(numbers))
        if missing := set(numbers) - {silence.id for silence in silences}:
            raise NotFound(f"no silence {min(missing)}. See `ebbline silence --list`.")
        now = context.clock()
        t.silences.change_all(db, [(s, s._replace(ends_at=now, ended_by=author)) for s in silences if s.ends_at > now])
        ended = [silence for silence in silences if silence.is_active(now)]
        save_all(db, [(incident, end_silences(incident, ended, author, now)) for incident in _lock_covered(db, ended)])


def not_ended(context: Context) -> list[Json]:
    with context.store.read() as db:
        return [silence._asdict() for silence in t.silences.find(db) if silence.ends_at > context.clock()]
