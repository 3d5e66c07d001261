"""One JSON POST, with its failures sorted into passing and permanent."""

import ssl
from functools import cache

import httpx

from router.channels.base import TIMEOUT, DeliveryError, http_error


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def post(url: str, body: bytes, headers: dict[str, str] | None = None) -> None:
    headers = {"content-type": "application/json", **(headers or {})}
    try:
        response = httpx.post(url, content=body, headers=headers, timeout=TIMEOUT, verify=_trust())
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise DeliveryError("the URL is not valid", permanent=True) from None
    except httpx.HTTPError as error:
        raise DeliveryError(f"{type(error).__name__}: {error}", unreachable=True) from None
    if not response.is_success:
        raise http_error(response.status_code, response.text, response.headers.get("retry-after"))
