"""Sends one message on a channel, within a time limit."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from ebbline.channels.base import WHOLE_CALL, Channel, DeliveryAttempt, DeliveryError, Receipt
from ebbline.common.deadlines import Overdue, within
from ebbline.common.errors import EbblineError
from ebbline.common.secrets import scrub
from ebbline.config.model import Config
from ebbline_router.message import Event, Message


def send(channel: Channel, attempt: DeliveryAttempt) -> Receipt:
    """Send one message, and give up on a channel that takes too long."""
    try:
        return within(WHOLE_CALL, lambda: channel.send(attempt))
    except Overdue as error:
        raise DeliveryError(str(error), unreachable=True) from None


def send_test(config: Config, name: str) -> None:
    """Send a test message past the outbox. Where it would keep ringing, resolve it too."""
    channel = config.channel(name)
    identity = uuid.uuid4().hex
    summary = f"A test of Ebbline's channel {name}. No data is wrong."
    now = datetime.now(UTC).isoformat()
    message = Message(f"alert_{identity}", "test", Event.OPENED, now, "info", summary, url=config.public_url)
    try:
        for event in (Event.OPENED, Event.RESOLVED) if channel.rings_once else (Event.OPENED,):
            send(channel, DeliveryAttempt(f"msg_{identity}", replace(message, event=event), config.home))
    except DeliveryError as error:
        advice = "This will not pass by itself." if error.permanent else "This may pass; alerts would be retried."
        raise EbblineError(f"{name} did not take the test message: {scrub(str(error))[:300]}. {advice}") from None
