"""The `deploy` check: a change of a table's SQL leaves its rows as they were, or a person has accepted it."""

from collections.abc import Mapping
from typing import Literal

from ebbline.checks.base import Check
from ebbline.checks.metrics.base import Metric, Scope
from ebbline.checks.metrics.deploys.effects import with_effect
from ebbline.checks.metrics.deploys.versions import SqlComparer
from ebbline.checks.rules.base import Evidence, Judgement
from ebbline.common import words
from ebbline.common.errors import ReasonCode, SourceDown, Unmeasurable
from ebbline.common.observations import Observation, ScalarObservation
from ebbline.common.readings import Reading, ReadingKey, Readings
from ebbline.sources.statements.versions import Statement, is_same
from ebbline_router.changes import Change, outstanding


class Deploy(Check):
    """A change of the table's SQL leaves its rows and columns as they were. Ebbline adds this at the first change."""

    type: Literal["deploy"]

    may_lack_value = True
    names_its_fault = True
    refused_keys = dict.fromkeys(("by", "where"), "SQL builds the whole table, so `deploy` takes no `where` or `by`")

    def build_metric(self) -> Metric:
        return DeployMetric(self)

    def can_learn(self, code: ReasonCode, sliced: bool) -> bool:
        return code == "sql_changed"

    def judge(self, reading: Reading, evidence: Evidence) -> Judgement:
        message = reading.detail("summary", str)
        if changes := reading.detail("outstanding", list[int]):
            earlier = f" Not accepted yet: {words.count(len(changes) - 1, 'earlier change')}." if changes[1:] else ""
            return Judgement("fail", "sql_changed", message + earlier)
        if reading.details.get("is_in_doubt"):
            return Judgement("unknown", "not_measured", message)
        return Judgement("pass", "within_limits", message)


class DeployMetric(Metric):
    kind = "deploy"
    extent = "current_state"
    reads_table_alone = False

    def measure(self, scope: Scope) -> Readings:
        state = scope.state
        for place, change in enumerate(state.changes):
            if change.effect == "pending":
                earlier = outstanding(state.changes[:place])
                measured = _measured(scope, change, earlier, state.statements)
                is_accepted = measured.effect in ("changed", "unmeasured") and measured.is_as_reviewed and not earlier
                state.changes[place] = measured._replace(accepted=is_accepted)
        return {(scope.span.last, ""): Reading(details=_details(scope))}

    def investigate(self, scope: Scope, key: ReadingKey) -> dict[str, object]:
        return {"deployed": [change.id for change in outstanding(scope.state.changes)]}

    def observe(self, reading: Reading) -> Observation:
        return ScalarObservation.fingerprint(words.digest(reading.details["outstanding"]))


def _measured(
    scope: Scope, change: Change, earlier: list[Change], statements: Mapping[int | None, Statement]
) -> Change:
    """Measure a change. After others that nobody has accepted, first ask whether it takes those back."""
    table = scope.session.table(scope.table.name)  # A gate's candidate has no SQL.
    comparer, new = SqlComparer(table, scope.now, scope.redacted), statements[change.after_id]

    def since(old: Statement) -> Change:
        try:
            return with_effect(change, comparer.compare(old, new), table.dataset.period.noun)
        except SourceDown:
            raise
        except Unmeasurable as error:
            return change.unmeasured(str(error))

    if earlier:
        accepted = statements[earlier[0].before_id]
        if is_same(accepted, new) or since(accepted).effect == "none":
            return change._replace(effect="undoes", summary=f"It undoes the change of {words.moment(earlier[0].at)}.")
    return since(statements[change.before_id])


def _details(scope: Scope) -> dict[str, object]:
    changes = scope.state.changes
    if left := outstanding(changes):
        return {"outstanding": [change.id for change in left], "summary": left[-1].summary}
    if not changes:
        return {"outstanding": [], "summary": "Its SQL has not been seen to change."}
    last = changes[-1]
    summary = (
        f"Its SQL last changed at {words.moment(last.at)}. {'That was accepted.' if last.accepted else last.summary}"
    )
    # From the next period on, the other checks have seen what it built.
    is_unseen = scope.table.dataset.newest_period(last.seen_at) >= scope.span.last
    return {"outstanding": [], "summary": summary, "is_in_doubt": last.effect == "unmeasured" and is_unseen}
