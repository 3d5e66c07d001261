"""What a comparison with the past found. It is stored with the result."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

RewriteKind = Literal["added", "removed", "changed", "rearranged"]
Figure = Literal["rows", "total", "filled"]
StallKind = Literal["rows", "loads", "filled", "updated"]


class RewrittenSpan(TypedDict):
    when: str  # a period or a run of them; empty for a table with no time column
    before: float
    after: float


class Rewrite(TypedDict):
    """One column's changes, or the rows that came or went."""

    what: RewriteKind
    column: str | None
    count: int  # of the periods, or of the keys
    figure: Figure | None  # what `before` and `after` are; None if no figure shows the change
    spans: list[RewrittenSpan]  # those that changed most
    more_spans: int


class Stall(TypedDict):
    """Rows or updates that have stopped coming."""

    what: StallKind
    column: str | None
    since: str  # the period in which they were first missed
    found: int
    expected: int


class Reach(TypedDict):
    """How far a comparison looked."""

    rows: int  # that were there before, and have settled
    compared: int  # periods or keys, by their values
    of: int
    key: list[str] | None  # None for a table with a time column


@dataclass
class PastFindings:
    covered: Reach | None = None  # None where there was nothing to compare with
    rewrites: list[Rewrite] = field(default_factory=list)
    doubts: list[Rewrite] = field(default_factory=list)  # that are usual if they come again
    stalls: list[Stall] = field(default_factory=list)
    gained: int = 0  # rows, in the rewrites
    lost: int = 0
    between: list[int] = field(default_factory=list)  # the first and the last period that was rewritten
