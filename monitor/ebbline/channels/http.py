"""One JSON POST, with its failures sorted into passing and permanent."""

import re
import ssl
import time
from collections.abc import Collection
from functools import cache
from urllib.parse import quote, unquote, urlsplit

from ebbline.channels.base import LONGEST_ANSWER, TIMEOUT, WHOLE_CALL, DeliveryError, http_error


@cache
def _trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


def post(url: str, body: bytes, headers: dict[str, str] | None = None, hidden: Collection[str] = ()) -> None:
    """`hidden` are texts that an error must not repeat."""
    import httpx  # slow to import, and most commands send nothing

    headers = {"content-type": "application/json", **(headers or {})}
    deadline, answer = time.monotonic() + WHOLE_CALL, b""
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT, verify=_trust()) as response:
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the answer did not end")
                if len(answer := answer + chunk) > LONGEST_ANSWER:
                    break
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise DeliveryError("the URL is not valid", permanent=True) from None
    except httpx.HTTPError as error:
        raise DeliveryError(masked(f"{type(error).__name__}: {error}", url, hidden), unreachable=True) from None
    if not response.is_success:
        said = masked(answer.decode(errors="replace"), url, hidden)
        raise http_error(response.status_code, said, response.headers.get("retry-after"))


def masked(text: str, url: str, hidden: Collection[str] = ()) -> str:
    """A webhook's secret is some part of its path or query, and receivers echo those."""
    parts = urlsplit(url)
    pieces = [*re.split(r"[/&=]", f"{parts.path}/{parts.query}"), *hidden]
    forms = {form for piece in pieces for form in (piece, unquote(piece), quote(piece)) if len(form) >= 4}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return text
