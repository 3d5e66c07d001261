"""Replays a rule on the stored measurements of the incidents that people have judged."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Evidence
from ebbline.common import words
from ebbline.evaluation.evidence import judge_again
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.record_table import Db
from ebbline.store.records import StoredResult
from ebbline.store.summaries import checks_on_pages
from ebbline_router.incidents import Episode, IncidentRecord, Occurrence
from ebbline_router.terms import Verdict

MAX_OCCURRENCES = 500
MAX_SLICES = 200
Rebase = Callable[[StoredResult], Evidence]  # Gives a result's band under another baseline, or None.


@dataclass
class ReplayCase:
    """One event. The incidents that it opened for several consumers count once."""

    verdict: Verdict
    paged: bool = False
    shares_page: bool = False  # with another check, which would have paged without this one
    results: list[StoredResult] = field(default_factory=list)


class Firing(NamedTuple):
    """How a rule would have fired on one case."""

    at_all: bool = False
    at_once: bool = False  # In the case's first period.
    pages: bool = False


@dataclass(frozen=True)
class Replay:
    """What a rule would have done about the false alarms and the real ones. Reports show its fields."""

    false_alarms: int
    dropped: int
    real: int
    kept: int
    delayed: int  # Of those kept, the ones that would open in a later period.
    demoted: int  # Of those kept, the ones that paged and would only warn.
    pages_dropped: int
    pages_shared: int  # It would be no part of these, but other checks would still send them.

    @property
    def gain(self) -> tuple[int, int]:
        return self.dropped, self.pages_dropped + self.pages_shared

    def __str__(self) -> str:
        dropped = f"dropped {self.dropped} of {words.count(self.false_alarms, 'false alarm')}"
        if (stopped := self.pages_dropped + self.pages_shared) and not self.dropped:
            dropped = f"stopped {stopped} of {words.count(self.false_alarms, 'false alarm')} from paging"
        if not self.real:
            return f"{dropped}, with no real one on record to keep"
        if self.real > self.kept:
            kept = f"but lost {self.real - self.kept} of {words.count(self.real, 'real one')}"
        else:
            kept = f"and kept {'the 1 real one' if self.real == 1 else f'all {self.real} real ones'}"
        costs = {"caught later": self.delayed, "no longer paging": self.demoted}
        cost = ", ".join(f"{count} {what}" for what, count in costs.items() if count)
        return f"{dropped} {kept}" + (f" ({cost})" if cost else "")


def load_cases(db: Db, dataset: str, check: str, metric_id: int | None) -> list[ReplayCase]:
    """Return the newest cases that have a verdict, of those that were measured by this metric."""
    episodes = list(_judged_episodes(ever_judged(db, dataset=dataset, check=check), metric_id))
    ids = [number for *_, occurrences in episodes for number in _result_ids(occurrences)]
    results = {result.id: result for result in t.results.find(db, id=ids)}
    pages = checks_on_pages(db, {episode.alert_group for _, episode, _ in episodes}) if episodes else {}
    cases: dict[tuple[int, Verdict, int], ReplayCase] = {}
    repeats = Counter[tuple[int, Verdict, str]]()  # A consumer's second incident in one period is a second case.
    for consumer, episode, occurrences in episodes:
        verdict: Verdict = "real" if episode.verdict == "real" else "false-alarm"
        period = occurrences[0].period
        repeats[period, verdict, consumer] += 1
        case = cases.setdefault((period, verdict, repeats[period, verdict, consumer]), ReplayCase(verdict))
        if (dataset, check) in (on_page := pages.get((episode.owner, episode.alert_group), ())):
            case.paged = True
            case.shares_page |= len(on_page) > 1
        case.results += [results[number] for number in _result_ids(occurrences)]
    return list(cases.values())


def _judged_episodes(
    incidents: list[IncidentRecord], metric_id: int | None
) -> Iterator[tuple[str, Episode | IncidentRecord, list[Occurrence]]]:
    """Yield each episode that was called real or false, with its consumer and its occurrences."""
    room = MAX_OCCURRENCES
    for incident in reversed(incidents):
        measured = [occurrence for occurrence in incident.occurrences if occurrence.metric_id == metric_id]
        episodes: list[Episode | IncidentRecord] = [incident, *incident.episodes]
        for episode in episodes:
            occurrences = [occurrence for occurrence in measured if incident.episode_of(occurrence) is episode][:room]
            if occurrences and episode.verdict in ("real", "false-alarm"):
                room -= len(occurrences)
                yield incident.consumer, episode, occurrences


def _result_ids(occurrences: list[Occurrence]) -> list[int]:
    return [number for occurrence in occurrences for number in occurrence.result_ids[:MAX_SLICES]]


def _fire(check: Check, case: ReplayCase, rebase: Rebase | None) -> Firing:
    fired = []
    for row in case.results:
        judgement = judge_again(check, row, rebase(row) if rebase else None)
        severity = check.severity_for(row.consumer, judgement)
        # Nobody is alerted at `info`, so an edit down to it drops the alarm.
        if judgement.state != "pass" and (severity != "info" or row.severity == "info"):
            fired.append((row.period_start, severity))
    first = min(row.period_start for row in case.results)
    return Firing(
        at_all=bool(fired), at_once=first in dict(fired), pages=any(level == "critical" for _, level in fired)
    )


def replay(check: Check | None, cases: Iterable[ReplayCase], rebase: Rebase | None = None) -> Replay:
    """Count what the check would have done about these cases. None stands for a check that has been removed."""
    fired = [(case, _fire(check, case, rebase) if check else Firing()) for case in cases]
    false = [(case, firing) for case, firing in fired if case.verdict == "false-alarm"]
    kept = [(case, firing) for case, firing in fired if case.verdict == "real" and firing.at_all]
    stopped = [case for case, firing in false if case.paged and not firing.pages]
    return Replay(
        false_alarms=len(false),
        dropped=sum(not firing.at_all for _, firing in false),
        real=len(fired) - len(false),
        kept=len(kept),
        delayed=sum(not firing.at_once for _, firing in kept),
        demoted=sum(case.paged and not firing.pages for case, firing in kept),
        pages_dropped=sum(not case.shares_page for case in stopped),
        pages_shared=sum(case.shares_page for case in stopped),
    )
