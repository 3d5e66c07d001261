"""Keeps with each result what it was judged from, so that it can be judged again later."""

from dataclasses import replace
from decimal import Decimal

from ebbline.checks.base import Check
from ebbline.checks.rules.base import BandDetection, Evidence, Judgement
from ebbline.common.readings import Reading
from ebbline.evaluation.model import Outcome
from ebbline.store.records import StoredEvidence, StoredResult
from ebbline_baselines.terms import DistributionDetection, Reason
from ebbline_baselines.watch.terms import Shift, Signal, TableDetection


def pack(outcome: Outcome) -> StoredEvidence | None:
    evidence, packed = outcome.evidence, StoredEvidence()
    if outcome.reading.gap:
        packed["gap"] = True
    elif isinstance(evidence, BandDetection):
        packed["band"] = evidence._asdict() | {"reason": evidence.reason.code}
    elif isinstance(evidence, DistributionDetection):
        packed["move"] = evidence._asdict()
    elif isinstance(evidence, TableDetection):
        packed["survey"] = evidence._replace(shifts=evidence.shifts if evidence.fired else [])
    elif evidence:
        packed["columns"] = evidence
    if outcome.judgement.at_most == "warn" and outcome.judgement.state == "unknown":
        packed["young_slice"] = True
    return packed or None


def reading_of(result: StoredResult) -> Reading:
    value = None if result.value_exact is None else Decimal(result.value_exact)
    gap = (result.reason_code, result.message) if "gap" in (result.evidence or {}) else None
    return Reading(value, result.numerator, result.denominator, result.details or {}, gap)


def judge_again(check: Check, result: StoredResult, evidence: Evidence = None) -> Judgement:
    """Judge a stored result's measurement by any rule. `evidence` replaces what history said at the time."""
    packed = result.evidence or {}
    judgement = check.conclude(reading_of(result), evidence or unpack(packed))
    return replace(judgement, at_most="warn") if "young_slice" in packed else judgement


def unpack(packed: StoredEvidence) -> Evidence:
    """Return the evidence that was stored with a result."""
    if band := packed.get("band"):
        return BandDetection(**band)._replace(reason=Reason[band["reason"].upper()])
    if move := packed.get("move"):
        fields = {"welcomed" if key == "told" else key: value for key, value in move.items()}  # as format 0001 has it
        return DistributionDetection(**fields)
    if survey := packed.get("survey"):
        history, stored_shifts, *rest = survey
        shifts = [Shift(_with_pairs(Signal(*signal)), *figures) for signal, *figures in stored_shifts]
        return TableDetection(history, shifts, *rest)
    return packed.get("columns")


def _with_pairs(signal: Signal) -> Signal:
    """Restore the tuples of which JSON has made lists."""
    segment, hours = signal.segment, signal.hours
    return signal._replace(segment=segment and (segment[0], segment[1]), hours=hours and (hours[0], hours[1]))
