"""Spares the work on a table that has not changed: its results stand, or are judged again from what was stored."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ebbline.evaluation.evidence import reading_of
from ebbline.evaluation.model import CachedResults, Evaluation, Measured
from ebbline.store import tables as t
from ebbline.store.records import DatasetState
from ebbline.store.table import Db
from ebbline_router.incidents import Incident, Notice


@dataclass
class LastLook:
    """What the last evaluation left, as far as it holds under the rules in force."""

    state: DatasetState | None = None
    same_period: bool = False
    results: dict[str, CachedResults] = field(default_factory=dict)


def last_look(db: Db, evaluation: Evaluation, incidents: Collection[Incident]) -> LastLook:
    dataset, state = evaluation.dataset, t.dataset_states.last(db, dataset=evaluation.name)
    if not state or not state.standing or state.rules != dataset.rules_digest or state.evaluated_at > evaluation.now:
        return LastLook()
    # These incidents wait for another look, whatever it shows.
    waiting = {i.check for i in incidents if not i.resolved_at and (i.notice == Notice.FOLDED or i.gated or i.passes)}
    results = {name: CachedResults(*entry) for name, entry in state.standing.items() if name not in waiting}
    return LastLook(state, state.period_start == dataset.starts(evaluation.newest), results)


def let_stand(evaluation: Evaluation, last: LastLook, checks: Collection[Measured]) -> None:
    """Take these checks out of the evaluation, where they have results for its period."""
    if last.same_period:
        kept = (m.name for m in checks if m.name in last.results and not m.check.metric.follows_clock)
        evaluation.standing |= {name: last.results[name] for name in kept}
        if evaluation.standing and last.state and last.state.rows is not None:
            evaluation.row_counts.setdefault(evaluation.newest, last.state.rows)
        evaluation.checks = [m for m in evaluation.checks if m.name not in evaluation.standing]


def recall(db: Db, evaluation: Evaluation, last: LastLook) -> None:
    """For a table that is proven unchanged. Give the checks the readings that a scan would, where that is known."""
    assert last.state
    own = [m for m in evaluation.checks if m.name in last.results and m.check.metric.reads_table_alone]
    if last.state.rows is not None and not evaluation.dataset.timed:
        evaluation.row_counts = {evaluation.newest: last.state.rows}
    before = evaluation.dataset.period_at(last.state.period_start)
    for measured in own:
        metric, (state, ids) = measured.check.metric, last.results[measured.name]
        if metric.follows_clock or (not evaluation.dataset.timed and state != "fail"):
            stored = {result.slice: reading_of(result) for result in t.results.find(db, id=ids)}
            shapes = {name: measured.history.profiles.get((name, before)) for name in stored}
            aged = {
                (evaluation.newest, name): metric.aged(
                    replace(read, profile=shapes[name]), evaluation.dataset, evaluation.now
                )
                for name, read in stored.items()
            }
            if aged and all(aged.values()):
                measured.readings, measured.is_recalled = {key: read for key, read in aged.items() if read}, True


def measure_the_same(evaluation: Evaluation, known: dict[str, dict[str, str]]) -> list[Measured]:
    """The checks whose readings are those on record, provided that no reading differs."""
    label, newest = evaluation.dataset.period.label, evaluation.digests.get(evaluation.newest, {})
    if any(not digests.items() <= known.get(label(p), {}).items() for p, digests in evaluation.digests.items()):
        return []
    return [m for m in evaluation.checks if m.digest in newest and not m.error and not m.history.changed]
