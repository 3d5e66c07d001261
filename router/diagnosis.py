"""Names the likely fault from the families of checks that failed. A hint only: it never changes routing."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

FAMILIES = ("completeness", "uniqueness", "freshness", "validity", "distribution", "reconciliation")
C, U, F, V, D, R = FAMILIES


class Fault(NamedTuple):
    families: frozenset[str]
    name: str
    recovery: str
    against: str = ""  # a clue that speaks against it


FEWER_ROWS, MORE_ROWS, TYPES_INTACT = "fewer rows", "more rows", "types intact"

FAULTS = (
    Fault(frozenset({C, D, R}), "a collector outage", "reload the missing span", MORE_ROWS),
    Fault(frozenset({U, R}), "events delivered twice", "drop repeats by event id", FEWER_ROWS),
    Fault(frozenset({C, R}), "some rows came after closing", "extend the window and reload", MORE_ROWS),
    Fault(frozenset({V, R}), "a number arrived as text", "fix the cast, backfill", TYPES_INTACT),
    Fault(frozenset({R}), "a transform is wrong", "correct it and rebuild"),
    Fault(frozenset({C, F, D, R}), "the run was abandoned", "run it again", MORE_ROWS),
    Fault(frozenset({D}), "skew, or a real change in the business", "confirm with the owner"),
    Fault(frozenset({U, D, R}), "a re-run appended", "replace the partition", FEWER_ROWS),
)


@dataclass(frozen=True)
class Diagnosis:
    fault: str | None
    recovery: str | None
    candidates: list[str]
    failing: list[str]
    missing: list[str]  # families with no check, or none that gave an answer
    summary: str


def diagnose(states: Iterable[tuple[str, str]], clues: Collection[str] = ()) -> Diagnosis | None:
    """Take (family, state) for each result on one snapshot. Where families are missing, clues narrow the guess."""
    seen = set(states)
    failing = {family for family, state in seen if state == "fail"}
    passed = {f for f in FAMILIES if (f, "pass") in seen and (f, "unknown") not in seen} - failing
    if not failing:
        return None
    missing = [family for family in FAMILIES if family not in failing | passed]
    possible = [fault for fault in FAULTS if not fault.families & passed and not (missing and fault.against in clues)]
    fitting = sorted((fault for fault in possible if failing <= fault.families), key=lambda f: len(f.families))
    in_order = [family for family in FAMILIES if family in failing]
    if fitting and not missing:
        name, recovery = fitting[0].name, fitting[0].recovery
        return Diagnosis(name, recovery, [name], in_order, [], f"Likely fault: {name}. Try: {recovery}.")

    if fitting:
        candidates = [fault.name for fault in fitting]
        summary = f"Could be {'; or '.join(f'{fault.name} ({fault.recovery})' for fault in fitting)}."
    else:
        pairs = [pair for pair in combinations(possible, 2) if failing <= pair[0].families | pair[1].families]
        candidates = [f"{first.name} with {second.name}" for first, second in pairs]
        summary = "No single known fault fits."
        summary += f" Faults may have combined: {'; or '.join(candidates[:2])}." if pairs else ""
    if missing:
        summary += f" Checks on {', '.join(missing)} would say more."
    return Diagnosis(None, None, candidates, in_order, missing, summary)
