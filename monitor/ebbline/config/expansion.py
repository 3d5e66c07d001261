"""Makes whole datasets of what the user wrote, its templates, and what was found."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from ebbline.common.errors import SourceDown, Unmeasurable
from ebbline.common.personal import REDACTED, is_personal_value, is_private
from ebbline.common.reasons import ReasonCode
from ebbline.common.settings.values import listed
from ebbline.common.words import digest, fold
from ebbline.config.discovered import DiscoveredState, FoundTable, Keys, spelling
from ebbline.config.selection import STANDARD
from ebbline.config.templates import Layer, Misfit, Stack, mapping_at, used_by
from ebbline_router.lineage import reachable

OWN_TO_ENTRY = ("source", "dbt", "tables", "exclude")
ORIGIN = ("source", "table", "query", "file", "delta", "iceberg", "pushed")
STEERING = ("time", "period", "timezone", "stored_timezone", "changed_at", "read")
# With nothing else to judge, it carries the reason why.
READABLE: Keys = {"checks": {"columns": {"type": "schema", "reason": "A table that cannot be read is not watched."}}}
NOT_YET = Unmeasurable("pending", "Its table has not been looked at yet.")
NEVER_BUILT = Unmeasurable("pending", "dbt has not built it yet.")


@dataclass
class DatasetDraft:
    """A dataset before it is validated."""

    stack: Stack
    is_written: bool
    found: FoundTable | None = None
    given: Keys = field(default_factory=dict)  # its keys without the standard template, where it uses that
    obstacle: Unmeasurable | None = None  # why it cannot be measured
    lacks_standard: Unmeasurable | None = None  # why its standard checks have not been chosen

    @property
    def basis(self) -> str:
        table = {"table": self.found.place} if self.found else {}
        return digest({key: self.given[key] for key in (*ORIGIN, *STEERING) if key in self.given} | table)


class Expansion:
    def __init__(self, written: Keys, findings: DiscoveredState) -> None:
        self.findings, self.drafts = findings, dict[str, DatasetDraft]()
        sections = (mapping_at((key,), written.get(key) or {}) for key in ("templates", "discover", "datasets"))
        self.templates, self.entries, datasets = sections
        owners = written.get("owners") or []
        self.owners = list(map(str, owners if isinstance(owners, dict) else listed(owners)))
        if STANDARD in self.templates:
            raise Misfit(("templates", STANDARD), "that template is built in; give yours another name, and use both")
        self._spelt = {(each.source, name): each for each in findings.tables for name in each.spellings}
        for name, keys in datasets.items():
            self._add_written(name, mapping_at(("datasets", name), keys))
        written_out = {draft.found[:2] for draft in self.drafts.values() if draft.found}
        for found in findings.tables:
            if found.name and found.found_by in self.entries and found[:2] not in written_out:
                self._add_found(found.name, found)
        self._add_unlisted()
        for report in findings.reported:
            if report.dataset in self.drafts:
                stack = self.drafts[report.dataset].stack
                own = stack.checks.pop(report.check, {})
                stack.add(Layer("dbt", {"checks": {report.check: report.definition | own}}))

    def entry(self, name: str | None) -> Layer:
        given = mapping_at(("discover", str(name)), self.entries[str(name)])
        keys = {"use": [STANDARD]} | {key: value for key, value in given.items() if key not in OWN_TO_ENTRY}
        return Layer(f"discover.{name}", keys, ("discover", str(name)))

    def stack(self, *layers: Layer, standard: Keys | None = None, declared: Layer | None = None) -> Stack:
        """What dbt declares of a table lies over the standard template, and under all that is written for Ebbline."""
        below = [each for layer in layers for each in (*used_by(layer, self.templates), layer)]
        stack = Stack(is_standard=None in below or declared is not None)
        for layer in (Layer(STANDARD, standard or {}) if None in below else None, declared, *below):
            if layer:
                stack.add(layer)
        return stack

    def _add_written(self, name: str, keys: Keys) -> None:
        own = Layer("written", keys, ("datasets", name))
        given = self.stack(own).keys
        found = self._spelt.get((str(given.get("source")), spelling(str(given.get("table")))))
        self.drafts[name] = self._draft(name, [own], None, found, True)

    def _add_found(self, name: str, found: FoundTable) -> None:
        if name in self.drafts:  # a dataset has since been written under its name; the next discovery renames it
            return
        origin: Keys = {"source": found.source, "table": found.table} if found.source else {"pushed": True}
        declared = dict(found.declared)
        meta, owners = declared.pop("meta", {}), [owner for owner in found.owners if owner in self.owners]
        layers = [self.entry(found.found_by), Layer("discovered", origin)]
        layers += [Layer("dbt", {"owner": owners[0]})] if owners else []
        try:
            layers += [Layer("dbt's meta.ebbline", mapping_at(("meta",), meta))]
            self.drafts[name] = draft = self._draft(name, layers, Layer("dbt", declared), found, False)
        except Misfit as misfit:
            self.drafts[name] = draft = DatasetDraft(self.stack(*layers[:2]), False, found)
            self.set_aside(name, f"meta.ebbline: {misfit.cause}")
        if found.exists is False:
            said = f"The table {found.table} is gone. If that is meant, give the verdict `new-normal`."
            draft.obstacle = Unmeasurable("missing_table", said)
        elif found.exists is None:
            draft.obstacle = NEVER_BUILT

    def _draft(
        self, name: str, layers: list[Layer], declared: Layer | None, found: FoundTable | None, is_written: bool
    ) -> DatasetDraft:
        draft = DatasetDraft(self.stack(*layers, declared=declared), is_written, found)
        if draft.stack.keys.get("pushed"):
            draft.stack.checks = {} if declared else draft.stack.checks
        elif any(None in used_by(layer, self.templates) for layer in layers):
            draft.given = {
                key: value for key, value in draft.stack.keys.items() if key in (*ORIGIN, *STEERING, "redact")
            }
            inference = self.findings.inferences.get(name)
            if not inference or inference.basis != draft.basis:
                draft.obstacle = NOT_YET
            elif inference.problem_code:
                source = str(draft.given.get("source"))
                draft.obstacle = obstacle_of(inference.problem_code, str(inference.problem), source)
            redacted = [fold(str(name)) for name in listed(draft.stack.keys.get("redact") or [])]
            standard = _without_personal(inference.keys, redacted) if inference and not draft.obstacle else READABLE
            draft.stack = self.stack(*layers, standard=standard, declared=declared)
            draft.lacks_standard = draft.obstacle
            if draft.obstacle and is_written:  # its own checks need not wait for the standard ones
                draft.obstacle = None if "time" in draft.given else draft.obstacle
        return draft

    def _add_unlisted(self) -> None:
        """An entry that finds nothing stands as a dataset of its own, so that it is unknown and not green."""
        for unlisted in self.findings.unlisted:
            if unlisted.entry in self.entries:
                name = unlisted.entry if unlisted.entry not in self.drafts else f"discover_{unlisted.entry}"
                entry, stack = self.entry(unlisted.entry), Stack()
                source = mapping_at((), self.entries[unlisted.entry]).get("source")
                origin: Keys = {"source": source, "table": name} if source else {"file": name}
                stack.add(Layer(entry.origin, origin | {"owner": self.keys_of(unlisted.entry).get("owner")} | READABLE))
                obstacle = obstacle_of(unlisted.code, unlisted.problem, str(source))
                self.drafts[name] = DatasetDraft(stack, False, obstacle=obstacle)

    def keys_of(self, entry: str | None) -> Keys:
        """What an entry gives to each of its datasets."""
        return self.stack(self.entry(entry)).keys

    def set_aside(self, name: str, cause: str) -> None:
        """A discovered dataset whose keys do not fit is unknown, and stops no other."""
        draft, stack = self.drafts[name], Stack()
        assert draft.found
        origin: Keys = {"source": draft.found.source, "table": draft.found.table}
        owner = draft.stack.keys.get("owner")
        owner = owner if isinstance(owner, str) and owner in self.owners else None
        keys = {"owner": owner or self.keys_of(draft.found.found_by).get("owner")} | READABLE
        stack.add(Layer("discovered", (origin if draft.found.source else {"file": name}) | keys))
        for report in self.findings.reported:
            if report.dataset == name:
                stack.add(Layer("dbt", {"checks": {report.check: report.definition}}))
        draft.stack, draft.obstacle = stack, Unmeasurable("invalid_config", f"Its settings cannot be used: {cause}.")

    def samples(self) -> Iterator[Stack]:
        """Each template and entry on a table of no name, so that a mistake in one is found before any table is."""
        own = [Layer("", mapping_at(("templates", n), keys), ("templates", n)) for n, keys in self.templates.items()]
        for layer in (*own, *map(self.entry, self.entries)):
            stack = self.stack(layer, declared=Layer("", {}))
            stack.keys = {key: value for key, value in stack.keys.items() if key not in ORIGIN} | {"file": "sample"}
            yield stack

    def parents(self) -> dict[str, set[str]]:
        """By dataset, those on the nearest watched tables that its view or model reads."""
        tables, watching = {each[:2]: each for each in self.findings.tables}, defaultdict(set)
        for name, draft in self.drafts.items():
            if draft.found:
                watching[draft.found[:2]].add(name)

        def above(found: FoundTable) -> set[str]:
            def reads(place: str) -> list[str]:
                key = found.source, place
                return tables[key].reads if key in tables and (place == found.place or key not in watching) else []

            return {name for place in reachable(found.place, reads) for name in watching.get((found.source, place), ())}

        return {name: above(draft.found) for name, draft in self.drafts.items() if draft.found}


def _without_personal(standard: Keys, redacted: list[str]) -> Keys:
    """A check that lists a column's values would repeat them in its messages. It may predate the column's `redact`."""

    def lists_personal(check: Keys) -> bool:
        values = listed(check.get("values") or [])
        is_hidden = is_private(str(check.get("column")), redacted) or REDACTED in values
        return bool(values) and (is_hidden or any(map(is_personal_value, values)))

    checks = cast(dict[str, Keys], standard.get("checks", {}))
    return standard | {"checks": {name: check for name, check in checks.items() if not lists_personal(check)}}


def obstacle_of(code: ReasonCode, problem: str, source: str) -> Unmeasurable:
    if code != "source_unreachable":
        return Unmeasurable(code, problem)
    down = SourceDown(source, "")
    down.args = (problem,)
    return down
