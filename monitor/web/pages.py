"""The server-rendered pages."""

import secrets
from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, Response

from monitor.alerts.lineage import current_graph
from monitor.datasets import history
from monitor.datasets.cards import dataset_cards, dataset_states
from monitor.datasets.columns import column_histories
from monitor.datasets.lineage import hops
from monitor.evaluation.results import result_of
from monitor.incidents import silences
from monitor.incidents.explanation import explain_incident
from monitor.operations import health
from monitor.reports import formats
from monitor.reports.formats import ReportName
from monitor.reports.noise import noise_report
from monitor.store import tables as t
from monitor.store.incidents import find_incident, judged_last, open_by_cause, verdict_queue
from monitor.store.results import newest_results
from monitor.store.table import NOT_NULL, Page
from monitor.views import Json
from monitor.web.access import CSRF_COOKIE, Current, context_of, is_protected, page_user
from monitor.web.chart import chart
from monitor.web.templating import given, render, report_file
from router import words

ROWS, CARDS, HOPS, AFTERMATH, CHILDREN, LATEST_VERDICTS = 50, 20, 6, 10, 5, 8
router = APIRouter(dependencies=[Depends(page_user("read"))], include_in_schema=False)
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


def show(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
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
        listed, children = open_by_cause(db, ROWS, (page - 1) * ROWS, CHILDREN)
        severities = t.incidents.count_by(db, "severity", resolved_at=None)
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
        wanted = {"cause_id": cause} if cause else {"resolved_at": NOT_NULL}
        listed = t.incidents.newest_first(db, ROWS, (page - 1) * ROWS, **wanted)
    return show(request, "past_incidents.html", listed=listed, page=page, size=ROWS, cause=cause)


@router.get("/incidents/{number}")
def incident(request: Request, context: Current, number: int) -> Response:
    with context.store.read() as db:
        row, explained = find_incident(db, number), explain_incident(db, context, number)
        drawn, around = None, []
        if dataset := context.config.datasets.get(row.dataset):
            versions = history.versions_of(db, row.dataset, row.check)
            until = row.latest + AFTERMATH * dataset.period.nominal
            drawn = chart(history.points_of(db, dataset, versions, row.quoted_slice, until), versions[0]["definition"])
            around = hops(db, current_graph(db, context.config).lineage, row.dataset, row.latest, HOPS)
    values = {"chart": drawn, "hops": around, "slice": words.slice_name(row.quoted_slice), "watched": bool(dataset)}
    return show(request, "incident.html", incident=row, explained=explained, **values)


@router.get("/verdicts")
def awaiting_verdicts(request: Request, context: Current, owner: str | None = None, page: PageNumber = 1) -> Response:
    with context.store.read() as db:
        listed, counts = verdict_queue(db, ROWS, (page - 1) * ROWS, **given(owner=owner))
        recent = judged_last(db, LATEST_VERDICTS, **given(owner=owner))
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
    values = {"find": find, "states": list(states.values()), "timedelta": timedelta}
    return show(request, "datasets.html", listed=Page(cards, len(names)), page=page, size=CARDS, **values)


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
        versions, key = history.versions_of(db, dataset, name), history.worst_slice(db, dataset, name)
        if not versions:  # a check that has left the config keeps its page
            context.config.check(dataset, name)
        points = history.points_of(db, spec, versions, key, context.clock())
        past = t.incidents.newest_first(db, CARDS, dataset=dataset, check=name).rows
        advice = rule.advice if (rule := t.rules.last(db, dataset=dataset, check=name)) else None
        columns = column_histories(db, dataset, spec, name)
        causes = next((result_of(each).causes for each in newest_results(db, dataset=dataset, check=name)), [])
    drawn = chart(points, versions[0]["definition"]) if versions else None
    values = {"versions": versions, "points": points, "past": past, "advice": advice, "slice": words.slice_name(key)}
    return show(
        request, "check.html", dataset=dataset, name=name, chart=drawn, columns=columns, causes=causes, **values
    )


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
    listed = Page[Json]([], max(len(table.for_people()) for table in built.tables))
    return show(request, "report.html", report=built, name=name, listed=listed, page=page, size=ROWS)
