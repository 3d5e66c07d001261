"""Looks again at a table's relations, for those that can no longer be measured or that only youth breaks."""

from collections.abc import Sequence

from ebbline.config.discovered import LearnedRelation
from ebbline.config.discovery.relations.history import ProvenHistory, Trial
from ebbline.sources.scanner import Span

GONE = ("missing_column", "query_failed")


def reviewed(history: ProvenHistory, relations: Sequence[LearnedRelation]) -> list[LearnedRelation]:
    """Return the relations that stay. One whose column has gone makes room for its successor."""
    dataset, newest = history.table.dataset, history.span.last
    in_force = {relation.check: relation.definition for relation in relations if not relation.retired_from}
    span = history.span if history.span.whole else Span(newest - dataset.revisit, newest)
    trials, errors = history.judge(in_force, span)
    kept = (relation for relation in relations if errors.get(relation.check) not in GONE)
    return [_after_doubt(history, relation, trials.get(relation.check, {})) for relation in kept]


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
