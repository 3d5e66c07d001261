"""Names the likely fault from the families of checks that failed. A hint only: it never changes routing."""

from collections.abc import Collection, Iterable
from itertools import combinations
from typing import Literal, NamedTuple, get_args

from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

CheckFamily = Literal["completeness", "uniqueness", "freshness", "validity", "distribution", "reconciliation"]
FAMILIES: tuple[str, ...] = get_args(CheckFamily)
C, U, F, V, D, R = FAMILIES
Clue = Literal["fewer_rows", "more_rows", "types_intact"]
OPPOSITE: dict[Clue | None, Clue] = {"more_rows": "fewer_rows", "fewer_rows": "more_rows"}


class KnownFault(NamedTuple):
    families: frozenset[str]  # of the checks that it makes fail
    name: str  # Stored diagnoses refer to it by this.
    recovery: str
    against: Clue | None = None  # a clue that speaks against it


FAULTS = (
    KnownFault(frozenset({C, D, R}), "a collector outage", "reload the missing span", "more_rows"),
    KnownFault(frozenset({U, R}), "events delivered twice", "drop repeats by event id", "fewer_rows"),
    KnownFault(frozenset({C, R}), "some rows came after closing", "extend the window and reload", "more_rows"),
    KnownFault(frozenset({V, R}), "a number arrived as text", "fix the cast, backfill", "types_intact"),
    KnownFault(frozenset({R}), "a transform is wrong", "correct it and rebuild"),
    KnownFault(frozenset({C, F, D, R}), "the run was abandoned", "run it again", "more_rows"),
    KnownFault(frozenset({D}), "skew, or a real change in the business", "confirm with the owner"),
    KnownFault(frozenset({U, D, R}), "a re-run appended", "replace the partition", "fewer_rows"),
)


class Diagnosis(TypedDict):
    fault: str | None
    recovery: str | None
    candidates: list[str]
    failing: list[str]
    missing: list[str]  # families with no check, or none that gave an answer
    summary: str


def diagnose(states: Iterable[tuple[str, str]], clues: Collection[Clue] = ()) -> Diagnosis | None:
    """Guess the fault from the (family, state) of each result on one snapshot. Clues stand in for missing families."""
    seen = set(states)
    failing = {family for family, state in seen if state == "fail"}
    if not failing:
        return None
    passed = {family for family in FAMILIES if (family, "pass") in seen and (family, "unknown") not in seen} - failing
    missing = [family for family in FAMILIES if family not in failing | passed]
    possible = [fault for fault in FAULTS if not fault.families & passed and not (missing and fault.against in clues)]
    fitting = sorted((fault for fault in possible if failing <= fault.families), key=lambda fault: len(fault.families))

    likely = fitting[0] if fitting and not missing else None
    if likely:
        candidates = [likely.name]
        summary = f"Likely fault: {likely.name}. Try: {likely.recovery}."
    elif fitting:
        candidates = [fault.name for fault in fitting]
        summary = f"Could be {'; or '.join(f'{fault.name} ({fault.recovery})' for fault in fitting)}."
    else:
        pairs = [pair for pair in combinations(possible, 2) if failing <= pair[0].families | pair[1].families]
        candidates = [f"{first.name} with {second.name}" for first, second in pairs]
        summary = "No single known fault fits."
        summary += f" Faults may have combined: {'; or '.join(candidates[:2])}." if pairs else ""
    if missing:
        summary += f" Checks on {', '.join(missing)} would say more."
    return Diagnosis(
        fault=likely.name if likely else None,
        recovery=likely.recovery if likely else None,
        candidates=candidates,
        failing=[family for family in FAMILIES if family in failing],
        missing=missing,
        summary=summary,
    )


def describe_sole_candidate(diagnosis: Diagnosis, clues: Collection[Clue] | None) -> str:
    """Describe the fault if just one is left. `clues` are what the causes, if any, say of rows lost or added."""
    left = [fault for fault in FAULTS if fault.name in diagnosis["candidates"]]
    if clues is not None:
        # A cause says more than "skew" does, and a fault that loses or adds rows must show in it.
        left = [f for f in left if f.families != {D} and (f.against not in OPPOSITE or OPPOSITE[f.against] in clues)]
    if len(left) != 1:
        return ""
    return diagnosis["summary"] if diagnosis["fault"] else f"Perhaps {left[0].name}. If so: {left[0].recovery}."
