"""Microsoft Teams, through a Workflows webhook, which can neither edit a card nor thread under it."""

import json
from datetime import timedelta
from typing import Literal

from ebbline.channels.base import Channel, DeliveryAttempt, Pace, Receipt
from ebbline.channels.http import post
from ebbline.common.settings.values import SecretUrl
from ebbline_router.message import CODE_HEADINGS, DIFF_HEADING, Event, Message, as_label, clip

MAX_BYTES = 19_000  # Teams drops a larger card, after the webhook has answered that it was accepted.
COLOURS = {"critical": "Attention", "warn": "Warning", "info": "Default"}
Element = dict[str, object]


def _text_run(text: str, **style: str) -> Element:
    """Return a TextRun. Unlike a TextBlock it reads no Markdown, so users' text stays text."""
    return {"type": "TextRun", "text": text.replace("{{", "{\u200b{"), **style}  # It would still fill in {{DATE(...)}}.


def _paragraph(*runs: Element) -> Element:
    return {"type": "RichTextBlock", "inlines": list(runs)}


def _card(message: Message, limit: int) -> Element:
    colour = "Good" if message.event == Event.RESOLVED else COLOURS[message.severity]
    body = [_paragraph(_text_run(clip(message.title, 600), weight="Bolder", size="Medium", color=colour))]
    for heading, text in message.sections():
        font = "Monospace" if heading in CODE_HEADINGS else "Default"
        if heading == DIFF_HEADING:  # A run of text has no line breaks.
            body += [_paragraph(_text_run(line, fontType=font)) for line in clip(text, limit).splitlines()]
        else:
            label = _text_run(f"{as_label(clip(heading, 120))} ", weight="Bolder")
            body.append(_paragraph(label, _text_run(clip(text, limit), fontType=font)))
    actions = [{"type": "Action.OpenUrl", "title": "Open in Ebbline", "url": message.url}] if message.url else []
    return {"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body, "actions": actions}


def _body(message: Message, limit: int = 3000) -> bytes:
    """Encode a message's card. `limit` is in bytes for each section, and is lowered until the card fits."""
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None}
    body = json.dumps({"type": "message", "attachments": [attachment | {"content": _card(message, limit)}]}).encode()
    return body if len(body) <= MAX_BYTES or limit < 20 else _body(message, limit * 2 // 3)


class TeamsChannel(Channel):
    type: Literal["teams"]
    url: SecretUrl

    pace = Pace(24, timedelta(minutes=5))  # It drops a 26th card in five minutes, just as silently.

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        post(self.url.get_secret_value(), _body(attempt.message))
        return {}
