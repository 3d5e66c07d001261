"""PagerDuty's Events API v2. An alert's id is its deduplication key."""

import json
from typing import Literal

from ebbline.channels.base import Channel, DeliveryAttempt, Receipt
from ebbline.channels.http import post
from ebbline.common.settings.values import Secret, Url
from ebbline_router.message import Event, clip

ACTIONS = {Event.ACKNOWLEDGED: "acknowledge", Event.RESOLVED: "resolve"}
SEVERITIES = {"critical": "critical", "warn": "warning", "info": "info"}


class PagerDutyChannel(Channel):
    type: Literal["pagerduty"]
    routing_key: Secret
    base_url: Url = "https://events.pagerduty.com"

    events = Channel.events | {Event.ACKNOWLEDGED}
    rings_once = True

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        message = attempt.message
        key = self.routing_key.get_secret_value()
        action = ACTIONS.get(Event(message.event), "trigger")
        event: dict[str, object] = {"routing_key": key, "event_action": action, "dedup_key": message.alert}
        if action == "trigger":
            event["client"] = "Ebbline"
            event["payload"] = {
                "summary": clip(message.summary, 1024),
                "source": clip(message.dataset or "ebbline", 255),
                "severity": SEVERITIES[message.severity],
                "timestamp": message.timestamp,
                "custom_details": {heading: clip(text, 4000) for heading, text in message.sections()},
            }
            if message.url:
                event["links"] = [{"href": message.url, "text": "Open in Ebbline"}]
        post(f"{self.base_url.rstrip('/').removesuffix('/v2/enqueue')}/v2/enqueue", json.dumps(event).encode())
        return {}
