"""The config of who is told: channels, owners and maintenance windows."""

import base64
from datetime import datetime, time, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, model_validator

from monitor.settings.values import Duration, Model, Names, Secret, Text, Zone

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def _http(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


def _secret_http(url: SecretStr) -> SecretStr:
    _http(url.get_secret_value())
    return url


def _signing_secret(secret: SecretStr) -> SecretStr:
    if (text := secret.get_secret_value()).startswith("whsec_"):
        try:
            base64.b64decode(text.removeprefix("whsec_") + "==")
        except ValueError:
            raise ValueError("what follows whsec_ must be base64") from None
    return secret


Url = Annotated[str, AfterValidator(_http)]
SecretUrl = Annotated[Secret, AfterValidator(_secret_http)]


class BaseChannel(Model):
    fallback: Text | None = None


class SlackChannel(BaseChannel):
    type: Literal["slack"]
    token: Secret
    channel: Text
    base_url: Url = "https://slack.com/api/"
    signing_secret: Secret | None = None
    app_token: Secret | None = None


class SlackWebhookChannel(BaseChannel):
    type: Literal["slack_webhook"]
    url: SecretUrl


class PagerDutyChannel(BaseChannel):
    type: Literal["pagerduty"]
    routing_key: Secret
    base_url: Url = "https://events.pagerduty.com"


class WebhookChannel(BaseChannel):
    type: Literal["webhook"]
    url: SecretUrl
    secret: Annotated[Secret, AfterValidator(_signing_secret)] | None = None


class EmailChannel(BaseChannel):
    type: Literal["email"]
    host: Text
    port: int = Field(587, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Text | None = None
    password: Secret | None = None
    sender: Text
    to: Names = Field(min_length=1)


class FileChannel(BaseChannel):
    type: Literal["file"]
    path: Text


Channel = Annotated[
    SlackChannel | SlackWebhookChannel | PagerDutyChannel | WebhookChannel | EmailChannel | FileChannel,
    Field(discriminator="type"),
]


class Escalation(Model):
    after: Duration
    to: Names = Field(min_length=1)


class Owner(Model):
    critical: Names = ()
    warn: Names = ()
    digest_every: Duration | None = None
    remind_every: Duration | None = None
    escalate: Escalation | None = None

    def route(self, severity: str) -> tuple[str, ...]:
        """With no route of its own a critical alert takes the warn route, since silence would be worse."""
        return {"critical": self.critical or self.warn, "warn": self.warn}.get(severity, ())


class Maintenance(Model):
    """A silence that comes back on given weekdays, until a last day."""

    author: Text
    reason: Text
    datasets: Names = ()
    days: tuple[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], ...] = ()
    start: time
    duration: Duration
    timezone: Zone = "UTC"
    until: datetime

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if not timedelta(0) < self.duration < timedelta(days=7):
            raise ValueError("duration must be more than 0 and under a week; for longer, use `ebbline silence`")
        return self

    def covers(self, dataset: str, now: datetime) -> bool:
        wall = now.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None)
        if (self.datasets and dataset not in self.datasets) or wall >= self.until.replace(tzinfo=None):
            return False
        starts = (datetime.combine(wall.date() - timedelta(days=back), self.start) for back in range(8))
        return any(s <= wall < s + self.duration and WEEKDAYS[s.weekday()] in (self.days or WEEKDAYS) for s in starts)
