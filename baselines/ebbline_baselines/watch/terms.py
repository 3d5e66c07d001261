"""What is counted of a table in each period, and what the detector answers. Imports no numpy."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Value = str | int  # of a column that has few
ColumnScale = Literal["number", "text", "lag", "other"]  # a lag is a time, as seconds from the row's own
SignalSubject = tuple[str, str]  # a column, or what else a signal is of; and the flaw that it counts, if any
EXACT_LENGTHS = 40  # longer texts are counted by doublings
# Only their rise is a fault, and time alone does not make them normal.
FLAWS = frozenset({"null", "default", "unreadable", "padded", "negative", "repeats", "repeated", "copy"})


class ColumnProfile(TypedDict):
    scale: ColumnScale
    traits: dict[str, int]  # rows that have each; zeros are left out
    sizes: list[list[int]]  # pairs of a size and its rows. A size is a text's length, or twice a number's log10
    level: NotRequired[float]  # the mean log10 of a number's magnitude, or of a text's length
    values: NotRequired[list[list[Value]]]  # pairs of a value and its rows
    many: NotRequired[bool]  # it has had too many values for them to be kept
    versions: NotRequired[bool]  # its values follow each other, so its mix is not judged


class SegmentProfile(TypedDict):
    """The counts for each value of one column. Each list has an entry for each of `values`."""

    values: list[Value]
    rows: list[int]
    null: dict[str, list[int]]  # by column
    default: dict[str, list[int]]
    level: dict[str, list[int | None]]  # in hundredths


class TableProfile(TypedDict):
    rows: int
    columns: dict[str, ColumnProfile]
    segments: dict[str, SegmentProfile]
    repeated: int  # rows that equal another in every column
    hours: NotRequired[list[int]]
    one_in: NotRequired[int]  # where it counts only a sample of the rows


def filled_rows(profile: TableProfile, name: str) -> int:
    traits = profile["columns"][name]["traits"]
    return profile["rows"] - traits.get("null", 0) - traits.get("unreadable", 0)


class Signal(NamedTuple):
    """One number that is followed from period to period: a share of the rows, or a `level`."""

    what: str  # a trait of the column, or one of: size, level, value, hours, repeated, copy
    column: str | None = None
    of: Value | None = None  # the value, or the least size
    segment: tuple[str, Value] | None = None
    hours: tuple[int, int] | None = None


def subject_of(signal: Signal) -> SignalSubject:
    """Return what a signal is about. A column's flaws are apart from each other, and from its sizes and values."""
    return signal.column or signal.what, signal.what if signal.what in FLAWS else ""


class Drift(NamedTuple):
    """A signal that moved as periods aged."""

    column: str
    flaw: str  # with the column, its subject
    signal: str  # All the values of a column go by one name.
    rises: bool


class Youth(NamedTuple):
    """What may still be to come in a period, while it is not known how its table fills."""

    columns: list[str]  # with "hours" for the rows' own times
    most_rows: float  # the share of the rows that may yet come or change


class Shift(NamedTuple):
    """A signal that left its usual range."""

    signal: Signal
    value: float
    expected: float
    effect: float  # the share of the period's rows that it concerns
    strength: float  # 1 at the threshold
    is_new: bool = False  # it had never been above zero
    leads: bool = False  # it is its column's top contributor
    scale: ColumnScale = "other"
    replaces: Value | None = None  # a value that has gone as this one came, or a key that came as this one went
    clearest_in: tuple[str, Value] | None = None  # the segment in which it fired, where it stands for that signal
    factor: float | None = None  # by which a number's typical size has changed, where that is clearest
    clock_offset: int | None = None  # the hours by which the rows' times seem to be ahead


class TableDetection(NamedTuple):
    """What history says of one period."""

    history: int
    shifts: list[Shift]  # the top contributors come first, the likeliest cause at their head
    level_changed: bool = False
    needs_verdict: bool = False  # it has a flaw or a large change, which only a person can call normal
    occasion: str = ""  # the unusual day that it is
    in_doubt: bool = False  # that day may explain all its shifts
    inconclusive: bool = False  # it has too few rows to show that a lasting fault has ended
    outdates_verdict: bool = False  # it is no longer as it was when it got its verdict
    too_young: bool = False  # its youth may explain all its shifts
    only_mix: bool = False  # none of its shifts is a fault in itself, so a change in the world may explain them
    is_tolerated: bool = False  # and the table's own history has such changes
    tolerance: float = 1  # the strength up to which that holds for any change of mix
    volume: float = 1  # its rows, over the usual number
    also_in: str | None = None  # an independent table with the same change of mix. The caller sets it

    @property
    def is_excused(self) -> bool:
        return self.is_tolerated or bool(self.also_in)

    @property
    def fired(self) -> bool:
        return any(shift.strength > 1 for shift in self.shifts)


def least_of_size(size: int, scale: ColumnScale) -> float:
    """Return the smallest magnitude, or length of text, that is counted under this size."""
    if scale != "text":
        return float(10 ** (size / 2))
    return size if size < EXACT_LENGTHS else EXACT_LENGTHS << (size - EXACT_LENGTHS)
