"""A change to how a dataset is made, and whether it could lie behind a failure."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

from ebbline_router.damage import ABOUT_TWICE, Damage, DatedDamage

ChangeKind = Literal["sql", "schema", "event"]
# Pending: it has yet to be measured. Undoes: it takes back the changes before it that nobody had accepted.
ChangeEffect = Literal["pending", "none", "changed", "unmeasured", "undoes"]
LEAST_LOOK_BACK = timedelta(days=1)
NO_SIZE = 1e-9  # the dust of a total
QUOTED_DIFF = 4000  # characters


class ChangeQuote(TypedDict):
    """A change, as an incident and a webhook give it."""

    id: int
    dataset: str
    kind: ChangeKind
    at: str
    columns: list[str]
    summary: str
    diff: str | None


class ReviewedEffect(TypedDict):
    """What a diff showed of a change before it was deployed, to somebody who accepted it."""

    columns: list[str] | None  # None where the rows differ too
    size: float  # the largest share by which a count or a total differed in any period
    checks: list[str]  # that would fail, here or downstream, as `dataset.check`
    author: str


class Change(NamedTuple):
    id: int
    dataset: str
    kind: ChangeKind
    at: datetime
    seen_at: datetime
    effect: ChangeEffect
    summary: str  # the effect in a sentence, or an event's note
    columns: list[str]  # none where the rows have changed, or nothing is known
    diff: str | None = None
    author: str | None = None
    before_id: int | None = None  # the versions of the SQL
    after_id: int | None = None
    damage: list[Damage] | None = None
    accepted: bool = False
    reviewed: ReviewedEffect | None = None

    @property
    def is_as_reviewed(self) -> bool:
        """Whether its effect, as far as that was measured, lies within what was shown."""
        size = self.damage[0].get("size", 0) if self.damage else 0
        if not self.reviewed or size > ABOUT_TWICE * self.reviewed["size"] + NO_SIZE:
            return False
        if (shown := self.reviewed["columns"]) is None:
            return True
        changes_rows = self.effect == "changed" and not self.columns
        return not changes_rows and {name.lower() for name in self.columns} <= {name.lower() for name in shown}

    def unmeasured(self, why: str) -> "Change":
        return self._replace(effect="unmeasured", summary=f"Its effect was not measured. {why}")

    @property
    def dated_damage(self) -> list[DatedDamage]:
        """What it was measured to do, which may lie in any period."""
        return [DatedDamage(part, self.at, self.at, True, self.at) for part in self.damage or ()]

    def quoted(self) -> ChangeQuote:
        return ChangeQuote(
            id=self.id,
            dataset=self.dataset,
            kind=self.kind,
            at=self.at.isoformat(),
            columns=self.columns,
            summary=self.summary,
            diff=self.diff and self.diff[:QUOTED_DIFF],
        )

    def came_before(self, start: datetime, length: timedelta, now: datetime) -> bool:
        """Say whether it may have had an effect, just before a failing period of this start and length, or since."""
        is_recent = start - max(length, LEAST_LOOK_BACK) <= self.seen_at and self.at <= now
        return is_recent and self.effect not in ("none", "undoes")


def outstanding(changes: Collection[Change]) -> list[Change]:
    """Return the changes of one dataset's SQL that had an effect, and are neither accepted nor undone."""
    left: list[Change] = []
    for change in sorted(changes):
        if change.accepted or change.effect == "undoes":
            left = []
        elif change.effect == "changed":
            left.append(change)
    return left
