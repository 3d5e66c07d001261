"""Slack-style incoming webhooks, which can neither edit a message nor thread under it."""

import json
from dataclasses import dataclass

from router.channels.base import DeliveryError, Parcel, Receipt
from router.channels.http import post
from router.channels.slack_blocks import blocks, escaped


@dataclass(frozen=True)
class SlackWebhook:
    url: str

    def send(self, parcel: Parcel) -> Receipt:
        message = parcel.message
        try:
            post(self.url, json.dumps({"text": escaped(message.title), "blocks": blocks(message, False)}).encode())
        except DeliveryError as error:
            if not str(error).startswith("HTTP 400"):
                raise
            post(self.url, json.dumps({"text": escaped(message.text(), 1500), "mrkdwn": False}).encode())
        return {}
