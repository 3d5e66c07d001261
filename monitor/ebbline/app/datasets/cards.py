"""What a consumer wants to know of a dataset: its results, what is published, and what is kept back."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from ebbline.app.datasets.status import current_results, held_offers, unrepaired_periods
from ebbline.common.projections import Json, grouped
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import publications
from ebbline.evaluation.gates.quarantine import describe
from ebbline.evaluation.results import Result
from ebbline.service.reports.slo import objectives
from ebbline.store import tables as t
from ebbline.store.gates import published_decisions
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, QuarantinedRows, StoredResult
from ebbline_router.terms import gravity

HEADLINES = ("Freshness", "Volume", "Uniqueness", "Reconciliation")


def dataset_cards(db: Db, config: Config, names: list[str], now: datetime) -> list[Json]:
    """Return a card for each dataset, as `GET /datasets` gives it."""
    results = grouped(current_results(db, config, names, now), lambda result: result.dataset)
    unrepaired = grouped(unrepaired_periods(db, config, names), lambda entry: entry.dataset)
    published = {(row.dataset, row.consumer): row for row in published_decisions(db, dataset=names)}
    held = {(row.dataset, row.consumer): row.snapshot for row in held_offers(db, config, names)}
    targets = {(row["dataset"], row["consumer"]): row for row in objectives(db, config, names, now)}

    def consumer_card(name: str, consumer: str) -> Json:
        key = name, consumer
        reads = _publication(config.datasets[name], published[key], key in held, now) if key in published else None
        return {"consumer": consumer, "held_snapshot": held.get(key), "objective": targets.get(key), "published": reads}

    def card(name: str, results: list[Result]) -> Json:
        return {
            "dataset": name,
            "owner": config.owner_of(name),
            "state": _worst(results).state if results else "unknown",
            "checks": {check: _worst(group) for check, group in grouped(results, lambda r: r.check).items()},
            "consumers": [consumer_card(name, consumer) for consumer in config.datasets[name].consumers],
            "unrepaired_checks": unrepaired.get(name, []),
        }

    return [card(name, results.get(name, [])) for name in names]


def _worst(results: Iterable[Result]) -> Result:
    return max(results, key=lambda result: (result.state == "fail", gravity(result.state, result.severity)))


def _publication(dataset: Dataset, row: GateDecision, is_holding: bool, now: datetime) -> Json:
    age = publications.age_of(dataset, row, now)
    stale = age > publications.max_age(dataset, row.consumer, is_holding)
    return {"snapshot": row.snapshot, "quality": row.quality, "age_seconds": age.total_seconds(), "stale": stale}


def headlines(dataset: Dataset, results: Mapping[str, Result]) -> dict[str, Result]:
    """Return the worst result under each headline that the dataset has a check for."""
    by_headline = grouped(dataset.checks, lambda check: dataset.checks[check].headline)
    return {title: _worst(map(results.__getitem__, by_headline[title])) for title in HEADLINES if title in by_headline}


def not_passing(db: Db, decision: GateDecision) -> list[StoredResult]:
    """Return the results behind a decision that did not pass, the gravest first."""
    results = t.results.find(db, id=decision.all_result_ids, state=("fail", "unknown"))
    return sorted(results, key=lambda result: gravity(result.state, result.severity), reverse=True)


class OpenQuarantine(NamedTuple):
    entry: QuarantinedRows
    decision: GateDecision
    figures: str
    checks: list[str]  # those that the rows failed


def open_quarantines(db: Db, name: str) -> list[OpenQuarantine]:
    entries = t.quarantines.find(db, dataset=name, status="open")
    decisions = {row.id: row for row in t.decisions.find(db, id=[entry.decision_id for entry in entries])}
    result_ids = [number for decision in decisions.values() for number in decision.result_ids]
    holding = {"critical", *(decision.holds_on for decision in decisions.values())}
    failed = {row.id: row.check for row in t.results.find(db, id=result_ids, state="fail") if row.severity in holding}
    quarantines = []
    for entry in entries:
        decision = decisions[entry.decision_id]
        checks = dict.fromkeys(failed[number] for number in decision.result_ids if number in failed)
        quarantines.append(OpenQuarantine(entry, decision, describe(decision.quarantine or {}), list(checks)))
    return quarantines
