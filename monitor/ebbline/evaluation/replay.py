"""Replays a rule on the stored measurements of the incidents that people have judged."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbline.checks.base import Check
from ebbline.checks.rules.base import Evidence
from ebbline.common import words
from ebbline.evaluation.evidence import judge_again
from ebbline.store import tables as t
from ebbline.store.incidents import ever_judged
from ebbline.store.records import StoredResult
from ebbline.store.table import Db
from ebbline_router.incidents import Episode, Incident, Occurrence
from ebbline_router.terms import Verdict

MOST_CASES, MOST_SLICES = 500, 200
Rebase = Callable[[StoredResult], Evidence]  # gives a result's band under another baseline, or None


@dataclass
class ReplayCase:
    """One event. The incidents that it opened for several consumers count once."""

    verdict: Verdict
    paged: bool = False
    results: list[StoredResult] = field(default_factory=list)


class Firing(NamedTuple):
    at_all: bool = False
    at_once: bool = False  # in the event's first period
    pages: bool = False


@dataclass(frozen=True)
class Replay:
    false_alarms: int
    dropped: int
    real: int
    kept: int
    delayed: int  # of those kept, the ones that would open in a later period
    demoted: int  # and those that paged, and would only warn
    pages_dropped: int

    @property
    def gain(self) -> tuple[int, int]:
        return self.dropped, self.pages_dropped

    def __str__(self) -> str:
        dropped = f"dropped {self.dropped} of {words.count(self.false_alarms, 'false alarm')}"
        if self.pages_dropped and not self.dropped:
            dropped = f"stopped {self.pages_dropped} of {words.count(self.false_alarms, 'false alarm')} from paging"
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
    """Only those measured in the same way as the rule measures now."""
    episodes: list[tuple[Incident, Episode | Incident, list[Occurrence]]] = []
    for incident in reversed(ever_judged(db, dataset=dataset, check=check)):
        parts: list[Episode | Incident] = [incident, *incident.episodes]
        for episode in parts:
            own = [o for o in incident.occurrences if o.metric_id == metric_id and incident.episode_of(o) is episode]
            own = own[: max(MOST_CASES - sum(len(each) for *_, each in episodes), 0)]
            episodes += [(incident, episode, own)] if own and episode.verdict in ("real", "false-alarm") else []
    wanted = [number for *_, own in episodes for each in own for number in each.result_ids[:MOST_SLICES]]
    stored = {result.id: result for result in t.results.find(db, id=wanted)}
    cases: dict[tuple[int, Verdict, int], ReplayCase] = {}
    repeats = Counter[tuple[int, Verdict, str]]()  # a consumer's second incident in one period is a second event
    for incident, episode, own in episodes:
        verdict: Verdict = "real" if episode.verdict == "real" else "false-alarm"
        repeats[seen := (own[0].period, verdict, incident.consumer)] += 1
        case = cases.setdefault((own[0].period, verdict, repeats[seen]), ReplayCase(verdict))
        case.paged |= episode.severity == "critical" and bool(episode.routed_at)
        case.results += [stored[number] for each in own for number in each.result_ids[:MOST_SLICES]]
    return list(cases.values())


def _fire(check: Check, case: ReplayCase, rebase: Rebase | None) -> Firing:
    fired = []
    for row in case.results:
        judgement = judge_again(check, row, rebase(row) if rebase else None)
        severity = check.severity_for(row.consumer, judgement)
        # Nobody is told of `info`, so an edit down to it drops the alarm.
        if judgement.state != "pass" and (severity != "info" or row.severity == "info"):
            fired.append((row.period_start, severity))
    first = min(row.period_start for row in case.results)
    starts, severities = {start for start, _ in fired}, {severity for _, severity in fired}
    return Firing(bool(fired), first in starts, "critical" in severities)


def replay(check: Check | None, cases: Iterable[ReplayCase], rebase: Rebase | None = None) -> Replay:
    """No check stands for one that is removed."""
    fired = [(case, _fire(check, case, rebase) if check else Firing()) for case in cases]
    false = [(case, firing) for case, firing in fired if case.verdict == "false-alarm"]
    kept = [(case, firing) for case, firing in fired if case.verdict == "real" and firing.at_all]
    return Replay(
        false_alarms=len(false),
        dropped=sum(not firing.at_all for _, firing in false),
        real=len(fired) - len(false),
        kept=len(kept),
        delayed=sum(not firing.at_once for _, firing in kept),
        demoted=sum(case.paged and not firing.pages for case, firing in kept),
        pages_dropped=sum(case.paged and not firing.pages for case, firing in false),
    )
