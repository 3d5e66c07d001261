"""What a `duplicates` reading says beside its share. It holds keys and counts, and no matched value."""

from collections.abc import Mapping
from typing import TypedDict, cast

from ebbline.checks.entities.fields import LARGEST_ENTITY
from ebbline.common import words

COLLAPSE, FEWEST_LOST = 0.3, 10  # a share of the entities, and a number
UNMATCHED_COUNTS = {
    "in_review": f"in clusters of more than {LARGEST_ENTITY}, marked for review",
    "not_compared": "with too few telling values to compare",
    "repeated_keys": "with a repeated key, not counted",
    "null_keys": "with a null key, not counted",
}


class Example(TypedDict):
    record: dict[str, str]  # a key, by column
    repeats: dict[str, str]
    agreed: list[str]


class EntityCounts(TypedDict):
    entities: int
    of: str  # a digest of which records were counted
    until: float  # the start of the last period that was counted, in Unix seconds
    new_normals: int  # verdicts so far. After another, the count starts afresh


class Collapse(TypedDict):
    before: int
    now: int


def collapse_since(accepted: Mapping[str, object] | None, now: EntityCounts) -> Collapse | None:
    """Return the counts before and now, if the same records have suddenly become far fewer entities."""
    if not accepted or accepted.get("of") != now["of"]:
        return None
    before = cast(EntityCounts, accepted)
    if now["new_normals"] > before["new_normals"]:
        return None
    lost = before["entities"] - now["entities"]
    is_sudden = lost > max(COLLAPSE * before["entities"], FEWEST_LOST)
    return Collapse(before=before["entities"], now=now["entities"]) if is_sudden else None


def describe_collapse(collapse: Collapse) -> str:
    return f"The number of entities in the table has collapsed from {collapse['before']:,} to {collapse['now']:,}."


def describe_example(example: Example) -> str:
    record, earlier = (
        ", ".join(f"{name}={words.shortened(value)}" for name, value in key.items())
        for key in (example["record"], example["repeats"])
    )
    return f"{record} repeats {earlier} (alike in {', '.join(example['agreed'])})"
