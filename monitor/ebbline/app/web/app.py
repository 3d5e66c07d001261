"""Puts the application together, and words its errors."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from ebbline.app.web import api, endpoints, forms
from ebbline.app.web.access import SignInNeeded, visitor
from ebbline.app.web.addresses import here, inner_path, link, under_prefix
from ebbline.app.web.flash import go_back, posted
from ebbline.app.web.pages import alert, check, dataset, estate, incidents, reports
from ebbline.app.web.pages.frame import show
from ebbline.common.errors import EbblineError, NotFound, StoreUnavailable
from ebbline.common.secrets import scrub
from ebbline.store.context import Context

PAGES = (incidents, alert, estate, dataset, check, reports)
MAX_BODY = 2**20
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
FOR_PROGRAMS = ("/api/", "/slack/", "/metrics")
HEADINGS = {403: "Not allowed", 404: "Not found", 422: "That did not work", 503: "The store cannot be reached"}
NO_SUCH_PAGE = "There is no page at this address. It may have been cut short on its way here."
SESSION_ENDED = "Your session had ended, so that was not recorded. Please do it again once you are signed in."


def _limit_bodies(app: ASGIApp) -> ASGIApp:
    usual, large = (RequestBodyLimitMiddleware(app, max_body_size=size) for size in (MAX_BODY, api.MAX_LINEAGE))

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        limit = large if scope.get("inner_path", "").startswith("/api/v1/lineage") else usual
        await limit(scope, receive, send)

    return limited


def create_app(
    context: Callable[[], Context],
    on_loopback: bool = True,
    lifespan: Lifespan[FastAPI] | None = None,
    as_of: datetime | None = None,
) -> FastAPI:
    # The interactive documentation is left out, as it loads scripts from the internet.
    app = FastAPI(title="Ebbline", version=version("ebbline"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.context = context
    app.state.on_loopback = on_loopback
    app.state.as_of = as_of
    for module in (api, endpoints, forms, *PAGES):
        app.include_router(module.router)
    app.get("/api/v1/openapi.json", include_in_schema=False)(lambda: app.openapi())
    app.mount("/static", StaticFiles(packages=[("ebbline.app.web", "static")]))
    app.add_middleware(_limit_bodies)
    app.middleware("http")(_add_headers)
    app.add_middleware(under_prefix, context)
    for kind in (EbblineError, HTTPException, RequestValidationError, SignInNeeded):
        app.add_exception_handler(kind, _answer_error)
    return app


async def _add_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    response.headers.update(HEADERS)
    # A stored page could be read again after signing out.
    response.headers["cache-control"] = "no-cache" if inner_path(request).startswith("/static/") else "no-store"
    return response


def _answer_error(request: Request, error: Exception) -> Response:
    """Answer as JSON, beside the form that caused the error, or with a page."""
    if isinstance(error, SignInNeeded):
        if request.method == "GET":
            return RedirectResponse(link(request, "/signin", back=here(request)), 303)
        return go_back(request, SESSION_ENDED, True, by_way_of=link(request, "/signin", back=posted(request, "back")))
    if inner_path(request).startswith(FOR_PROGRAMS):
        status, message = _for_programs(error)
        detail = scrub(message).encode(errors="replace").decode()
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))
    status, message = _for_people(error)
    if posted(request, "form") and status != 403:
        return go_back(request, scrub(message), failed=True)
    with suppress(HTTPException, EbblineError):  # an address that no page has is still a place to search from
        request.state.user = getattr(request.state, "user", None) or visitor(request)
    return show(request, "error.html", status, heading=HEADINGS.get(status, f"Error {status}"), message=scrub(message))


def _for_programs(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, "; ".join(f"{'.'.join(map(str, entry['loc']))}: {entry['msg']}" for entry in error.errors()[:5])
    if isinstance(error, StoreUnavailable):
        return 503, "The store cannot be reached."
    return 404 if isinstance(error, NotFound) else 422, str(error)


def _for_people(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException) and error.status_code in (404, 405):
        return error.status_code, NO_SUCH_PAGE
    if not isinstance(error, RequestValidationError):
        return _for_programs(error)
    first = error.errors()[0]
    place, name = first["loc"][0], first["loc"][-1]
    cause = "it is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    if place == "path":
        return 404, NO_SUCH_PAGE
    return 422, f"The address has a wrong `{name}`: {cause}" if place == "query" else f"The {name}: {cause}"
