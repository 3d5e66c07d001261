"""The addresses of the pages, which lie under the path of `public_url`."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from ebbline.store.context import Context


def non_empty(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value not in (None, "")}


def under_prefix(app: ASGIApp, context: Callable[[], Context]) -> ASGIApp:
    """Serve the application under the prefix, whether a proxy takes it off the path or leaves it on."""

    async def mounted(scope: Scope, receive: Receive, send: Send) -> None:
        prefix = unquote(urlsplit(context().config.public_url or "").path).rstrip("/")
        if scope["type"] == "http":
            path = scope["path"]
            inner = (path.removeprefix(prefix) or "/") if f"{path}/".startswith(f"{prefix}/") else path
            scope = {**scope, "root_path": prefix, "path": prefix + inner, "inner_path": inner}
        await app(scope, receive, send)

    return mounted


def inner_path(request: Request) -> str:
    """Return the request's path without the prefix."""
    return str(request.scope["inner_path"])


def link(request: Request, path: str, /, **query: object) -> str:
    prefix = request.scope["path"].removesuffix(inner_path(request))
    return f"{quote(prefix + path)}?{urlencode(non_empty(**query))}".removesuffix("?")


def here(request: Request, /, **changes: object) -> str:
    """Return this page's address with some of its query changed. None takes a part out."""
    return link(request, inner_path(request), **{**request.query_params, **changes})


def local_address(request: Request, address: str) -> str:
    """Return the address if it is on this site, and otherwise the first page, so that no form leads elsewhere."""
    return address if re.fullmatch(r"/(?![/\\])[\x21-\x7e]*", address) else link(request, "/")
