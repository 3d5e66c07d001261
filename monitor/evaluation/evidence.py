"""Keeps with each result what it was judged from, so that it can be judged again later."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from baselines.terms import Move, Reason
from monitor.checks.base import Check
from monitor.evaluation.model import Outcome
from monitor.readings import Reading
from monitor.rules.base import Band, Judgement
from monitor.store.connection import Record


def pack(outcome: Outcome) -> dict[str, Any] | None:
    evidence, packed = outcome.evidence, dict[str, Any]()
    if outcome.reading.gap:
        packed["gap"] = True
    elif isinstance(evidence, Band):
        packed["band"] = evidence._asdict() | {"reason": evidence.reason.code}
    elif isinstance(evidence, dict):
        packed["columns"] = evidence
    elif evidence:
        packed["move"] = evidence._asdict()
    if outcome.judgement.at_most_warn and outcome.judgement.state == "unknown":
        packed["young_slice"] = True
    return packed or None


def judge_again(check: Check, result: Record, evidence: Any = None) -> Judgement:
    """Judge a stored result's measurement by any rule. `evidence` replaces what history said at the time."""
    reading, stored = _unpack(result)
    judgement = check.conclude(reading, evidence or stored)
    return replace(judgement, at_most_warn=True) if "young_slice" in (result.evidence or {}) else judgement


def _unpack(result: Record) -> tuple[Reading, Any]:
    packed = result.evidence or {}
    value = None if result.value_exact is None else Decimal(result.value_exact)
    gap = (result.reason_code, result.message) if "gap" in packed else None
    reading = Reading(value, result.numerator, result.denominator, result.details or {}, gap)
    if band := packed.get("band"):
        return reading, Band(**band | {"reason": Reason[band["reason"].upper()]})
    if move := packed.get("move"):
        return reading, Move(**{key.replace("told", "welcomed"): value for key, value in move.items()})
    return reading, packed.get("columns")
