"""The addresses of the pages, which lie under the path of `public_url`."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from ebbline.store.context import Context


def given(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value not in (None, "")}


def under_prefix(app: ASGIApp, context: Callable[[], Context]) -> ASGIApp:
    """A proxy may take the prefix off the path, or leave it on."""

    async def mounted(scope: Scope, receive: Receive, send: Send) -> None:
        prefix = unquote(urlsplit(context().config.public_url or "").path).rstrip("/")
        if scope["type"] == "http":
            path = scope["path"]
            own = (path.removeprefix(prefix) or "/") if f"{path}/".startswith(f"{prefix}/") else path
            scope = {**scope, "root_path": prefix, "path": prefix + own, "own_path": own}
        await app(scope, receive, send)

    return mounted


def own_path(request: Request) -> str:
    """Without the prefix."""
    return str(request.scope["own_path"])


def link(request: Request, path: str, /, **query: object) -> str:
    prefix = request.scope["path"].removesuffix(own_path(request))
    return f"{quote(prefix + path)}?{urlencode(given(**query))}".removesuffix("?")


def here(request: Request, /, **changes: object) -> str:
    """This page, with some of its query changed. None takes a part out."""
    return link(request, own_path(request), **{**request.query_params, **changes})


def own_page(request: Request, address: str) -> str:
    """Where a form may lead back to: only ever a page of our own."""
    return address if re.fullmatch(r"/(?![/\\])[\x21-\x7e]*", address) else link(request, "/")
