"""Slack: one message for an alert, edited in place, with follow-ups in its thread."""

from http.client import HTTPException
from typing import Any, Literal

from ebbline.channels.base import TIMEOUT, Channel, DeliveryAttempt, DeliveryError, Receipt, http_error
from ebbline.channels.slack_blocks import blocks, escaped
from ebbline.common.settings.values import Secret, Text, Url
from ebbline_router.message import Event

SLOW_DOWN = {"ratelimited", "rate_limited"}
PASSING = {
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
    channel: Text
    base_url: Url = "https://slack.com/api/"
    signing_secret: Secret | None = None
    app_token: Secret | None = None

    events = frozenset(Event)

    def send(self, parcel: DeliveryAttempt) -> Receipt:
        if parcel.receipt:
            try:
                return self._follow_up(parcel)
            except DeliveryError as error:
                if error.code not in THREAD_GONE:
                    raise
        if parcel.repeat and (found := self._already_posted(parcel)):
            return found
        posted = self._write("chat.postMessage", parcel, channel=self.channel, metadata=_metadata(parcel))
        return {"channel": str(posted["channel"]), "ts": str(posted["ts"])}

    def _follow_up(self, parcel: DeliveryAttempt) -> Receipt:
        message, channel, ts = parcel.message, parcel.receipt["channel"], parcel.receipt["ts"]
        self._write("chat.update", parcel, channel=channel, ts=ts)
        if message.event in (Event.RAISED, Event.REMINDER, Event.RESOLVED):
            loud = message.event != Event.RESOLVED and message.severity == "critical"
            reply = {"text": escaped(message.title), "reply_broadcast": loud, "metadata": _metadata(parcel)}
            self._call("chat.postMessage", json={"channel": channel, "thread_ts": ts, **reply})
        return parcel.receipt

    def _write(self, method: str, parcel: DeliveryAttempt, **place: object) -> Any:
        message = parcel.message
        try:
            content = {"text": escaped(message.title), "blocks": blocks(message, buttons=True), "unfurl_links": False}
            return self._call(method, json=place | content)
        except DeliveryError as error:
            if error.code not in BAD_PAYLOAD:
                raise
        place.pop("metadata", None)
        return self._call(method, json=place | {"text": escaped(message.text(), 1500), "blocks": [], "mrkdwn": False})

    def _already_posted(self, parcel: DeliveryAttempt) -> Receipt | None:
        """Slack has no idempotency key. Its history can be searched only where the channel is given by its id."""
        if not (self.channel.isalnum() and self.channel.isupper()):
            return None
        try:
            history = self._call("conversations.history", params={"channel": self.channel, "include_all_metadata": 1})
        except DeliveryError:
            return None  # better twice than never
        ours = (found for found in history.get("messages", ()) if found.get("metadata") == _metadata(parcel))
        return next(({"channel": self.channel, "ts": str(found["ts"])} for found in ours), None)

    def _call(self, method: str, **arguments: Any) -> Any:
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError, SlackClientError

        client = WebClient(self.token.get_secret_value(), self.base_url.rstrip("/") + "/", TIMEOUT, retry_handlers=[])
        try:
            return client.api_call(method, **arguments)
        except SlackApiError as error:
            raise _sorted(error.response) from None
        except (SlackClientError, OSError, HTTPException) as error:
            raise DeliveryError(f"{type(error).__name__}: {error}", unreachable=True) from None


def _metadata(parcel: DeliveryAttempt) -> dict[str, object]:
    return {"event_type": "ebbline_alert", "event_payload": {"delivery": parcel.id}}


def _sorted(response: Any) -> DeliveryError:
    code = str(response.get("error") or "")
    retry_after = next((value for name, value in response.headers.items() if name.lower() == "retry-after"), None)
    if response.status_code != 200 or code in SLOW_DOWN:
        return http_error(429 if code in SLOW_DOWN else response.status_code, code, retry_after)
    return DeliveryError(code, permanent=code not in PASSING and code.isidentifier(), code=code)
