"""The state of each check and the health of each dataset. A result that is out of date or absent is unknown."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Literal, NamedTuple, get_args

from ebbline.checks.rules.base import Judgement
from ebbline.checks.types.upkeep import PUBLISHED_TO, QUARANTINE_FOR
from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.results import Result, result_of
from ebbline.store import tables as t
from ebbline.store.gates import last_offers
from ebbline.store.record_table import NOT_NULL, Db
from ebbline.store.records import GateDecision, StoredResult
from ebbline.store.results import newest_results
from ebbline.store.summaries import state_counts, unrepaired_checks
from ebbline_router.terms import WORST_FIRST, State

NOT_JUDGED = Judgement("unknown", "not_judged", "")
DatasetHealth = Literal["fail", "held", "unknown", "unrepaired", "pass"]
WORST_HEALTH_FIRST: tuple[DatasetHealth, ...] = get_args(DatasetHealth)


def current_results(db: Db, config: Config, names: Sequence[str], now: datetime) -> list[Result]:
    """Return the newest result of each check for each consumer. Of a check with slices, that is its worst."""
    datasets = {name: config.dataset(name) for name in names}
    stored = grouped(newest_results(db, dataset=names), lambda row: row.dataset)
    results = []
    for name, dataset in datasets.items():
        rows = {(row.check, row.consumer): row for row in stored.get(name, ())}
        period = dataset.newest_period(now)
        start = dataset.starts(period)
        for check, consumer in product(dataset.checks, dataset.consumers):
            row = rows.pop((check, consumer), None)
            doubt = _why_outdated(dataset, row, start, now) if row else "It has not been judged yet."
            if row and not doubt:
                results.append(result_of(row))
            else:
                results.append(_not_judged(name, dataset, check, consumer, period, doubt))
        results += [result_of(row) for row in rows.values() if row.check.startswith((PUBLISHED_TO, QUARANTINE_FOR))]
    return results


def _not_judged(name: str, dataset: Dataset, check: str, consumer: str, period: int, message: str) -> Result:
    return Result(
        dataset=name,
        check=check,
        consumer=consumer,
        snapshot=None,
        period=dataset.period.label(period),
        slice=None,
        state="unknown",
        severity=dataset.checks[check].severity_for(consumer, NOT_JUDGED),
        reason_code="not_judged",
        message=message,
    )


def _why_outdated(dataset: Dataset, row: StoredResult, newest_start: datetime, now: datetime) -> str:
    """Return why a pass no longer counts, or nothing if the result stands."""
    if row.state != "pass":
        return ""
    if row.period_start < newest_start:
        return f"It passed for {row.period}, and no later period has been judged."
    if row.reason_code == "fresh" and row.upper is not None and not dataset.checks[row.check].metric.other_dataset:
        unseen = now - row.evaluated_at
        age_by_now = float(row.value_exact or 0) + unseen.total_seconds()
        if age_by_now > row.upper and unseen > 2 * dataset.recheck_every:
            return f"It was fresh at {words.moment(row.evaluated_at)}, and has not been measured since."
    return ""


@dataclass(frozen=True)
class Unrepaired:
    """The periods in which a check failed, and whose data was neither repaired nor accepted."""

    dataset: str
    check: str
    periods: list[str]
    incidents: list[int]


def unrepaired_periods(db: Db, config: Config, names: Sequence[str]) -> list[Unrepaired]:
    incidents = t.incidents.find(db, dataset=names, unrepaired=NOT_NULL)
    entries = []
    for (name, check), rows in grouped(incidents, lambda row: (row.dataset, row.check)).items():
        if check in config.datasets[name].checks:
            periods = {period for row in rows for period in row.unrepaired or ()}
            entries.append(Unrepaired(name, check, sorted(periods), [row.id for row in rows]))
    return entries


def held_offers(db: Db, config: Config, names: Collection[str]) -> list[GateDecision]:
    """Return the last offer to each consumer of these datasets, where it was held."""
    holds = (offer for offer in last_offers(db, names) if offer.decision == "hold")
    return [offer for offer in holds if offer.consumer in config.datasets[offer.dataset].consumers]


def dataset_states(db: Db, config: Config, now: datetime, names: Collection[str]) -> dict[str, State]:
    """Return the worst state of each dataset's checks, failures first. It only counts results, and so is quick."""
    counts: dict[str, Counter[State]] = defaultdict(Counter)
    for name, state, count, oldest in state_counts(db, names):
        is_outdated = state == "pass" and config.datasets[name].is_behind(oldest, now)
        counts[name]["unknown" if is_outdated else state] += count
    states: dict[str, State] = {}
    for name in names:
        dataset = config.datasets[name]
        is_complete = counts[name].total() >= max(len(dataset.checks) * len(dataset.consumers), 1)
        is_known = is_complete and not counts[name]["unknown"]
        states[name] = "fail" if counts[name]["fail"] else "pass" if is_known else "unknown"
    return dict(sorted(states.items(), key=lambda item: WORST_FIRST[item[1]]))


class DatasetOverview(NamedTuple):
    name: str
    health: DatasetHealth
    owner: str
    schema: str


def overviews(db: Db, config: Config, now: datetime, names: Collection[str]) -> list[DatasetOverview]:
    """Return each dataset's health, the worst first. It is `pass` only if nothing is held or unrepaired."""
    held = {offer.dataset for offer in held_offers(db, config, names)}
    unrepaired = grouped(unrepaired_checks(db), lambda pair: pair[0])
    entries = []
    for name, state in dataset_states(db, config, now, names).items():
        dataset = config.datasets[name]
        applying: list[DatasetHealth] = [state]
        if name in held:
            applying.append("held")
        if any(check in dataset.checks for _, check in unrepaired.get(name, ())):
            applying.append("unrepaired")
        health = min(applying, key=WORST_HEALTH_FIRST.index)
        entries.append(DatasetOverview(name, health, config.owner_of(name), _schema_of(dataset)))
    return sorted(entries, key=lambda entry: WORST_HEALTH_FIRST.index(entry.health))


def _schema_of(dataset: Dataset) -> str:
    if not dataset.source:
        return "pushed" if dataset.pushed else "files"
    schema = (dataset.table or "").rpartition(".")[0]
    return f"{dataset.source}: {schema}" if schema else dataset.source
