"""Names the likely fault from the families of checks that failed. A hint only: it never changes routing."""

from collections.abc import Collection, Iterable
from itertools import combinations
from typing import Literal, NamedTuple, get_args

from typing_extensions import TypedDict  # pydantic refuses Python 3.11's own

CheckFamily = Literal["completeness", "uniqueness", "freshness", "validity", "distribution", "reconciliation"]
FAMILIES: tuple[str, ...] = get_args(CheckFamily)
C, U, F, V, D, R = FAMILIES


class KnownFault(NamedTuple):
    families: frozenset[str]
    name: str
    recovery: str
    against: str = ""  # a clue that speaks against it


FEWER_ROWS, MORE_ROWS, TYPES_INTACT = "fewer rows", "more rows", "types intact"

FAULTS = (
    KnownFault(frozenset({C, D, R}), "a collector outage", "reload the missing span", MORE_ROWS),
    KnownFault(frozenset({U, R}), "events delivered twice", "drop repeats by event id", FEWER_ROWS),
    KnownFault(frozenset({C, R}), "some rows came after closing", "extend the window and reload", MORE_ROWS),
    KnownFault(frozenset({V, R}), "a number arrived as text", "fix the cast, backfill", TYPES_INTACT),
    KnownFault(frozenset({R}), "a transform is wrong", "correct it and rebuild"),
    KnownFault(frozenset({C, F, D, R}), "the run was abandoned", "run it again", MORE_ROWS),
    KnownFault(frozenset({D}), "skew, or a real change in the business", "confirm with the owner"),
    KnownFault(frozenset({U, D, R}), "a re-run appended", "replace the partition", FEWER_ROWS),
)


class Diagnosis(TypedDict):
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
        said = f"Likely fault: {name}. Try: {recovery}."
        return Diagnosis(fault=name, recovery=recovery, candidates=[name], failing=in_order, missing=[], summary=said)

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
    return Diagnosis(
        fault=None, recovery=None, candidates=candidates, failing=in_order, missing=missing, summary=summary
    )


def worth_telling(diagnosis: Diagnosis, clues: Collection[str] | None) -> str:
    """The one fault that is left, or nothing. `clues` are what the causes, if any, say of rows lost or added."""
    opposite = {MORE_ROWS: FEWER_ROWS, FEWER_ROWS: MORE_ROWS}
    left = [fault for fault in FAULTS if fault.name in diagnosis["candidates"]]
    if clues is not None:
        # A cause says more than "skew" does, and a fault that loses or adds rows must show in it.
        left = [f for f in left if f.families != {D} and (f.against not in opposite or opposite[f.against] in clues)]
    if len(left) != 1:
        return ""
    return diagnosis["summary"] if diagnosis["fault"] else f"Perhaps {left[0].name}. If so: {left[0].recovery}."
