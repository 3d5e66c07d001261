"""Puts the application together, and words its errors."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from monitor.context import Context
from monitor.errors import EbblineError, NotFound, StoreUnavailable
from monitor.secrets import scrub
from monitor.web import api, endpoints, forms, pages
from monitor.web.access import SignInNeeded
from monitor.web.templating import link

MAX_BODY = 2**20
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


def _limit_bodies(app: ASGIApp) -> ASGIApp:
    usual, large = (RequestBodyLimitMiddleware(app, max_body_size=size) for size in (MAX_BODY, api.MAX_LINEAGE))

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        await (large if scope.get("path", "").startswith("/api/v1/lineage") else usual)(scope, receive, send)

    return limited


def create_app(
    context: Callable[[], Context],
    on_loopback: bool = True,
    lifespan: Lifespan[FastAPI] | None = None,
    as_of: datetime | None = None,
) -> FastAPI:
    # The interactive documentation is left out, as it loads scripts from the internet.
    app = FastAPI(title="Ebbline", version=version("ebbline"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.context, app.state.on_loopback, app.state.as_of = context, on_loopback, as_of
    for module in (api, endpoints, forms, pages):
        app.include_router(module.router)
    app.get("/api/v1/openapi.json", include_in_schema=False)(lambda: app.openapi())
    app.mount("/static", StaticFiles(packages=[("monitor.web", "static")]))
    app.add_middleware(_limit_bodies)
    app.middleware("http")(_add_headers)
    for kind in (EbblineError, HTTPException, RequestValidationError, SignInNeeded):
        app.add_exception_handler(kind, _answer_error)
    return app


async def _add_headers(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
    (response := await onward(request)).headers.update(HEADERS)
    # A stored page could be read again after signing out.
    response.headers["cache-control"] = "no-cache" if request.url.path.startswith("/static/") else "no-store"
    return response


def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, SignInNeeded):
        here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(link("/signin", back=here if request.method == "GET" else None), 303)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = (
            422,
            "; ".join(f"{'.'.join(map(str, entry['loc']))}: {entry['msg']}" for entry in error.errors()[:5]),
        )
    elif isinstance(error, StoreUnavailable):
        status, message = 503, "The store cannot be reached."
    else:
        status, message = 404 if isinstance(error, NotFound) else 422, str(error)
    if request.url.path.startswith(("/api/", "/slack/", "/metrics")):
        return JSONResponse(
            {"detail": scrub(message).encode(errors="replace").decode()}, status, getattr(error, "headers", None)
        )
    return pages.show(request, "error.html", status, code=status, message=scrub(message))
