"""What a consumer wants to know of each dataset: its state, its publication and its objective."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from ebbline.app.datasets.status import current_results, unrepaired
from ebbline.common.views import Json
from ebbline.config.model import Config, Dataset
from ebbline.evaluation.gates import publications
from ebbline.evaluation.results import Result
from ebbline.service.reports.slo import objectives
from ebbline.store.gates import last_offers, published_decisions
from ebbline.store.records import GateDecision
from ebbline.store.summaries import state_counts
from ebbline.store.table import Db
from ebbline_router.terms import WORST_FIRST, State, gravity

HEADLINES = ("Freshness", "Volume", "Uniqueness", "Reconciliation")


def dataset_states(db: Db, config: Config, now: datetime, names: Collection[str] = ()) -> dict[str, State]:
    """Each dataset's worst state, failures first. With no names, of every dataset."""
    datasets = {name: config.datasets[name] for name in names or config.datasets}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, state, count, oldest in state_counts(db, datasets.keys()):
        outdated = state == "pass" and datasets[name].is_behind(oldest, now)
        counts[name]["unknown" if outdated else state] += count
    states: dict[str, State] = {}
    for name, dataset in datasets.items():
        whole = counts[name].total() >= max(len(dataset.checks) * len(dataset.consumers), 1)
        states[name] = "fail" if counts[name]["fail"] else "unknown" if counts[name]["unknown"] or not whole else "pass"
    return dict(sorted(states.items(), key=lambda item: WORST_FIRST[item[1]]))


def _worst(results: Iterable[Result]) -> Result | None:
    return max(results, key=lambda r: (r.state == "fail", gravity(r.state, r.severity)), default=None)


def dataset_cards(db: Db, config: Config, names: list[str], now: datetime) -> list[Json]:
    results = defaultdict(list)
    for result in current_results(db, config, names, now):
        results[result.dataset].append(result)
    consumers = _consumers(db, config, names, now)
    bad = unrepaired(db, config, names)
    return [
        _card(config, name, results[name])
        | {"consumers": consumers[name], "unrepaired_checks": [entry for entry in bad if entry.dataset == name]}
        for name in names
    ]


def _card(config: Config, name: str, own: list[Result]) -> Json:
    kinds = {key: check.headline for key, check in config.datasets[name].checks.items()}
    return {
        "dataset": name,
        "owner": config.owner_of(name),
        "state": getattr(_worst(own), "state", "unknown"),
        "headlines": {title: _worst(r for r in own if kinds.get(r.check) == title) for title in HEADLINES},
        "checks": {key: _worst(r for r in own if r.check == key) for key in dict.fromkeys(r.check for r in own)},
    }


def _consumers(db: Db, config: Config, names: list[str], now: datetime) -> dict[str, list[Json]]:
    published = {(row.dataset, row.consumer): row for row in published_decisions(db, dataset=names)}
    held = {(row.dataset, row.consumer): row.snapshot for row in last_offers(db, names) if row.decision == "hold"}
    targets = {(row["dataset"], row["consumer"]): row for row in objectives(db, config, names, now)}
    found = defaultdict(list)
    for name in names:
        dataset = config.datasets[name]
        for consumer in dataset.consumers:
            row, holding = published.get((name, consumer)), held.get((name, consumer))
            reads = _publication(dataset, row, bool(holding), now) if row else None
            own = {"consumer": consumer, "held_snapshot": holding, "objective": targets.get((name, consumer))}
            found[name].append(own | {"published": reads})
    return found


def _publication(dataset: Dataset, row: GateDecision, holding: bool, now: datetime) -> Json:
    age = publications.age_of(dataset, row, now)
    stale = age > publications.max_age(dataset, row.consumer, holding)
    return {"snapshot": row.snapshot, "quality": row.quality, "age_seconds": age.total_seconds(), "stale": stale}
