"""Traces an incident to its origin: the first table in which its fault shows, and what changed there.

Folding needs a cause of the right kind and size. An origin needs less: SQL that leads from its columns to the failing
ones, and that both failures were found together. Such an incident is not folded. It is quoted in its origin's alert.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple, cast

from ebbline_router.changes import Change
from ebbline_router.columns import ColumnReach, Columns
from ebbline_router.damage import Damage, DatedDamage, columns_at_fault, columns_named, could_cause, may_follow
from ebbline_router.incidents import IncidentRecord, Origin
from ebbline_router.routing_input import RoutingInput
from ebbline_router.ties import TieSide, first_with_same_total, moved_side

BY_RELATIONS = "No lineage says so, but the two tables are related, and failed together."


class Trace(NamedTuple):
    origin: Origin
    root: IncidentRecord | None  # the failure at the origin, if a check found one
    may_join: bool = True  # its origin's alert. Lineage that is only declared names an origin, and no more


class Suspect(NamedTuple):
    """A failure that may lie behind another, and how its damage would get there."""

    incident: IncidentRecord
    reach_of: Callable[[Damage], ColumnReach]


class Tracer:
    def __init__(
        self,
        given: RoutingInput,
        incidents: Mapping[int, IncidentRecord],
        damage_of: Callable[[IncidentRecord], Sequence[DatedDamage]],
    ) -> None:
        self.given, self.incidents, self.damage_of = given, incidents, damage_of
        self.lineage = given.lineage
        self._traces: dict[int, Trace] = {}
        self._by_dataset: dict[str, list[int]] = {}
        for incident in given.incidents.values():
            if incident.kind == "check" and incident.to_route and not incident.is_accepted:
                self._by_dataset.setdefault(incident.dataset, []).append(incident.id)

    def trace(self, incident: IncidentRecord) -> Trace:
        if incident.id not in self._traces:
            own = Trace(Origin(dataset=incident.dataset, columns=self._columns(incident)), incident)
            self._traces[incident.id] = own  # Guesses may lead in a circle, and end here.
            steps = (self._by_lineage, self._by_rows, self._by_comparison, self._by_change, self._by_relations)
            found = () if incident.is_deploy else filter(None, (step(incident) for step in steps))
            self._traces[incident.id] = next(iter(found), own)
        return self._traces[incident.id]

    def changes_at(self, origin: Origin, incident: IncidentRecord) -> list[Change]:
        """Return what changed at the origin just before a failure, in the columns at fault."""
        if incident.is_deploy:
            return [change for change in self.given.changes if change.id in incident.deployed]
        at_fault = set(origin["columns"])
        recent = [
            change
            for change in self._recent_changes(incident)
            if change.dataset == origin["dataset"]
            if not (at_fault and (touched := _touched_by(change)) and at_fault.isdisjoint(touched))
        ]
        # SQL that was taken back may have left bad rows behind, but is a suspect only if nothing else is.
        undoings = (each for each in self.given.changes if each.effect == "undoes")
        last_undoing = max((each.id for each in undoings if each.dataset == origin["dataset"]), default=0)
        return [change for change in recent if change.kind != "sql" or change.id > last_undoing] or recent

    def accepted_change(self, incident: IncidentRecord) -> Change | None:
        """Return the accepted change of SQL that was shown to fail this check, or that could have made all of it."""
        above = {incident.dataset, *self.lineage.ancestors(incident.dataset)}
        for change in self._recent_changes(incident):
            if not (change.accepted and change.dataset in above and incident.latest < change.seen_at):
                continue
            was_shown = change.reviewed and f"{incident.dataset}.{incident.check}" in change.reviewed["checks"]
            if was_shown or (incident.learned and self._could_have_made(change, incident)):
                return change
        return None

    def _could_have_made(self, change: Change, incident: IncidentRecord) -> bool:
        effects, reach_of = self.damage_of(incident), self._reach(change.dataset, incident.dataset)
        traced = [(part, reach) for part in change.dated_damage if (reach := reach_of(part.damage)).is_traced]
        made = (any(could_cause(part, effect, incident.since, reach) for part, reach in traced) for effect in effects)
        return bool(effects) and all(made)

    def _recent_changes(self, incident: IncidentRecord) -> Iterator[Change]:
        length = self._period_of(incident)
        return (each for each in self.given.changes if each.came_before(incident.latest, length, self.given.now))

    def _columns(self, incident: IncidentRecord) -> list[str]:
        return list(dict.fromkeys(name for part in self.damage_of(incident) for name in columns_named(part.damage)))

    def _period_of(self, incident: IncidentRecord) -> timedelta:
        return max((part.end - part.start for part in self.damage_of(incident)), default=timedelta(days=1))

    def found_together(self, one: IncidentRecord, other: IncidentRecord) -> bool:
        """Return whether both became news in the same round of runs."""
        return abs(one.owed_at - other.owed_at) <= max(map(self._period_of, (one, other))) / 2

    def _on(self, datasets: Sequence[str]) -> list[IncidentRecord]:
        return [self.incidents[number] for name in datasets for number in self._by_dataset.get(name, ())]

    def _reach(self, start: str, target: str) -> Callable[[Damage], ColumnReach]:
        return lambda damage: self.given.columns.reach(start, columns_at_fault(damage), target)

    def _by_lineage(self, child: IncidentRecord) -> Trace | None:
        """Look among the failures upstream, the furthest first, and at a deploy of the dataset itself."""
        deploys = [i for i in self._on([child.dataset]) if i.is_deploy]
        above = self._on(self.lineage.ancestors(child.dataset)[::-1])
        suspects = [Suspect(each, self._reach(each.dataset, child.dataset)) for each in (*deploys, *above)]
        return self._explained(child, self.damage_of(child), suspects)

    def _explained(
        self, child: IncidentRecord, effects: Sequence[DatedDamage], suspects: Sequence[Suspect]
    ) -> Trace | None:
        """Return the trace of the suspect that explains most, if between them they explain all of the effects."""
        effects = [effect for effect in effects if effect.kind != "withheld"]
        shares = [{n for n, effect in enumerate(effects) if self._explains(each, child, effect)} for each in suspects]
        if not effects or len(set[int]().union(*shares)) < len(effects):
            return None
        most = max(map(len, shares))
        best = [suspect for suspect, share in zip(suspects, shares, strict=True) if len(share) == most]
        cause, reach_of = min(best, key=lambda suspect: "guess" in self.trace(suspect.incident).origin)
        is_traced = any(reach_of(part.damage).is_traced for part in self.damage_of(cause))
        trace = self.trace(cause)
        return trace._replace(may_join=trace.may_join and is_traced)

    def _explains(self, suspect: Suspect, child: IncidentRecord, effect: DatedDamage) -> bool:
        cause = suspect.incident
        if cause.id == child.id or (cause.resolved_at and not child.resolved_at):
            return False
        is_fresh = self.found_together(cause, child)
        for part in self.damage_of(cause):
            reach = suspect.reach_of(part.damage)
            if cause.is_current_for(child) and could_cause(part, effect, child.since, reach):
                return True
            if is_fresh and reach.is_traced and may_follow(part, effect, reach):
                return True
        return False

    def _by_rows(self, child: IncidentRecord) -> Trace | None:
        """Take what was found in the rows upstream, for this check or for another that failed with it."""
        for other in (child, *self._on([child.dataset])):
            origin = cast(Origin | None, (other.details or {}).get("upstream"))
            if not origin or origin["dataset"] not in self.given.sources or not self.found_together(other, child):
                continue
            suspect = Suspect(other, self._reach(child.dataset, child.dataset))
            if other is child or all(self._explains(suspect, child, effect) for effect in self.damage_of(child)):
                return Trace(origin, None)
        return None

    def _by_comparison(self, child: IncidentRecord) -> Trace | None:
        """Ask which side of a tie or a reference has moved, where neither is built from the other."""
        effect = next((part for part in reversed(self.damage_of(child)) if "against" in part.damage), None)
        if not effect or (other := effect.damage["against"]) in self.lineage.ancestors(child.dataset):
            return None
        here = TieSide(child.dataset, frozenset(columns_named(effect.damage)))
        there = TieSide(other, frozenset(effect.damage.get("against_columns", ())))
        if other in self.lineage.descendants(child.dataset):
            return Trace(_origin(there, f"It is built from {child.dataset}, and differs from it."), None)
        if self._has_own_fault(child):
            return None
        on_other_side = effect._replace(damage=Damage(kind="mix", columns=sorted(there.columns)))
        failures = (
            each for each in self._on([*self.lineage.ancestors(other)[::-1], other]) if not self._compares(each)
        )
        suspects = [Suspect(each, self._reach(each.dataset, other)) for each in failures]
        if trace := self._explained(child, [on_other_side], suspects):
            return _as_guess(trace, f"{child.dataset} is compared with {other}, and both failed together.")
        if trace := self._by_relations(child):
            return trace
        return self._by_other_ties(effect, here, there) if effect.kind != "flaw" else None

    def _compares(self, incident: IncidentRecord) -> bool:
        """Return whether its check is a comparison with a table that its own is not built from."""
        others = {part.damage["against"] for part in self.damage_of(incident) if "against" in part.damage}
        return bool(others.difference(self.lineage.ancestors(incident.dataset)))

    def _has_own_fault(self, child: IncidentRecord) -> bool:
        others = (each for each in self._on([child.dataset]) if self.found_together(each, child))
        return any(each.state == "fail" and not self._compares(each) for each in others)

    def _by_other_ties(self, effect: DatedDamage, here: TieSide, there: TieSide) -> Trace | None:
        ties = self.given.ties
        seems_upstream = there.dataset in self.given.guessed_parents.get(here.dataset, ())
        if seems_upstream and there.dataset in self.given.early_stages:  # Had it moved, this table would have followed.
            return None
        if found := moved_side(here, there, ties, self.lineage):
            return Trace(_origin(first_with_same_total(found[0], ties, self.lineage), found[1]), None)
        if seems_upstream:
            return None
        # Rows that came twice would have failed a check of their key, so a loss is the likelier.
        moved = first_with_same_total(there if effect.kind in ("more", "higher") else here, ties, self.lineage)
        evidence = f"{here.dataset} and {there.dataset} differ, and nothing shows which moved. This side has less."
        return _as_guess(Trace(_origin(moved, evidence), None), evidence)

    def _by_change(self, child: IncidentRecord) -> Trace | None:
        """Suspect a change of SQL upstream that may have shown only now, unless the dataset has one of its own."""
        changes = {change.dataset: change for change in self._recent_changes(child) if change.kind == "sql"}
        if child.dataset in changes:
            return None
        for change in (changes[name] for name in self.lineage.ancestors(child.dataset) if name in changes):
            origin = Origin(dataset=change.dataset, columns=[name.lower() for name in change.columns])
            if not change.damage:
                return _as_guess(Trace(origin, None), "Its SQL has just changed, and the effect was not measured.")
            cause = change.dated_damage[0]
            reach = self._reach(change.dataset, child.dataset)(cause.damage)
            if not change.accepted and all(may_follow(cause, effect, reach) for effect in self.damage_of(child)):
                return _as_guess(Trace(origin, None), "Its SQL has just changed, though by less than this.")
        return None

    def _by_relations(self, child: IncidentRecord) -> Trace | None:
        """With no lineage, suspect the related tables that seem to lie upstream."""
        guessed = self._on(self.given.guessed_parents.get(child.dataset, ()))
        suspects = [
            Suspect(each, lambda damage: ColumnReach(None, True))
            for each in guessed
            if self.found_together(each, child)
        ]
        trace = self._explained(child, self.damage_of(child), suspects)
        return _as_guess(trace, BY_RELATIONS) if trace else None


def _origin(side: TieSide, evidence: str) -> Origin:
    return Origin(dataset=side.dataset, columns=sorted(side.columns), evidence=evidence)


def _as_guess(trace: Trace, evidence: str) -> Trace:
    origin = trace.origin.copy()
    origin["guess"] = True
    origin.setdefault("evidence", evidence)
    return trace._replace(origin=origin)


def _touched_by(change: Change) -> Columns:
    return columns_at_fault(change.damage[0]) if change.damage else None
