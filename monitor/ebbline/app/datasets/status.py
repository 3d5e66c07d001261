"""Each check's newest result. One that is out of date or absent is unknown, never green."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from ebbline.checks.rules.base import Judgement
from ebbline.common import words
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.results import Result, result_of
from ebbline.store import tables as t
from ebbline.store.records import StoredResult
from ebbline.store.results import newest_results
from ebbline.store.table import NOT_NULL, Db

UNKNOWN = Judgement("unknown", "not_judged", "")


def current_results(db: Db, config: Config, names: Sequence[str], now: datetime) -> list[Result]:
    """For a check with slices, its worst."""
    stored: dict[str, dict[tuple[str, str], StoredResult]] = {name: {} for name in names}
    for row in newest_results(db, dataset=names):
        stored[row.dataset][row.check, row.consumer] = row
    found = []
    for name in names:
        dataset = config.dataset(name)
        newest = dataset.newest_period(now)
        start = dataset.starts(newest)
        for key, consumer in product(dataset.checks, dataset.consumers):
            last = stored[name].pop((key, consumer), None)
            why = _outdated(dataset, last, start, now) if last else "It has not been judged yet."
            found.append(
                result_of(last) if last and not why else _not_judged(name, dataset, key, consumer, newest, why)
            )
        own_records = ("published_to_", "quarantine_for_")
        found += [result_of(row) for row in stored[name].values() if row.check.startswith(own_records)]
    return found


def _not_judged(name: str, dataset: Dataset, check: str, consumer: str, period: int, why: str) -> Result:
    return Result(
        dataset=name,
        check=check,
        consumer=consumer,
        snapshot=None,
        period=dataset.period.label(period),
        slice=None,
        state="unknown",
        severity=dataset.checks[check].severity_for(consumer, UNKNOWN),
        reason_code="not_judged",
        message=why,
    )


def _outdated(dataset: Dataset, row: StoredResult, newest_start: datetime, now: datetime) -> str:
    """Why a pass no longer counts, if it does not."""
    if row.state != "pass":
        return ""
    if row.period_start < newest_start:
        return f"It passed for {row.period}, and no later period has been judged."
    unseen, ages = (
        now - row.evaluated_at,
        row.reason_code == "fresh" and not dataset.checks[row.check].metric.other_dataset,
    )
    too_old = row.upper is not None and float(row.value_exact or 0) + unseen.total_seconds() > row.upper
    if ages and too_old and unseen > 2 * dataset.recheck_every:
        return f"It was fresh at {words.moment(row.evaluated_at)}, and has not been measured since."
    return ""


@dataclass(frozen=True)
class Unrepaired:
    dataset: str
    check: str
    periods: list[str]
    incidents: list[int]


def unrepaired(db: Db, config: Config, names: Sequence[str]) -> list[Unrepaired]:
    """The periods that stay bad, once for each check."""
    found: dict[tuple[str, str], Unrepaired] = {}
    for row in t.incidents.find(db, dataset=names, unrepaired=NOT_NULL):
        if row.check in config.datasets[row.dataset].checks:
            entry = found.setdefault((row.dataset, row.check), Unrepaired(row.dataset, row.check, [], []))
            entry.periods[:] = sorted({*entry.periods, *(row.unrepaired or ())})
            entry.incidents.append(row.id)
    return list(found.values())
