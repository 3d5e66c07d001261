"""Slack, through an app or through an incoming webhook.

An app keeps one message for an alert, edits it in place, and follows up in its thread. A webhook can do neither.
"""

import html
import json
import re
from http.client import HTTPException
from typing import TYPE_CHECKING, Literal

from ebbline.channels.base import TIMEOUT, Channel, DeliveryAttempt, DeliveryError, Receipt
from ebbline.channels.http import http_error, post
from ebbline.common.settings.values import NonEmptyText, Secret, SecretUrl, Url
from ebbline_router.message import CODE_HEADINGS, Event, Message, clip

if TYPE_CHECKING:
    from slack_sdk.web import SlackResponse

MAX_TEXT = 2_900  # A section takes 3,000 characters.
MAX_TOTAL = 9_000  # Slack has refused blocks that add up to about 13,000.
BUTTONS = {"real": "Real", "false-alarm": "False alarm", "expected": "Expected", "new-normal": "New normal"}
Block = dict[str, object]
Arguments = dict[str, object]

# Slack's error codes.
SLOW_DOWN = {"ratelimited", "rate_limited"}
TRANSIENT = {
    "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required", "fatal_error",
    "internal_error",
}  # fmt: skip
BAD_PAYLOAD = {
    "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text",
    "metadata_too_large", "invalid_metadata_format",
}  # fmt: skip
THREAD_GONE = {"message_not_found", "cant_update_message", "edit_window_closed", "cannot_reply_to_message"}


class SlackChannel(Channel):
    type: Literal["slack"]
    token: Secret
    channel: NonEmptyText
    base_url: Url = "https://slack.com/api/"
    signing_secret: Secret | None = None
    app_token: Secret | None = None

    events = frozenset(Event)

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        if attempt.receipt:
            try:
                return self._follow_up(attempt)
            except DeliveryError as error:
                if error.code not in THREAD_GONE:
                    raise
        if attempt.repeat and (receipt := self._already_posted(attempt)):
            return receipt
        posted = self._write("chat.postMessage", attempt, channel=self.channel, metadata=_metadata(attempt))
        return {"channel": str(posted["channel"]), "ts": str(posted["ts"])}

    def _follow_up(self, attempt: DeliveryAttempt) -> Receipt:
        message = attempt.message
        channel, ts = attempt.receipt["channel"], attempt.receipt["ts"]
        self._write("chat.update", attempt, channel=channel, ts=ts)
        if message.event in (Event.RAISED, Event.REMINDER, Event.RESOLVED):
            loud = message.event != Event.RESOLVED and message.severity == "critical"
            reply = {"text": _title(message), "reply_broadcast": loud, "metadata": _metadata(attempt)}
            self._call("chat.postMessage", json={"channel": channel, "thread_ts": ts, **reply})
        return attempt.receipt

    def _write(self, method: str, attempt: DeliveryAttempt, **target: object) -> "SlackResponse":
        message = attempt.message
        try:
            content = {"text": _title(message), "blocks": _blocks(message, buttons=True), "unfurl_links": False}
            return self._call(method, json=target | content)
        except DeliveryError as error:
            if error.code not in BAD_PAYLOAD:
                raise
        target.pop("metadata", None)
        return self._call(method, json=target | _plain_text(message) | {"blocks": []})

    def _already_posted(self, attempt: DeliveryAttempt) -> Receipt | None:
        """Look for an earlier attempt's post, since Slack has no idempotency key. This needs the channel's id."""
        if not (self.channel.isalnum() and self.channel.isupper()):
            return None
        try:
            history = self._call("conversations.history", params={"channel": self.channel, "include_all_metadata": 1})
        except DeliveryError:
            return None  # Better twice than never.
        ours = (posted for posted in history.get("messages") or () if posted.get("metadata") == _metadata(attempt))
        return next(({"channel": self.channel, "ts": str(posted["ts"])} for posted in ours), None)

    def _call(self, method: str, json: Arguments | None = None, params: Arguments | None = None) -> "SlackResponse":
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError, SlackClientError

        client = WebClient(self.token.get_secret_value(), self.base_url.rstrip("/") + "/", TIMEOUT, retry_handlers=[])
        try:
            return client.api_call(method, json=json, params=params)
        except SlackApiError as error:
            raise _api_error(error.response) from None
        except (SlackClientError, OSError, HTTPException) as error:
            raise DeliveryError(f"{type(error).__name__}: {error}", unreachable=True) from None


class SlackWebhookChannel(Channel):
    type: Literal["slack_webhook"]
    url: SecretUrl

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        message = attempt.message
        url = self.url.get_secret_value()
        try:
            post(url, json.dumps({"text": _title(message), "blocks": _blocks(message, buttons=False)}).encode())
        except DeliveryError as error:
            if error.status != 400:
                raise
            post(url, json.dumps(_plain_text(message)).encode())
        return {}


def _metadata(attempt: DeliveryAttempt) -> dict[str, object]:
    return {"event_type": "ebbline_alert", "event_payload": {"delivery": attempt.id}}


def _api_error(response: "SlackResponse") -> DeliveryError:
    code = str(response.get("error") or "")
    retry_after = next((value for name, value in response.headers.items() if name.lower() == "retry-after"), None)
    if response.status_code != 200 or code in SLOW_DOWN:
        return http_error(429 if code in SLOW_DOWN else response.status_code, code, retry_after)
    return DeliveryError(code, permanent=code not in TRANSIENT and code.isidentifier(), code=code)


def _escaped(text: str, most: int = MAX_TEXT) -> str:
    """Keep users' text as text, and cut it without leaving half of an entity."""
    return re.sub(r"&\w*…$", "…", clip(html.escape(text, quote=False), most))


def _mentions(message: Message) -> str:
    marks = {"S": "!subteam^", "U": "@", "W": "@"}
    return "".join(f"<{marks.get(each[0], '!')}{each}> " for each in message.mentions)


def _title(message: Message) -> str:
    return _mentions(message) + _escaped(message.title)


def _button(action: str, label: str, alert: str) -> Block:
    return {"type": "button", "action_id": action, "value": alert, "text": {"type": "plain_text", "text": label}}


def _section(text: str) -> Block:
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _blocks(message: Message, buttons: bool) -> list[Block]:
    """Lay a message out as blocks, within Slack's limits."""
    sections = message.sections()
    section_limit = min(MAX_TOTAL // max(len(sections), 1), MAX_TEXT - 200)
    blocks = [_section(f"{_mentions(message)}*{_escaped(message.title, 600)}*")]
    for heading, text in sections:
        fence = "```" if heading in CODE_HEADINGS else ""  # Slack would take a query's asterisks for bold.
        text = text.replace("```", "`\u200b``") if fence else text  # It would end the fence.
        blocks.append(_section(f"*{_escaped(heading, 120)}* {fence}{_escaped(text, section_limit)}{fence}"))
    if message.url:
        blocks.append(_section(f"<{_escaped(message.url)}|Open in Ebbline>"))
    if buttons and message.incidents:
        is_open = message.event != Event.RESOLVED and any(item.status == "open" for item in message.incidents)
        actions = ({"ack": "Acknowledge"} if is_open else {}) | (BUTTONS if message.kind == "incident" else {})
        if actions:
            elements = [_button(action, label, message.alert) for action, label in actions.items()]
            blocks.append({"type": "actions", "elements": elements})
    return blocks


def _plain_text(message: Message) -> dict[str, object]:
    """Return the content to send when Slack refuses a message's blocks."""
    return {"text": _mentions(message) + _escaped(message.text(), 1500), "mrkdwn": False}
