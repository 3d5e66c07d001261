"""What a failure did to its table, and whether that could have made a failure downstream."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired, TypedDict

from ebbline_router.news import ABOUT_TWICE

DamageKind = Literal[
    "absent",  # no new rows at all: the table is empty, stale, gone or not built
    "withheld",  # a gate or dbt kept the rows from what is downstream. Nothing upstream need explain that
    "fewer",  # rows
    "more",
    "lower",  # a total or a typical size
    "higher",
    "repeats",
    "flaw",  # nulls, invalid values, orphans
    "mix",
    "late",
    "restated",
    "schema",
    "unmeasured",
]
# A loss also shows as nulls and orphans after a join. A flaw in a key or in a filter's column loses rows.
CAN_MAKE: dict[DamageKind, set[DamageKind]] = {
    "absent": {"absent", "fewer", "lower", "flaw", "mix", "late", "restated", "unmeasured"},
    "fewer": {"absent", "fewer", "lower", "flaw", "mix", "restated"},
    "more": {"more", "higher", "repeats", "mix", "restated"},
    "lower": {"lower", "flaw", "mix"},
    "higher": {"higher", "flaw", "mix"},
    "repeats": {"repeats", "more", "higher", "mix"},
    "flaw": {"flaw", "mix", "fewer", "lower", "higher"},
    "mix": {"mix", "flaw", "fewer", "more", "lower", "higher"},
    "late": {"late"},
    "restated": {"restated"},
    "schema": {"schema", "unmeasured"},
    "unmeasured": {"unmeasured"},
}
CAN_MAKE["withheld"] = CAN_MAKE["absent"]
LOSSES = ("absent", "fewer", "lower")
EXCESSES = ("more", "higher", "repeats")
IN_SOME_ROWS = ("flaw", "mix", "repeats")
MOST = 0.75  # a loss of so much may leave a filtered child with nothing
SAME_SIZE = 1.25  # at most this factor apart


class Damage(TypedDict):
    """One way in which a period is wrong."""

    kind: DamageKind
    size: NotRequired[float]  # the share of the rows, or the change as a share of the usual value
    rows: NotRequired[int]  # at fault
    column: NotRequired[str]
    slices: NotRequired[list[str]]


class Harm(NamedTuple):
    """Damage with its period."""

    damage: Damage
    start: datetime
    end: datetime
    of_whole_table: bool  # it was found in this period, and may lie in any
    first_end: datetime  # of the first period that had such damage


def could_make(cause: Harm, effect: Harm, effect_since: datetime) -> bool:
    """Whether the periods, the kind and the size all fit. `effect_since` is when the effect's incident began."""
    made, found = cause.damage, effect.damage
    overlaps = cause.start < effect.end and effect.start < cause.end
    if not (overlaps or cause.of_whole_table or effect.of_whole_table) or found["kind"] not in CAN_MAKE[made["kind"]]:
        return False
    # The child lived with this flaw for a while, so a failure of another kind has another cause.
    if made["kind"] in IN_SOME_ROWS and made["kind"] != found["kind"] and cause.first_end < effect_since:
        return False
    return _in_the_same_place(made, found) and _is_large_enough(made, found)


def _in_the_same_place(made: Damage, found: Damage) -> bool:
    if _are_other_slices(made.get("slices", ()), found.get("slices", ())):
        return False
    if "column" not in made or "column" not in found or made["column"] == found["column"]:
        return True
    if found["kind"] in ("lower", "higher"):  # a total seldom keeps the name of its column
        return True
    # A column that was only renamed has the same fault in as many rows.
    return made["kind"] == found["kind"] and (_are_alike(made, found, "size") or _are_alike(made, found, "rows"))


def _are_other_slices(made: Sequence[str], found: Sequence[str]) -> bool:
    by_same_columns = made and found and json.loads(made[0]).keys() == json.loads(found[0]).keys()
    return bool(by_same_columns) and not set(found) <= set(made)


def _are_alike(made: Damage, found: Damage, measure: Literal["size", "rows"]) -> bool:
    amounts = [made.get(measure, 0), found.get(measure, 0)]
    return 0 < max(amounts) <= SAME_SIZE * min(amounts)


def _is_large_enough(made: Damage, found: Damage) -> bool:
    """A fault may grow to about twice its size on the way down, as a filter concentrates it."""
    if made["kind"] in ("absent", "withheld") or not (found.keys() & {"size", "rows"}):
        return True
    if "rows" in made and "rows" in found and found["rows"] < ABOUT_TWICE * made["rows"]:
        return True
    if "size" not in made or "size" not in found:
        return False
    if found["kind"] in LOSSES and found["size"] <= 1:
        # Twice a loss of half leaves a quarter.
        return made["size"] >= MOST or 1 - found["size"] >= (1 - made["size"]) ** 2
    return found["size"] < ABOUT_TWICE * made["size"]
