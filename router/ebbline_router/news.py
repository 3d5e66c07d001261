"""Tells news from more of the same.

News is a failure that differs from, or is much worse than, those that an incident's owner was notified of or has
answered. An open incident keeps quiet about the rest, but news notifies again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ebbline_router.damage import ABOUT_TWICE
from ebbline_router.findings import Fault, Finding
from ebbline_router.incidents import ACCEPTING, IncidentRecord, Notice, Occurrence

STILL_THE_SAME = 0.2  # the share by which a value may change while a verdict on it still holds
REMEMBERED_FAILURES = 3  # A fault that was in none of these has ended, and is news if it comes back.
FaultsOf = Callable[[Iterable[int]], list[Fault]]  # looks stored results up by their ids


def find_news(incident: IncidentRecord, finding: Finding, faults_of: FaultsOf) -> list[Fault]:
    """Return the finding's faults that are news to an open incident."""
    if not finding.faults:
        return []
    # Its verdict came with that of its cause, and nobody has been notified of the incident itself.
    if incident.notice == Notice.FOLDED and incident.is_accepted and finding.start > incident.latest:
        return finding.faults
    ids = [*(incident.told_results or ()), *(incident.acknowledged_results or ()), *(incident.judged_results or ())]
    ongoing = {(fault.slice, fault.side) for fault in faults_of(ongoing_results(incident))}
    seen = [fault for fault in faults_of(ids) if (fault.slice, fault.side) in ongoing]
    # Where the value is on record already, only a limit or a baseline has moved.
    recorded = incident.occurrence_on(finding.snapshot_id)
    points = recorded.points.items() if recorded else ()
    unchanged = {result.slice for result in finding.failures if (result.slice, result.point) in points}
    return [fault for fault in unseen(seen, finding.faults) if fault.slice not in unchanged]


def ongoing_results(incident: IncidentRecord) -> list[int]:
    """Return the ids of the results whose faults are taken to go on."""
    if incident.awaits_gate:  # It has passed since, so those faults have ended.
        return []
    unrepaired = [o for o in incident.occurrences if not o.fate] or incident.occurrences[-1:]
    return [number for o in unrepaired[-REMEMBERED_FAILURES:] for number in o.result_ids]


def is_on_record(incidents: Sequence[IncidentRecord], finding: Finding, faults_of: FaultsOf) -> bool:
    """Return whether an earlier period only fails as one of these incidents, open or closed, has recorded."""
    if not finding.failures or finding.published is not None or (finding.is_newest and not finding.is_replay):
        return False
    earlier = [(incident, o) for incident in incidents for o in incident.occurrences if o.period == finding.period]
    alike = [o for _, o in earlier if o.state in ("fail", finding.lead.state)]
    if finding.is_replay:
        return bool(alike)
    ids = _current_results(alike)
    if not ids or unseen(faults_of(ids), finding.faults):
        return False
    accepted = _current_results(o for incident, o in earlier if incident.verdict_on(o) in ACCEPTING)
    return not (accepted and _has_grown(faults_of(accepted), finding.faults))


def _current_results(occurrences: Iterable[Occurrence]) -> list[int]:
    return [number for o in occurrences if o.fate != "superseded" for number in o.result_ids]


def unseen(seen: Iterable[Fault], faults: Iterable[Fault]) -> list[Fault]:
    """Return the faults that none of those seen covers. A lack of evidence counts only where a slice is empty."""
    by_slice = defaultdict(list)
    for fault in seen:
        by_slice[fault.slice].append(fault)
    return [
        fault
        for fault in faults
        if (fault.failing or fault.empty) and not any(_covers(known, fault) for known in by_slice[fault.slice])
    ]


def _covers(seen: Fault, fault: Fault) -> bool:
    """Return whether a fault is on the same side as one that was seen, and less than about twice as far out."""
    if fault.empty:
        return seen.empty
    if seen.side != fault.side:
        return False
    if seen.value is None or fault.value is None:
        return True
    if seen.learned and fault.learned and seen.mark and fault.mark:
        # Compare shares, or the same fault would be news on each busier weekday.
        before, now, mark = seen.value / seen.mark, fault.value / fault.mark, 1.0
    else:
        before, now, mark = seen.value, fault.value, seen.mark
    # After a loss of 90%, no further loss can be twice as far from the mark.
    if 0 < ABOUT_TWICE * now <= before < mark / 2:
        return False
    return abs(now - mark) <= abs(before - mark) or abs(now - mark) < ABOUT_TWICE * abs(before - mark)


def _has_grown(accepted: Iterable[Fault], faults: Iterable[Fault]) -> bool:
    """Return whether a period's fault is worse by more than late rows would make it."""
    values = {(fault.slice, fault.side): fault.value for fault in accepted if fault.value is not None}
    for fault in faults:
        before = values.get((fault.slice, fault.side))
        if fault.value is not None and before is not None:
            is_worse = abs(fault.value - fault.mark) > abs(before - fault.mark)
            if is_worse and not math.isclose(fault.value, before, rel_tol=STILL_THE_SAME):
                return True
    return False
