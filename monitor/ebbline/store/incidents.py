"""Reads incidents, and is the one place in which they are written."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from operator import itemgetter

import sqlalchemy as sa

from ebbline.common.errors import NotFound
from ebbline.store import tables as t
from ebbline.store.table import Condition, Db, Page
from ebbline_router.incidents import NEW, Incident, Note, Occurrence

_own = t.incidents.c
UNRESOLVED = _own.resolved_at.is_(None)
_STILL_BAD = t.incidents.view.where(UNRESOLVED | _own.unrepaired.is_not(None))
_SINCE = sa.select(*_own["check", "since"], _own.dataset).where(UNRESOLVED, _own.learned, _own.value_exact != "0")
_EVER_JUDGED = t.incidents.view.where(_own.verdict.is_not(None) | _own.news_at.is_not(None))
GRAVEST_FIRST = ~UNRESOLVED, sa.case({"critical": 0, "warn": 1}, value=_own.severity, else_=2), _own.id.desc()


def awaits_verdict(table: sa.FromClause, seen: int | None = None) -> Condition:
    """With `seen`, so do those that have been judged since that verdict."""
    waits: Condition = table.c.verdict.is_(None)
    if seen is not None:
        waits |= table.c.id.in_(sa.select(t.verdicts.c.incident_id).where(t.verdicts.c.id > seen))
    return (table.c.kind == "check") & (table.c.severity != "info") & waits


def save(db: Db, before: Incident | None, after: Incident) -> Incident:
    return save_all(db, [(before, after)])[0]


def save_all(db: Db, changes: Sequence[tuple[Incident | None, Incident]]) -> list[Incident]:
    """Write what `router` has made of incidents, under their datasets' locks."""
    t.incidents.change_all(db, [(before, after) for before, after in changes if before])
    opened = iter(t.incidents.add_all(db, [after for before, after in changes if not before]))
    saved, notes, occurred = [], list[Note](), list[Occurrence]()
    for before, after in changes:
        number = before.id if before else next(opened)
        episodes = tuple(t.episodes.add(db, each) if each.id == NEW else each for each in after.episodes)
        occurrences = tuple(
            each._replace(incident_id=number, episode_id=episodes[-1].id if each.episode_id == NEW else each.episode_id)
            for each in after.occurrences
        )
        stored = {each.snapshot_id: each for each in before.occurrences} if before else {}
        occurred += [each for each in occurrences if stored.pop(each.snapshot_id, None) != each]
        if stored:
            t.occurrences.delete(db, incident_id=number, snapshot_id=stored.keys())
        notes += [note._replace(incident_id=number) for note in after.notes]
        saved.append(after._replace(id=number, episodes=episodes, occurrences=occurrences, notes=()))
    t.occurrences.put(db, occurred)
    t.notes.add_all(db, notes)
    return saved


def with_past(db: Db, incidents: list[Incident]) -> list[Incident]:
    if not incidents:
        return []
    occurrences, episodes = defaultdict(list), defaultdict(list)
    for each in sorted(t.occurrences.find(db, incident_id=[i.id for i in incidents]), key=lambda each: each.period):
        occurrences[each.incident_id].append(each)
    if renewed := [incident.id for incident in incidents if incident.news_at]:
        for episode in t.episodes.find(db, incident_id=renewed):
            episodes[episode.incident_id].append(episode)
    return [i._replace(occurrences=tuple(occurrences[i.id]), episodes=tuple(episodes[i.id])) for i in incidents]


def find_incident(db: Db, number: int) -> Incident:
    return find_incidents(db, [number])[0]


def find_incidents(db: Db, numbers: Sequence[int]) -> list[Incident]:
    found = {each.id: each for each in t.incidents.find(db, id=[number for number in numbers if 0 < number < 2**63])}
    if missing := [number for number in numbers if number not in found]:
        raise NotFound(f"no incident {missing[0]}. See `ebbline incidents --all`.")
    return [found[number] for number in dict.fromkeys(numbers)]


def open_or_failed_in(db: Db, dataset: str, periods: Collection[int]) -> list[Incident]:
    failed = sa.exists().where(t.occurrences.c.incident_id == _own.id, *t.occurrences.where(period=periods))
    return with_past(db, t.incidents.find(db, UNRESOLVED | failed, dataset=dataset))


def open_or_unrepaired(db: Db, dataset: str) -> list[Incident]:
    return with_past(db, t.incidents.find_in(db, _STILL_BAD, dataset=dataset))


def lasting_failures(db: Db, dataset: str) -> dict[str, datetime]:
    """By check, the first period of a failure that goes on. An outage has no level that could be learned."""
    failing = t.incidents.cells(db, _SINCE, dataset=dataset)
    return {check: since for check, since, _ in sorted(failing, key=itemgetter(1), reverse=True)}


def ever_judged(db: Db, **wanted: object) -> list[Incident]:
    return with_past(db, t.incidents.find_in(db, _EVER_JUDGED, **wanted))


def gravest_first(db: Db, limit: int | None, offset: int, awaiting_verdict: bool, **wanted: object) -> Page[Incident]:
    listed = t.incidents.view.where(
        awaits_verdict(t.incidents.sql) if awaiting_verdict else sa.true(), *t.incidents.where(**wanted)
    )
    return t.incidents.page(db, listed.order_by(*GRAVEST_FIRST), limit, offset)
