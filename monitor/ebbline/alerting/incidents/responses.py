"""Takes what people say of incidents."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import get_args

from ebbline.alerting.incidents import listing
from ebbline.common.secrets import scrub
from ebbline.evaluation.advice import edit_to_accept, refresh_advice
from ebbline.evaluation.evidence import reading_of
from ebbline.evaluation.faults import read_faults
from ebbline.evaluation.recording import accept
from ebbline.evaluation.versions import check_of
from ebbline.store import tables as t
from ebbline.store.alerts import look_again
from ebbline.store.context import Context
from ebbline.store.incidents import find_incidents, save, save_all, with_past
from ebbline.store.locks import dataset_lock, take
from ebbline.store.records import GivenVerdict
from ebbline.store.table import Db
from ebbline_router import responses
from ebbline_router.incidents import NEW, Incident
from ebbline_router.terms import Verdict

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


@contextmanager
def _answering(context: Context, numbers: Sequence[int]) -> Iterator[tuple[Db, list[Incident]]]:
    with context.store.write() as db:
        take(db, *(dataset_lock(each.dataset) for each in find_incidents(db, numbers)))
        yield db, with_past(db, find_incidents(db, numbers))


def with_folded(context: Context, numbers: Sequence[int]) -> list[int]:
    """These incidents, and then those folded under them, which their alert speaks for.

    One that has a verdict of its own, different from its cause's, keeps it.
    """
    with context.store.read() as db:
        causes = {each.id: each for each in find_incidents(db, numbers)}
        folded = t.incidents.find(db, cause_id=causes.keys())
    covered = (each.id for each in folded if each.cause_id and each.verdict in (None, causes[each.cause_id].verdict))
    return list(dict.fromkeys([*numbers, *covered]))


def acknowledge(
    context: Context, numbers: Sequence[int], author: str, text: str | None = None
) -> list[listing.Incident]:
    with _answering(context, numbers) as (db, found):
        note, now = _cleaned(text), context.clock()
        answered = [
            responses.acknowledge(each, author, _unsaid(db, each, author, note) if each.acknowledged_by else note, now)
            for each in found
        ]
        return [listing.incident_of(each) for each in save_all(db, list(zip(found, answered, strict=True)))]


def _cleaned(text: str | None) -> str | None:
    return scrub(text or "").strip() or None


def _unsaid(db: Db, incident: Incident, author: str, note: str | None) -> str | None:
    """The note, unless it is its author's last word on the incident over again."""
    last = note and t.notes.last(db, incident_id=incident.id, author=author)
    return None if last and (last.text == note or last.text.endswith(f". {note}")) else note


def give_verdict(
    context: Context, numbers: Sequence[int], verdict: Verdict | None, author: str, text: str | None = None
) -> list[listing.Incident]:
    """None withdraws the verdict, and with it what the baseline learned from it."""
    with _answering(context, numbers) as (db, found):
        judged = [_judge(db, each, verdict, author, _cleaned(text), context.clock()) for each in found]
        look_again(db, numbers)
    return [listing.incident_of(each) for each in judged]


def _judge(db: Db, before: Incident, verdict: Verdict | None, author: str, text: str | None, now: datetime) -> Incident:
    has_failed_since = verdict and not set(responses.failing_now(before)) <= set(before.judged_results or ())
    if before.verdict == verdict and not has_failed_since and not _unsaid(db, before, author, text):
        return before
    name, check = before.dataset, before.check
    t.verdicts.add(db, GivenVerdict(NEW, before.id, verdict, text, author, now))
    after = responses.judge(before, verdict, author, text, partial(read_faults, db), now)
    if responses.needs_edit(after):
        after = responses.ask_for_edit(after, edit_to_accept(db, name, check, after.judged_results or []), now)
    elif after.closed_as == "new_normal" and not before.resolved_at:
        _accept_as_judged(db, after)
    elif responses.is_no_longer_accepted(after):
        quoted = t.results.last(db, id=(after.details or {}).get("result_id"))
        if quoted and quoted.evidence and (columns := quoted.evidence.get("columns")):
            accept(db, name, check, columns)
        successor = t.incidents.last(db, dataset=name, check=check, consumer=before.consumer, resolved_at=None)
        after = responses.reopen(after, bool(successor), now)
    after = save(db, before, after)
    for state in t.dataset_states.find(db, dataset=name):
        t.dataset_states.change(db, state, state._replace(recheck=True, standing=None))
    refresh_advice(db, name, check)
    return after


def _accept_as_judged(db: Db, incident: Incident) -> None:
    """The next reading is compared with the one that was accepted, whenever it is taken and whatever else changes."""
    if quoted := t.results.last(db, id=(incident.details or {}).get("result_id")):
        rule = check_of(t.rule_versions.one(db, id=quoted.rule_version_id).definition).rule
        if accepted := rule.accepts(reading_of(quoted)):
            accept(db, incident.dataset, incident.check, accepted)
