"""Posts JSON, and tells transient HTTP failures from permanent ones."""

import re
import ssl
import time
from collections.abc import Collection
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import quote, unquote, urlsplit

from ebbline.channels.base import TIMEOUT, WHOLE_CALL, DeliveryError

LONGEST_ANSWER = 10_000  # bytes. A cause is cut shorter only after masking, or half of a secret could stay.
LONGEST_RETRY_AFTER = 3600.0


@cache
def _tls() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


def post(url: str, body: bytes, headers: dict[str, str] | None = None, hidden: Collection[str] = ()) -> None:
    """Post once, or raise a `DeliveryError` that repeats neither the URL nor any text in `hidden`."""
    import httpx  # It is slow to import, and most commands send nothing.

    headers = {"content-type": "application/json", **(headers or {})}
    deadline = time.monotonic() + WHOLE_CALL
    answer = b""
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT, verify=_tls()) as response:
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the answer did not end")
                answer += chunk
                if len(answer) > LONGEST_ANSWER:
                    break
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise DeliveryError("the URL is not valid", permanent=True) from None
    except httpx.HTTPError as error:
        raise DeliveryError(masked(f"{type(error).__name__}: {error}", url, hidden), unreachable=True) from None
    if not response.is_success:
        cause = masked(answer.decode(errors="replace"), url, hidden)
        raise http_error(response.status_code, cause, response.headers.get("retry-after"))


def masked(text: str, url: str, hidden: Collection[str] = ()) -> str:
    """Hide each part of the URL's path and query. One of them is a webhook's secret, and receivers echo them."""
    parts = urlsplit(url)
    pieces = [*re.split(r"[/&=]", f"{parts.path}/{parts.query}"), *hidden]
    forms = {form for piece in pieces for form in (piece, unquote(piece), quote(piece)) if len(form) >= 4}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def http_error(status: int, body: str, retry_after: str | None = None) -> DeliveryError:
    cause = f"HTTP {status} {' '.join(body.split())}".strip()
    if status in (408, 425, 429) or status >= 500:
        wait = _seconds_to_wait(retry_after) if retry_after else 0
        return DeliveryError(cause, throttled=status == 429 or bool(wait), retry_after=wait or None, status=status)
    return DeliveryError(cause, permanent=True, status=status)


def _seconds_to_wait(retry_after: str) -> float:
    """Read a Retry-After header, which holds seconds or a date."""
    try:
        if retry_after.replace(".", "", 1).isdigit():
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return 0
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
