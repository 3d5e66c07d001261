"""Describes what one check found on one snapshot, and decides which step that is in the life of its incident."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple, cast

from ebbline_router.damage import Damage
from ebbline_router.diagnosis import Diagnosis
from ebbline_router.incidents import Ending, IncidentRecord, IncidentSummary
from ebbline_router.terms import RANK, Severity, State, gravity
from ebbline_router.text import count, slice_name

SHOWN_SLICES = 3
Step = Ending | Literal["nothing", "opened", "joined", "raised", "news", "awaits_gate", "no_evidence", "passed"]


class Fault(NamedTuple):
    """One way in which a slice is wrong, in terms that can be compared between results."""

    slice: str
    side: str  # low, high, or what else sets one failure of the check apart from another
    value: float | None = None  # None where size says nothing, as with an age, which grows by itself
    mark: float = 0.0  # the expected value, or the limit that was crossed
    learned: bool = False  # the mark moves from one period to the next
    empty: bool = False
    failing: bool = True  # as against lacking evidence
    column: str | None = None  # where one result covers several


class SliceResult(NamedTuple):
    id: int
    slice: str
    state: State
    severity: Severity
    message: str
    faults: Sequence[Fault]
    value_exact: str | None = None
    expected: float | None = None
    point: float | None = None  # the value that a verdict would teach the baseline about
    quiet: bool = False  # an unknown that is expected, such as learning
    learnable: bool = False
    investigation: Mapping[str, object] = {}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The results of one check on one snapshot, for one consumer."""

    dataset: str
    check: str
    consumer: str
    owner: str
    results: Sequence[SliceResult]
    snapshot_id: int
    snapshot: str
    label: str  # of the period
    period: int
    start: datetime
    end: datetime | None  # None where the check is about the table as it is, and not about a period
    period_end: datetime
    sighting: str  # passes with the same sighting count once
    revisited_from: datetime  # earlier periods are no longer read again
    kind: Literal["check", "upkeep"] = "check"
    location: str | None = None  # of a gate's candidate
    published: bool | None = None  # what a gate decided, where one did
    is_newest: bool = True
    told_with: int | None = None  # the snapshot whose alert it belongs to, if that is not its own
    is_restatement: bool = False  # an earlier period that was measured before
    is_replay: bool = False  # later periods have been judged already
    source_down: bool = False
    level_changed: bool = False
    is_inconclusive: bool = False  # it passes, but was too small to show the fault before it
    learns_volume: bool = False
    on_unusual_day: bool = False  # a holiday, a day around one, or one of the user's dates
    outdated_verdict: Collection[str] = ()  # the slices that have changed since they were called the new normal
    damage: Sequence[Damage] = ()
    metric_id: int | None = None
    rule_version_id: int | None = None
    limits: str = ""  # identifies the rule, leaving out who is notified
    recover_after: int = 1
    diagnosis: Diagnosis | None = None

    @cached_property
    def failures(self) -> list[SliceResult]:
        """The results that fail or are unexpectedly unknown, the gravest first."""
        failures = (result for result in self.results if result.state != "pass" and not result.quiet)
        return sorted(failures, key=lambda result: gravity(result.state, result.severity), reverse=True)

    @cached_property
    def faults(self) -> list[Fault]:
        return [fault for result in self.failures for fault in result.faults]

    @cached_property
    def lead(self) -> SliceResult:
        """The result that stands for the whole finding."""
        return next(iter(self.failures or [r for r in self.results if r.state == "pass"]), self.results[0])

    def summary(self, message: str) -> IncidentSummary:
        occasion = {"on_unusual_day": True} if self.on_unusual_day else {}
        return {
            "state": self.lead.state,
            "snapshot": self.snapshot,
            "message": message,
            "value_exact": self.lead.value_exact,
            "expected": self.lead.expected,
            "details": {"result_id": self.lead.id, "slice": self.lead.slice, **self.lead.investigation, **occasion},
            "diagnosis": self.diagnosis,
            "learned": all(result.learnable for result in self.failures),
        }

    def failure_summary(self, news: Sequence[Fault]) -> IncidentSummary:
        """Return a summary that leads with the slices or the columns that are news."""
        summary = self.summary(self._describe_failures(first={fault.slice for fault in news}))
        new_columns = {fault.column for fault in news}
        causes = cast(list[Mapping[str, object]], summary["details"].get("causes", []))
        ordered = sorted(causes, key=lambda cause: cause["column"] not in new_columns)
        if ordered and ordered[0] is not causes[0]:
            summary["message"] = str(ordered[0]["message"])
            summary["details"] = {**summary["details"], "causes": ordered}
        return summary

    def _describe_failures(self, first: Collection[str]) -> str:
        failures = sorted(self.failures, key=lambda result: result.slice not in first)
        if not failures[0].slice:
            return failures[0].message
        shown = " ".join(f"[{slice_name(r.slice)[:120]}] {r.message}" for r in failures[:SHOWN_SLICES])
        more = f" And {len(failures) - SHOWN_SLICES:,} more." if len(failures) > SHOWN_SLICES else ""
        return f"{len(failures):,} of {count(len(self.results), 'slice')}: {shown}{more}"


def next_step(incident: IncidentRecord | None, finding: Finding, is_on_record: bool, is_news: bool) -> Step:
    """Return what the finding does to its check's open incident. `news.py` works out the two flags."""
    lead = finding.lead
    if incident is None:
        return "opened" if finding.failures and not is_on_record else "nothing"
    if lead.state == "pass":
        return _step_after_pass(incident, finding)
    if is_on_record:
        return "nothing"
    if not finding.failures:
        ends = incident.state == "unknown" and not finding.source_down and not incident.gated
        return "measured_again" if ends and finding.start >= incident.latest else "no_evidence"
    if RANK[lead.severity] > RANK[incident.severity] or (incident.state, lead.state) == ("unknown", "fail"):
        return "raised"
    if is_news:
        return "news"
    return "joined" if lead.state == incident.state else "no_evidence"


def _step_after_pass(incident: IncidentRecord, finding: Finding) -> Step:
    others_are_bad = bool(restated_periods(incident, finding) - {finding.start})
    # An edit to the dataset's periods may put the newest before the one that failed.
    is_edited = finding.limits != incident.limits and finding.is_newest and not finding.is_replay
    if finding.start < incident.latest and not (is_edited and finding.published is None):
        return "nothing"
    if incident.gated and not finding.published:
        return "nothing" if others_are_bad else "awaits_gate"
    if finding.limits != incident.limits:
        return "rule_changed"
    if others_are_bad:
        return "nothing"
    if finding.level_changed:
        return "level_changed"
    if _is_still_empty(incident, finding) or _is_same_occasion(incident, finding):
        return "nothing"
    if (finding.is_inconclusive and finding.start > incident.latest) or finding.sighting == incident.last_pass:
        return "nothing"
    return "recovered" if incident.passes + 1 >= finding.recover_after else "passed"


def restated_periods(incident: IncidentRecord, finding: Finding) -> set[datetime]:
    """Return the starts of the earlier periods that went bad and are still read again."""
    return {start for start in map(datetime.fromisoformat, incident.restated) if start >= finding.revisited_from}


def _is_same_occasion(incident: IncidentRecord, finding: Finding) -> bool:
    """Return whether a run of unusual days, such as the year's end, goes on. A weekend among them does not end it."""
    in_doubt = incident.state == "unknown" and "on_unusual_day" in (incident.details or {})
    return in_doubt and incident.verdict != "real" and finding.on_unusual_day and finding.start > incident.latest


def _is_still_empty(incident: IncidentRecord, finding: Finding) -> bool:
    """Return whether an outage has only reached a period that is empty anyway, such as a Sunday."""
    if not finding.learns_volume or incident.value_exact != "0" or incident.verdict == "false-alarm":
        return False
    return any(result.slice == incident.quoted_slice and result.point == 0 for result in finding.results)
