"""PagerDuty's Events API v2. An alert's id is its deduplication key."""

import json
from dataclasses import dataclass
from typing import Any

from router.channels.base import Parcel, Receipt
from router.channels.http import post
from router.message import Event, clip

ACTIONS = {Event.ACKNOWLEDGED: "acknowledge", Event.RESOLVED: "resolve"}
SEVERITIES = {"critical": "critical", "warn": "warning", "info": "info"}


@dataclass(frozen=True)
class PagerDuty:
    routing_key: str
    base_url: str

    def send(self, parcel: Parcel) -> Receipt:
        message = parcel.message
        action = ACTIONS.get(Event(message.event), "trigger")
        event: dict[str, Any] = {"routing_key": self.routing_key, "event_action": action, "dedup_key": message.alert}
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
