"""What an alert says, in a form that each channel lays out in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import zip_longest
from typing import Any, Literal

from ebbline_router.changes import ChangeQuote
from ebbline_router.incidents import Origin
from ebbline_router.terms import Severity, State

AlertKind = Literal["incident", "digest", "source", "gap", "report", "test"]
SHOWN_CHECKS = 8
QUERY_HEADING = "Bad rows"
DIFF_HEADING = "SQL"
CODE_HEADINGS = (QUERY_HEADING, DIFF_HEADING)  # of the facts that are SQL, and keep their lines
LEADING_HEADINGS = ("Origin", "Changed there", DIFF_HEADING, "Reaches")  # of the facts that come before other checks
STATUS_LABELS = {"acknowledged": "acknowledged", "resolved": "now over"}
CLOSED_AS = {
    "recovered": "recovered",
    "rule_changed": "rule changed",
    "level_changed": "level changed",
    "new_normal": "accepted as the new normal",
    "measured_again": "measured again",
    "judged_early": "judged ahead of its time",
}


class Event(StrEnum):
    """What has happened to an alert, that a message is sent for."""

    OPENED = "opened"
    RAISED = "raised"  # more severe, joined by another check, news, or sent again after a silence
    REMINDER = "reminder"
    REFRESHED = "refreshed"  # a change that is worth an edit, but no notification
    REOPENED = "reopened"  # the last edit of a resolved alert whose incident goes on in a new one
    ACKNOWLEDGED = "acknowledged"
    RESOLVED = "resolved"


NOTIFYING_EVENTS = frozenset({Event.OPENED, Event.RAISED, Event.REMINDER})  # These notify somebody of a failure.


@dataclass(frozen=True)
class Item:
    """One incident of an alert."""

    id: int
    dataset: str
    check: str
    consumer: str
    value: float | None
    expected: float | None
    value_exact: str | None
    state: State
    severity: Severity
    status: str
    message: str
    verdict: str | None = None
    unrepaired: list[str] = field(default_factory=list)
    origin: Origin | None = None


@dataclass(frozen=True)
class Message:
    """One notification. The outbox stores it as JSON, and a webhook sends these fields."""

    alert: str
    kind: AlertKind
    event: str
    timestamp: str
    severity: Severity
    summary: str
    dataset: str | None = None
    snapshot: str | None = None
    owner: str | None = None
    url: str | None = None
    incidents: list[Item] = field(default_factory=list)
    consumers: list[str] = field(default_factory=list)  # of this dataset and of those downstream
    facts: dict[str, str] = field(default_factory=dict)  # by heading, in the order of reading
    origin: Origin | None = None
    changes: list[ChangeQuote] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)  # Slack's ids, from the config and never from the data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Message":
        return replace(cls(**data), incidents=[Item(**item) for item in data["incidents"]])

    @property
    def is_over(self) -> bool:
        return is_over(Event(self.event), [item.status for item in self.incidents])

    @property
    def title(self) -> str:
        labels = {Event.REMINDER: f"still {self.severity}", Event.REOPENED: "reopened"}
        label = "resolved" if self.is_over else labels.get(Event(self.event))
        return one_line(f"[{(label or self.severity).upper()}] {self.summary}")

    def sections(self) -> list[tuple[str, str]]:
        """Return headings and their text: each failing check once, whatever its consumers, and then the facts."""
        checks: dict[str, Item] = {}
        for item in _datasets_in_turn(self.incidents):
            checks.setdefault(item.check if item.dataset == self.dataset else f"{item.dataset}.{item.check}", item)
        # The summary usually quotes one of them in full, and no text is shown twice.
        checks = {name: item for name, item in checks.items() if item.message not in self.summary}
        shown = [
            (f"{name} ({STATUS_LABELS.get(item.status, item.state)})", item.message)
            for name, item in list(checks.items())[:SHOWN_CHECKS]
        ]
        if len(checks) > SHOWN_CHECKS:
            shown.append((f"{len(checks) - SHOWN_CHECKS} more checks", ", ".join(list(checks)[SHOWN_CHECKS:])))
        leading = [(heading, text) for heading, text in self.facts.items() if heading in LEADING_HEADINGS]
        checked = [(one_line(heading), one_line(text)) for heading, text in shown]
        others = [fact for fact in self.facts.items() if fact not in leading]
        return [*map(_as_section, leading), *checked, *map(_as_section, others)]

    def lines(self) -> list[str]:
        lines = []
        for heading, body in self.sections():
            if heading == DIFF_HEADING:
                lines += [f"  {line}" for line in body.splitlines()]
            else:
                lines.append(f"{as_label(heading)} {body}")
        return lines

    def text(self) -> str:
        return "\n".join([self.title, "", *self.lines(), *([self.url] if self.url else [])])


def _datasets_in_turn(items: Sequence[Item]) -> list[Item]:
    """Take one of each dataset, and then the next, so that no table is crowded out by another's many checks."""
    by_dataset: dict[str, list[Item]] = {}
    for item in items:
        by_dataset.setdefault(item.dataset, []).append(item)
    return [item for turn in zip_longest(*by_dataset.values()) for item in turn if item]


def _as_section(fact: tuple[str, str]) -> tuple[str, str]:
    heading, text = fact
    return heading, text if heading in CODE_HEADINGS else one_line(text)


def is_over(event: Event, statuses: Sequence[str]) -> bool:
    """Return whether an alert is resolved. An edit of a resolved alert, as for a verdict, leaves it so."""
    return event == Event.RESOLVED or (event == Event.REFRESHED and set(statuses) == {"resolved"})


def as_label(heading: str) -> str:
    return heading if heading.endswith("?") else f"{heading}:"


def one_line(text: str) -> str:
    """Join the lines, so that users' text cannot pass for a line of the message."""
    return " ".join(text.splitlines())


def clip(text: str, most: int) -> str:
    """Cut to so many UTF-8 bytes, which is how the strictest receivers count."""
    encoded = text.encode(errors="replace")
    return text if len(encoded) <= most else encoded[: most - 3].decode(errors="ignore") + "…"
