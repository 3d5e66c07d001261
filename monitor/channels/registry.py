"""Every type of channel. A new type is a subclass of `Channel`, listed here."""

from typing import Annotated, get_args

from pydantic import Field

from monitor.channels.apprise import AppriseChannel
from monitor.channels.base import Channel
from monitor.channels.file import FileChannel
from monitor.channels.mail import EmailChannel
from monitor.channels.pagerduty import PagerDutyChannel
from monitor.channels.slack import SlackChannel
from monitor.channels.slack_webhook import SlackWebhookChannel
from monitor.channels.teams import TeamsChannel
from monitor.channels.webhook import WebhookChannel

_Types = (
    SlackChannel
    | SlackWebhookChannel
    | PagerDutyChannel
    | WebhookChannel
    | EmailChannel
    | FileChannel
    | TeamsChannel
    | AppriseChannel
)
AnyChannel = Annotated[_Types, Field(discriminator="type")]
CHANNEL_TYPES: tuple[type[Channel], ...] = get_args(_Types)
