"""Microsoft Teams, through a Workflows webhook, which can neither edit a card nor thread under it."""

import json
from datetime import timedelta
from typing import Literal

from ebbline.channels.base import Channel, DeliveryAttempt, Pace, Receipt
from ebbline.channels.http import post
from ebbline.common.settings.values import SecretUrl
from ebbline_router.message import QUERY, Event, Message, clip

# Teams drops a larger card, or a 26th in five minutes, after the webhook has answered that it was accepted.
MAX_BYTES = 19_000
PACE = Pace(24, timedelta(minutes=5))
COLOURS = {"critical": "Attention", "warn": "Warning", "info": "Default"}
Element = dict[str, object]


def _run(text: str, **style: str) -> Element:
    """Unlike a TextBlock, a TextRun reads no Markdown, so users' text stays text."""
    return {"type": "TextRun", "text": text.replace("{{", "{\u200b{"), **style}  # it would still fill in {{DATE(...)}}


def _paragraph(*runs: Element) -> Element:
    return {"type": "RichTextBlock", "inlines": list(runs)}


def _card(message: Message, longest: int) -> Element:
    colour = "Good" if message.event == Event.RESOLVED else COLOURS[message.severity]
    body = [_paragraph(_run(clip(message.title, 600), weight="Bolder", size="Medium", color=colour))]
    for heading, text in message.sections():
        font = "Monospace" if heading == QUERY else "Default"
        label = clip(heading, 120) + ("" if heading.endswith("?") else ":")
        body.append(_paragraph(_run(f"{label} ", weight="Bolder"), _run(clip(text, longest), fontType=font)))
    actions = [{"type": "Action.OpenUrl", "title": "Open in Ebbline", "url": message.url}] if message.url else []
    return {"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body, "actions": actions}


def body_of(message: Message, longest: int = 3000) -> bytes:
    """`longest` is in bytes, for each section."""
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None}
    body = json.dumps({"type": "message", "attachments": [attachment | {"content": _card(message, longest)}]}).encode()
    return body if len(body) <= MAX_BYTES or longest < 20 else body_of(message, longest * 2 // 3)


class TeamsChannel(Channel):
    type: Literal["teams"]
    url: SecretUrl

    pace = PACE

    def send(self, parcel: DeliveryAttempt) -> Receipt:
        post(self.url.get_secret_value(), body_of(parcel.message))
        return {}
