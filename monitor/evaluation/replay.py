"""Replays a rule on the stored measurements of the incidents that people have judged."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor import words
from monitor.checks.base import Check
from monitor.evaluation.evidence import judge_again
from monitor.evaluation.results import RESULTS
from monitor.store.connection import Db, Record, among
from monitor.store.occurrences import OCCURRENCES, VERDICT
from monitor.store.tables import episodes, incidents, occurrences, results

MOST_CASES, MOST_SLICES = 500, 200
Rebase = Callable[[Record], Any]  # gives a result's band under another baseline, or None


@dataclass
class Case:
    """One event. The incidents that it opened for several consumers count once."""

    verdict: str
    paged: bool = False
    results: list[Record] = field(default_factory=list)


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


def load_cases(db: Db, dataset: str, check: str, metric_id: int | None) -> list[Case]:
    """Only those measured in the same way as the rule measures now."""
    paged = [sa.func.coalesce(episodes.c[name], incidents.c[name]).label(name) for name in ("severity", "routed_at")]
    judged = OCCURRENCES.add_columns(*paged).where(incidents.c.dataset == dataset, incidents.c.check == check)
    judged = judged.where(VERDICT.in_(["real", "false-alarm"]), occurrences.c.metric_id == metric_id)
    newest_first = judged.order_by(None).order_by(incidents.c.id.desc(), occurrences.c.episode_id, occurrences.c.period)
    listed = db.execute(newest_first.limit(MOST_CASES)).all()
    wanted = among(results.c.id, (number for row in listed for number in row.result_ids[:MOST_SLICES]))
    stored = {row.id: row for row in db.execute(RESULTS.where(wanted))}
    cases: dict[tuple[Any, ...], Case] = {}
    repeats = Counter[tuple[Any, ...]]()  # a consumer's second incident in one period is a second event
    for _, own in groupby(listed, attrgetter("incident_id", "episode_id")):
        first, *_ = rows = list(own)
        repeats[seen := (first.period, first.verdict, first.consumer)] += 1
        case = cases.setdefault((first.period, first.verdict, repeats[seen]), Case(first.verdict))
        case.paged |= first.severity == "critical" and bool(first.routed_at)
        case.results += [stored[number] for row in rows for number in row.result_ids[:MOST_SLICES]]
    return list(cases.values())


def _fire(check: Check, case: Case, rebase: Rebase | None) -> Firing:
    told = []
    for row in case.results:
        judgement = judge_again(check, row, rebase and rebase(row))
        severity = check.severity_for(row.consumer, judgement)
        # Nobody is told of `info`, so an edit down to it drops the alarm.
        if judgement.state != "pass" and (severity != "info" or row.severity == "info"):
            told.append((row.period_start, severity))
    first = min(row.period_start for row in case.results)
    return Firing(
        bool(told), any(start == first for start, _ in told), any(severity == "critical" for _, severity in told)
    )


def replay(check: Check | None, cases: Iterable[Case], rebase: Rebase | None = None) -> Replay:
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
