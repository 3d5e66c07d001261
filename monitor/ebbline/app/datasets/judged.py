"""One result of a check, as a reader has chosen it, with what has become of it since."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ebbline.app.datasets.consumers import not_passing
from ebbline.app.datasets.history import as_judged
from ebbline.app.datasets.slices import SliceResults, slices_of
from ebbline.app.datasets.status import CurrentResults
from ebbline.config.model import Config, Dataset
from ebbline.store import tables as t
from ebbline.store.record_table import Between, Db
from ebbline.store.records import GateDecision, PeriodResult, RuleVersion, StoredResult
from ebbline.store.results import first_failures, last_periods

REMOVED = "This check is no longer in the config, so nothing is judged by it. These are its last results."


@dataclass(frozen=True)
class ChosenResult:
    result: StoredResult  # the worst of its snapshot, unless one was asked for
    slices: SliceResults
    later: StoredResult | None  # of its period, if that has been judged again
    first_failure: StoredResult | None  # of its period, if that was another


@dataclass(frozen=True)
class CheckNow:
    """What must be said beside any of a check's results."""

    caveat: str  # why its newest result is no evidence today
    is_removed: bool
    holds: list[tuple[GateDecision, StoredResult]]  # that rest on it, each with its result


def choose_result(db: Db, name: str, check: str, number: int | None, start: datetime | None) -> ChosenResult | None:
    """Return the result of this id, or else the last one of the period that begins at `start`, or else the newest."""
    about = {"dataset": name, "check": check}
    asked = t.results.last(db, id=number, **about) if number else None
    newest = t.newest_results.last(db, "period_start", **about)
    start = asked.period_start if asked else start or (newest.period_start if newest else None)
    summary = t.period_results.last(db, "period_start", **about, **({"period_start": start} if start else {}))
    last = t.results.last(db, id=summary.result_id) if summary else None
    if not (result := asked or last):
        return None
    later = last if last and last.id > result.id and not _judged_together(last, result) else None
    failure = first_failures(db, name, check, [result.period_start]).get(result.period_start)
    if failure and (failure.id > result.id or _judged_together(failure, result)):
        failure = None
    count = summary.slices if summary and not later else None
    return ChosenResult(result, slices_of(db, result, count), later, failure)


def _judged_together(one: StoredResult, other: StoredResult) -> bool:
    """Tell whether two results differ only in their slice or consumer."""
    if (one.snapshot_id, one.rule_version_id) != (other.snapshot_id, other.rule_version_id):
        return False
    return one.state == other.state or (one.slice != other.slice and one.evaluated_at == other.evaluated_at)


def latest_periods(
    db: Db, dataset: Dataset, versions: Sequence[RuleVersion], limit: int
) -> list[tuple[PeriodResult, StoredResult]]:
    """Return a check's latest periods, the newest first. Those from before an edit of `period` come last."""
    name, check = versions[-1].dataset, versions[-1].check
    dataset = as_judged(dataset, versions[-1])
    before_edit = {version.id for version in versions if as_judged(dataset, version) is not dataset}
    # A longer period begins before the last of the shorter ones, which may be many.
    later = 0
    if before_edit and (newest := t.newest_results.last(db, "period_start", dataset=name, check=check)):
        counts = t.period_results.count_by(db, "check", dataset=name, period_start=Between(newest.period_start))
        later = counts.get(check, 0)
    periods = last_periods(db, name, check, limit + later)
    return sorted(periods, key=lambda pair: pair[1].rule_version_id in before_edit)[:limit]


def check_now(db: Db, config: Config, name: str, check: str, now: datetime) -> CheckNow:
    current = CurrentResults(db, config, [name], now)
    statuses = [status for status in current.notable(name).values() if status.check == check]
    holds = []
    for hold in current.consumers.holds(name):
        own = (result for result in not_passing(db, hold) if (result.dataset, result.check) == (name, check))
        if result := next(own, None):
            holds.append((hold, result))
    if not statuses and check not in config.datasets[name].checks:
        return CheckNow(REMOVED, True, holds)
    # One consumer's result may be old, or missing, while a gate has judged the check for another.
    readers = len(config.datasets[name].consumers) if check in config.datasets[name].checks else 1
    doubts = [status.doubt for status in statuses if status.doubt]
    return CheckNow(doubts[0] if len(doubts) >= readers else "", False, holds)
