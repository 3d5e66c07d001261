"""Looks again at a table's relations, for those that can no longer be measured or that only youth breaks."""

from collections.abc import Sequence

from ebbline.config.discovered import Keys, LearnedRelation
from ebbline.config.discovery.relations.history import ProvenHistory, Trial
from ebbline.sources.scanner import Span

GONE = ("missing_column", "query_failed")


def reviewed(history: ProvenHistory, relations: Sequence[LearnedRelation]) -> list[LearnedRelation]:
    """Return the relations that stay. One whose column has gone makes room for its successor."""
    dataset, newest = history.table.dataset, history.span.last
    in_force = {relation.check: relation.definition for relation in relations if not relation.retired_from}
    span = history.span if history.span.whole else Span(newest - dataset.revisit, newest)
    trials, errors = history.judge(in_force, span)
    gone = _unreadable(history, {name: in_force[name] for name in errors}, span)
    kept = (relation for relation in relations if relation.check not in gone)
    return [_after_doubt(history, relation, trials.get(relation.check, {})) for relation in kept]


def _unreadable(history: ProvenHistory, checks: dict[str, Keys], span: Span) -> set[str]:
    """Return the checks that fail without reading a row. An error that bad rows cause is no reason to drop one."""
    history.session.rehearse()
    _, errors = history.judge(checks, span)
    history.session.rehearse(False)
    return {name for name, code in errors.items() if code in GONE}


def _after_doubt(history: ProvenHistory, relation: LearnedRelation, trial: Trial) -> LearnedRelation:
    """Retire a relation that was found broken, if that period has mended and the newest is broken in its turn."""
    if not relation.doubted_in:
        return relation
    doubted = trial.get(history.table.dataset.period_at(relation.doubted_in))
    if doubted and doubted.state != "pass":
        return relation
    newest = trial.get(history.span.last)
    is_youth = doubted and newest and newest.state == "fail"
    return relation._replace(doubted_in=None, retired_from=relation.doubted_in if is_youth else None)
