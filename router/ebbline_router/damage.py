"""Describes what a failure did to its table, and decides whether that could have caused a failure downstream."""

import json
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired, TypedDict

from ebbline_router.columns import UNTRACED, ColumnReach, Columns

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
    "redefined",  # by a change of its SQL
]
# For each kind of damage, the kinds that it can cause downstream.
# A loss also shows as nulls and orphans after a join. A flaw in a key or in a filter's column loses rows.
CAN_CAUSE: dict[DamageKind, set[DamageKind]] = {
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
    "redefined": {"fewer", "more", "lower", "higher", "repeats", "flaw", "mix", "restated"},
}
CAN_CAUSE["withheld"] = CAN_CAUSE["absent"]
LOSSES = ("absent", "fewer", "lower")
EXCESSES = ("more", "higher", "repeats")
IN_SOME_ROWS = ("flaw", "mix", "repeats")
OF_ROWS = ("absent", "withheld", "fewer", "more", "repeats", "schema", "unmeasured")  # These reach every column.
NEEDS_ITS_LIKE = ("absent", "schema", "unmeasured", "redefined")  # No other kind of damage leads to these.
SHOWS_WITHIN = 2  # periods after a deploy: the one that it falls in, and the first whole one
ABOUT_TWICE = 1.9  # It is under 2, so that a doubling counts although the baseline has moved a little.
NEAR_TOTAL_LOSS = 0.75  # A loss of so much may leave a filtered child with nothing.
WIDENED_BY = 7 * 86_400  # seconds by which a rewrite may spread on its way down, as through a rolling sum
SAME_SIZE = 1.25  # at most this factor apart


class Damage(TypedDict):
    """The kind, size and place of one thing that is wrong with a table. It is stored as JSON."""

    kind: DamageKind
    size: NotRequired[float]  # the share of the rows, or the change as a share of the usual value
    rows: NotRequired[int]  # at fault
    column: NotRequired[str]
    columns: NotRequired[list[str]]  # all that it may lie in, where that is more than `column`
    against: NotRequired[str]  # the dataset that it was compared with
    against_columns: NotRequired[list[str]]
    moved: NotRequired[float]  # the largest share by which a rewrite has moved a count or a total
    at: NotRequired[float]  # of a deploy, in seconds since 1970
    slices: NotRequired[list[str]]
    between: NotRequired[list[float]]  # the start and end of the periods that were rewritten, in seconds since 1970


class DatedDamage(NamedTuple):
    """Damage with the period in which it was found."""

    damage: Damage
    start: datetime
    end: datetime
    of_whole_table: bool  # it was found in this period, and may lie in any
    first_end: datetime  # of the first period that had such damage

    @property
    def kind(self) -> DamageKind:
        return self.damage["kind"]


def columns_named(damage: Damage) -> list[str]:
    return damage.get("columns") or ([damage["column"]] if "column" in damage else [])


def columns_at_fault(damage: Damage) -> Columns:
    """Return the columns from which damage spreads. Rows that are lost or added show in all."""
    is_of_rows = damage["kind"] in OF_ROWS or (damage["kind"] == "restated" and "rows" in damage)
    return None if is_of_rows else frozenset(columns_named(damage)) or None


def _is_reached(effect: Damage, reach: ColumnReach) -> bool:
    if reach.columns is None or reach.is_empty:
        return reach.columns is None
    if effect["kind"] in ("absent", "fewer", "more") or (effect["kind"] == "restated" and "rows" in effect):
        return False
    named = {name.partition(".")[0] for name in columns_named(effect)}  # A field lies in its column.
    return not named or not named.isdisjoint(name.partition(".")[0] for name in reach.columns)


def _began_after(deploy: Damage, effect: DatedDamage) -> bool:
    """Return whether an effect first showed when it would have, had this deploy made it."""
    return effect.first_end.timestamp() <= deploy["at"] + SHOWS_WITHIN * (effect.end - effect.start).total_seconds()


def may_follow(cause: DatedDamage, effect: DatedDamage, reach: ColumnReach) -> bool:
    """Return whether SQL could have turned one damage into the other. A join or a formula changes kind and size."""
    if cause.kind in ("withheld", "unmeasured") or effect.kind in NEEDS_ITS_LIKE:
        return False
    if "at" in cause.damage and not _began_after(cause.damage, effect):
        return False
    (start, end), (first, last) = _span(cause), _span(effect)
    return start < last and first < end + WIDENED_BY and _is_reached(effect.damage, reach)


def _span(dated: DatedDamage) -> Sequence[float]:
    if dated.of_whole_table:
        return dated.damage.get("between", (-math.inf, math.inf))
    return dated.start.timestamp(), dated.end.timestamp()


def could_cause(cause: DatedDamage, effect: DatedDamage, effect_since: datetime, reach: ColumnReach = UNTRACED) -> bool:
    """Return whether period, kind, place and size all fit. `effect_since` is when the effect's incident began."""
    overlaps = cause.start < effect.end and effect.start < cause.end
    if not (overlaps or cause.of_whole_table or effect.of_whole_table) or effect.kind not in CAN_CAUSE[cause.kind]:
        return False
    if not _is_reached(effect.damage, reach) or ("at" in cause.damage and not _began_after(cause.damage, effect)):
        return False
    if cause.kind == "redefined":
        return reach.is_traced and _is_within_deploy(cause.damage, effect.damage)
    if effect.kind == cause.kind == "restated" and not ("rows" in effect.damage and "rows" in cause.damage):
        return _lies_within(cause.damage, effect)
    if effect.kind == "restated" and "rows" not in effect.damage:  # Only a rewrite explains other values in old rows.
        return False
    # The child lived with this flaw for a while, so a failure of another kind has another cause.
    if cause.kind in IN_SOME_ROWS and cause.kind != effect.kind and cause.first_end < effect_since:
        return False
    return _in_the_same_place(cause.damage, effect.damage, reach) and _is_large_enough(cause.damage, effect.damage)


def _is_within_deploy(deploy: Damage, effect: Damage) -> bool:
    """Return whether an effect is about as large as a deploy was measured to be, or neither has a size."""
    size = effect.get("size", effect.get("moved"))
    if size is None or "size" not in deploy:
        return size is None and effect["kind"] == "restated"
    return size < ABOUT_TWICE * deploy["size"]


def _lies_within(cause: Damage, effect: DatedDamage) -> bool:
    """Return whether a rewrite is of about the same periods as its cause. A table with no time column may reach any."""
    if "between" not in cause or "between" not in effect.damage:
        return True
    (start, end), (first, last) = cause["between"], effect.damage["between"]
    leeway = WIDENED_BY + (effect.end - effect.start).total_seconds()  # Its periods may be longer.
    return start < last and first < end and last - first <= ABOUT_TWICE * (end - start) + leeway


def _in_the_same_place(cause: Damage, effect: Damage, reach: ColumnReach) -> bool:
    if _are_other_slices(cause.get("slices", ()), effect.get("slices", ())):
        return False
    if reach.columns is not None:  # SQL leads from the one to the other.
        return True
    if "column" not in cause or "column" not in effect or cause["column"] == effect["column"]:
        return True
    if effect["kind"] in ("lower", "higher"):  # A total seldom keeps the name of its column.
        return True
    # A column that was only renamed has the same fault in as many rows.
    return cause["kind"] == effect["kind"] and (_are_alike(cause, effect, "size") or _are_alike(cause, effect, "rows"))


def _are_other_slices(cause: Sequence[str], effect: Sequence[str]) -> bool:
    by_same_columns = cause and effect and json.loads(cause[0]).keys() == json.loads(effect[0]).keys()
    return bool(by_same_columns) and not set(effect) <= set(cause)


def _are_alike(cause: Damage, effect: Damage, measure: Literal["size", "rows"]) -> bool:
    amounts = [cause.get(measure, 0), effect.get(measure, 0)]
    return 0 < max(amounts) <= SAME_SIZE * min(amounts)


def _is_large_enough(cause: Damage, effect: Damage) -> bool:
    """Return whether the effect is under about twice the cause. A filter on the way down may concentrate a fault."""
    if cause["kind"] in ("absent", "withheld") or not (effect.keys() & {"size", "rows"}):
        return True
    if "rows" in cause and "rows" in effect and effect["rows"] < ABOUT_TWICE * cause["rows"]:
        return True
    if "size" not in cause or "size" not in effect:
        return False
    if effect["kind"] in LOSSES and effect["size"] <= 1:
        # Twice a loss of half leaves a quarter.
        return cause["size"] >= NEAR_TOTAL_LOSS or 1 - effect["size"] >= (1 - cause["size"]) ** 2
    return effect["size"] < ABOUT_TWICE * cause["size"]
