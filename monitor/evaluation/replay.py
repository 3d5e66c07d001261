"""Replays a rule on the stored measurements of the incidents that people have judged."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from monitor.checks.base import Check
from monitor.evaluation.evidence import judge_again
from monitor.evaluation.results import RESULTS
from monitor.store.connection import Db, Record, among
from monitor.store.tables import incidents, occurrences, results

MOST_CASES = 500
Rebase = Callable[[Record], Any]  # gives a result's band under another baseline, or None


@dataclass(frozen=True)
class Case:
    verdict: str
    paged: bool
    results: list[Record]

    def fires(self, check: Check, rebase: Rebase | None = None) -> bool:
        return any(judge_again(check, row, rebase and rebase(row)).state != "pass" for row in self.results)


@dataclass(frozen=True)
class Replay:
    false_alarms: int
    dropped: int
    real: int
    kept: int
    pages_dropped: int

    def __str__(self) -> str:
        dropped = f"dropped {self.dropped} of {self.false_alarms} false alarm{'s' * (self.false_alarms != 1)}"
        if not self.real:
            return f"{dropped}, with no real one on record to keep"
        if self.real == self.kept:
            return f"{dropped} and kept {'the 1 real one' if self.real == 1 else f'all {self.real} real ones'}"
        return f"{dropped} but kept only {self.kept} of {self.real} real ones"


def load_cases(db: Db, dataset: str, check: str, metric_id: int | None) -> list[Case]:
    """Only those measured in the same way as the rule measures now."""
    judged = sa.select(
        incidents.c.id, incidents.c.verdict, incidents.c.severity, incidents.c.routed_at, occurrences.c.result_ids
    )
    judged = judged.join(occurrences).where(incidents.c.dataset == dataset, incidents.c.check == check)
    judged = judged.where(incidents.c.verdict.in_(["real", "false-alarm"]), occurrences.c.metric_id == metric_id)
    listed = db.execute(judged.order_by(incidents.c.id.desc()).limit(MOST_CASES)).all()
    wanted = among(results.c.id, (number for row in listed for number in row.result_ids))
    stored = {row.id: row for row in db.execute(RESULTS.where(wanted))}
    cases: dict[int, Case] = {}
    for row in listed:
        case = cases.setdefault(row.id, Case(row.verdict, row.severity == "critical" and bool(row.routed_at), []))
        case.results.extend(stored[number] for number in row.result_ids)
    return list(cases.values())


def replay(check: Check | None, cases: Iterable[Case], rebase: Rebase | None = None) -> Replay:
    """No check stands for one that is removed."""
    tally = Counter((case.verdict, bool(check and case.fires(check, rebase)), case.paged) for case in cases)

    def count(verdict: str, fires: bool) -> int:
        return tally[verdict, fires, True] + tally[verdict, fires, False]

    dropped, kept = count("false-alarm", False), count("real", True)
    pages = tally["false-alarm", False, True]
    return Replay(dropped + count("false-alarm", True), dropped, kept + count("real", False), kept, pages)
