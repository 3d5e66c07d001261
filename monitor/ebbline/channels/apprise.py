"""Many more services, such as Google Chat, Discord and Opsgenie, through the Apprise library."""

import json
import logging
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from ebbline.channels.base import TIMEOUT, Channel, DeliveryAttempt, DeliveryError, Receipt
from ebbline.channels.http import http_error, masked
from ebbline.common.errors import install_hint
from ebbline.common.settings.values import Secret
from ebbline_router.message import Event, Message

if TYPE_CHECKING:
    from apprise import NotifyBase

MENTION = re.compile(r"(@(?=everyone|here|channel|all\b)|<(?=[@!#]|users/))")


def _service_url(url: SecretStr) -> SecretStr:
    if not find_spec("apprise"):
        raise ValueError(install_hint("apprise"))
    if not re.match(r"[a-zA-Z0-9+]+://", url.get_secret_value()):
        raise ValueError("must be an Apprise URL, such as discord://ID/TOKEN")
    return url


def _notify_type(message: Message) -> str:
    """Choose Apprise's type. Some services take `info` as a note on an alert, and drop it where there is none."""
    return "success" if message.event == Event.RESOLVED else "failure" if message.severity == "critical" else "warning"


def _without_mentions(text: str) -> str:
    """Break up mentions, so that a value in the data cannot ring a whole room."""
    return MENTION.sub("\\1\u200b", text)


class AppriseChannel(Channel):
    type: Literal["apprise"]
    url: Annotated[Secret, AfterValidator(_service_url)]

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        from apprise import Apprise

        message = attempt.message
        service = self._service()
        # A service that names its alerts, as Opsgenie does, closes one by the ids that it gave when it was opened.
        closes_by_id = hasattr(service, "alias")
        ids = json.loads(attempt.receipt.get("ids", "{}"))
        if closes_by_id:
            vars(service)["alias"] = message.alert
        for key, value in ids.items():
            service.store.set(key, value)
        # The link comes first, since a service with a short limit cuts the end.
        body = _without_mentions("\n".join(filter(None, [message.url, *message.lines()])) or message.summary)
        title = _without_mentions(message.title)
        result = Apprise(service).notify(body, title, _notify_type(message), "text", log_level=logging.WARNING)
        if not result:
            raise self._failure(" ".join(entry.message for entry in result.logs()))
        stored = {key: service.store.get(key) for key in service.store.keys()} if closes_by_id else {}  # noqa: SIM118
        return {"ids": json.dumps(stored | ids)} if stored else {}

    def _service(self) -> "NotifyBase":
        from apprise import Apprise
        from apprise.common import OverflowMode

        logging.getLogger("apprise").propagate = False  # Its lines hold parts of the URL.
        if (service := Apprise.instantiate(self.url.get_secret_value())) is None:
            raise DeliveryError("Apprise does not know this URL, or a part of it is missing", permanent=True)
        # The outbox owns the retries, and must hear of every failure.
        service.retry, service.optional = 0, False
        service.socket_connect_timeout = service.socket_read_timeout = TIMEOUT
        if service.overflow_mode == OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE
        return service

    def _failure(self, logged: str) -> DeliveryError:
        """Classify a failure by the HTTP status, which Apprise gives only in its log. With none, it is transient."""
        url = self.url.get_secret_value()
        cause = masked(logged, url, re.split("[:@]", urlsplit(url).netloc)) or "Apprise gave no cause"
        status = re.search(r"error=([45]\d\d)\b", logged)
        return http_error(int(status[1]), cause) if status else DeliveryError(cause, unreachable=True)
