"""The config of who is told: owners and maintenance windows."""

from datetime import datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from ebbline.common.settings.values import WEEKDAYS, Duration, Model, Names, Text, Weekday, Zone
from ebbline_router.routing_input import Routes
from ebbline_router.terms import Severity


class Escalation(Model):
    after: Duration
    to: Names = Field(min_length=1)


class Owner(Model):
    critical: Names = ()
    warn: Names = ()
    digest_every: Duration | None = None
    remind_every: Duration | None = None
    escalate: Escalation | None = None

    @property
    def routes(self) -> Routes:
        """With no route of its own a critical alert takes the warn route, since silence would be worse."""
        channels: dict[Severity, tuple[str, ...]] = {"critical": self.critical or self.warn, "warn": self.warn}
        escalation = (self.escalate.after, self.escalate.to) if self.escalate else (None, ())
        return Routes(channels, self.digest_every, self.remind_every, *escalation)


class Maintenance(Model):
    """A silence that comes back on given weekdays, until a last day."""

    author: Text
    reason: Text
    datasets: Names = ()
    days: tuple[Weekday, ...] = ()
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
