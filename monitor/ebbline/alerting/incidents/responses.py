"""Stores acknowledgements and verdicts."""

import getpass
from collections.abc import Collection, Iterable, Sequence
from typing import get_args

from ebbline.alerting.incidents import listing
from ebbline.common.projections import grouped
from ebbline.common.secrets import scrub
from ebbline.evaluation.verdicts import apply_verdict, is_new_comment
from ebbline.store import tables as t
from ebbline.store.alerts import refresh_alerts
from ebbline.store.context import Context
from ebbline.store.incidents import find_incidents, save, save_all, with_past
from ebbline.store.locks import dataset_lock, take
from ebbline.store.record_table import NOT_NULL, Db
from ebbline_router import responses
from ebbline_router.incidents import ACCEPTING, NEW, NOT_IN_CONFIG, IncidentRecord, Notice
from ebbline_router.terms import Verdict

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def with_folded(context: Context, numbers: Sequence[int]) -> list[int]:
    """Return these incidents, and then those that their alert covers: folded under them, or traced to them.

    One that has a verdict of its own, different from its cause's, is left out, and so keeps it.
    """
    with context.store.read() as db:
        causes = {cause.id: cause for cause in find_incidents(db, numbers)}
        in_alert = grouped(
            t.incidents.find(db, alert_group={i.alert_group for i in causes.values()}), lambda i: i.alert_group
        )
        pairs = ((i, cause) for cause in causes.values() for i in in_alert[cause.alert_group])
        joined = _agreeing(
            (i, cause) for i, cause in pairs if i.origin_id == cause.id or _follows_from(i, cause.deployed)
        )
        causes |= {incident.id: incident for incident in joined}
        folded = _agreeing((i, causes[i.cause_id or NEW]) for i in t.incidents.find(db, cause_id=causes.keys()))
    return list(dict.fromkeys([*numbers, *(incident.id for incident in (*joined, *folded))]))


def _agreeing(pairs: Iterable[tuple[IncidentRecord, IncidentRecord]]) -> list[IncidentRecord]:
    return [child for child, cause in pairs if child.verdict in (None, cause.verdict)]


def _follows_from(incident: IncidentRecord, deployed: Collection[int]) -> bool:
    return any(number in deployed for number in (*incident.deployed, *(each["id"] for each in incident.changes or ())))


def acknowledge(
    context: Context, numbers: Sequence[int], author: str, text: str | None = None
) -> list[listing.Incident]:
    comment = _cleaned(text)
    with context.store.write() as db:
        incidents = _lock_and_load(db, numbers)
        now = context.clock()
        changes = []
        for incident in incidents:
            is_repeat = incident.acknowledged_by and not is_new_comment(db, incident, author, comment)
            changes.append((incident, responses.acknowledge(incident, author, None if is_repeat else comment, now)))
        return [listing.incident_of(incident) for incident in save_all(db, changes)]


def give_verdict(
    context: Context, numbers: Sequence[int], verdict: Verdict | None, author: str, text: str | None = None
) -> list[listing.Incident]:
    """Record a verdict. None withdraws it, and with it what the baseline learned from it."""
    context.refresh()  # Another process may have discovered the incident's dataset.
    with context.store.write() as db:
        deployed = {number for incident in find_incidents(db, numbers) for number in incident.deployed}
        unasked = [] if verdict in ACCEPTING or not deployed else _accepted_unasked(db, deployed, numbers)
        incidents = _lock_and_load(db, [*numbers, *unasked])
        for incident in (each for each in incidents if each.id in unasked):
            _judge(db, context, incident, None, author, "The change of SQL is no longer accepted.")
        incidents = [incident for incident in incidents if incident.id not in unasked]
        judged = []
        for incident in incidents:
            # What a change of SQL does is lasting, so to expect it is to accept a new normal.
            is_lasting = verdict == "expected" and _follows_from(incident, deployed)
            given = "new-normal" if is_lasting else verdict
            judged.append(_judge(db, context, incident, given, author, _cleaned(text)))
        refresh_alerts(db, numbers)
    context.refresh()  # A relation may have been retired.
    return [listing.incident_of(incident) for incident in judged]


def _judge(
    db: Db, context: Context, before: IncidentRecord, verdict: Verdict | None, author: str, comment: str | None
) -> IncidentRecord:
    """Apply a verdict. If that reopens an incident whose dataset has left the config, close it as a run would."""
    now = context.clock()
    after = apply_verdict(db, before, verdict, author, comment, now)
    if before.resolved_at and not after.resolved_at and after.dataset not in context.config.datasets:
        # Its notice goes back too, since there is nothing to tell anybody.
        return save(db, after, after._replace(notice=before.notice).closed(now, "rule_changed", NOT_IN_CONFIG))
    return after


def _accepted_unasked(db: Db, deployed: Collection[int], named: Collection[int]) -> list[int]:
    """Return the incidents that got their verdict only because these changes of SQL were accepted."""
    recorded = t.incidents.find(db, notice=Notice.RECORDED, verdict="new-normal", changes=NOT_NULL)
    return [incident.id for incident in recorded if _follows_from(incident, deployed) and incident.id not in named]


def _lock_and_load(db: Db, numbers: Sequence[int]) -> list[IncidentRecord]:
    take(db, *(dataset_lock(incident.dataset) for incident in find_incidents(db, numbers)))
    return with_past(db, find_incidents(db, numbers))  # They may have changed before the locks were had.


def _cleaned(text: str | None) -> str | None:
    return scrub(text or "").strip() or None
