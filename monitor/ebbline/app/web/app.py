"""Puts the application together, and words its errors."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from ebbline.app.web import api, endpoints, errors, forms
from ebbline.app.web.addresses import own_path, under_prefix
from ebbline.app.web.pages import alert, check, datasets, incidents, reports
from ebbline.store.context import Context

PAGES = (incidents, alert, datasets, check, reports)
MAX_BODY = 2**20
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


def _limit_bodies(app: ASGIApp) -> ASGIApp:
    usual, large = (RequestBodyLimitMiddleware(app, max_body_size=size) for size in (MAX_BODY, api.MAX_LINEAGE))

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        await (large if scope.get("own_path", "").startswith("/api/v1/lineage") else usual)(scope, receive, send)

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
    for module in (api, endpoints, forms, *PAGES):
        app.include_router(module.router)
    app.get("/api/v1/openapi.json", include_in_schema=False)(lambda: app.openapi())
    app.mount("/static", StaticFiles(packages=[("ebbline.app.web", "static")]))
    app.add_middleware(_limit_bodies)
    app.middleware("http")(_add_headers)
    app.add_middleware(under_prefix, context)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.answer)
    return app


async def _add_headers(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
    (response := await onward(request)).headers.update(HEADERS)
    # A stored page could be read again after signing out.
    response.headers["cache-control"] = "no-cache" if own_path(request).startswith("/static/") else "no-store"
    return response
