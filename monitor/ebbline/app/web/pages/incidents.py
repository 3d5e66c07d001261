"""The lists of incidents, and the search."""

from typing import Annotated, Literal

from fastapi import Query, Request
from fastapi.responses import Response

from ebbline.alerting.incidents.groups import IncidentGroup, groups_of, judged_together
from ebbline.alerting.incidents.silences import batches, lately
from ebbline.app.datasets.cards import dataset_states
from ebbline.app.datasets.estate import estate
from ebbline.app.datasets.search import search, terms_of
from ebbline.app.web.access import Current
from ebbline.app.web.addresses import given
from ebbline.app.web.pages.frame import CARDS, ROWS, PageNumber, QueryText, fetch_leaf, pages, show
from ebbline.store import lists
from ebbline.store import tables as t
from ebbline.store.table import NOT_NULL, Page
from ebbline_router.terms import Severity, Verdict

LATEST_VERDICTS, FOUND = 40, 10
Id = Annotated[int | None, Query(ge=0, le=2**62)]
router = pages()


@router.get("/")
def open_incidents(request: Request, context: Current, page: PageNumber = 1) -> Response:
    def fetch(limit: int, offset: int) -> Page[IncidentGroup]:
        found, children = lists.open_by_cause(db, limit, offset)
        return Page(groups_of(found.rows, children), found.total)

    with context.store.read() as db:
        leaf, now = fetch_leaf(fetch, page, ROWS), context.clock()
        severities = t.incidents.count_by(db, "severity", resolved_at=None)
        unknown = list(dataset_states(db, context.config, now).values()).count("unknown")
        silences = batches(lately(db, now))
    return show(request, "incidents.html", leaf=leaf, severities=severities, unknown=unknown, silences=silences)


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
) -> Response:
    """Those of a cause or of an alert are listed whether they are open or not."""
    wanted = given(cause_id=cause, owner=owner, dataset=dataset, severity=severity)
    wanted |= {"verdict": None if verdict == "none" else verdict} if verdict else {}
    resolved_only = status == "resolved" or not (status or cause or alert)
    wanted |= {"resolved_at": NOT_NULL} if resolved_only else {}
    with context.store.read() as db:
        wanted |= {"id": [member.incident_id for member in t.members.find(db, alert_id=alert)]} if alert else {}
        leaf = fetch_leaf(lambda limit, offset: lists.search(db, limit, offset, terms_of(find), **wanted), page, ROWS)
    owners = {"": "Any"} | {name: name for name in context.config.owners}
    return show(request, "past_incidents.html", leaf=leaf, resolved_only=resolved_only, owners=owners)


@router.get("/verdicts")
def awaiting_verdicts(
    request: Request, context: Current, owner: QueryText = "", page: PageNumber = 1, seen: Id = None
) -> Response:
    def fetch(limit: int, offset: int) -> Page[IncidentGroup]:
        found, children = lists.verdict_queue(db, limit, offset, seen or 0, owner)
        return Page(groups_of(found.rows, children), found.total)

    with context.store.read() as db:
        seen = (t.verdicts.last_id(db) or 0) if seen is None else seen
        leaf, owners = fetch_leaf(fetch, page, ROWS), dict.fromkeys(context.config.owners, 0) | lists.queue_lengths(db)
        recent = judged_together(lists.judged_last(db, LATEST_VERDICTS, **given(owner=owner)))
    return show(request, "verdicts.html", leaf=leaf, owners=owners, owner=owner, recent=recent, kept={"seen": seen})


@router.get("/search")
def search_everything(request: Request, context: Current, q: QueryText = "") -> Response:
    config, terms = context.config, terms_of(q)
    found = search(config, terms)
    with context.store.read() as db:
        datasets = estate(db, config, context.clock(), found.datasets) if found.datasets else []
        incidents = lists.search(db, FOUND, 0, terms) if terms else Page([], 0)
    return show(request, "search.html", found=found, datasets=datasets, incidents=incidents, most=CARDS, config=config)
