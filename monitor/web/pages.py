"""The server-rendered pages."""

import secrets
from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, Response

from monitor import words
from monitor.alerts.lineage import current_graph
from monitor.reports import formats
from monitor.reports.formats import ReportName
from monitor.reports.noise import noise_report
from monitor.services import browsing, check_history, health, silences
from monitor.services.datasets import dataset_cards, dataset_states
from monitor.services.explaining import explain_incident
from monitor.services.incidents import find
from monitor.web.access import CSRF_COOKIE, Current, context_of, is_protected, page_user
from monitor.web.chart import chart
from monitor.web.templating import render, report_file

ROWS, CARDS, HOPS, AFTERMATH = 50, 20, 6, 10
router = APIRouter(dependencies=[Depends(page_user("read"))], include_in_schema=False)
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


def show(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    context, csrf = context_of(request), request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe()
    shared = {"request": request, "csrf": csrf, "now": context.clock(), "user": getattr(request.state, "user", None)}
    here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    response = HTMLResponse(
        render(
            template,
            **shared,
            here=here,
            as_of=request.app.state.as_of,
            protected=is_protected(context.config),
            **values,
        ),
        status,
    )
    response.set_cookie(CSRF_COOKIE, csrf, httponly=True, samesite="lax")
    return response


@router.get("/")
def open_incidents(request: Request, context: Current, page: PageNumber = 1) -> Response:
    with context.store.read() as db:
        listed, children, severities = browsing.open_by_cause(db, ROWS, (page - 1) * ROWS)
        states = list(dataset_states(db, context.config, context.clock()).values())
        troubles = [] if request.app.state.as_of else health.troubles(db, context)
    values = {"children": children, "severities": severities, "unknown": states.count("unknown"), "troubles": troubles}
    return show(
        request, "incidents.html", listed=listed, page=page, size=ROWS, silences=silences.not_ended(context), **values
    )


@router.get("/incidents")
def past_incidents(
    request: Request, context: Current, page: PageNumber = 1, cause: Annotated[int | None, Query(ge=1, le=2**62)] = None
) -> Response:
    with context.store.read() as db:
        listed = browsing.past_incidents(db, ROWS, (page - 1) * ROWS, cause)
    return show(request, "past_incidents.html", listed=listed, page=page, size=ROWS, cause=cause)


@router.get("/incidents/{number}")
def incident(request: Request, context: Current, number: int) -> Response:
    with context.store.read() as db:
        row, explained = find(db, number), explain_incident(db, context, number)
        drawn, hops = None, []
        if dataset := context.config.datasets.get(row.dataset):
            versions = check_history.versions_of(db, row.dataset, row.check)
            until = row.latest + AFTERMATH * dataset.period.nominal
            points = check_history.points_of(db, dataset, versions, (row.details or {}).get("slice", ""), until)
            drawn, lineage = chart(points, versions[0]["definition"]), current_graph(db, context.config).lineage
            above, below = lineage.ancestors(row.dataset)[:HOPS][::-1], lineage.descendants(row.dataset)[:HOPS]
            hops = browsing.hops(db, above, row.dataset, below, row.latest)
    shown_slice = words.slice_name((row.details or {}).get("slice", ""))
    return show(
        request,
        "incident.html",
        incident=row,
        explained=explained,
        chart=drawn,
        hops=hops,
        slice=shown_slice,
        watched=bool(dataset),
    )


@router.get("/verdicts")
def awaiting_verdicts(request: Request, context: Current, owner: str | None = None, page: PageNumber = 1) -> Response:
    with context.store.read() as db:
        listed, counts, recent = browsing.awaiting_verdicts(db, ROWS, (page - 1) * ROWS, owner)
    owners = dict.fromkeys(context.config.owners, 0) | counts
    return show(
        request, "verdicts.html", listed=listed, page=page, size=ROWS, owners=owners, owner=owner, recent=recent
    )


@router.get("/datasets")
def datasets(request: Request, context: Current, find: str = "", page: PageNumber = 1) -> Response:
    with context.store.read() as db:
        states = dataset_states(db, context.config, now := context.clock())
        names = [name for name in states if find.lower() in name.lower()]
        cards = dataset_cards(db, context.config, names[(page - 1) * CARDS : page * CARDS], now)
    listed = browsing.Page(cards, len(names))
    return show(
        request,
        "datasets.html",
        listed=listed,
        page=page,
        size=CARDS,
        find=find,
        states=list(states.values()),
        timedelta=timedelta,
    )


@router.get("/dataset")
def dataset(request: Request, context: Current, name: str) -> Response:
    context.config.dataset(name)
    with context.store.read() as db:
        (card,) = dataset_cards(db, context.config, [name], context.clock())
    return show(request, "dataset.html", card=card, timedelta=timedelta)


@router.get("/check")
def check(request: Request, context: Current, dataset: str, name: str) -> Response:
    spec = context.config.dataset(dataset)
    with context.store.read() as db:
        versions, key = check_history.versions_of(db, dataset, name), check_history.worst_slice(db, dataset, name)
        if not versions:  # a check that has left the config keeps its page
            context.config.check(dataset, name)
        points = check_history.points_of(db, spec, versions, key, context.clock())
        past, advice = browsing.incidents_of_check(db, dataset, name), check_history.advice_on(db, dataset, name)
    drawn = chart(points, versions[0]["definition"]) if versions else None
    values = {"versions": versions, "points": points, "past": past, "advice": advice, "slice": words.slice_name(key)}
    return show(request, "check.html", dataset=dataset, name=name, chart=drawn, **values)


@router.get("/reports/{name}")
def report(
    request: Request,
    context: Current,
    name: ReportName,
    page: PageNumber = 1,
    download: Literal["csv", "html"] | None = None,
) -> Response:
    config, now = context.config, context.clock()
    with context.store.read() as db:
        built = (
            noise_report(db, config, now, whole=False)
            if name == "noise" and not download
            else formats.build(name, db, config, now)
        )
    if download:
        body = formats.as_csv(built) if download == "csv" else report_file(built, now)
        return Response(
            body,
            media_type=f"text/{download}",
            headers={"content-disposition": f'attachment; filename="{name}.{download}"'},
        )
    listed = browsing.Page([], max(len(table.for_people()) for table in built.tables))
    return show(request, "report.html", report=built, name=name, listed=listed, page=page, size=ROWS)
