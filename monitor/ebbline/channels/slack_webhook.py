"""Slack-style incoming webhooks, which can neither edit a message nor thread under it."""

import json
from typing import Literal

from ebbline.channels.base import Channel, DeliveryAttempt, DeliveryError, Receipt
from ebbline.channels.http import post
from ebbline.channels.slack_blocks import blocks, escaped
from ebbline.common.settings.values import SecretUrl


class SlackWebhookChannel(Channel):
    type: Literal["slack_webhook"]
    url: SecretUrl

    def send(self, parcel: DeliveryAttempt) -> Receipt:
        message, url = parcel.message, self.url.get_secret_value()
        try:
            post(url, json.dumps({"text": escaped(message.title), "blocks": blocks(message, False)}).encode())
        except DeliveryError as error:
            if error.status != 400:
                raise
            post(url, json.dumps({"text": escaped(message.text(), 1500), "mrkdwn": False}).encode())
        return {}
