"""What is remembered of a table's rows from one run to the next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from ebbline.checks.metrics.past.findings import PastFindings
from ebbline.checks.metrics.past.fingerprints import Fingerprint
from ebbline.common.readings import Details
from ebbline_baselines.ageing.filling import FillingStep
from ebbline_baselines.ageing.settling import ChangeExtent, ChangeRuling, always_changes, usual_extent
from ebbline_baselines.parameters import KEPT_HABITS, LEARNS_HABITS_FOR

# An aspect is a way in which rows can change: one of these, or a change in a column.
ADDED, REMOVED, REARRANGED = "added", "removed", "rearranged"
_COLUMN = "column "


def aspect_of(column: str) -> str:
    return _COLUMN + column


def column_of(aspect: str) -> str | None:
    return aspect.removeprefix(_COLUMN) if aspect.startswith(_COLUMN) else None


class PeriodRecord(NamedTuple):
    rows: int
    read: int | None = None  # the look at which its values were last read
    cells: dict[str, Fingerprint] = {}  # by aspect
    held: list[str] = []  # the aspects that it keeps as they were, since their change has not been accepted


NO_PERIOD = PeriodRecord(0)  # as one with no rows is


class Opening(NamedTuple):
    """The young periods as they were when a look began."""

    look: int
    at: float  # seconds since 1970
    periods: dict[int, PeriodRecord]


@dataclass
class Ledger:
    """A table's rows as they were when they last passed, and how they usually change."""

    newest: int  # the period of the last reading
    looks: int = 0  # the readings so far that came in a later period than the one before
    forms: dict[str, str] = field(default_factory=dict)  # what each aspect's hash depends on
    first_read: dict[str, int] = field(default_factory=dict)  # by aspect, `looks` when it had its first fingerprints
    habits: dict[str, dict[int, ChangeExtent]] = field(default_factory=dict)  # the usual changes, by aspect and look
    taught: dict[str, ChangeExtent] = field(default_factory=dict)  # by the verdict `false-alarm`
    doubts: dict[str, int] = field(default_factory=dict)  # the aspects in doubt, each with `looks` when that began

    # Of a table with a time column.
    periods: dict[int, PeriodRecord] = field(default_factory=dict)
    openings: list[Opening] = field(default_factory=list)  # of the last two looks
    steps: dict[str, list[FillingStep]] = field(default_factory=dict)
    late_until: int = -1  # the age up to which a load time shows rows to come or change
    # By held aspect, where its rewrite ran on into periods too young to be held: the first of those.
    runs_on_from: dict[str, int] = field(default_factory=dict)

    # Of a table with none.
    whole: PeriodRecord = field(default_factory=lambda: PeriodRecord(0))
    key: list[str] = field(default_factory=list)
    one_in: int = 1  # of the keys is followed
    keys: list[int] = field(default_factory=list)  # their hashes
    values: dict[str, list[int | None]] = field(default_factory=dict)  # by aspect, a short hash for each of `keys`

    def looks_at(self, aspect: str) -> int:
        """Return the looks at which an aspect has been compared. A new column has its own first week."""
        return self.looks - self.first_read.get(aspect, self.looks if column_of(aspect) else 0)

    def usual_extents(self, taught: bool = True) -> dict[str, ChangeExtent]:
        """Return how far each aspect usually changes: by its habit, and unless left out by what verdicts `taught`."""
        usual = dict(self.taught) if taught else {}
        for aspect, habit in self.habits.items():
            if extent := usual_extent(list(habit.values()), self.looks_at(aspect) < LEARNS_HABITS_FOR):
                usual[aspect] = extent.with_furthest(usual.get(aspect, extent))
        return usual

    def fills_until(self) -> int:
        """Return the age up to which something in the table usually changes, or -1."""
        usual = self.usual_extents(taught=False).values()
        return max([self.late_until, *(extent.age for extent in usual if not always_changes(extent))])

    def with_first_reads(self, aspects: Iterable[str]) -> "Ledger":
        return replace(self, first_read=dict.fromkeys(aspects, self.looks) | self.first_read)

    def note_habit(self, aspect: str, extent: ChangeExtent, look: int) -> None:
        habit = self.habits.get(aspect, {})
        self.habits[aspect] = habit | {look: extent.with_furthest(habit.get(look, extent))}

    def recent_habits(self) -> dict[str, dict[int, ChangeExtent]]:
        first = self.looks - KEPT_HABITS
        recent = {name: {at: it for at, it in habit.items() if at > first} for name, habit in self.habits.items()}
        return {name: habit for name, habit in recent.items() if habit}

    def rule_on_doubt(self, aspect: str, looks: int, has_come_again: bool, patience: int) -> ChangeRuling:
        """A change that comes again is part of the table's life. One that does not was a rewrite."""
        if has_come_again and looks > self.doubts[aspect]:
            return "usual"
        return "doubtful" if looks - self.doubts[aspect] < patience else "restated"


# The findings, the next ledger, the one that would follow a verdict, and how far the rewrites go.
Compared = tuple[PastFindings, Ledger, Ledger, dict[str, ChangeExtent]]


class Difference(NamedTuple):
    """A ledger that a verdict would put in force, or that withdrawing one would."""

    mark: float  # the value of the observation that the verdict is on
    ledger: Ledger
    extents: dict[str, ChangeExtent] = {}  # of the rewrites


@dataclass
class PastMemory:
    ledger: Ledger
    pending: Difference | None = None  # the table as it was last seen, where that is not accepted
    undo: Difference | None = None  # from before the last verdict
    episode: int = 0  # rises as each difference ends, so that a verdict on it says nothing of the next

    def forget_values(self, is_redacted: Callable[[str | None], bool]) -> None:
        """Leave only the number of values in each fingerprint of these columns."""
        for ledger in (self.ledger, *(each.ledger for each in (self.pending, self.undo) if each)):
            opened = (record for opening in ledger.openings for record in opening.periods.values())
            for record in (ledger.whole, *ledger.periods.values(), *opened):
                for aspect in [aspect for aspect in record.cells if is_redacted(column_of(aspect))]:
                    record.cells[aspect] = Fingerprint(record.cells[aspect].filled, None)


@cache
def _adapter() -> TypeAdapter[PastMemory]:
    return TypeAdapter(PastMemory)


def read_memory(stored: Details | None) -> PastMemory | None:
    return _adapter().validate_python(stored) if stored else None


def write_memory(memory: PastMemory) -> Details:
    return dict(_adapter().dump_python(memory, mode="json"))
