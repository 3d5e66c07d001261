"""What every page has: its reader, the banners on Ebbline's health, and pages of a long list."""

import math
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Generic, NamedTuple

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse

from ebbline.app.web import flash
from ebbline.app.web.access import CSRF_COOKIE, context_of, is_protected, page_user
from ebbline.app.web.addresses import here, link
from ebbline.app.web.templating import render
from ebbline.common.deadlines import T
from ebbline.common.errors import StoreUnavailable
from ebbline.service import health
from ebbline.store.context import Context
from ebbline.store.record_table import Page

ROWS, CARDS = 50, 20
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Id = Annotated[int | None, Query(ge=0, le=2**62)]
QueryText = Annotated[str, Query(max_length=4000, pattern=r"^[^\x00]*$")]


class ListPage(NamedTuple, Generic[T]):
    """One page of a list."""

    rows: Sequence[T]
    total: int
    number: int
    last: int


def page_router() -> APIRouter:
    return APIRouter(dependencies=[Depends(page_user("read"))], include_in_schema=False)


def fetch_page(fetch: Callable[[int, int], Page[T]], number: int, size: int) -> ListPage[T]:
    """Return a page from `fetch`, which takes a limit and an offset. A page past the end is the last."""
    rows, total = fetch(size, (number - 1) * size)
    last = max(math.ceil(total / size), 1)
    return ListPage(rows, total, number, last) if number <= last else fetch_page(fetch, last, size)


def paginate(rows: Sequence[T], number: int, size: int) -> ListPage[T]:
    return fetch_page(lambda limit, offset: Page(list(rows[offset : offset + limit]), len(rows)), number, size)


def _troubles(context: Context) -> list[str]:
    with suppress(StoreUnavailable), context.store.read() as db:
        return health.troubles(db, context)
    return []


def show(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    """Render a page, with the values that every template has."""
    context = context_of(request)
    csrf = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe()
    user = getattr(request.state, "user", None)
    as_of = request.app.state.as_of
    frame = {
        "request": request,
        "csrf": csrf,
        "now": context.clock(),
        "user": user,
        "link": partial(link, request),
        "here": partial(here, request),
        "as_of": as_of,
        "protected": is_protected(context.config),
        "troubles": _troubles(context) if user and not as_of else [],
        "flash": flash.read(request),
    }
    response = HTMLResponse(render(template, **frame | values), status)
    response.set_cookie(CSRF_COOKIE, csrf, httponly=True, samesite="lax")
    if frame["flash"] and user:  # otherwise it is shown again after signing in, with what was typed
        response.delete_cookie(flash.COOKIE)
    return response
