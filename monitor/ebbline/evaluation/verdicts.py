"""Stores a verdict, with what follows from it for baselines, relations and changes of SQL."""

from datetime import datetime
from functools import partial

from ebbline.evaluation.advice import edit_to_accept, refresh_advice
from ebbline.evaluation.evidence import reading_of
from ebbline.evaluation.faults import read_faults
from ebbline.evaluation.recording import accept
from ebbline.evaluation.versions import check_of
from ebbline.store import tables as t
from ebbline.store.changes import set_accepted
from ebbline.store.discovered import retire_relation, search_relations_soon
from ebbline.store.incidents import save
from ebbline.store.record_table import Db
from ebbline.store.records import StoredVerdict
from ebbline_router import responses
from ebbline_router.incidents import ACCEPTING, NEW, IncidentRecord
from ebbline_router.terms import Verdict


def is_new_comment(db: Db, incident: IncidentRecord, author: str, comment: str | None) -> bool:
    """Return whether there is a comment, and it does not just repeat its author's last on the incident."""
    if not comment:
        return False
    last = t.notes.last(db, incident_id=incident.id, author=author)
    return not (last and responses.has_comment(last, comment))


def apply_verdict(
    db: Db, before: IncidentRecord, verdict: Verdict | None, author: str, comment: str | None, now: datetime
) -> IncidentRecord:
    """Record a verdict, or with None withdraw it. Hold the dataset's lock."""
    has_failed_since = verdict and not set(responses.failing_now(before)) <= set(before.judged_results or ())
    if before.verdict == verdict and not has_failed_since and not is_new_comment(db, before, author, comment):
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
    set_accepted(db, after.deployed, verdict in ACCEPTING)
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
