"""The lists of incidents: the open ones, those of the past, and those that await a verdict."""

from datetime import date
from typing import Literal

from fastapi import Request
from fastapi.responses import Response

from ebbline.alerting.incidents.silences import batches, recent_silences
from ebbline.app.datasets.status import CurrentResults
from ebbline.app.incidents.groups import judged_together, page_of_groups
from ebbline.app.incidents.search import find_alerts, opened_between
from ebbline.app.web.access import Current
from ebbline.app.web.addresses import non_empty
from ebbline.app.web.pages.frame import ROWS, Id, PageNumber, QueryText, fetch_page, page_router, show
from ebbline.store import lists
from ebbline.store import tables as t
from ebbline_router.terms import Severity, Verdict

LATEST_VERDICTS = 40
router = page_router()


@router.get("/")
def open_incidents(request: Request, context: Current, page: PageNumber = 1) -> Response:
    config, now = context.config, context.clock()
    with context.store.read() as db:
        paged = fetch_page(lambda limit, offset: page_of_groups(lists.open_by_cause(db, limit, offset)), page, ROWS)
        severities = t.incidents.count_by(db, "severity", resolved_at=None)
        current = CurrentResults(db, config, list(config.datasets), now)
        unknown = sum(current.state_of(name) == "unknown" for name in config.datasets)
        holds = [hold for name in config.datasets for hold in current.consumers.holds(name)]
        silences = batches(recent_silences(db, now))
    return show(
        request, "incidents.html", paged=paged, severities=severities, unknown=unknown, holds=holds, silences=silences
    )


@router.get("/incidents")
def past_incidents(
    request: Request,
    context: Current,
    page: PageNumber = 1,
    cause: Id = None,
    alert: QueryText = "",
    find: QueryText = "",
    owner: QueryText = "",
    dataset: QueryText = "",
    severity: Severity | Literal[""] = "",
    verdict: Verdict | Literal["none", ""] = "",
    status: Literal["resolved", "any", ""] = "",
    since: date | Literal[""] = "",
    until: date | Literal[""] = "",
) -> Response:
    """List the resolved alerts. The incidents of a cause or of a digest are listed whether they are open or not."""
    wanted = non_empty(cause_id=cause, owner=owner, dataset=dataset, severity=severity)
    if verdict:
        wanted["verdict"] = None if verdict == "none" else verdict
    resolved_only = status == "resolved" or not (status or cause or alert)
    opened = opened_between(since or None, until or None)
    with context.store.read() as db:
        if alert:
            wanted["id"] = [member.incident_id for member in t.members.find(db, alert_id=alert)]
        paged = fetch_page(
            lambda limit, offset: find_alerts(db, limit, offset, find, opened, resolved_only, **wanted), page, ROWS
        )
    owners = {"": "Any"} | {name: name for name in context.config.owners}
    return show(request, "past_incidents.html", paged=paged, resolved_only=resolved_only, owners=owners)


@router.get("/verdicts")
def awaiting_verdicts(
    request: Request, context: Current, owner: QueryText = "", page: PageNumber = 1, seen: Id = None
) -> Response:
    """List what awaits a verdict. What was judged after the verdict `seen` stays, so that no button moves."""
    with context.store.read() as db:
        seen = (t.verdicts.last_id(db) or 0) if seen is None else seen
        paged = fetch_page(
            lambda limit, offset: page_of_groups(lists.verdict_queue(db, limit, offset, seen, owner)), page, ROWS
        )
        owners = dict.fromkeys(context.config.owners, 0) | lists.queue_lengths(db)
        recent = judged_together(lists.judged_last(db, LATEST_VERDICTS, **non_empty(owner=owner)))
    return show(request, "verdicts.html", paged=paged, owners=owners, owner=owner, recent=recent, kept={"seen": seen})
