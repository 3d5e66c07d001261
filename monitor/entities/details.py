"""What a `duplicates` reading says beside its share. It holds keys and counts, and no matched value."""

from typing import TypedDict

COLLAPSE, FEWEST_LOST = 0.3, 10  # a share of the entities, and a number


class Example(TypedDict):
    record: dict[str, str]  # a key, by column
    repeats: dict[str, str]
    agreed: list[str]


class Tally(TypedDict):
    entities: int
    until: float  # the start of the last period that was counted, in Unix seconds
    new_normals: int  # verdicts so far. After another, the count starts afresh


class Collapse(TypedDict):
    before: int
    now: int


def has_collapsed(before: Tally, now: Tally) -> bool:
    if "entities" not in before or now["new_normals"] > before["new_normals"]:
        return False
    return before["entities"] - now["entities"] > max(COLLAPSE * before["entities"], FEWEST_LOST)
