"""Compares each model that a branch of a dbt project changes, and those downstream."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ebbline.common import words
from ebbline.common.errors import EbblineError
from ebbline.config.dbt.tables import tables_above
from ebbline.config.lineage.graph import match_dbt
from ebbline.evaluation.diff.manifests import Target, plan_models
from ebbline.evaluation.diff.operands import DiffSources, spec_of
from ebbline.evaluation.diff.report import DiffReport, TableDiff, blank_diff, columns_at_stake
from ebbline.evaluation.diff.request import DiffRequest, declared_key
from ebbline.evaluation.diff.tables import STEPS, diff_tables
from ebbline.evaluation.diff.watched import add_failing, follow, shown_size
from ebbline.sources.session import SourceSession
from ebbline.sources.table import Table
from ebbline.store.changes import record_review
from ebbline_router.changes import ReviewedEffect

SNAPSHOT_STAMPS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from")


class ProjectDiffer:
    def __init__(self, request: DiffRequest, sources: DiffSources, session: SourceSession) -> None:
        self.request, self.session = request, session
        self.base, self.head = (
            Target(Path(path), sources, request.now, request.source) for path in (request.base, request.head)
        )
        self.plan = plan_models(self.base, self.head)
        self.lineages = self.head.sql_lineage(session), self.base.sql_lineage(session)
        config = request.config
        matches = match_dbt(config.datasets, self.base.manifest, []) if config else {}
        self.datasets = {key: names[0] for key, names in matches.items() if names}
        self.opened: dict[str, tuple[Table, Table]] = {}  # by dataset
        self.advance = request.steps(STEPS * len(self.plan.keys))

    def _name(self, key: str) -> str:
        node = self.head.manifest.relations.get(key) or self.base.manifest.relations[key]
        return self.datasets.get(key) or node.name

    def report(self) -> DiffReport:
        diffs = {key: self._diff_or_say_why(key) for key in self.plan.keys}
        for key in self.plan.removed:
            diffs[key] = blank_diff(self._name(key), "removed", "The head no longer has this model.")
        for key, diff in diffs.items():
            diff["sql_changed"] = key in self.plan.changed or key in self.plan.removed
        if self.request.context:
            watched = {diff["dataset"]: diff for diff in diffs.values() if diff["dataset"] in self.opened}
            add_failing(self.request, self.opened, watched)
        # A model downstream can differ only if a changed one does, so it need not be built.
        is_same = not self.plan.unsure and all(
            d["status"] == "same" or (d["status"] == "not_built" and not d["sql_changed"]) for d in diffs.values()
        )
        notes = [] if diffs or self.plan.unsure else ["No model has changed."]
        if unsure := [self._name(key) for key in self.plan.unsure]:
            notes.append(
                f"A variable may have changed {words.listing(unsure, 10)}, which a side has not compiled. "
                "Run `dbt compile` on that side to find out."
            )
        notes += self._accept(diffs) if self.request.accepted_by else []
        return DiffReport(same=is_same, tables=list(diffs.values()), notes=notes)

    def _diff_or_say_why(self, key: str) -> TableDiff:
        try:
            return self._diff(key)
        except EbblineError as error:  # One table must not cost the report of the others.
            return blank_diff(self._name(key), "failed", f"It could not be compared. {error}")

    def _diff(self, key: str) -> TableDiff:
        request, name = self.request, self._name(key)
        if key not in self.base.manifest.tables:
            return blank_diff(name, "new", "The base does not have this model.")
        dataset = request.config.datasets[name] if request.config and key in self.datasets else None
        base, head = (
            target.open(self.session, key, partial(spec_of, like=dataset)) for target in (self.base, self.head)
        )
        if not (base and head):
            side, target = ("head", self.head) if base else ("base", self.base)
            return blank_diff(name, "not_built", f"It is not built in the {side}: there is no {target.relation(key)}.")
        if base.engine is head.engine and base.relation == head.relation:
            why = f"Both manifests name {self.head.relation(key)}. Build the head in a target of its own."
            return blank_diff(name, "not_built", why)

        # Options that are given for all tables apply to those that have the columns.
        fits = all(table.find(column) for table in (base, head) for column in request.key)
        own_key = request.key if request.key and fits else declared_key(dataset, base, head)
        ignored = [*request.ignore, *self._stamps(key, head)]
        narrowing = request.narrowing.for_tables(base, head, [*ignored, *request.redacted])
        of_table = replace(request, key=own_key, narrowing=narrowing, ignore=ignored)
        diff = diff_tables(name, base, head, of_table, self.advance)
        if narrowing[:2] != request.narrowing[:2]:
            diff["notes"].append("It lacks a column that the condition or the period needs, so that was left out.")
        if diff["status"] == "different":
            self._add_reach(key, diff)
        if dataset:
            self.opened[name] = base, head
        return diff

    def _stamps(self, key: str, table: Table) -> Iterator[str]:
        """Yield the columns that each build fills anew, in the same way on both sides."""
        if self.head.manifest.relations[key].build_settings.get("strategy") == "check":
            yield from SNAPSHOT_STAMPS
        for column in table.columns:
            ours, theirs = (lineage.stamp(key, column.name) for lineage in self.lineages)
            if ours and ours == theirs:
                yield column.name

    def _add_reach(self, key: str, diff: TableDiff) -> None:
        reached, manifest = set(follow(self.lineages[0].columns, key, diff, self._name)), self.head.manifest
        diff["exposures"] = sorted(
            name for each, name in manifest.exposures.items() if reached & set(tables_above(manifest, each))
        )

    def _accept(self, diffs: dict[str, TableDiff]) -> list[str]:
        """Record what was shown of each changed model that could be compared."""
        context, accepted, left = self.request.context, [], []
        assert context
        checks = [f"{diff['dataset']}.{each['check']}" for diff in diffs.values() for each in diff["fails"] or ()]
        for key in (key for key in self.plan.keys if key in self.plan.changed and key in self.datasets):
            diff, statement, name = diffs[key], self.head.statement(key), self.datasets[key]
            if not (statement and diff["rows"]):
                left.append(name)
                continue
            size = shown_size(self.request, name, self.opened[name], diff["ignored"])
            author = str(self.request.accepted_by)
            effect = ReviewedEffect(columns=columns_at_stake(diff), size=size, checks=checks, author=author)
            with context.store.write() as db:
                record_review(db, context.config, name, statement, effect, context.clock())
            accepted.append(name)
        notes = []
        if accepted:
            names = words.listing(accepted, 20)
            notes.append(f"Accepted: {names}. That deploy will raise no warning for what is shown here.")
        if left:
            notes.append(f"Not accepted, since nothing was compared: {words.listing(left, 20)}.")
        return notes or ["Nothing was accepted, since no watched model has changed."]
