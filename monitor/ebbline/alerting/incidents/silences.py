"""Silences, each with an author, a reason and an end."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from ebbline.common.errors import EbblineError, NotFound
from ebbline.common.secrets import scrub
from ebbline.common.views import Json, grouped, pick
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.incidents import find_incidents, save_all
from ebbline.store.locks import SERVICE, dataset_lock, take
from ebbline.store.table import Between, Db
from ebbline_router.incidents import NEW, Incident
from ebbline_router.silences import Silence, begin, reach_of
from ebbline_router.terms import SOURCE_PREFIX

JUST_ENDED, TWO_CLICKS = timedelta(minutes=10), timedelta(seconds=5)
SCOPE = ("dataset", "check", "consumer")
SilenceScope = Mapping[str, str | None]  # a dataset, a check and a consumer; one that is absent or None stands for all


class SilenceBatch(NamedTuple):
    """The silences that one action set."""

    first: Silence
    ids: list[int]
    reaches: list[str]


def lately(db: Db, now: datetime) -> list[Silence]:
    """With those that have just ended, which keep their place on a page."""
    return t.silences.find(db, ends_at=Between(now - JUST_ENDED))


def batches(silences: Iterable[Silence]) -> list[SilenceBatch]:
    alike = grouped(silences, attrgetter("author", "reason", "ends_at"))
    return [
        SilenceBatch(
            own[0], [each.id for each in own], [reach_of(each.dataset, each.check, each.consumer) for each in own]
        )
        for own in alike.values()
    ]


def scopes_of_incidents(context: Context, numbers: Sequence[int]) -> list[SilenceScope]:
    with context.store.read() as db:
        return [pick(row, " ".join(SCOPE)) for row in find_incidents(db, numbers)]


def scope_of(context: Context, target: str | None, check: str | None, consumer: str | None) -> SilenceScope:
    """`target` is a dataset, `source:NAME`, an incident's id, or None for everything."""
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
    if end <= start:
        raise EbblineError("a silence must end after it starts")
    if not (reason := scrub(reason).strip()):
        raise EbblineError("a silence needs a reason")
    places = dict.fromkeys((scope.get("dataset"), scope.get("check"), scope.get("consumer")) for scope in scopes)
    with context.store.write(SERVICE) as db:
        # Asked for again, a silence runs on. Of two clicks, the later may get here first.
        near = {"starts_at": Between(None, start + TWO_CLICKS), "ends_at": Between(start, end + TWO_CLICKS)}
        running = t.silences.find(db, author=author, reason=reason, ended_by=None, **near)
        same = {(each.dataset, each.check, each.consumer): each for each in running}
        again = (same[place] for place in places if place in same)
        longer = [t.silences.change(db, each, each._replace(ends_at=max(end, each.ends_at))) for each in again]
        new = [
            t.silences.add(db, Silence(NEW, *place, None, start, end, author, reason))
            for place in places
            if place not in same
        ]
        if new and start <= (now := context.clock()):
            save_all(db, [(incident, begin(incident, new[0], now)) for incident in _covered(db, new)])
    return [each._asdict() for each in (*longer, *new)]


def _covered(db: Db, silences: Sequence[Silence]) -> list[Incident]:
    """The open incidents, read under their locks."""
    names = {each.dataset for each in silences}
    unresolved = t.incidents.find(db, resolved_at=None, **({} if None in names else {"dataset": names}))
    found = [each for each in unresolved if any(silence.covers(each) for silence in silences)]
    take(db, *(dataset_lock(each.dataset) for each in found))
    return t.incidents.find(db, id=[each.id for each in found])


def end(context: Context, numbers: Sequence[int], author: str) -> None:
    with context.store.write(SERVICE) as db:
        found, now = t.silences.find(db, id=[number for number in numbers if 0 < number < 2**63]), context.clock()
        if missing := set(numbers) - {each.id for each in found}:
            raise NotFound(f"no silence {min(missing)}. See `ebbline silence --list`.")
        unended = [each for each in found if each.ends_at > now]
        t.silences.change_all(db, [(each, each._replace(ends_at=now, ended_by=author)) for each in unended])
        covered = _covered(db, [each for each in unended if each.starts_at <= now])
        save_all(db, [(each, each.noting(now, "silence_ended", "Ended the silence.", author)) for each in covered])


def not_ended(context: Context) -> list[Json]:
    with context.store.read() as db:
        return [each._asdict() for each in t.silences.find(db) if each.ends_at > context.clock()]
