"""Stores acknowledgements and verdicts."""

import getpass
from collections.abc import Sequence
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
from ebbline.store.alerts import refresh_alerts
from ebbline.store.context import Context
from ebbline.store.discovered import retire_relation, search_relations_soon
from ebbline.store.incidents import find_incidents, save, save_all, with_past
from ebbline.store.locks import dataset_lock, take
from ebbline.store.record_table import Db
from ebbline.store.records import StoredVerdict
from ebbline_router import responses
from ebbline_router.incidents import NEW, IncidentRecord
from ebbline_router.terms import Verdict

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def with_folded(context: Context, numbers: Sequence[int]) -> list[int]:
    """Return these incidents, and then those folded under them, which their alert covers.

    One that has a verdict of its own, different from its cause's, is left out, and so keeps it.
    """
    with context.store.read() as db:
        causes = {cause.id: cause for cause in find_incidents(db, numbers)}
        folded = t.incidents.find(db, cause_id=causes.keys())
    covered = (i.id for i in folded if i.cause_id and i.verdict in (None, causes[i.cause_id].verdict))
    return list(dict.fromkeys([*numbers, *covered]))


def acknowledge(
    context: Context, numbers: Sequence[int], author: str, text: str | None = None
) -> list[listing.Incident]:
    comment = _cleaned(text)
    with context.store.write() as db:
        incidents = _lock_and_load(db, numbers)
        now = context.clock()
        changes = []
        for incident in incidents:
            is_repeat = incident.acknowledged_by and not _is_new_comment(db, incident, author, comment)
            changes.append((incident, responses.acknowledge(incident, author, None if is_repeat else comment, now)))
        return [listing.incident_of(incident) for incident in save_all(db, changes)]


def give_verdict(
    context: Context, numbers: Sequence[int], verdict: Verdict | None, author: str, text: str | None = None
) -> list[listing.Incident]:
    """Record a verdict. None withdraws it, and with it what the baseline learned from it."""
    with context.store.write() as db:
        incidents = _lock_and_load(db, numbers)
        judged = [_judge(db, incident, verdict, author, _cleaned(text), context.clock()) for incident in incidents]
        refresh_alerts(db, numbers)
    context.refresh()  # A relation may have been retired.
    return [listing.incident_of(incident) for incident in judged]


def _lock_and_load(db: Db, numbers: Sequence[int]) -> list[IncidentRecord]:
    take(db, *(dataset_lock(incident.dataset) for incident in find_incidents(db, numbers)))
    return with_past(db, find_incidents(db, numbers))  # They may have changed before the locks were had.


def _cleaned(text: str | None) -> str | None:
    return scrub(text or "").strip() or None


def _is_new_comment(db: Db, incident: IncidentRecord, author: str, comment: str | None) -> bool:
    """Return whether there is a comment, and it does not just repeat its author's last on the incident."""
    if not comment:
        return False
    last = t.notes.last(db, incident_id=incident.id, author=author)
    return not (last and responses.has_comment(last, comment))


def _judge(
    db: Db, before: IncidentRecord, verdict: Verdict | None, author: str, comment: str | None, now: datetime
) -> IncidentRecord:
    has_failed_since = verdict and not set(responses.failing_now(before)) <= set(before.judged_results or ())
    if before.verdict == verdict and not has_failed_since and not _is_new_comment(db, before, author, comment):
        return before
    dataset, check = before.dataset, before.check
    t.verdicts.add(db, StoredVerdict(NEW, before.id, verdict, comment, author, now))
    after = responses.judge(before, verdict, author, comment, partial(read_faults, db), now)
    if responses.needs_edit(after):
        after = responses.ask_for_edit(after, edit_to_accept(db, dataset, check, after.judged_results or []), now)
    elif after.closed_as == "new_normal" and not before.resolved_at:
        _accept_reading(db, after)
    elif responses.is_no_longer_accepted(after):
        _restore_accepted(db, after)
        successor = t.incidents.last(db, dataset=dataset, check=check, consumer=before.consumer, resolved_at=None)
        after = responses.reopen(after, bool(successor), now)
    after = save(db, before, after)
    if "new-normal" in (before.verdict, verdict):
        accepted = t.incidents.last(db, dataset=dataset, check=check, verdict="new-normal", state="fail")
        retire_relation(db, dataset, check, accepted.latest if accepted else None, now)
        search_relations_soon(db, dataset)

    # The baseline may have moved, so the dataset's cached results no longer hold.
    for state in t.dataset_states.find(db, dataset=dataset):
        t.dataset_states.change(db, state, state._replace(recheck=True, standing=None))
    refresh_advice(db, dataset, check)
    return after


def _accept_reading(db: Db, incident: IncidentRecord) -> None:
    """Have the rule compare with the reading that was judged, whenever the next is taken and whatever else changes."""
    if quoted := t.results.last(db, id=incident.quoted_result_id):
        check = check_of(t.rule_versions.one(db, id=quoted.rule_version_id).definition)
        if accepted := check.accepts(reading_of(quoted)):
            accept(db, incident.dataset, incident.check, accepted)


def _restore_accepted(db: Db, incident: IncidentRecord) -> None:
    """Have the rule compare again with the columns that it compared with when it failed."""
    quoted = t.results.last(db, id=incident.quoted_result_id)
    if quoted and quoted.evidence and (columns := quoted.evidence.get("columns")):
        accept(db, incident.dataset, incident.check, columns)
