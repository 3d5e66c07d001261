"""What one judgement does to the incident of its check and consumer."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from router.terms import RANK


@dataclass(frozen=True)
class Finding:
    """A check's worst result on one snapshot, for one consumer."""

    state: str
    severity: str
    period: datetime
    limits: str  # identifies the rule, leaving out who is told
    sighting: str  # passes with the same sighting count once
    quiet: bool = False  # an unknown that is expected, such as learning
    measured: bool = True
    known_before: bool = False  # an earlier period, whose failure is already on record
    is_news: bool = False  # beyond what a person acknowledged or judged
    level_changed: bool = False
    still_empty: bool = False  # an outage has reached a period that is empty anyway, such as a Sunday
    published: bool = False
    recover_after: int = 1


@dataclass(frozen=True)
class OpenIncident:
    state: str
    severity: str
    latest: datetime  # the newest failing period
    limits: str
    passes: int = 0
    last_pass: str | None = None
    restated: frozenset[datetime] = frozenset()  # earlier periods that went bad, and may yet be repaired
    gated: bool = False


class Step(StrEnum):
    NOTHING = "nothing"
    OPEN = "opened"
    JOIN = "joined"
    RAISE = "raised"
    NEWS = "news"
    AWAITS_GATE = "awaits_gate"
    NO_EVIDENCE = "no_evidence"
    PASS = "passed"
    RECOVERED = "recovered"
    RULE_CHANGED = "rule_changed"
    LEVEL_CHANGED = "level_changed"
    MEASURED_AGAIN = "measured_again"

    @property
    def closes(self) -> bool:
        return self in (Step.RECOVERED, Step.RULE_CHANGED, Step.LEVEL_CHANGED, Step.MEASURED_AGAIN)


def next_step(incident: OpenIncident | None, finding: Finding) -> Step:
    if incident is None:
        return Step.NOTHING if finding.state == "pass" or finding.quiet or finding.known_before else Step.OPEN
    if finding.state == "pass":
        return _after_pass(incident, finding)
    if finding.known_before:
        return Step.NOTHING
    if finding.quiet:
        ends = incident.state == "unknown" and finding.measured and not incident.gated
        return Step.MEASURED_AGAIN if ends and finding.period >= incident.latest else Step.NO_EVIDENCE
    if RANK[finding.severity] > RANK[incident.severity] or (incident.state, finding.state) == ("unknown", "fail"):
        return Step.RAISE
    if finding.is_news:
        return Step.NEWS
    return Step.JOIN if finding.state == incident.state else Step.NO_EVIDENCE


def _after_pass(incident: OpenIncident, finding: Finding) -> Step:
    if finding.period < incident.latest:
        return Step.NOTHING
    if incident.gated and not finding.published:
        return Step.NOTHING if incident.restated - {finding.period} else Step.AWAITS_GATE
    if finding.limits != incident.limits:
        return Step.RULE_CHANGED
    if incident.restated - {finding.period}:
        return Step.NOTHING
    if finding.level_changed:
        return Step.LEVEL_CHANGED
    if finding.still_empty or finding.sighting == incident.last_pass:
        return Step.NOTHING
    return Step.RECOVERED if incident.passes + 1 >= finding.recover_after else Step.PASS
