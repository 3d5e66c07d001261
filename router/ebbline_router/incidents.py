"""An incident, with its past. Every change to one is a function in this package, from the incident to a new one."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple, TypedDict

from ebbline_router.damage import Damage
from ebbline_router.diagnosis import Diagnosis
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, Severity, State, Verdict

NEW = 0  # the id of what has not been stored yet
OWN_ROWS = "dataset:"  # begins the location of a gate's candidate that is the dataset itself
NOT_IN_CONFIG = "It is no longer in the config."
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
    OWED = "owed"
    WAITING = "waiting"
    FOLDED = "folded"
    SILENCED = "silenced"
    DIGEST = "digest"
    UNROUTED = "unrouted"
    ROUTED = "routed"  # in the outbox; its deliveries say whether it was sent
    RECORDED = "recorded"

    @property
    def final(self) -> bool:
        return self in (Notice.ROUTED, Notice.RECORDED)


class IncidentSummary(TypedDict):
    """What an incident says while it speaks of one snapshot."""

    state: State
    snapshot: str
    message: str
    value_exact: str | None
    expected: float | None
    details: Mapping[str, object]  # `result_id`, `slice`, and what was found out about the failure
    diagnosis: Diagnosis | None
    learned: bool  # a verdict of `new-normal` would make it pass


class Note(NamedTuple):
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
    fate: OccurrenceStatus | None  # none while it is the last word on its period
    was_news: bool | None
    quote: IncidentSummary | None
    untaught: list[str] | None  # slices of which the verdict does not speak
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
    """The part of an incident that had a verdict when news came."""

    id: int
    incident_id: int
    verdict: Verdict
    severity: Severity
    owner: str
    alert_group: str
    opened_at: datetime
    routed_at: datetime | None
    rule_version_id: int | None


class Incident(NamedTuple):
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
    owed_at: datetime  # since when its owner is to be told
    since: datetime  # the start of its first failing period
    latest: datetime  # the start of its newest
    until: datetime  # the end of that period
    rule_version_id: int | None = None
    limits: str = ""  # identifies the rule, leaving out who is told
    # What it says: the keys of a `IncidentSummary`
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
    last_pass: str | None = None
    restated: Sequence[str] = []  # the starts of earlier periods that went bad, and may yet be repaired
    gated: bool = False
    awaits_gate: bool | None = None  # the data passes again
    resolved_at: datetime | None = None
    closed_as: Ending | None = None
    unrepaired: list[str] | None = None
    # What people said, and the ids of the results that their word covers
    acknowledged_by: str | None = None
    acknowledged_at: datetime | None = None
    acknowledged_results: list[int] | None = None
    verdict: Verdict | None = None
    judged_results: list[int] | None = None
    edit_needed: str | None = None  # to accept a new normal that a fixed limit refuses
    news_at: datetime | None = None  # when news last ended an episode
    outdated_verdict: list[str] | None = None  # periods that have changed too much for `new-normal` to hold
    # Who is told
    told_results: list[int] | None = None  # the ids of those that its alerts speak of, or will
    untold: list[int] | None = None  # the snapshots whose failures have yet to reach its owner
    notice: Notice = Notice.OWED
    to_route: bool = True
    routed_at: datetime | None = None
    escalated: bool = False
    cause_id: int | None = None
    # Its past, where that was loaded, and what has happened since it was stored
    occurrences: tuple[Occurrence, ...] = ()
    episodes: tuple[Episode, ...] = ()
    notes: tuple[Note, ...] = ()
    just_raised: bool = False  # so it keeps the quote that raised it, for the rest of this evaluation

    @property
    def quoted_slice(self) -> str:
        return str((self.details or {}).get("slice", ""))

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

    def noting(self, at: datetime, kind: str, text: str, author: str | None = None) -> "Incident":
        return self._replace(notes=(*self.notes, Note(NEW, self.id, at, kind, text, author)))

    def closed(self, at: datetime, ending: Ending, detail: str = "") -> "Incident":
        noted = self.noting(at, ending, f"{CLOSINGS[ending]} {detail}".strip())
        return noted._replace(status="resolved", resolved_at=at, closed_as=ending, to_route=True)

    def unanswered(self) -> "Incident":
        return self._replace(status="open", acknowledged_by=None, acknowledged_results=None, judged_results=None)

    def owed_again(self, now: datetime) -> "Incident":
        """Whoever acknowledged the lesser trouble has not seen this one."""
        return self.unanswered()._replace(notice=Notice.OWED, owed_at=now, to_route=True, escalated=False)

    def with_each(self, change: Callable[[Occurrence], Occurrence]) -> "Incident":
        """With its occurrences changed, and its unrepaired periods in step with them."""
        changed = self._replace(occurrences=tuple(map(change, self.occurrences)))
        left = (o.label for o in changed.occurrences if o.fate == "unrepaired" and self.verdict_on(o) not in ACCEPTING)
        return changed._replace(unrepaired=list(dict.fromkeys(left)) or None)

    def episode_of(self, occurrence: Occurrence) -> "Episode | Incident":
        return next((episode for episode in self.episodes if episode.id == occurrence.episode_id), self)

    def verdict_on(self, occurrence: Occurrence) -> Verdict | None:
        return self.episode_of(occurrence).verdict

    def is_unrepaired(self, occurrence: Occurrence) -> bool:
        return occurrence.fate == "unrepaired" or not (occurrence.fate or self.resolved_at)

    def standing_for(self, snapshots: Sequence[int]) -> list[Occurrence]:
        """The failure on each of these snapshots. Where that is superseded, the next one that joined it."""
        standing = sorted((o for o in self.occurrences if o.fate != "superseded"), key=lambda o: o.snapshot_id)
        found = (next((o for o in standing if o.snapshot_id >= number), None) for number in snapshots)
        return [o for o in found if o]

    def still_bad(self) -> list[Occurrence]:
        """The failures of the dataset's own rows that nobody has repaired or accepted."""
        standing = filter(self.is_unrepaired, self.occurrences)
        return [o for o in standing if o.state == "fail" and o.is_of_own_rows and self.verdict_on(o) not in ACCEPTING]


def are_own_rows(location: str | None) -> bool:
    """Whether a run or a gate read the dataset itself, and not a file or table that was offered in its place."""
    return not location or location.startswith(OWN_ROWS)


def title_of(dataset: str, check: str, consumer: str) -> str:
    plain = consumer == DEFAULT_CONSUMER or dataset.startswith(SOURCE_PREFIX)
    return f"{dataset}.{check}" + ("" if plain else f" for {consumer}")
