"""Gathers incidents by cause: what one alert covers, and one click answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ebbline.common import words
from ebbline.common.projections import grouped
from ebbline.store import tables as t
from ebbline.store.alerts import alerted_together
from ebbline.store.lists import FoldedIncident, GroupsWithFolded, folded_under
from ebbline.store.record_table import Db, Page
from ebbline_router.incidents import IncidentRecord, title_of
from ebbline_router.terms import DEFAULT_CONSUMER, SOURCE_PREFIX, Severity, Verdict, gravity, highest


@dataclass(frozen=True)
class IncidentGroup:
    """The incidents of one snapshot or outage, and those folded under them. Templates read the properties."""

    parts: Sequence[IncidentRecord]  # the most urgent first
    folded: Sequence[FoldedIncident] = ()

    @property
    def lead(self) -> IncidentRecord:
        return self.parts[0]

    @property
    def open(self) -> list[IncidentRecord]:
        return [part for part in self.parts if not part.resolved_at]

    @property
    def severity(self) -> Severity:
        return highest(part.severity for part in self.open or self.parts)

    @property
    def by_check(self) -> dict[str, list[IncidentRecord]]:
        """The parts by their checks' names. One that was traced here from another dataset has that name too."""
        own = self.lead.dataset
        return grouped(self.parts, lambda part: part.check if part.dataset == own else f"{part.dataset}.{part.check}")

    @property
    def by_owner(self) -> dict[str, "IncidentGroup"]:
        by_owner = grouped(self.parts, attrgetter("owner"))
        return {owner: _with_children(parts, self.folded) for owner, parts in by_owner.items()}

    def only(self, part: IncidentRecord) -> "IncidentGroup":
        return _with_children([part], self.folded)

    @property
    def title(self) -> str:
        lead = self.lead
        checks = list(self.by_check)
        if lead.kind == "source":
            return f"Outage of the source {lead.dataset.removeprefix(SOURCE_PREFIX)}"
        if len(self.parts) == 1:
            return title_of(lead)
        return f"{lead.dataset}.{lead.check}" if len(checks) == 1 else f"{lead.dataset}: {words.listing(checks, 3)}"

    @property
    def key(self) -> int:
        """A number that names its forms, and stays the same whatever is answered."""
        return min(part.id for part in self.parts)

    @property
    def ids(self) -> list[int]:
        return [part.id for part in self.parts] + [child.id for child in self.folded]

    @property
    def open_with_folded(self) -> list[IncidentRecord | FoldedIncident]:
        return [*self.open, *(child for child in self.folded if child.status != "resolved")]

    @property
    def open_ids(self) -> list[int]:
        return [part.id for part in self.open_with_folded]

    @property
    def unanswered(self) -> bool:
        return any(part.status == "open" for part in self.open or self.open_with_folded)

    @property
    def consumers(self) -> list[str]:
        named = (part.consumer for part in self.parts if part.kind != "source" and part.consumer != DEFAULT_CONSUMER)
        return list(dict.fromkeys(named))

    @property
    def verdicts(self) -> set[Verdict | None]:
        return {part.verdict for part in self.parts}


def _with_children(parts: Sequence[IncidentRecord], children: Iterable[FoldedIncident]) -> IncidentGroup:
    ids = {part.id for part in parts}
    return IncidentGroup(parts, [child for child in children if child.cause_id in ids])


def _ordered(parts: Iterable[IncidentRecord], asked_for: int | None = None) -> list[IncidentRecord]:
    """Sort the most urgent first, by nothing that an answer changes, or a page would shift under the pointer."""

    def order(part: IncidentRecord) -> tuple[object, ...]:
        return (
            not part.resolved_at,
            gravity(part.state, part.severity),
            part.precedence,
            part.id == asked_for,
            -part.id,
        )

    return sorted(parts, key=order, reverse=True)


def _groups_of(groups: Iterable[list[IncidentRecord]], children: Sequence[FoldedIncident] = ()) -> list[IncidentGroup]:
    return [_with_children(_ordered(group), children) for group in groups]


def page_of_groups(found: GroupsWithFolded) -> Page[IncidentGroup]:
    causes, children = found
    return Page(_groups_of(causes.rows, children), causes.total)


def by_cause(incidents: Iterable[IncidentRecord]) -> list[IncidentGroup]:
    return _groups_of(grouped(incidents, attrgetter("alert_group")).values())


def judged_together(incidents: Iterable[IncidentRecord]) -> list[IncidentGroup]:
    return _groups_of(grouped(incidents, attrgetter("alert_group", "owner", "verdict")).values())


def _were_open_together(one: IncidentRecord, other: IncidentRecord) -> bool:
    return all(not a.resolved_at or b.opened_at <= a.resolved_at for a, b in ((one, other), (other, one)))


def whole_alert(db: Db, incident: IncidentRecord) -> tuple[IncidentGroup, list[IncidentGroup]]:
    """Return the group that the incident's owner is alerted to, and the groups of other owners in the same alert."""
    alike = t.incidents.find(db, alert_group=incident.alert_group)
    parts = {part.id: part for part in alike if _were_open_together(part, incident)}
    parts |= {part.id: part for part in t.incidents.find(db, id=alerted_together(db, incident.id))}
    by_owner = grouped(_ordered(parts.values(), incident.id), attrgetter("owner"))
    of_owner = by_owner.pop(incident.owner)
    return IncidentGroup(of_owner, folded_under(db, of_owner)), _groups_of(by_owner.values())
