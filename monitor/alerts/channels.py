"""Builds each configured channel, and says which events it takes."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import SecretStr

from monitor.config import routing
from monitor.config.model import Config
from monitor.deadlines import Overdue, within
from monitor.errors import EbblineError
from monitor.secrets import scrub
from router.channels.base import WHOLE_CALL, Channel, DeliveryError, Parcel, Receipt
from router.message import Event, Message

_LOUD = {Event.OPENED, Event.RAISED, Event.REMINDER, Event.RESOLVED}
EVENTS = {
    "slack": set(Event),
    "slack_webhook": _LOUD,
    "email": _LOUD,
    "file": _LOUD,
    "webhook": _LOUD | {Event.ACKNOWLEDGED},
    "pagerduty": _LOUD | {Event.ACKNOWLEDGED},
}


def _reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def build(spec: routing.Channel, home: Path) -> Channel:
    match spec:
        case routing.SlackChannel():
            from router.channels.slack import Slack

            return Slack(spec.token.get_secret_value(), spec.channel, spec.base_url)
        case routing.SlackWebhookChannel():
            from router.channels.slack_webhook import SlackWebhook

            return SlackWebhook(spec.url.get_secret_value())
        case routing.PagerDutyChannel():
            from router.channels.pagerduty import PagerDuty

            return PagerDuty(spec.routing_key.get_secret_value(), spec.base_url)
        case routing.WebhookChannel():
            from router.channels.webhook import Webhook

            return Webhook(spec.url.get_secret_value(), _reveal(spec.secret))
        case routing.EmailChannel():
            from router.channels.mail import Mail

            return Mail(
                spec.host, spec.port, spec.security, spec.sender, spec.to, spec.username, _reveal(spec.password)
            )
        case routing.FileChannel():
            from router.channels.file import File

            return File(home / spec.path)


def send(spec: routing.Channel, home: Path, parcel: Parcel) -> Receipt:
    try:
        return within(WHOLE_CALL, lambda: build(spec, home).send(parcel))
    except Overdue as error:
        raise DeliveryError(str(error), unreachable=True) from None


def send_test(config: Config, name: str) -> None:
    spec, identity = config.channel(name), uuid.uuid4().hex
    summary = f"A test of Ebbline's channel {name}. No data is wrong."
    message = Message(
        f"alert_{identity}", "test", Event.OPENED, datetime.now(UTC).isoformat(), "info", summary, url=config.public_url
    )
    try:
        send(spec, config.home, Parcel(f"msg_{identity}", message))
        if spec.type == "pagerduty":
            send(spec, config.home, Parcel(f"msg_{identity}", replace(message, event=Event.RESOLVED)))
    except DeliveryError as error:
        advice = "This will not pass by itself." if error.permanent else "This may pass; alerts would be retried."
        raise EbblineError(f"{name} did not take the test message: {scrub(str(error))[:300]}. {advice}") from None
