"""Takes a change of mix for a change in the world, when a table that shares no rows with this one shows it too."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from ebbline.common.readings import ReadingKey
from ebbline.common.words import name_key
from ebbline.config.model import Config
from ebbline.evaluation.evidence import unpack
from ebbline.evaluation.judging import judge
from ebbline.evaluation.model import Evaluation, MeasuredCheck
from ebbline.store.context import Context
from ebbline.store.lineage import current_graph
from ebbline.store.record_table import Db
from ebbline.store.results import failing_in_periods
from ebbline_baselines.watch.terms import Shift, TableDetection
from ebbline_router.lineage import Lineage, reachable


class MixChange(NamedTuple):
    """What `watch` found in one table's period, in which nothing is a fault in itself."""

    dataset: str
    label: str  # of the period
    start: datetime
    detection: TableDetection


def excuse_coincidences(context: Context, evaluations: Collection[Evaluation]) -> None:
    """Judge again each change of mix that an independent table shows, among these or in the store."""
    found = [(each, *entry) for each in evaluations for entry in _changes_in(each)]
    changes = [change for *_, change in found]
    if all(change.detection.is_tolerated for change in changes):
        return
    with context.store.read() as db:
        changes += _stored(db, context.config, {change.start for change in changes}, evaluations)
        relatives = _relatives(context.config, current_graph(db, context.config).lineage)

    def family(name: str) -> set[str]:
        return {name, *reachable(name, relatives.__getitem__)}

    def are_independent(one: str, other: str) -> bool:
        # Two tables may refer to one dimension and be independent, but an order's lines follow their order.
        is_linked = _refers(context.config, one, other) or _refers(context.config, other, one)
        return not is_linked and family(one).isdisjoint(family(other))

    for evaluation, measured, key, change in found:
        witnesses = (other.dataset for other in changes if _shows_too(other, change))
        if independent := [name for name in witnesses if are_independent(name, change.dataset)]:
            measured.evidence[key] = change.detection._replace(also_in=min(independent))
            judge(evaluation, measured)


def _changes_in(evaluation: Evaluation) -> Iterator[tuple[MeasuredCheck, ReadingKey, MixChange]]:
    dataset = evaluation.dataset
    for measured in evaluation.learned_checks:
        for key in measured.failing():
            if isinstance(detection := measured.evidence.get(key), TableDetection) and detection.only_mix:
                label, start = dataset.period.label(key[0]), dataset.starts(key[0])
                yield measured, key, MixChange(evaluation.name, label, start, detection)


def _stored(db: Db, config: Config, starts: set[datetime], evaluations: Collection[Evaluation]) -> Iterator[MixChange]:
    """Yield the changes of mix that are on record for these periods, unless they have just been judged anew."""
    judged_anew = {
        (evaluation.name, evaluation.dataset.starts(period))
        for evaluation in evaluations
        for measured in evaluation.learned_checks
        for period in measured.periods
    }
    for result in failing_in_periods(db, config.datasets.keys(), starts):
        detection = unpack(result.evidence or {})
        is_current = (result.dataset, result.period_start) not in judged_anew
        if is_current and isinstance(detection, TableDetection) and detection.only_mix:
            yield MixChange(result.dataset, result.period, result.period_start, detection)


def _relatives(config: Config, lineage: Lineage) -> dict[str, set[str]]:
    """Return the tables from which each may have its rows: its parents, and those whose totals it must match."""
    relatives: dict[str, set[str]] = defaultdict(set)
    for name, dataset in config.datasets.items():
        relatives[name].update(lineage.parents.get(name, ()))
        relatives[name].add(repr((dataset.source, dataset.table or dataset.file or name)))  # Two may name one table.
        for check in dataset.checks.values():
            if (other := check.metric.other_dataset) and check.type != "references":
                relatives[name].add(other)
                relatives[other].add(name)
    return relatives


def _refers(config: Config, name: str, other: str) -> bool:
    return any(check.metric.other_dataset == other for check in config.datasets[name].checks.values())


def _shows_too(other: MixChange, change: MixChange) -> bool:
    """Return whether another table shows each of this one's main shifts, and is no copy of it."""
    main, seen = _main_shifts(change.detection.shifts), other.detection.shifts
    is_copy = not {_figures(shift) for shift in main}.isdisjoint(map(_figures, seen))
    is_alike = all(any(_is_alike(shift, theirs) for theirs in seen) for shift in main)
    return (other.label, other.start) == (change.label, change.start) and is_alike and not is_copy


def _main_shifts(shifts: Sequence[Shift]) -> list[Shift]:
    """Return the leading shifts, and the values that most of their rows have come from or gone to."""
    leads = {shift.signal.column: shift.effect for shift in shifts if shift.leads}
    return [
        shift
        for shift in shifts
        if shift.leads or (shift.signal.what == "value" and shift.effect > leads.get(shift.signal.column, 1) / 2)
    ]


def _figures(shift: Shift) -> tuple[object, ...]:
    return shift.signal.of, shift.signal.hours, shift.value, shift.expected


def _is_alike(shift: Shift, other: Shift) -> bool:
    """Return whether the same value of a column, or some of the same hours, have moved in the same direction."""
    own, theirs = shift.signal, other.signal
    if own.what != theirs.what or (shift.value > shift.expected) != (other.value > other.expected):
        return False
    if own.hours and theirs.hours:
        first, last = zip(own.hours, theirs.hours, strict=True)
        return min(last) - max(first) + 1 >= (max(last) - min(first) + 1) / 2
    return own.what == "value" and (name_key(own.column or ""), own.of) == (name_key(theirs.column or ""), theirs.of)
