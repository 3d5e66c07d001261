"""Each check's newest result. One that is out of date or absent is unknown, never green."""

from collections.abc import Sequence
from datetime import datetime
from itertools import product

from monitor import words
from monitor.config.model import Config, Dataset
from monitor.evaluation.results import RESULTS, Result, result_of
from monitor.rules.base import Judgement
from monitor.store.connection import Db, Record
from monitor.store.tables import results, standings

UNKNOWN = Judgement("unknown", "not_judged", "")
STANDING = RESULTS.add_columns(standings.c.evaluated_at.label("seen_at")).join(
    standings, standings.c.result_id == results.c.id
)


def current_results(db: Db, config: Config, names: Sequence[str], now: datetime) -> list[Result]:
    """For a check with slices, its worst."""
    stored: dict[str, dict[tuple[str, str], Record]] = {name: {} for name in names}
    for row in db.execute(STANDING.where(standings.c.dataset.in_(names))):
        stored[row.dataset][row.check, row.consumer] = row
    found = []
    for name in names:
        dataset = config.dataset(name)
        newest = dataset.newest_period(now)
        start = dataset.starts(newest)
        for key, consumer in product(dataset.checks, dataset.consumers):
            row = stored[name].pop((key, consumer), None)
            why = _outdated(dataset, row, start, now) if row else "It has not been judged yet."
            found.append(_not_judged(name, dataset, key, consumer, newest, why) if why else result_of(row))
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


def _outdated(dataset: Dataset, row: Record, newest_start: datetime, now: datetime) -> str:
    """Why a pass no longer counts, if it does not."""
    if row.state != "pass":
        return ""
    if row.period_start < newest_start:
        return f"It passed for {row.period}, and no later period has been judged."
    ages = row.reason_code == "fresh" and row.upper is not None and not dataset.checks[row.check].metric.other_dataset
    unseen = now - row.seen_at
    if ages and unseen > 2 * dataset.recheck_every and float(row.value_exact) + unseen.total_seconds() > row.upper:
        return f"It was fresh at {words.moment(row.seen_at)}, and has not been measured since."
    return ""
