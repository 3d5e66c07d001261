"""Every type of channel. A new type is a subclass of `Channel`, listed here."""

from typing import Annotated, get_args

from pydantic import Field

from ebbline.channels.apprise import AppriseChannel
from ebbline.channels.base import Channel
from ebbline.channels.file import FileChannel
from ebbline.channels.mail import EmailChannel
from ebbline.channels.pagerduty import PagerDutyChannel
from ebbline.channels.slack import SlackChannel, SlackWebhookChannel
from ebbline.channels.teams import TeamsChannel
from ebbline.channels.webhook import WebhookChannel

WrittenChannel = (
    SlackChannel
    | SlackWebhookChannel
    | PagerDutyChannel
    | WebhookChannel
    | EmailChannel
    | FileChannel
    | TeamsChannel
    | AppriseChannel
)
AnyChannel = Annotated[WrittenChannel, Field(discriminator="type")]
CHANNEL_TYPES: tuple[type[Channel], ...] = get_args(WrittenChannel)
