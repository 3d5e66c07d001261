"""The JSON API, under /api/v1. A list takes `limit` and `offset`, and gives `X-Total-Count` and a `Link` onward."""

import gzip
import io
import json
import zlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from ebbline.alerting.incidents import misses, responses, silences
from ebbline.alerting.incidents.listing import Incident, incident_of
from ebbline.app.datasets import changes, history
from ebbline.app.datasets.health import Estate
from ebbline.app.datasets.lineage import lineage_of
from ebbline.app.datasets.pushes import Push, store_pushes
from ebbline.app.datasets.status import current_results
from ebbline.app.datasets.trust import Trust, trust_of
from ebbline.app.datasets.why import why_as_data
from ebbline.app.incidents import story
from ebbline.app.web.access import Current, User, api_user
from ebbline.app.web.addresses import non_empty
from ebbline.common.deadlines import T
from ebbline.common.errors import EbblineError
from ebbline.common.projections import Json
from ebbline.common.settings.values import Duration
from ebbline.evaluation.gates import explanation as gates
from ebbline.evaluation.gates import publications
from ebbline.evaluation.results import Result
from ebbline.service.reports import formats
from ebbline.service.reports.formats import ReportName
from ebbline.service.reports.report import Window
from ebbline.store import results
from ebbline.store import tables as t
from ebbline.store.incidents import gravest_first
from ebbline.store.lineage import take_events
from ebbline.store.record_table import Page
from ebbline_router.terms import WORST_FIRST, Verdict

MAX_LINEAGE = 32 * 2**20

router = APIRouter(prefix="/api/v1", dependencies=[Depends(api_user("read"))])
Responder = Annotated[User, Depends(api_user("respond"))]
Admin = Annotated[User, Depends(api_user("admin"))]
Words = Annotated[str, Field(max_length=2000)]
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Filter = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]


@dataclass
class Paging:
    request: Request
    response: Response
    limit: Annotated[int, Query(ge=1, le=500)] = 100
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0

    def _set_headers(self, total: int) -> None:
        self.response.headers["x-total-count"] = str(total)
        if self.offset + self.limit < total:
            onward = self.request.url.include_query_params(offset=self.offset + self.limit)
            self.response.headers["link"] = f'<{onward.path}?{onward.query}>; rel="next"'

    def page_of(self, items: list[T]) -> list[T]:
        self._set_headers(len(items))
        return items[self.offset : self.offset + self.limit]

    def rows(self, page: Page[T]) -> list[T]:
        self._set_headers(page.total)
        return page.rows


Paged = Annotated[Paging, Depends()]


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    author: Name | None = Field(None, description="Used with the shared token. A named token signs by its name.")


class Noted(Signed):
    note: Words | None = None


class NewVerdict(Noted):
    verdict: Verdict


class NewSilence(Signed):
    dataset: Name | None = Field(description="A dataset, `source:NAME`, or null for everything.")
    check: Name | None = None
    consumer: Name | None = None
    reason: Words
    starts_at: AwareDatetime | None = None
    ends_at: AwareDatetime | None = None
    duration: Duration | None = Field(None, description="Such as 2h, in place of `ends_at`.")


class NewMiss(Signed):
    dataset: Name
    note: Words


class NewChange(Signed):
    dataset: Name
    note: Words
    at: AwareDatetime | None = Field(None, description="When it was deployed. Default: now.")


class PushedValue(BaseModel):
    model_config = ConfigDict(extra="forbid")
    dataset: Name
    check: Name | None = None
    period: Name = Field(description="Such as 2026-03-01, or any time within it.")
    value: Decimal = Field(description="Send money and large integers as text, to keep them exact.")
    slice: dict[Name, Name | int | None] = {}


@router.get("/incidents")
def list_incidents(
    context: Current,
    paging: Paged,
    resolved_too: Annotated[bool, Query(alias="all")] = False,
    awaiting_verdict: bool = False,
    dataset: Filter = None,
    owner: Filter = None,
) -> list[Incident]:
    wanted = non_empty(dataset=dataset, owner=owner)
    if not (resolved_too or awaiting_verdict):
        wanted["resolved_at"] = None
    with context.store.read() as db:
        page = gravest_first(db, paging.limit, paging.offset, awaiting_verdict, **wanted)
    return [incident_of(row) for row in paging.rows(page)]


@router.get("/incidents/{id}")
def explain_incident(context: Current, id: int) -> Json:
    with context.store.read() as db:
        return story.explain_incident(db, context, id)


@router.post("/incidents/{id}/ack")
def acknowledge(context: Current, user: Responder, id: int, body: Noted | None = None) -> Incident:
    body = body or Noted.model_construct()
    return responses.acknowledge(context, responses.with_folded(context, [id]), user.author(body.author), body.note)[0]


@router.post("/incidents/{id}/verdict")
def give_verdict(context: Current, user: Responder, id: int, body: NewVerdict) -> Incident:
    covered = responses.with_folded(context, [id])
    return responses.give_verdict(context, covered, body.verdict, user.author(body.author), body.note)[0]


@router.delete("/incidents/{id}/verdict")
def undo_verdict(context: Current, user: Responder, id: int, author: Filter = None) -> Incident:
    return responses.give_verdict(context, responses.with_folded(context, [id]), None, user.author(author))[0]


@router.get("/silences")
def list_silences(context: Current, paging: Paged) -> list[Json]:
    return paging.page_of(silences.not_ended(context))


@router.post("/silences", status_code=201)
def add_silence(context: Current, user: Responder, body: NewSilence) -> Json:
    start = body.starts_at or context.clock()
    if not (end := body.ends_at or (body.duration and start + body.duration)):
        raise EbblineError("a silence needs `ends_at` or `duration`")
    scope = silences.scope_of(context, body.dataset, body.check, body.consumer)
    return silences.add(context, [scope], start, end, user.author(body.author), body.reason)[0]


@router.delete("/silences/{id}", status_code=204)
def end_silence(context: Current, user: Responder, id: int, author: Filter = None) -> None:
    silences.end(context, [id], user.author(author))


@router.post("/misses", status_code=204)
def report_miss(context: Current, user: Responder, body: NewMiss) -> None:
    misses.report(context, body.dataset, body.note, user.author(body.author))


@router.delete("/misses/{id}", status_code=204)
def withdraw_miss(context: Current, user: Responder, id: int, author: Filter = None) -> None:
    misses.withdraw(context, id, user.author(author))


@router.get("/datasets")
def list_datasets(context: Current, paging: Paged) -> list[Json]:
    with context.store.read() as db:
        estate = Estate(db, context.config, list(context.config.datasets), context.clock())
        worst_first = sorted(estate.names, key=lambda name: WORST_FIRST[estate.current.state_of(name)])
        return [card.as_data() for card in estate.cards(paging.page_of(worst_first))]


@router.get("/datasets/{name:path}/trust")
def read_trust(context: Current, name: str, consumer: Filter = None, as_of: AwareDatetime | None = None) -> Trust:
    with context.store.read() as db:
        return trust_of(db, context.config, name, consumer, as_of or context.clock())


@router.get("/why")
def find_causes(context: Current, dataset: str, check: Filter = None, period: Filter = None) -> Json:
    """Read the dataset's rows, and say where a period's change lies."""
    return why_as_data(context, dataset, check, period, context.clock())


@router.get("/changes")
def list_changes(context: Current, paging: Paged, dataset: Filter = None) -> list[Json]:
    return paging.rows(changes.list_changes(context, dataset, paging.limit, paging.offset))


@router.post("/changes", status_code=201)
def add_change(context: Current, user: Responder, body: NewChange) -> Json:
    return changes.add_event(context, body.dataset, body.note, user.author(body.author), body.at)


@router.get("/lineage")
def read_lineage(context: Current, dataset: str, column: Filter = None) -> Json:
    return lineage_of(context, dataset, column)


@router.get("/results")
def newest_results(context: Current, paging: Paged, dataset: str) -> list[Result]:
    with context.store.read() as db:
        return paging.page_of(current_results(db, context.config, [dataset], context.clock()))


@router.get("/history")
def history_of_check(context: Current, dataset: str, check: str) -> Json:
    context.config.check(dataset, check)
    spec = context.config.datasets[dataset]
    with context.store.read() as db:
        if not (versions := t.rule_versions.find(db, dataset=dataset, check=check)):
            return {"versions": [], "points": []}
        worst_slice = next((row.slice for row in results.newest_results(db, dataset=dataset, check=check)), "")
        spec = history.as_judged(spec, versions[-1])
        last = history.last_judged(db, dataset, spec, check, context.clock())
        periods = range(last - history.PERIODS + 1, last + 1)
        (points,) = history.points_of(db, spec, versions[-1], [worst_slice], periods).values()
    history.add_holidays(spec, points)
    return {"versions": history.with_changes(versions), "points": list(points.values())}


@router.get("/reports/{name}")
def read_report(request: Request, context: Current, name: ReportName) -> Json:
    window = Window(until=request.app.state.as_of)
    return formats.as_data(formats.build(name, context, context.clock(), window, formats.SERVED_LISTING))


@router.get("/decisions")
def list_decisions(context: Current, paging: Paged, dataset: Filter = None, consumer: Filter = None) -> list[Json]:
    wanted = non_empty(dataset=dataset, consumer=consumer)
    with context.store.read() as db:
        page = t.decisions.newest_first(db, paging.limit, paging.offset, **wanted)
    return [gates.decision_summary(row) for row in paging.rows(page)]


@router.get("/decisions/gate-{number}")
def explain_decision(context: Current, number: int) -> Json:
    with context.store.read() as db:
        return gates.explain_decision(db, number)


@router.get("/publications")
def list_publications(
    context: Current, paging: Paged, dataset: Filter = None, consumer: Filter = None
) -> list[publications.Publication]:
    with context.store.read() as db:
        pointers = t.pointers.find(db, **non_empty(dataset=dataset, consumer=consumer))
    known = context.config.datasets
    pairs = sorted(p[:2] for p in pointers if p.dataset in known and p.consumer in known[p.dataset].consumers)
    now = context.clock()
    return [publications.read_publication(context, *pair, now, verify=False) for pair in paging.page_of(pairs)]


@router.post("/pushes")
def push(context: Current, user: Admin, values: list[PushedValue], author: Filter = None) -> dict[str, int]:
    pushes = (Push(v.dataset, v.check, v.period, v.value, v.slice, f"item {place}") for place, v in enumerate(values))
    return {"stored": store_pushes(context, pushes, user.author(author))}


async def _events(request: Request, user: Admin) -> list[Json]:
    """Read one event or a list. Clients compress them, and a job's column lineage can run to megabytes."""
    body = await request.body()
    try:
        if request.headers.get("content-encoding", "").lower() == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_LINEAGE + 1)
        if len(body) > MAX_LINEAGE:
            raise HTTPException(413, f"the events are larger than {MAX_LINEAGE // 2**20} MiB")
        events = json.loads(body)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise EbblineError(f"not an OpenLineage event: {error}") from None
    return events if isinstance(events, list) else [events]


@router.post("/lineage", status_code=204)
@router.post("/lineage/batch", status_code=204)
def take_lineage_events(context: Current, events: Annotated[list[Json], Depends(_events)]) -> None:
    with context.store.write() as db:
        take_events(db, context.config, events, context.clock())
