"""Explains a gate's decision by replaying it."""

from dataclasses import asdict

from ebbline.common.errors import NotFound
from ebbline.common.projections import Json, select_fields
from ebbline.config.sections import Consumer
from ebbline.evaluation.evidence import judge_again
from ebbline.evaluation.gates import policy, quarantine
from ebbline.evaluation.results import result_of
from ebbline.evaluation.versions import check_of
from ebbline.store import tables as t
from ebbline.store.record_table import Db
from ebbline.store.records import GateDecision


def find_decision(db: Db, number: int) -> GateDecision:
    if not 0 < number < 2**63 or not (row := t.decisions.last(db, id=number)):
        raise NotFound(f"no gate decision gate-{number}")
    return row


def explain_decision(db: Db, number: int) -> Json:
    """Judge the stored measurements again, under the rule versions and the consumer's policy of that time."""
    row = find_decision(db, number)
    stored = t.results.find(db, id=row.result_ids)
    inherited = t.results.find(db, id=row.inherited_ids or [])
    versions = t.rule_versions.find(db, id={result.rule_version_id for result in stored})
    checks = {version.id: check_of(version.definition) for version in versions}
    weighed = [policy.weigh_inherited(result, row.consumer, row.holds_on) for result in inherited]
    for result in stored:
        check = checks[result.rule_version_id]
        weighed.append(policy.weigh(check, row.consumer, judge_again(check, result), row.holds_on))
    consumer = Consumer.model_validate(row.policy)
    within_limits = row.quarantine is not None and not quarantine.exceeded_limit(row.quarantine, consumer.quarantine)
    return decision_summary(row) | {
        "policy": row.policy,
        "replayed_decision": policy.rule(consumer.on_failure, weighed, within_limits).decision,
        "rules": {version.check: {"version": version.version, **version.definition} for version in versions},
        "results": [asdict(result_of(result)) for result in (*stored, *inherited)],
    }


def decision_summary(row: GateDecision) -> Json:
    decided = select_fields(row, "dataset consumer snapshot period decision response quality location fingerprint")
    return (
        {"id": f"gate-{row.id}"} | decided | select_fields(row, "author reason decided_at notes diagnosis quarantine")
    )
