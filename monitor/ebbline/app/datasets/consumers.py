"""What the consumers of some datasets read now, and what is kept from them."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from ebbline.checks.types.upkeep import PUBLISHED_TO
from ebbline.common.projections import grouped
from ebbline.config.model import Config
from ebbline.evaluation.gates import publications, upkeep
from ebbline.evaluation.gates.publications import PublishedState
from ebbline.evaluation.gates.quarantine import describe
from ebbline.evaluation.model import Outcome
from ebbline.store import tables as t
from ebbline.store.gates import offers_and_publications
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision, QuarantinedRows, StoredResult
from ebbline_router.terms import gravity


class ConsumerState(NamedTuple):
    name: str
    published: PublishedState | None
    hold: GateDecision | None  # its last offer, if that was held


class OpenQuarantine(NamedTuple):
    entry: QuarantinedRows
    decision: GateDecision
    figures: str
    checks: list[str]  # those that the rows failed


class Consumers:
    def __init__(self, db: Db, config: Config, names: Collection[str], now: datetime) -> None:
        self.db, self.config, self.now = db, config, now
        self.offers, self.published = offers_and_publications(db, names)
        self.quarantines = grouped(
            t.quarantines.find(db, dataset=names) if self.offers else (), lambda row: row.dataset
        )

    def of(self, name: str) -> list[ConsumerState]:
        dataset, states = self.config.datasets[name], []
        for consumer in dataset.consumers:
            offer, published = self.offers.get((name, consumer)), self.published.get((name, consumer))
            reads = publications.state_of(dataset, published, offer, self.now) if published else None
            states.append(ConsumerState(consumer, reads, offer if offer and offer.decision == "hold" else None))
        return states

    def holds(self, name: str) -> list[GateDecision]:
        offers = (self.offers.get((name, consumer)) for consumer in self.config.datasets[name].consumers)
        return [offer for offer in offers if offer and offer.decision == "hold"]

    def upkeep_after_act(self, name: str, check: str, consumer: str) -> Outcome | None:
        """Judge a check of Ebbline's own records again, if a person has changed those. No run follows such an act."""
        published, offer = self.published.get((name, consumer)), self.offers.get((name, consumer))
        if check.startswith(PUBLISHED_TO):
            is_by_hand = published and published.response in ("rollback", "override")
            return (
                upkeep.judge_age(self.config.datasets[name], published, offer, self.now)
                if published and is_by_hand
                else None
            )
        entries = [entry for entry in self.quarantines.get(name, ()) if entry.consumer == consumer]
        return upkeep.judge_deadlines(entries, self.now) if any(entry.closed_at for entry in entries) else None

    def open_quarantines(self, name: str) -> list[OpenQuarantine]:
        if not (entries := [entry for entry in self.quarantines.get(name, ()) if entry.status == "open"]):
            return []
        decisions = {row.id: row for row in t.decisions.find(self.db, id=[entry.decision_id for entry in entries])}
        result_ids = [number for decision in decisions.values() for number in decision.result_ids]
        holding = {"critical", *(decision.holds_on for decision in decisions.values())}
        failures = t.results.find(self.db, id=result_ids, state="fail")
        failed = {row.id: row.check for row in failures if row.severity in holding}
        quarantines = []
        for entry in entries:
            decision = decisions[entry.decision_id]
            checks = dict.fromkeys(failed[number] for number in decision.result_ids if number in failed)
            quarantines.append(OpenQuarantine(entry, decision, describe(decision.quarantine or {}), list(checks)))
        return quarantines


def not_passing(db: Db, decision: GateDecision) -> list[StoredResult]:
    """Return the results behind a decision that did not pass, the gravest first."""
    results = t.results.find(db, id=decision.all_result_ids, state=("fail", "unknown"))
    return sorted(results, key=lambda result: gravity(result.state, result.severity), reverse=True)
