"""What is kept from a dataset's consumers, and why."""

from dataclasses import dataclass

from ebbline.config.model import Dataset
from ebbline.evaluation.gates.quarantine import describe
from ebbline.store import tables as t
from ebbline.store.gates import last_offers
from ebbline.store.records import GateDecision, SetAside, StoredResult
from ebbline.store.table import Db
from ebbline_router.terms import gravity


@dataclass(frozen=True)
class Hold:
    decision: GateDecision
    reasons: list[StoredResult]


@dataclass(frozen=True)
class Quarantined:
    entry: SetAside
    decision: GateDecision
    figures: str
    checks: list[str]


def not_passing(db: Db, decision: GateDecision) -> list[StoredResult]:
    """The gravest first."""
    found = t.results.find(db, id=decision.all_result_ids, state=("fail", "unknown"))
    return sorted(found, key=lambda result: gravity(result.state, result.severity), reverse=True)


def holds(db: Db, name: str, dataset: Dataset) -> list[Hold]:
    held = (each for each in last_offers(db, [name]) if each.decision == "hold" and each.consumer in dataset.consumers)
    return [Hold(each, not_passing(db, each)) for each in held]


def quarantined(db: Db, name: str) -> list[Quarantined]:
    entries = t.quarantines.find(db, dataset=name, status="open")
    decisions = {each.id: each for each in t.decisions.find(db, id=[entry.decision_id for entry in entries])}
    judged = [number for each in decisions.values() for number in each.result_ids]
    failed = {
        result.id: result.check
        for result in t.results.find(db, id=judged, state="fail")
        if result.severity in ("critical", *{each.holds_on for each in decisions.values()})
    }
    found = []
    for entry in entries:
        decision = decisions[entry.decision_id]
        checks = dict.fromkeys(failed[number] for number in decision.result_ids if number in failed)
        found.append(Quarantined(entry, decision, describe(decision.quarantine or {}), list(checks)))
    return found
