"""Every type of channel. A new type is a subclass of `Channel`, listed here."""

from typing import Annotated

from ebbline.channels.base import Channel
from ebbline.common.settings.registry import Registry

CHANNEL_TYPES = Registry[Channel](
    "ebbline.channels",
    {
        "slack": "slack:SlackChannel",
        "slack_webhook": "slack:SlackWebhookChannel",
        "pagerduty": "pagerduty:PagerDutyChannel",
        "webhook": "webhook:WebhookChannel",
        "email": "mail:EmailChannel",
        "file": "file:FileChannel",
        "teams": "teams:TeamsChannel",
        "apprise": "apprise:AppriseChannel",
    },
)
AnyChannel = Annotated[Channel, CHANNEL_TYPES]
