"""Says what kind of damage a check found and how large it is, so that routing can tell a cause from a coincidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, cast

from ebbline.checks.base import Check
from ebbline.checks.metrics.past.findings import Rewrite, Stall
from ebbline.common.errors import ReasonCode
from ebbline.common.readings import Reading
from ebbline.common.words import name_key
from ebbline.evaluation.model import Evaluation, JudgedPeriod, MeasuredCheck, Outcome
from ebbline.store.observations import values_by_slice
from ebbline.store.record_table import Db
from ebbline_baselines.watch.terms import FLAWS, Shift, TableDetection
from ebbline_router.changes import outstanding
from ebbline_router.damage import Damage, DamageKind

if TYPE_CHECKING:
    from ebbline.checks.types.reconciliation import Reconciliation

NOTHING_NEW: set[ReasonCode] = {
    "build_failed",
    "missing_file",
    "missing_table",
    "push_missing",
    "skipped",
    "slice_vanished",
    "stale",
}
KINDS: dict[ReasonCode, DamageKind] = {
    "late": "late",
    "publication_stale": "late",  # what is downstream may not read through the gate at all
    "wrong_type": "flaw",
    "non_finite": "flaw",
    "entities_collapsed": "repeats",
}
NOT_IN_COLUMNS = ("absent", "withheld", "unmeasured", "schema")
ABSENT = Damage(kind="absent", size=1.0)
WITHHELD = Damage(kind="withheld")
EARLIER_WEEKS = 4
LARGEST_SIZE = 1e100  # JSON has no infinity.


def damage_of(db: Db, evaluation: Evaluation, judged: JudgedPeriod, is_held: bool) -> list[Damage]:
    """Return the damage to the table that a check's results show. `is_held` says that a gate has kept it back."""
    slices = {result.slice: outcome for result, outcome in zip(judged.results, judged.outcomes, strict=True)}
    if not (faulty := [name for name, outcome in slices.items() if _shows_damage(outcome)]):
        return []
    usual = _usual_values(db, evaluation, judged, faulty)
    by_slice = {name: list(_of_outcome(evaluation, judged, slices[name], usual.get(name))) for name in faulty}
    damage = by_slice[""] if "" in by_slice else _across_slices(by_slice, _weights(slices, usual))
    damage = [_with_columns(part, evaluation, judged.measured.check) for part in damage]
    return [*damage, WITHHELD] if is_held else damage


def _with_columns(damage: Damage, evaluation: Evaluation, check: Check) -> Damage:
    """Add the columns that a check reads, in any of which its damage may lie, and the table that it compares with."""
    if damage["kind"] in NOT_IN_COLUMNS or check.metric.kind in ("profile", "past", "deploy"):
        return damage
    more, is_count = Damage(kind=damage["kind"]), damage["kind"] in ("fewer", "more")
    if not is_count and (columns := check.metric.columns_read(evaluation.dialect)):
        more["columns"] = columns
    if against := check.metric.other_dataset:
        more["against"] = against
        more["against_columns"] = [] if is_count else check.metric.other_columns(evaluation.dialect)
    return damage | more


def _shows_damage(outcome: Outcome) -> bool:
    # Unlike at a gate, `no_rows` counts: an empty table explains what is missing downstream.
    return outcome.judgement.state != "pass" and outcome.judgement.code not in ("learning", "new_slice")


def _usual_values(db: Db, evaluation: Evaluation, judged: JudgedPeriod, names: Sequence[str]) -> dict[str, float]:
    """Return each slice's mean on the same weekdays before, since a fixed limit says nothing of a change's size."""
    check = judged.measured.check
    if check.learns or not check.reads_value_alone:
        return {}
    week = evaluation.dataset.period.per_week
    first = judged.period - EARLIER_WEEKS * week
    limits = judged.results[0].lower, judged.results[0].upper
    usual = {}
    for name, values in values_by_slice(db, judged.measured.history.metric_id, names, first, judged.period - 1).items():
        if passed := {period: value for period, value in values.items() if _is_within(value, *limits)}:
            alike = [value for period, value in passed.items() if (judged.period - period) % week == 0]
            usual[name] = fmean(alike or passed.values())
    return usual


def _is_within(value: float, lower: float | None, upper: float | None) -> bool:
    return (lower is None or value >= lower) and (upper is None or value <= upper)


def _of_outcome(
    evaluation: Evaluation, judged: JudgedPeriod, outcome: Outcome, usual: float | None
) -> Iterator[Damage]:
    measured = judged.measured
    reading, code = outcome.reading, outcome.judgement.code
    is_empty = code == "no_rows" and not (measured.check.where and evaluation.row_counts.get(judged.period))
    if code in NOTHING_NEW or is_empty:
        yield ABSENT
    elif code == "sql_changed":
        yield from (part for change in outstanding(measured.changes) for part in change.damage or ())
    elif code == "schema_changed":
        yield Damage(kind="schema", columns=list(map(name_key, cast(list[str], outcome.judgement.details["changed"]))))
    elif code == "stopped_filling":
        yield _of_stalls(reading)
    elif code == "restated":
        yield from _of_rewrite(evaluation, reading)
    elif code in KINDS:
        yield Damage(kind=KINDS[code])
    elif isinstance(outcome.evidence, TableDetection):
        yield from (_of_shift(shift, reading.denominator or 0) for shift in outcome.evidence.shifts if shift.leads)
    elif outcome.judgement.state == "unknown" and reading.value is None:
        yield Damage(kind="unmeasured")
    elif code == "test_failed":  # A dbt test is known only by its name.
        yield Damage(kind="repeats" if "unique" in measured.name.split("_") else "flaw", rows=int(reading.value or 0))
    else:
        yield _of_number(measured, outcome, usual)
    if "stopped_build" in reading.details:
        yield WITHHELD


def _of_rewrite(evaluation: Evaluation, reading: Reading) -> Iterator[Damage]:
    damage = Damage(kind="restated")
    if rows := reading.count("gained") + reading.count("lost"):
        damage["rows"] = rows
    if "between" in reading.details:
        first, last = reading.detail("between", list[int])
        damage["between"] = [evaluation.dataset.starts(period).timestamp() for period in (first, last + 1)]
    rewrites = reading.detail("rewrites", list[Rewrite])
    if named := [name_key(rewrite["column"]) for rewrite in rewrites if rewrite["column"]]:
        damage["columns"] = named
    if spans := [span for rewrite in rewrites if rewrite["figure"] for span in rewrite["spans"]]:
        damage["moved"] = max(_change(span["after"], span["before"])["size"] for span in spans)
    yield damage
    if "stalls" in reading.details:
        yield _of_stalls(reading)


def _of_stalls(reading: Reading) -> Damage:
    stalls = reading.detail("stalls", list[Stall])
    if any(stall["what"] in ("rows", "loads") for stall in stalls):
        return Damage(kind="late")
    return Damage(kind="late", columns=[name_key(stall["column"] or "") for stall in stalls])


def _of_shift(shift: Shift, rows: int) -> Damage:
    what, column = shift.signal.what, shift.signal.column
    damage = Damage(kind="mix", size=shift.effect, rows=round(shift.effect * rows))
    if shift.factor:
        damage = Damage(kind="higher" if shift.factor > 1 else "lower", size=abs(shift.factor - 1) * shift.effect)
    elif what in ("repeats", "repeated", "copy"):
        damage["kind"] = "repeats"
    elif what in FLAWS:
        damage["kind"] = "flaw"
    if column and shift.signal.segment:
        damage["columns"] = [name_key(column), name_key(shift.signal.segment[0])]
    return damage | {"column": name_key(column)} if column else damage


def _of_number(measured: MeasuredCheck, outcome: Outcome, usual: float | None) -> Damage:
    check = measured.check
    reading, judgement = outcome.reading, outcome.judgement
    value = float(reading.value or 0)
    stated = judgement.details.get("effect")
    effect = float(stated) if isinstance(stated, int | float) else 0.0
    if judgement.code in ("incomplete", "missing_slices"):
        return Damage(kind="fewer", size=1 - value)
    if check.metric.kind == "bad_rows" or check.family == "uniqueness":
        damage = Damage(kind="repeats" if check.family == "uniqueness" else "flaw", size=value)
        damage["rows"] = reading.numerator or 0
        columns = check.metric.columns
        return damage | {"column": name_key(columns[0])} if len(columns) == 1 else damage
    if judgement.code == "distribution_moved":
        if "mix" in reading.details or value == judgement.expected:
            return Damage(kind="mix", size=effect)
        return Damage(kind="higher" if value > (judgement.expected or 0) else "lower", size=effect)
    if check.type == "reconciliation":
        check = cast("Reconciliation", check)
        rows, wanted = reading.numerator or 0, reading.denominator or 0
        if rows != wanted and check.count:
            return _change(rows, wanted * float(check.ratio.value), of_rows=True)
        total, source_total = (float(str(reading.details.get(name, 0))) for name in ("sum", "source_sum"))
        return _change(total, source_total * float(check.ratio.value))
    limit = judgement.lower if judgement.lower is not None and value < judgement.lower else judgement.upper
    mark = next((mark for mark in (judgement.expected, usual, limit) if mark is not None), None)
    if mark is None or not check.reads_value_alone:
        return Damage(kind="flaw")
    return _change(value, mark, check.metric.kind == "row_count")


def _change(value: float, usual: float, of_rows: bool = False) -> Damage:
    size = min(abs(value - usual) / abs(usual), LARGEST_SIZE) if usual else LARGEST_SIZE
    if not of_rows:
        return Damage(kind="higher" if value > usual else "lower", size=size)
    return Damage(kind="more" if value > usual else "fewer", size=size) if value else ABSENT


def _weights(slices: dict[str, Outcome], usual: dict[str, float]) -> dict[str, float]:
    """Return each slice's share of the table: by its rows where all are known, and otherwise an equal one."""
    sizes = {}
    for name, outcome in slices.items():
        size = outcome.reading.denominator or outcome.judgement.expected or usual.get(name)
        sizes[name] = abs(size or float(outcome.reading.value or 0))
    if not all(sizes.values()) or any(outcome.judgement.code == "stale" for outcome in slices.values()):
        sizes = dict.fromkeys(sizes, 1.0)
    total = sum(sizes.values())
    return {name: size / total for name, size in sizes.items()}


def _across_slices(by_slice: dict[str, list[Damage]], weights: dict[str, float]) -> list[Damage]:
    """Add up the slices' damage for the table as a whole. A slice that is absent is a loss of its rows."""
    if len(by_slice) == len(weights) and all(ABSENT in of_slice for of_slice in by_slice.values()):
        return [ABSENT]
    by_kind: dict[DamageKind, dict[str, Damage]] = defaultdict(dict)
    for name, of_slice in by_slice.items():
        for damage in of_slice:
            by_kind["fewer" if damage["kind"] == "absent" else damage["kind"]][name] = damage
    totals = []
    for kind, parts in by_kind.items():
        total = Damage(kind=kind, slices=sorted(parts))
        if all("size" in part for part in parts.values()):
            total["size"] = sum(part["size"] * weights[name] for name, part in parts.items())
        if all("rows" in part for part in parts.values()):
            total["rows"] = sum(part["rows"] for part in parts.values())
        totals.append(total)
    return totals
