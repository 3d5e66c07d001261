"""The config of the running service: its timing, who may use it, and how its rules are reviewed."""

from datetime import timedelta
from typing import Literal

from pydantic import Field, IPvAnyNetwork, field_validator

from ebbline.common.settings.values import Duration, Names, NonEmptyText, Secret, SecretUrl, StrictModel

Rights = Literal["read", "respond", "admin"]


class Service(StrictModel):
    tick: Duration = timedelta(seconds=10)
    lease: Duration = timedelta(seconds=60)
    time_limit: Duration = timedelta(hours=1)
    retention: Duration = timedelta(days=90)
    discover_every: Duration | None = None
    heartbeat_url: SecretUrl | None = None
    notify: Names = ()

    @field_validator("tick", "lease", "time_limit", "retention")
    @classmethod
    def _positive(cls, span: timedelta) -> timedelta:
        if not span:
            raise ValueError("must be more than 0")
        return span


class Token(StrictModel):
    token: Secret
    rights: Rights = "read"


class Proxy(StrictModel):
    header: NonEmptyText
    addresses: tuple[IPvAnyNetwork, ...] = Field(min_length=1)
    rights: Rights = "respond"


class Access(StrictModel):
    tokens: dict[NonEmptyText, Token] = {}
    proxy: Proxy | None = None

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: dict[str, Token]) -> dict[str, Token]:
        holders: dict[str, str] = {}
        for name, entry in tokens.items():
            if (first := holders.setdefault(entry.token.get_secret_value(), name)) != name:
                raise ValueError(f"{first} and {name} have the same token, so nothing could tell their holders apart")
        return tokens


class Review(StrictModel):
    false_pages_per_week: float = Field(2, ge=0)
    every: Duration = timedelta(days=180)
    digest_to: Names = ()
