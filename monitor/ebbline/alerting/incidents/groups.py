"""Incidents gathered by cause: what one alert tells of, and one click answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ebbline.common import words
from ebbline.common.views import grouped
from ebbline.store import tables as t
from ebbline.store.alerts import told_together
from ebbline.store.lists import Child, children_of
from ebbline.store.table import Db
from ebbline_router.incidents import Incident, title_of
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, Severity, Verdict, gravity, highest


@dataclass(frozen=True)
class IncidentGroup:
    parts: Sequence[Incident]  # the most urgent first
    folded: Sequence[Child] = ()

    @property
    def lead(self) -> Incident:
        return self.parts[0]

    @property
    def open(self) -> list[Incident]:
        return [each for each in self.parts if not each.resolved_at]

    @property
    def severity(self) -> Severity:
        return highest(each.severity for each in self.open or self.parts)

    @property
    def by_check(self) -> dict[str, list[Incident]]:
        return grouped(self.parts, attrgetter("check"))

    @property
    def by_owner(self) -> dict[str, "IncidentGroup"]:
        return {
            owner: _with_children(own, self.folded) for owner, own in grouped(self.parts, attrgetter("owner")).items()
        }

    @property
    def title(self) -> str:
        lead, checks = self.lead, list(self.by_check)
        if lead.kind == "source":
            return f"Outage of the source {lead.dataset.removeprefix(SOURCE_PREFIX)}"
        if len(self.parts) == 1:
            return title_of(lead.dataset, lead.check, lead.consumer)
        return f"{lead.dataset}.{lead.check}" if len(checks) == 1 else f"{lead.dataset}: {words.listing(checks, 3)}"

    @property
    def key(self) -> int:
        """Names its forms, and stays the same whatever is answered."""
        return min(each.id for each in self.parts)

    @property
    def ids(self) -> list[int]:
        return [each.id for each in self.parts] + [child.id for child in self.folded]

    @property
    def open_with_folded(self) -> list[Incident | Child]:
        return [*self.open, *(child for child in self.folded if child.status != "resolved")]

    @property
    def open_ids(self) -> list[int]:
        return [each.id for each in self.open_with_folded]

    @property
    def unanswered(self) -> bool:
        return any(each.status == "open" for each in self.parts)

    @property
    def consumers(self) -> list[str]:
        named = (each.consumer for each in self.parts if each.kind != "source" and each.consumer != DEFAULT_CONSUMER)
        return list(dict.fromkeys(named))

    @property
    def verdicts(self) -> set[Verdict | None]:
        return {each.verdict for each in self.parts}


def _with_children(parts: Sequence[Incident], children: Iterable[Child]) -> IncidentGroup:
    own = {each.id for each in parts}
    return IncidentGroup(parts, [child for child in children if child.cause_id in own])


def _ordered(parts: Iterable[Incident], asked_for: int | None = None) -> list[Incident]:
    """By nothing that an answer changes, or a page would be laid out anew under the pointer."""

    def order(each: Incident) -> tuple[object, ...]:
        return not each.resolved_at, gravity(each.state, each.severity), each.id == asked_for, -each.id

    return sorted(parts, key=order, reverse=True)


def groups_of(groups: Iterable[list[Incident]], children: Sequence[Child]) -> list[IncidentGroup]:
    return [_with_children(_ordered(group), children) for group in groups]


def by_cause(incidents: Iterable[Incident]) -> list[IncidentGroup]:
    return groups_of(grouped(incidents, attrgetter("alert_group")).values(), [])


def judged_together(incidents: Iterable[Incident]) -> list[IncidentGroup]:
    return groups_of(grouped(incidents, attrgetter("alert_group", "owner", "verdict")).values(), [])


def _overlap(one: Incident, other: Incident) -> bool:
    return all(not a.resolved_at or b.opened_at <= a.resolved_at for a, b in ((one, other), (other, one)))


def whole_alert(db: Db, incident: Incident) -> tuple[IncidentGroup, list[IncidentGroup]]:
    """All that its owner is told of with this incident, and apart from that what other owners are."""
    alike = [each for each in t.incidents.find(db, alert_group=incident.alert_group) if _overlap(each, incident)]
    found = {each.id: each for each in (*alike, *t.incidents.find(db, id=told_together(db, incident.id)))}
    by_owner = grouped(_ordered(found.values(), incident.id), attrgetter("owner"))
    own = by_owner.pop(incident.owner)
    return _with_children(own, children_of(db, [each.id for each in own])), groups_of(by_owner.values(), [])
