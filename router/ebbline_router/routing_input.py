"""All that a routing pass is given, and all that it decides."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Literal, NamedTuple

from ebbline_router.changes import Change
from ebbline_router.columns import ColumnLineage
from ebbline_router.damage import DatedDamage
from ebbline_router.incidents import IncidentRecord
from ebbline_router.lineage import Lineage
from ebbline_router.message import AlertKind, Event
from ebbline_router.silences import Silence
from ebbline_router.terms import Severity
from ebbline_router.ties import KnownTie

DeliveryStatus = Literal["pending", "sent", "dead", "overtaken", "dismissed"]


class MayWaitFor(IntEnum):
    """What a notification may still wait for. A command that is about to end gives these up in turn."""

    NOTHING = 0
    CAUSE_BEING_SENT = 1
    UPSTREAM = 2


class Alert(NamedTuple):
    """One thread of messages on one channel, about a group of incidents."""

    id: str
    kind: AlertKind
    alert_group: str
    channel: str
    owner: str
    severity: Severity
    opened_at: datetime
    notified_at: datetime
    content: str = ""  # a digest of what it last said
    acknowledged: bool = False
    to_route: bool = True
    resolved_at: datetime | None = None
    fallback_id: str | None = None  # the alert that took over on the fallback channel
    receipt: dict[str, str] | None = None


class Member(NamedTuple):
    """An incident's place in an alert."""

    alert_id: str
    incident_id: int
    delivered_at_severity: Severity | None = None


class QueuedMessage(NamedTuple):
    """A message in the outbox, without its text."""

    id: int
    alert_id: str
    channel: str
    event: Event
    status: DeliveryStatus
    error: str | None
    attempts: int
    failures: int
    created_at: datetime
    due_at: datetime
    lease_until: datetime | None = None
    holder: str | None = None


class Routes(NamedTuple):
    """How one owner is notified."""

    channels: Mapping[Severity, tuple[str, ...]] = {}
    digest_every: timedelta | None = None
    remind_every: timedelta | None = None
    escalate_after: timedelta | None = None
    escalate_to: tuple[str, ...] = ()


class ChannelTraits(NamedTuple):
    fallback: str | None = None
    rings_once: bool = False  # it stays quiet on an alert that is open, even at a higher severity


@dataclass(frozen=True, kw_only=True)
class RoutingInput:
    now: datetime
    wall: datetime  # which differs from `now` under --as-of
    may_wait_for: MayWaitFor = MayWaitFor.UPSTREAM
    incidents: Mapping[int, IncidentRecord]  # those to route, their causes, and the others in their alerts
    damage: Mapping[int, Sequence[DatedDamage]] = field(default_factory=dict)  # by incident, what is still wrong
    alerts: Sequence[Alert] = ()  # those to route, those that are stuck, and all others of these incidents
    members: Sequence[Member] = ()
    unsent: Sequence[QueuedMessage] = ()
    silences: Sequence[Silence] = ()
    maintenance: Mapping[str, str] = field(default_factory=dict)  # why a dataset is in a window
    owners: Mapping[int, str] = field(default_factory=dict)  # by incident, as the config has it now
    routes: Mapping[str, Routes]
    channels: Mapping[str, ChannelTraits]
    columns: ColumnLineage
    changes: Sequence[Change] = ()  # the recent ones
    accepted_for: Collection[tuple[int, str, str]] = ()  # each change, dataset and check whose failure was accepted
    ties: Sequence[KnownTie] = ()  # of the datasets that have a broken one
    guessed_parents: Mapping[str, Sequence[str]] = field(default_factory=dict)  # with no lineage; the furthest first
    early_stages: Collection[str] = ()  # the datasets that are named like raw or staging tables
    dataset_owners: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str | None]  # of every dataset
    being_judged: Collection[str] = ()
    unjudged: Collection[str] = ()  # being judged, or behind
    being_written: Collection[str] = ()  # their incidents are left to the next pass

    @property
    def lineage(self) -> Lineage:
        return self.columns.tables

    def routes_of(self, owner: str) -> Routes:
        return self.routes.get(owner, Routes())


class Notification(NamedTuple):
    """A message that is due, before it is worded."""

    alert: Alert
    event: Event
    members: list[int]
    folded: list[int]  # the downstream incidents that it covers


class RoutingPlan(NamedTuple):
    incidents: dict[int, IncidentRecord]
    alerts: dict[str, Alert]
    joined: list[Member]
    notifications: list[Notification]
    to_judge: set[str]  # datasets that need another look
    waiting: int  # the number of incidents that are pending or waiting
    accepted: list[int]  # the incidents that an accepted change of SQL has made, and that are to get its verdict
