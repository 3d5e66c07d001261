"""An incident, with its past. Every change to one is a function in this package, from the incident to a new one.

The fields of these records are columns of the store, in order, so they keep the names that they were released with.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple, NotRequired, Protocol, Self, cast

from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

from ebbline_router.changes import ChangeQuote
from ebbline_router.damage import Damage
from ebbline_router.diagnosis import Diagnosis
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, Severity, State, Verdict

NEW = 0  # the id of what has not been stored yet
OWN_ROWS = "dataset:"  # begins the location of a gate's candidate that is the dataset itself
NOT_IN_CONFIG = "It is no longer in the config."
ONLY_NOTED = ", so this is only noted"  # ends the excuse for which a failure was kept at `info`
STILL_BAD = "still_bad"  # the detail with the periods that an incident which awaits its gate has yet to see repaired
ACCEPTING = ("false-alarm", "expected", "new-normal")  # the verdicts that say that the data is right
Status = Literal["open", "acknowledged", "resolved"]
Ending = Literal["recovered", "rule_changed", "level_changed", "new_normal", "measured_again", "judged_early"]
# Superseded: the period has passed since, or failed anew. Unrepaired: it still failed when the incident closed.
OccurrenceStatus = Literal["superseded", "unrepaired"]
CLOSINGS: dict[Ending, str] = {
    "recovered": "Recovered.",
    "rule_changed": "Closed because the rule changed. That is no evidence of a repair.",
    "level_changed": "Closed because the baseline moved to the new level. That is no evidence of a repair.",
    "new_normal": "Closed: accepted as the new normal.",
    "measured_again": "Closed: the check can be measured again.",
    "judged_early": "Closed: `--as-of` had it judged on periods that were still to come.",
}


class Notice(StrEnum):
    """How far an incident is on the way to notifying its owner."""

    PENDING = "owed"  # routing has yet to look at it
    WAITING = "waiting"  # for an upstream dataset to be judged, or for its alert to be delivered
    FOLDED = "folded"  # inhibited by the alert of an upstream cause
    SILENCED = "silenced"
    DIGEST = "digest"  # kept for its owner's next digest
    UNROUTED = "unrouted"  # its owner has no channel for this severity
    ROUTED = "routed"  # in the outbox; its deliveries say whether it was sent
    RECORDED = "recorded"  # nobody is to be notified

    @property
    def is_final(self) -> bool:
        return self in (Notice.ROUTED, Notice.RECORDED)


class IncidentSummary(TypedDict):
    """The failure on one snapshot. An incident copies these fields from the occurrence that it quotes."""

    state: State
    snapshot: str
    message: str
    value_exact: str | None
    expected: float | None
    details: Mapping[str, object]  # `result_id`, `slice`, and what was found out about the failure
    diagnosis: Diagnosis | None
    learned: bool  # a verdict of `new-normal` would make it pass


class Origin(TypedDict):
    """The first table in which a fault shows."""

    dataset: str
    columns: list[str]  # none where it is in the rows as a whole
    evidence: NotRequired[str]  # where no failing check of that table is the evidence
    guess: NotRequired[bool]


class Note(NamedTuple):
    """An entry in an incident's timeline."""

    id: int
    incident_id: int
    at: datetime
    kind: str
    text: str
    author: str | None


class Occurrence(NamedTuple):
    """A snapshot on which an incident failed."""

    incident_id: int
    snapshot_id: int
    state: State
    metric_id: int | None
    period: int
    points: dict[str, float | None]  # the values at fault, by slice: what a verdict teaches about
    result_ids: list[int]
    episode_id: int | None  # none while the incident's own verdict holds for it
    fate: OccurrenceStatus | None  # none while it is the latest result for its period
    was_news: bool | None
    quote: IncidentSummary | None
    untaught: list[str] | None  # slices that the verdict does not apply to
    period_end: datetime | None
    of_whole_table: bool | None  # its check is about the table as it is, and not about the period
    damage: list[Damage] | None
    snapshot: str
    label: str
    period_start: datetime
    location: str | None  # of a gate's candidate

    @property
    def is_of_own_rows(self) -> bool:
        return are_own_rows(self.location)


class Episode(NamedTuple):
    """An earlier part of an incident, which keeps the verdict that it had when news came."""

    id: int
    incident_id: int
    verdict: Verdict
    severity: Severity
    owner: str
    alert_group: str
    opened_at: datetime
    routed_at: datetime | None
    rule_version_id: int | None


class IncidentRecord(NamedTuple):
    """One check failing for one consumer, or one source being down for one owner, until it recovers."""

    id: int
    kind: Literal["check", "upkeep", "source"]
    dataset: str
    check: str
    consumer: str  # for a source, its owner
    owner: str
    state: State
    severity: Severity
    alert_group: str  # incidents with the same one share an alert
    opened_at: datetime
    seen_at: datetime  # when it was last found failing
    owed_at: datetime  # since when its notification has been pending
    since: datetime  # the start of its first failing period
    latest: datetime  # the start of its newest
    until: datetime  # the end of that period
    rule_version_id: int | None = None
    limits: str = ""  # identifies the rule, leaving out who is notified
    # The failure that it quotes: the keys of an `IncidentSummary`
    message: str = ""
    snapshot: str | None = None
    value_exact: str | None = None
    expected: float | None = None
    details: Mapping[str, object] | None = None
    diagnosis: Diagnosis | None = None
    learned: bool = False
    opened_with: str | None = None  # the first snapshot and its message, once a later one has taken their place
    # On the way to recovery
    status: Status = "open"
    passes: int = 0
    last_pass: str | None = None  # the sighting that was last counted
    restated: Sequence[str] = []  # the starts of earlier periods that went bad, and may yet be repaired
    gated: bool = False
    awaits_gate: bool | None = None  # the data passes again
    resolved_at: datetime | None = None
    closed_as: Ending | None = None
    unrepaired: list[str] | None = None  # the labels of the periods that were still bad when it closed
    # How people responded, and the ids of the results that each response covers
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    acknowledged_results: list[int] | None = None
    verdict: Verdict | None = None
    judged_results: list[int] | None = None
    edit_needed: str | None = None  # to accept a new normal that a fixed limit refuses
    news_at: datetime | None = None  # when news last ended an episode
    outdated_verdict: list[str] | None = None  # periods that have changed too much for `new-normal` to hold
    # Notification
    told_results: list[int] | None = None  # the ids of the results that its alerts cover, or will
    untold: list[int] | None = None  # the snapshots whose failures have yet to reach its owner
    notice: Notice = Notice.PENDING
    to_route: bool = True  # routing passes still have to look at it
    routed_at: datetime | None = None
    escalated: bool = False
    cause_id: int | None = None  # the upstream incident that it is folded under
    # Where its fault began, as of the time when it was last news
    origin: Origin | None = None
    changes: list[ChangeQuote] | None = None
    origin_id: int | None = None  # the incident at its origin, if that is another
    is_handed_over: bool | None = None  # to its origin's owner
    # Its past, where that was loaded, and what has happened since it was stored
    occurrences: tuple[Occurrence, ...] = ()
    episodes: tuple[Episode, ...] = ()
    notes: tuple[Note, ...] = ()
    just_raised: bool = False  # so it keeps the quote that raised it, for the rest of this evaluation

    @property
    def quoted_slice(self) -> str:
        return str((self.details or {}).get("slice", ""))

    @property
    def quoted_result_id(self) -> object:
        return (self.details or {}).get("result_id")

    @property
    def deployed(self) -> list[int]:
        """The ids of the changes of SQL whose effect it reports."""
        return cast(list[int], (self.details or {}).get("deployed", []))

    @property
    def is_deploy(self) -> bool:
        return bool(self.deployed)

    @property
    def precedence(self) -> tuple[bool, bool]:
        """A key that is greatest for the part of an alert that explains the others."""
        return self.is_deploy, not self.origin_id

    @property
    def is_answered(self) -> bool:
        """Whether someone has acknowledged or judged it since it last needed a person."""
        return self.status != "open" or self.judged_results is not None

    @property
    def is_accepted(self) -> bool:
        return self.verdict in ACCEPTING

    @property
    def hides_bad_periods(self) -> bool:
        """Whether it closed on periods that are still bad, before its owner heard what is wrong with them."""
        return bool(self.resolved_at and self.unrepaired and (self.untold or not self.routed_at))

    @property
    def only_gate_remains(self) -> bool:
        return bool(self.awaits_gate) and STILL_BAD not in (self.details or {})

    @property
    def what_broke(self) -> str:
        """The failure in words, even where the data has passed since and its own message says only that."""
        return self.opened_with if self.awaits_gate and self.opened_with else self.message

    def quoting(self, message: str) -> str:
        """Return a result's message as this incident may repeat it. Above `info`, nothing of it is only noted."""
        return message if self.severity == "info" else message.replace(ONLY_NOTED, "")

    def is_current_for(self, child: Self) -> bool:
        """Return whether it is as recent as a failure downstream."""
        if self.since >= child.until:
            return False
        if self.resolved_at:
            return bool(child.resolved_at) and self.until > child.latest
        return self.until > child.latest or (not self.passes and not self.restated and self.seen_at >= child.latest)

    def with_note(self, at: datetime, kind: str, text: str, author: str | None = None) -> Self:
        return self._replace(notes=(*self.notes, Note(NEW, self.id, at, kind, text, author)))

    def closed(self, at: datetime, ending: Ending, detail: str = "") -> Self:
        noted = self.with_note(at, ending, f"{CLOSINGS[ending]} {detail}".strip())
        return noted._replace(status="resolved", resolved_at=at, closed_as=ending, to_route=True)

    def unanswered(self) -> Self:
        return self._replace(status="open", acknowledged_by=None, acknowledged_results=None, judged_results=None)

    def pending_again(self, now: datetime) -> Self:
        """Return it due for a new notification. Whoever answered the lesser trouble has not seen this one."""
        return self.unanswered()._replace(notice=Notice.PENDING, owed_at=now, to_route=True, escalated=False)

    def updating(self, chosen: Iterable[Occurrence], change: Callable[[Occurrence], Occurrence]) -> Self:
        """Return it with the chosen occurrences changed, and its unrepaired periods in step with them."""
        snapshots = {o.snapshot_id for o in chosen}
        occurrences = tuple(change(o) if o.snapshot_id in snapshots else o for o in self.occurrences)
        labels = (o.label for o in occurrences if o.fate == "unrepaired" and not self.accepts(o))
        return self._replace(occurrences=occurrences, unrepaired=list(dict.fromkeys(labels)) or None)

    def occurrence_on(self, snapshot_id: int) -> Occurrence | None:
        return next((o for o in self.occurrences if o.snapshot_id == snapshot_id), None)

    def episode_of(self, occurrence: Occurrence) -> Episode | Self:
        """Return the earlier episode that has this occurrence, or else the incident itself."""
        return next((episode for episode in self.episodes if episode.id == occurrence.episode_id), self)

    def verdict_on(self, occurrence: Occurrence) -> Verdict | None:
        return self.episode_of(occurrence).verdict

    def is_unrepaired(self, occurrence: Occurrence) -> bool:
        return occurrence.fate == "unrepaired" or not (occurrence.fate or self.resolved_at)

    def unreported(self) -> list[Occurrence]:
        """Return the failures that its owner has yet to hear of. For one that is superseded, take the next."""
        current = sorted((o for o in self.occurrences if o.fate != "superseded"), key=lambda o: o.snapshot_id)
        nearest = (next((o for o in current if o.snapshot_id >= number), None) for number in self.untold or ())
        return [o for o in nearest if o]

    def accepts(self, occurrence: Occurrence) -> bool:
        """Tell whether a verdict accepts a failure. `expected` keeps later periods quiet, but does not accept them."""
        if self.verdict != "expected" or occurrence.episode_id:
            return self.verdict_on(occurrence) in ACCEPTING
        judged = set(self.judged_results or ())
        return any(other.period >= occurrence.period and judged & set(other.result_ids) for other in self.occurrences)

    def fails_now_on(self, occurrence: Occurrence) -> bool:
        """Tell whether an occurrence is its newest, and nothing has passed since."""
        return not (self.resolved_at or self.passes or self.awaits_gate) and occurrence.period_start == self.latest

    def still_bad(self) -> list[Occurrence]:
        """Return the failures of the dataset's own rows that nobody has repaired or accepted."""
        left = filter(self.is_unrepaired, self.occurrences)
        return [o for o in left if o.state == "fail" and o.is_of_own_rows and not self.accepts(o)]


def are_own_rows(location: str | None) -> bool:
    """Return whether a run or a gate read the dataset itself, and not a file or table offered in its place."""
    return not location or location.startswith(OWN_ROWS)


class IncidentName(Protocol):
    """What every form of an incident is known by."""

    @property
    def dataset(self) -> str: ...
    @property
    def check(self) -> str: ...
    @property
    def consumer(self) -> str: ...


def title_of(incident: IncidentName) -> str:
    plain = incident.consumer == DEFAULT_CONSUMER or incident.dataset.startswith(SOURCE_PREFIX)
    return f"{incident.dataset}.{incident.check}" + ("" if plain else f" for {incident.consumer}")


def unrepaired_labels(incidents: Iterable[IncidentRecord]) -> list[str]:
    """Return the periods that any of these incidents left bad, the oldest first."""
    return sorted({label for incident in incidents for label in incident.unrepaired or ()})


def snapshot_line(snapshot: str | None, message: str) -> str:
    """Return a failure in the form in which `opened_with` keeps it."""
    return f"{snapshot}: {message}"
